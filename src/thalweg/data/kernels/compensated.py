"""A product whose rounding does not grow with the number of rows."""

from thalweg.core.arrays import Array
from thalweg.core.jit import formula, kernel
from thalweg.data.kernels.access import column, entry, span


@formula
def _add(totals: Array, j: int, slopes: Array, t: int, x: float) -> None:
    """Keep, beside each rounded sum, exactly what it lost (Knuth's two-sum)."""
    for k in range(slopes.shape[1]):
        old = totals[j, k, 0]
        term = slopes[t, k] * x
        totals[j, k, 0] = new = old + term
        totals[j, k, 1] += (old - (new - (new - old))) + (term - (new - old))


@kernel("data/kernels/access.py")
def add_transposed(X: Array, first: int, slopes: Array, totals: Array) -> None:
    for t in range(len(slopes)):
        _add(totals, len(totals) - 1, slopes, t, 1.0)
        for p in span(X, first + t):
            _add(totals, column(X, p), slopes, t, entry(X, first + t, p))
