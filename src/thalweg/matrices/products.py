"""The two products over a tile of rows, in the form that suits each storage.

A tile starts at row `first` and is as long as z or r. It is small enough to stay in the cache
between the two, so a pass reads X from memory once.
"""

from typing import Any

import numpy as np
from numba import types

from thalweg.arrays import Array
from thalweg.matrices.access import by_type, column, entry, is_dense, span


@by_type
def multiply(X: Any, first: Any, w: Any, z: Any) -> Any:
    """z = tile @ w."""
    if w.ndim == 2:
        return _multiply_blas if is_dense(X) else _multiply_rows_by_matrix
    return _multiply_rows if not is_dense(X) else _multiply_by_fours if X.layout == "C" else _multiply_columns


@by_type
def add_transposed(X: Any, first: Any, r: Any, total: Any) -> Any:
    """total += tile.T @ r."""
    if r.ndim == 2:
        return _add_blas if is_dense(X) else _add_rows_by_matrix
    return _add_rows if not is_dense(X) else _add_by_fours if X.layout == "C" else _add_columns


def _multiply_rows(X: Array, first: int, w: Array, z: Array) -> None:
    for t in range(len(z)):
        total = 0.0
        for p in span(X, first + t):
            total += entry(X, first + t, p) * w[column(X, p)]
        z[t] = total


def _add_rows(X: Array, first: int, r: Array, total: Array) -> None:
    for t in range(len(r)):
        factor = r[t]
        for p in span(X, first + t):
            total[column(X, p)] += factor * entry(X, first + t, p)


# Four rows at a time share each load of w, and each load and store of the total.
# Past the tile's end the last row stands in.


def _multiply_by_fours(X: Array, first: int, w: Array, z: Array) -> None:
    last = len(z) - 1
    for t0 in range(0, len(z), 4):
        t1, t2, t3 = min(t0 + 1, last), min(t0 + 2, last), min(t0 + 3, last)
        z0 = z1 = z2 = z3 = 0.0
        for j in span(X, first):
            z0 += X[first + t0, j] * w[j]
            z1 += X[first + t1, j] * w[j]
            z2 += X[first + t2, j] * w[j]
            z3 += X[first + t3, j] * w[j]
        z[t0], z[t1], z[t2], z[t3] = z0, z1, z2, z3


def _add_by_fours(X: Array, first: int, r: Array, total: Array) -> None:
    last = len(r) - 1
    for t0 in range(0, len(r), 4):
        t1, t2, t3 = min(t0 + 1, last), min(t0 + 2, last), min(t0 + 3, last)
        r0, r1, r2, r3 = r[t0], r[t1] * (t1 > t0), r[t2] * (t2 > t1), r[t3] * (t3 > t2)
        for j in span(X, first):
            total[j] += (
                r0 * X[first + t0, j] + r1 * X[first + t1, j] + r2 * X[first + t2, j] + r3 * X[first + t3, j]
            )


def _multiply_columns(X: Array, first: int, w: Array, z: Array) -> None:
    z[:] = 0.0
    for j in span(X, first):
        factor = w[j]
        for t in range(len(z)):
            z[t] += X[np.uint64(first + t), j] * factor


def _add_columns(X: Array, first: int, r: Array, total: Array) -> None:
    for j in span(X, first):
        product = 0.0
        for t in range(len(r)):
            product += X[np.uint64(first + t), j] * r[t]
        total[j] += product


def _multiply_rows_by_matrix(X: Array, first: int, w: Array, z: Array) -> None:
    for t in range(len(z)):
        for k in range(z.shape[1]):
            z[t, k] = 0.0
        for p in span(X, first + t):
            j, x = column(X, p), entry(X, first + t, p)
            for k in range(z.shape[1]):
                z[t, k] += x * w[j, k]


def _add_rows_by_matrix(X: Array, first: int, r: Array, total: Array) -> None:
    for t in range(len(r)):
        for p in span(X, first + t):
            j, x = column(X, p), entry(X, first + t, p)
            for k in range(r.shape[1]):
                total[j, k] += x * r[t, k]


def _multiply_blas(X: Array, first: int, w: Array, z: Array) -> None:
    np.dot(_contiguous(X, first, len(z)), w, z)


def _add_blas(X: Array, first: int, r: Array, total: Array) -> None:
    product = np.dot(_contiguous(X, first, len(r)).T, r)
    for j in range(total.shape[0]):
        for k in range(total.shape[1]):
            total[j, k] += product[j, k]


@by_type
def _contiguous(X: Any, first: Any, rows: Any) -> Any:
    if X.layout == "C" and X.dtype == types.float64:
        return lambda X, first, rows: X[first : first + rows]

    def copy(X: Array, first: int, rows: int) -> Array:
        tile = np.empty((rows, X.shape[1]))
        for t in range(rows):
            for j in span(X, first):
                tile[t, j] = X[first + t, j]
        return tile

    return copy
