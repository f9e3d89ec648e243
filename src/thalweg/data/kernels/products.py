"""The two products over a tile of rows, in the form that suits each storage.

A tile is `rows` rows from row `first` on. It is small enough to stay in the cache between the two, so a
pass reads X from memory once. The last axis of w, z, r and the total is padded to a multiple of four;
so are the vectors w and total, for C-ordered X. The padding of w and r holds zeros.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from thalweg.core.arrays import Array
from thalweg.core.jit import OPTIONS, by_type, inlined
from thalweg.data.kernels.access import column, entry, is_dense, span
from thalweg.data.kernels.lanes import load, load_some, prefetch, store, totals, zeros


@by_type
def multiply(X: Any, first: Any, rows: Any, w: Any, z: Any) -> Any:
    """z[:rows] = tile @ w."""
    if w.ndim == 2:
        return _multiply_panels if is_dense(X) else _multiply_sparse_panels
    return _multiply_rows if not is_dense(X) else _multiply_by_fours if X.layout == "C" else _multiply_columns


@by_type
def add_transposed(X: Any, first: Any, rows: Any, r: Any, total: Any) -> Any:
    """total += tile.T @ r[:rows]."""
    if r.ndim == 2:
        return _add_panels if is_dense(X) else _add_sparse_panels
    return _add_rows if not is_dense(X) else _add_by_fours if X.layout == "C" else _add_columns


def _multiply_rows(X: Array, first: int, rows: int, w: Array, z: Array) -> None:
    for t in range(rows):
        total = 0.0
        for p in span(X, first + t):
            total += entry(X, first + t, p) * w[column(X, p)]
        z[t] = total


def _add_rows(X: Array, first: int, rows: int, r: Array, total: Array) -> None:
    for t in range(rows):
        factor = r[t]
        if factor != 0.0:  # a hinge leaves most rows with none
            for p in span(X, first + t):
                total[column(X, p)] += factor * entry(X, first + t, p)


# Four rows at a time share each load of w, and each load and store of the total. Past the tile's end its
# last row stands in. Each product fetches half of the next tile, so that memory is never idle.


def _multiply_by_fours(X: Array, first: int, rows: int, w: Array, z: Array) -> None:
    last = first + rows - 1
    whole = X.shape[1] // 4 * 4
    left = X.shape[1] % 4
    for t in range(0, rows, 4):
        i0 = first + t
        i1 = min(i0 + 1, last)
        i2 = min(i0 + 2, last)
        i3 = min(i0 + 3, last)
        z0 = z1 = z2 = z3 = zeros(4)
        for j in range(0, whole, 4):
            prefetch(X, (first + rows, (t * X.shape[1] + 4 * j) >> 1))
            factors = load(w, j, 4)
            z0 += load(X, (i0, j), 4) * factors
            z1 += load(X, (i1, j), 4) * factors
            z2 += load(X, (i2, j), 4) * factors
            z3 += load(X, (i3, j), 4) * factors
        if left:
            prefetch(X, (first + rows, (t * X.shape[1] + 4 * whole) >> 1))
            factors = load(w, whole, 4)
            z0 += load_some(X, (i0, whole), left) * factors
            z1 += load_some(X, (i1, whole), left) * factors
            z2 += load_some(X, (i2, whole), left) * factors
            z3 += load_some(X, (i3, whole), left) * factors
        store(z, t, totals(z0, z1, z2, z3))


def _add_by_fours(X: Array, first: int, rows: int, r: Array, total: Array) -> None:
    last = first + rows - 1
    whole = X.shape[1] // 4 * 4
    left = X.shape[1] % 4
    for t in range(0, rows, 4):
        i0 = first + t
        i1 = min(i0 + 1, last)
        i2 = min(i0 + 2, last)
        i3 = min(i0 + 3, last)
        r0 = r[t]
        r1 = r[t + 1] if i1 > i0 else 0.0
        r2 = r[t + 2] if i2 > i1 else 0.0
        r3 = r[t + 3] if i3 > i2 else 0.0
        for j in range(0, whole, 4):
            prefetch(X, (first + rows, ((rows + t) * X.shape[1] + 4 * j) >> 1))
            upper = load(X, (i0, j), 4) * r0 + load(X, (i1, j), 4) * r1
            store(total, j, load(total, j, 4) + (upper + load(X, (i2, j), 4) * r2 + load(X, (i3, j), 4) * r3))
        if left:
            prefetch(X, (first + rows, ((rows + t) * X.shape[1] + 4 * whole) >> 1))
            upper = load_some(X, (i0, whole), left) * r0 + load_some(X, (i1, whole), left) * r1
            lower = load_some(X, (i2, whole), left) * r2 + load_some(X, (i3, whole), left) * r3
            store(total, whole, load(total, whole, 4) + (upper + lower))


def _multiply_columns(X: Array, first: int, rows: int, w: Array, z: Array) -> None:
    for t in range(rows):
        z[t] = 0.0
    for j in span(X, first):
        factor = w[j]
        for t in range(rows):
            z[t] += X[np.uint64(first + t), j] * factor


def _add_columns(X: Array, first: int, rows: int, r: Array, total: Array) -> None:
    for j in span(X, first):
        product = 0.0
        for t in range(rows):
            product += X[np.uint64(first + t), j] * r[t]
        total[j] += product


def _panel(width: int) -> Any:
    @inlined
    def add(A: Array, B: Array, C: Array, k: int, top: int) -> None:
        """Columns k to k + width of C += A @ B from row `top` down, with four rows' sums held in registers."""
        last = A.shape[0] - 1
        for i in range(top, last + 1, 4):
            i0 = np.uint64(i)
            i1 = np.uint64(min(i + 1, last))
            i2 = np.uint64(min(i + 2, last))
            i3 = np.uint64(min(i + 3, last))
            c0 = load(C, (i0, k), width)
            c1 = load(C, (i1, k), width)
            c2 = load(C, (i2, k), width)
            c3 = load(C, (i3, k), width)
            for t in range(np.uint64(A.shape[1])):
                b = load(B, (t, k), width)
                c0 += b * A[i0, t]
                c1 += b * A[i1, t]
                c2 += b * A[i2, t]
                c3 += b * A[i3, t]
            store(C, (i0, k), c0)
            store(C, (i1, k), c1)
            store(C, (i2, k), c2)
            store(C, (i3, k), c3)

    return add


_panel_of_12 = _panel(12)
_panel_of_8 = _panel(8)
_panel_of_4 = _panel(4)


@register_jitable(**OPTIONS)
def add_product(A: Array, B: Array, C: Array, lower: bool) -> None:
    """C += A @ B, or at least its `lower` triangle. For so few columns BLAS spends most of its time packing.

    Callers pass a comparison for `lower`: Numba would compile this again for each literal.
    """
    for k in range(0, B.shape[1], 12):
        if B.shape[1] - k >= 12:
            _panel_of_12(A, B, C, k, k * lower)
        elif B.shape[1] - k == 8:
            _panel_of_8(A, B, C, k, k * lower)
        else:
            _panel_of_4(A, B, C, k, k * lower)


def _multiply_panels(X: Array, first: int, rows: int, w: Array, z: Array) -> None:
    for t in range(rows):
        for k in range(0, z.shape[1], 4):
            store(z, (t, k), zeros(4))
    add_product(X[first : first + rows], w, z, rows < 0)


def _add_panels(X: Array, first: int, rows: int, r: Array, total: Array) -> None:
    add_product(X[first : first + rows].T, r, total, rows < 0)


# A sparse row's coefficients are scattered over a large array. Fetching them a few entries ahead hides that.
AHEAD = np.uint64(12)


def _sparse_panels(width: int) -> tuple[Any, Any]:
    """The two products of row i in columns k to k + width, with its scores or slopes held in registers."""

    def multiply_row(X: Array, i: int, w: Array, z: Array, t: int, k: int) -> None:
        scores = zeros(width)
        for p in span(X, i):
            _fetch_ahead(X, p, w, k, width)
            scores += load(w, (column(X, p), k), width) * entry(X, i, p)
        store(z, (t, k), scores)

    def add_row(X: Array, i: int, total: Array, r: Array, t: int, k: int) -> None:
        slopes = load(r, (t, k), width)
        for p in span(X, i):
            _fetch_ahead(X, p, total, k, width)
            store(total, (column(X, p), k), load(total, (column(X, p), k), width) + slopes * entry(X, i, p))

    return inlined(multiply_row), inlined(add_row)


@inlined
def _fetch_ahead(X: Array, p: int, table: Array, k: int, width: int) -> None:
    later = column(X, min(p + AHEAD, np.uint64(len(X[1]) - 1)))
    prefetch(table, (later, k))
    prefetch(table, (later, k + width - 1))


def _by_panels(of_12: Any, of_8: Any, of_4: Any) -> Any:
    def each_row(X: Array, first: int, rows: int, table: Array, scores: Array) -> None:
        for t in range(rows):
            for k in range(0, table.shape[1], 12):
                if table.shape[1] - k >= 12:
                    of_12(X, first + t, table, scores, t, k)
                elif table.shape[1] - k == 8:
                    of_8(X, first + t, table, scores, t, k)
                else:
                    of_4(X, first + t, table, scores, t, k)

    return inlined(each_row)


_multiply_each, _add_each = map(_by_panels, *map(_sparse_panels, (12, 8, 4)))


def _multiply_sparse_panels(X: Array, first: int, rows: int, w: Array, z: Array) -> None:
    _multiply_each(X, first, rows, w, z)


def _add_sparse_panels(X: Array, first: int, rows: int, r: Array, total: Array) -> None:
    _add_each(X, first, rows, total, r)
