"""A network's data, checked, and in the library and on the device of X."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import Array, detached, namespace
from thalweg.data.devices import is_foreign, is_sparse_tensor
from thalweg.data.inputs import as_matrix, as_numbers, on_host
from thalweg.data.labels import number_classes
from thalweg.losses.base import Loss

BLOCK_ENTRIES = 2**20  # numbers in the layers of one block of rows: enough for BLAS, and few enough for the cache
DEVICE_BLOCK_ENTRIES = 2**26
MAX_DENSIFIED = 1024  # columns of a sparse matrix; with more it stays sparse, and so is not centred


def as_inputs(X: Any) -> Any:
    """X as a floating-point matrix of its own library."""
    if not is_foreign(X):
        return _host_matrix(X)
    X = detached(X)
    if is_sparse_tensor(X):
        if X.shape[-1] > MAX_DENSIFIED:
            raise ValueError(f"A network takes sparse X of over {MAX_DENSIFIED} columns only as a SciPy matrix.")
        X = X.to_dense()
    xp = namespace(X)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"X must have rows of samples and columns of features, not shape {tuple(X.shape)}.")
    if xp.isdtype(X.dtype, "complex floating"):
        raise ValueError("Complex data not supported: X must hold real numbers.")
    return X if X.dtype in (xp.float32, xp.float64) else xp.astype(X, xp.float32)


def _host_matrix(X: Any) -> Any:
    X = as_matrix(X)
    if sp.issparse(X) and not X.has_canonical_format:
        X = X.copy()  # or SciPy would tidy the user's arrays in place
        X.sum_duplicates()
    return X if X.dtype.kind == "f" else X.astype(np.result_type(X.dtype, np.float32))


def specimen(X: Any, dtype: str | None = None) -> Array:
    """An empty array of X's library and device, for `like`."""
    if sp.issparse(X):
        return np.empty(0, dtype or X.dtype)
    xp = namespace(X)
    return xp.empty(0, dtype=getattr(xp, dtype) if dtype else X.dtype, device=X.device)


def as_targets(y: Any, loss: Loss, n: int) -> tuple[np.ndarray, np.ndarray | None]:
    """y with a column for each output; for softmax, class numbers and the classes."""
    if loss.multiclass:
        classes, numbers = number_classes(y, n)
        return numbers, classes
    y = on_host(y)
    columns = as_numbers(y, "y", n, y.shape[1:2]).reshape(n, -1).T
    if not len(columns):
        raise ValueError("y has no columns, so there is nothing to predict.")
    return np.column_stack([loss.checked(column) for column in columns]), None


def as_sizes(hidden: Any, name: str) -> tuple[int, ...]:
    sizes = tuple(hidden) if np.iterable(hidden) else (hidden,)
    if not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise ValueError(f"{name} must be > 0: a whole number of units for each hidden layer, not {hidden!r}.")
    return tuple(map(int, sizes))


def block_length(X: Any, width: int) -> int:
    """As many rows as it pays to take at once, if each needs `width` numbers."""
    return max(256, (DEVICE_BLOCK_ENTRIES if is_foreign(X) else BLOCK_ENTRIES) // width)


def blocks(X: Any, width: int) -> Iterator[slice]:
    n = X.shape[0]
    size = block_length(X, width)
    return (slice(first, min(first + size, n)) for first in range(0, n, size))
