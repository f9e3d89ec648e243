"""A gradient whose rounding does not grow with the number of rows."""

from math import fsum

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import Array
from thalweg.core.jit import enabled, formula, kernel
from thalweg.data.kernels.access import column, entry, span
from thalweg.data.matrix import Block
from thalweg.data.storage.compiled import kernel_view
from thalweg.losses.base import Loss


def gradient(block: Block, loss: Loss, w: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In w and in b, each within a few units of rounding of the sum of its terms' sizes."""
    with np.errstate(all="ignore"):
        slopes = np.where(block.s > 0, block.s * loss(block.scores(w, b), block.y)[1].T, 0.0).reshape(len(b), -1)
    if not enabled():
        return _exact_products(block.X, slopes).reshape(w.shape), np.array([fsum(row) for row in slopes])
    totals = np.zeros((len(w) + 1, len(b), 2))
    _add_transposed(kernel_view(block.X), block.first, np.ascontiguousarray(slopes.T), totals)
    return totals[:-1].sum(axis=2).reshape(w.shape), totals[-1].sum(axis=1)


def _exact_products(X: Array, slopes: np.ndarray) -> np.ndarray:
    """X.T @ slopes.T with no kernel. Each term is rounded, and then each sum only once."""
    X = sp.csc_array(X)
    by_column = (np.split(X.data * row[X.indices], X.indptr[1:-1]) for row in slopes)
    return np.array([[fsum(terms) for terms in columns] for columns in by_column]).T


@formula
def _add(totals: Array, j: int, slopes: Array, t: int, x: float) -> None:
    """Keep, beside each rounded sum, exactly what it lost (Knuth's two-sum)."""
    for k in range(slopes.shape[1]):
        old, term = totals[j, k, 0], slopes[t, k] * x
        totals[j, k, 0] = new = old + term
        totals[j, k, 1] += (old - (new - (new - old))) + (term - (new - old))


@kernel("data/kernels/access.py")
def _add_transposed(X: Array, first: int, slopes: Array, totals: Array) -> None:
    for t in range(len(slopes)):
        _add(totals, len(totals) - 1, slopes, t, 1.0)
        for p in span(X, first + t):
            _add(totals, column(X, p), slopes, t, entry(X, first + t, p))
