"""What a compiled step needs of one row: its scores, its loss's slopes, and its memory ahead of time.

Coefficients are flat. `outputs` is None for one score, so that loops over classes compile away. With more,
a class's coefficients are neighbours if X is dense and a column's if it is sparse, so inner loops vectorise.
"""

from typing import Any

import numpy as np
from numba import types

from thalweg.core.arrays import Array
from thalweg.core.jit import by_type
from thalweg.data.kernels.access import column, entry, is_dense, span
from thalweg.data.kernels.lanes import prefetch
from thalweg.losses.compiled import softmax_kernels
from thalweg.losses.compiled.kernels import slope
from thalweg.methods.stochastic.compiled_rules import get

u64 = np.uint64


@by_type
def classes(outputs: Any) -> Any:
    return (lambda outputs: u64(1)) if outputs == types.none else lambda outputs: u64(outputs)


@by_type
def place(X: Any, outputs: Any, size: Any, j: Any, k: Any) -> Any:
    """Where the coefficient of column j and class k is, among `size` for each class."""
    if is_dense(X):
        return lambda X, outputs, size, j, k: u64(k) * u64(size) + u64(j)
    return lambda X, outputs, size, j, k: u64(j) * classes(outputs) + u64(k)


@by_type
def around(X: Any, outputs: Any) -> Any:
    """The classes for a loop around a row's entries. With `within`, k + q is each class once."""
    return (lambda X, outputs: range(classes(outputs))) if is_dense(X) else lambda X, outputs: range(u64(1))


@by_type
def within(X: Any, outputs: Any) -> Any:
    return (lambda X, outputs: range(u64(1))) if is_dense(X) else lambda X, outputs: range(classes(outputs))


@by_type
def add_scores(X: Any, i: Any, shift: Any, outputs: Any, size: Any, x: Any, z: Any) -> Any:
    def by_class(X: Any, i: int, shift: Array, outputs: Any, size: int, x: Array, z: Array) -> None:
        for k in range(classes(outputs)):
            total = 0.0
            for p in span(X, i):
                j = column(X, p)
                total += (entry(X, i, p) - get(shift, j, 0.0)) * x[place(X, outputs, size, j, k)]
            z[k] += total

    def by_column(X: Any, i: int, shift: Array, outputs: Any, size: int, x: Array, z: Array) -> None:
        for p in span(X, i):
            j = column(X, p)
            a = entry(X, i, p) - get(shift, j, 0.0)
            for k in range(classes(outputs)):
                z[k] += a * x[place(X, outputs, size, j, k)]

    return by_class if is_dense(X) or outputs == types.none else by_column


@by_type
def to_slopes(loss: Any, outputs: Any, z: Any, y: Any) -> Any:
    """Replace a row's scores by the derivatives of its loss."""

    def one(loss: Any, outputs: Any, z: Array, y: float) -> None:
        z[0] = slope(loss, (z[0], y))

    def several(loss: Any, outputs: Any, z: Array, y: float) -> None:
        softmax_kernels.to_slopes(z, classes(outputs), np.int64(y))

    return one if outputs == types.none else several


@by_type
def fetch(values: Any, i: Any) -> Any:
    """Start loading values[i], for a vector. Rows come in a random order, which the processor cannot foresee."""
    if isinstance(values, types.BaseTuple):  # CSR: where row i begins
        return lambda values, i: prefetch(values[2], i)
    if isinstance(values, types.Array) and values.ndim == 1:
        return lambda values, i: prefetch(values, u64(i))
    return lambda values, i: None
