"""What a compiled step needs of one row: its scores, its loss's slopes, and its memory ahead of time.

Coefficients are flat. `outputs` is None for one score, so that loops over classes compile away. With more,
a class's coefficients are neighbours if X is dense and a column's if it is sparse, so inner loops vectorise.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import register_jitable

from thalweg.arrays import Array
from thalweg.jit import OPTIONS, formula, kernel
from thalweg.matrices import pointwise  # noqa: F401  (gives Numba the losses)
from thalweg.matrices.access import by_type, column, entry, is_dense, span
from thalweg.matrices.lanes import prefetch
from thalweg.methods.stochastic.compiled_rules import get
from thalweg.terms.elementary import exp
from thalweg.terms.losses import ELEMENTWISE

LINE = 64  # bytes that the processor fetches at once
FETCHED = 128  # entries of a dense row; the processor follows a longer one by itself
u64 = np.uint64


def inner(function: Callable[..., Any]) -> Any:
    """For kernels only. It counts no references to its arrays, which would cost more than a short row."""
    return register_jitable(forceinline=True, **OPTIONS)(function)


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


def _from_code(own_code: int) -> Any:
    loss = ELEMENTWISE[own_code]
    if own_code == len(ELEMENTWISE) - 1:
        return formula(lambda code, shape, z, y: loss(z, y, shape, 0.0)[1])
    later = _from_code(own_code + 1)
    return formula(
        lambda code, shape, z, y: loss(z, y, shape, 0.0)[1] if code == own_code else later(code, shape, z, y)
    )


_pick = _from_code(0)


# Its own kernel, so that every kind of step shares one compilation of the losses.
@kernel("terms/*.py", "matrices/vector_math.py")
def _slope(code: int, shape: float, z: float, y: float) -> float:
    return _pick(code, shape, z, y)


@by_type
def to_slopes(code: Any, shape: Any, outputs: Any, z: Any, y: Any) -> Any:
    """Replace a row's scores by the derivatives of its loss."""

    def scalar(code: int, shape: float, outputs: Any, z: Array, y: float) -> None:
        z[0] = _slope(code, shape, z[0], y)

    def softmax(code: int, shape: float, outputs: Any, z: Array, y: float) -> None:
        top, total = z[0], 0.0
        for k in range(classes(outputs)):
            top = max(top, z[k])
        for k in range(classes(outputs)):
            z[k] = exp(z[k] - top)
            total += z[k]
        for k in range(classes(outputs)):
            z[k] /= total
        z[u64(y)] -= 1.0

    return scalar if outputs == types.none else softmax


@inner
def _fetch_run(values: Array, first: int, stop: int) -> None:
    entries = u64(LINE // values.itemsize)
    for p in range(u64(first), u64(stop) + entries - u64(1), entries):
        prefetch(values, p)


@by_type
def fetch(values: Any, i: Any) -> Any:
    """Start loading values[i], for a vector. Rows come in a random order, which the processor cannot foresee."""
    if isinstance(values, types.BaseTuple):  # CSR: where row i begins
        return lambda values, i: prefetch(values[2], i)
    return (lambda values, i: prefetch(values, u64(i))) if getattr(values, "ndim", 0) == 1 else lambda values, i: None


@by_type
def fetch_row(X: Any, i: Any) -> Any:
    def dense(X: Array, i: int) -> None:
        entries = LINE // X.itemsize
        for j in range(0, min(X.shape[1], FETCHED) + entries - 1, entries):
            prefetch(X, (i, j))

    def sparse(X: Any, i: int) -> None:
        _fetch_run(X[0], X[2][i], X[2][i + 1])
        _fetch_run(X[1], X[2][i], X[2][i + 1])

    return sparse if not is_dense(X) else dense if X.layout == "C" else lambda X, i: None
