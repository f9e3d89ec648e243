"""The compiled passes over one block of rows."""

from typing import Any

import numpy as np

from thalweg.arrays import Array
from thalweg.jit import kernel
from thalweg.matrices.access import by_type, column, entry, span
from thalweg.matrices.pointwise import weigh
from thalweg.matrices.products import add_transposed, multiply

compiled = kernel(
    "terms/*.py", *(f"matrices/{name}.py" for name in ("access", "pointwise", "products", "vector_math"))
)


# Its own kernel, so that each storage and type of X shares one compilation of the losses.
@compiled
def _weigh(
    loss: Any,
    z: Array,
    b: Array,
    y: Array,
    s: Array,
    offset: Array,
    value: Array,
    h: Array,
    sums: Array,
    g_b: Array,
) -> None:
    weigh(loss, z, b, y, s, offset, value, h, sums, g_b)


@compiled
def evaluate(
    X: Array, first: int, loss: Any, w: Array, b: Array, y: Array, s: Array, offset: Array,
    scores: Array, value: Array, h: Array, sums: Array, g_w: Array, g_b: Array,
) -> None:  # fmt: skip
    """The fused pass: scores, loss and gradient, a tile at a time. `scores` and `value` hold one tile."""
    for start in range(0, len(y), len(scores)):
        stop = min(start + len(scores), len(y))
        z = scores[: stop - start]
        multiply(X, first + start, w, z)
        _weigh(loss, z, b, y[start:stop], s[start:stop], offset[start:stop], value, h[start:stop], sums, g_b)
        add_transposed(X, first + start, z, g_w)


@compiled
def product(X: Array, first: int, tile: int, w: Array, z: Array) -> None:
    for start in range(0, len(z), tile):
        multiply(X, first + start, w, z[start : start + tile])


@compiled
def transposed_product(X: Array, first: int, tile: int, r: Array, total: Array) -> None:
    for start in range(0, len(r), tile):
        add_transposed(X, first + start, r[start : start + tile], total)


@compiled
def moments(X: Array, first: int, shift: Array, weights: Array, sums: Array, squares: Array) -> None:
    """Weighted sums and sums of squares of each column's stored entries, less `shift`."""
    for t in range(len(weights)):
        for p in span(X, first + t):
            j = column(X, p)
            _add_moments(entry(X, first + t, p) - shift[j], j, weights, t, sums, squares)


@by_type
def _add_moments(x: Any, j: Any, weights: Any, t: Any, sums: Any, squares: Any) -> Any:
    def one(x: float, j: int, weights: Array, t: int, sums: Array, squares: Array) -> None:
        weighted = weights[np.uint64(t)] * x
        sums[j] += weighted
        squares[j] += weighted * x

    def several(x: float, j: int, weights: Array, t: int, sums: Array, squares: Array) -> None:
        for k in range(weights.shape[1]):
            weighted = weights[t, k] * x
            sums[j, k] += weighted
            squares[j, k] += weighted * x

    return one if weights.ndim == 1 else several


@compiled
def row_squares(X: Array, first: int, shift: Array, factors: Array, out: Array) -> None:
    for t in range(len(out)):
        total = 0.0
        for p in span(X, first + t):
            x = entry(X, first + t, p) - shift[column(X, p)]
            total += factors[column(X, p)] * x * x
        out[t] = total


@compiled
def gather(X: Array, rows: Array, places: Array, shift: Array, factors: Array, tile: Array) -> None:
    """Write the chosen rows, less `shift` and times `factors`, into a zeroed tile.

    Column j goes to `places[j]`, or nowhere if that is negative; no places at all means each to its own.
    """
    for t in range(len(rows)):
        i, factor = rows[t], factors[t]
        if len(places) == 0:
            for p in span(X, i):
                tile[t, column(X, p)] = (entry(X, i, p) - shift[column(X, p)]) * factor
        else:
            for p in span(X, i):
                if places[column(X, p)] >= 0:
                    tile[t, places[column(X, p)]] = (entry(X, i, p) - shift[column(X, p)]) * factor


@compiled
def sparse_gram(
    X: Array,
    rows: Array,
    places: Array,
    shift: Array,
    weights: Array,
    ones: bool,
    where: Array,
    what: Array,
    half: Array,
) -> None:
    """Add each row's weighted outer product, each pair of entries once, so that the Gram matrix is
    half + half.T. `where` and `what` are scratch space for a row."""
    for t in range(len(rows)):
        i, count = rows[t], np.uint64(0)
        for p in span(X, i):
            j = column(X, p)
            if places[j] >= 0:
                where[count], what[count] = places[j], entry(X, i, p) - shift[j]
                count += np.uint64(1)
        if ones:
            where[count], what[count] = len(half) - 1, 1.0
            count += np.uint64(1)
        for a in range(count):
            row, weighted = where[a], weights[t] * what[a]
            half[row, row] += 0.5 * weighted * what[a]
            for c in range(a):
                half[row, where[c]] += weighted * what[c]


@compiled
def csr_faults(X: Array, first: int, stop: int, last_row: Array) -> tuple[bool, bool]:
    """Whether a column number is out of range, and whether a row stores one twice. `last_row` starts at -1."""
    repeated = False
    for i in range(first, stop):
        for p in span(X, i):
            j = column(X, p)
            if j >= len(last_row):
                return True, repeated
            repeated |= last_row[j] == i
            last_row[j] = i
    return False, repeated
