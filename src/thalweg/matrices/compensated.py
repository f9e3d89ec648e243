"""A sparse gradient whose rounding does not grow with the number of rows."""

import numpy as np

from thalweg.arrays import Array
from thalweg.jit import formula, kernel
from thalweg.matrices.access import column, entry, span
from thalweg.matrices.compiled import CompiledBlock
from thalweg.terms.losses import Loss


def gradient(block: CompiledBlock, loss: Loss, w: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In w and in b, each within 30 units of rounding of the sum of its terms' sizes."""
    with np.errstate(all="ignore"):
        slopes = np.where(block.s > 0, block.s * loss(block.scores(w, b), block.y)[1].T, 0.0).reshape(len(b), -1)
    slopes, totals = np.ascontiguousarray(slopes), np.zeros((len(w), len(b), 2))
    _add_transposed(block.view, block.first, slopes, totals)
    return (totals[..., 0] + totals[..., 1]).reshape(w.shape), slopes.sum(axis=1)  # NumPy sums a row pairwise


@formula
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and exactly what it lost (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@kernel("matrices/access.py")
def _add_transposed(X: Array, first: int, slopes: Array, totals: Array) -> None:
    for t in range(slopes.shape[1]):
        for p in span(X, first + t):
            j, x = column(X, p), entry(X, first + t, p)
            for k in range(len(slopes)):
                totals[j, k, 0], lost = _two_sum(totals[j, k, 0], slopes[k, t] * x)
                totals[j, k, 1] += lost
