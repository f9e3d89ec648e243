"""How a kernel reads a row, whatever the storage.

X is a dense 2-D array of either order, or the CSR parts (data, indices, indptr). A loop over
`span(X, i)` that uses `column` and `entry` compiles to the plain loop for each. Positions are unsigned,
which spares Numba its check for negative indices.
"""

from typing import Any

import numpy as np
from numba import types

from thalweg.core.jit import by_type, inlined
from thalweg.data.kernels.lanes import load, load_some, prefetch

LINE = 64  # bytes that the processor fetches at once
FETCHED = 128  # entries of a dense row; the processor follows a longer one by itself


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba compiles anew for arrays that differ in this, so kernels get only these."""
    view = np.asarray(array).view()
    view.setflags(write=False)
    return view


def plain(array: np.ndarray) -> np.ndarray:
    return frozen(np.ascontiguousarray(array, dtype=np.float64))


def kernel_view(X: Any) -> Any:
    """A NumPy array or a CSR matrix as kernels take it."""
    if isinstance(X, np.ndarray):
        return frozen(X)
    indices, indptr = (each.view(f"u{each.itemsize}") for each in (X.indices, X.indptr))
    return frozen(X.data), frozen(indices), frozen(indptr)


def whole_lanes(length: int) -> int:
    return -(-length // 4) * 4


def padded_shape(rows: int, outputs: tuple[int, ...]) -> tuple[int, ...]:
    """As `products.py` needs it."""
    return (rows, whole_lanes(outputs[0])) if outputs else (whole_lanes(rows),)


def is_dense(X: Any) -> bool:
    return isinstance(X, types.Array)


def is_by_rows(X: Any) -> bool:
    return is_dense(X) and X.layout == "C"


@inlined
def four(X: Any, i: int, j: int) -> Any:
    """Entries j to j + 3 of a row that lies in one piece, with zeros past its end."""
    return load(X, (i, j), 4) if j + 4 <= X.shape[1] else load_some(X, (i, j), X.shape[1] - j)


@by_type
def span(X: Any, i: Any) -> Any:
    """The positions of row i's stored entries."""
    if is_dense(X):
        return lambda X, i: range(np.uint64(0), np.uint64(X.shape[1]))
    return lambda X, i: range(np.uint64(X[2][i]), np.uint64(X[2][i + 1]))


@by_type
def column(X: Any, position: Any) -> Any:
    if is_dense(X):
        return lambda X, position: position
    return lambda X, position: X[1][position]


@by_type
def entry(X: Any, i: Any, position: Any) -> Any:
    if is_dense(X):
        return lambda X, i, position: np.float64(X[i, position])
    return lambda X, i, position: np.float64(X[0][position])


@by_type
def fetch_row(X: Any, i: Any) -> Any:
    """Start loading row i, where rows come in an order that the processor cannot foresee."""

    def dense(X: Any, i: int) -> None:
        entries = LINE // X.itemsize
        for j in range(0, min(X.shape[1], FETCHED) + entries - 1, entries):
            prefetch(X, (i, j))

    def sparse(X: Any, i: int) -> None:
        first = np.uint64(X[2][i])
        stop = np.uint64(X[2][i + 1])
        values = np.uint64(LINE // X[0].itemsize)
        columns = np.uint64(LINE // X[1].itemsize)
        for p in range(first, stop + values - np.uint64(1), values):
            prefetch(X[0], p)
        for p in range(first, stop + columns - np.uint64(1), columns):
            prefetch(X[1], p)

    return sparse if not is_dense(X) else dense if is_by_rows(X) else lambda X, i: None
