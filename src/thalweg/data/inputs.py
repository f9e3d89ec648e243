"""Turning what users pass into arrays that blocks can use, or into an error that names the cause."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import EPS, Array, detached, namespace, to_numpy
from thalweg.data.devices import has_float64, is_foreign, is_sparse_tensor, on_cpu
from thalweg.data.parts import Parts, gathered, is_lazy
from thalweg.data.row_order import check_unmasked

SHARED_FROM = 300_000  # entries
# The machine epsilon of each narrow type, by the part of its name that the libraries share. The first match counts.
NARROW_TYPES = {
    "bfloat16": 2.0**-7,
    "float16": 2.0**-10,
    "halffloat": 2.0**-10,
    "float32": 2.0**-23,
    "float[pyarrow]": 2.0**-23,
}


def column_names(X: Any) -> list[Any] | None:
    return None if getattr(X, "columns", None) is None else list(X.columns)


def describe_column(j: int, names: Sequence[Any] | None) -> str:
    return f"column {j}" if names is None else f"column {names[j]!r}"


def column_precision(X: Any) -> np.ndarray | float:
    """The machine epsilon of the type in which each column was given. It is one number if they all agree."""
    if type(X) is np.ndarray and X.dtype == np.float64:
        return EPS
    if column_names(X) is None:
        return _epsilon(getattr(X, "dtype", None))
    epsilons = [_epsilon(kind) for kind in getattr(X, "dtypes", ())]
    return np.array(epsilons) if len(set(epsilons)) > 1 else max(epsilons, default=EPS)


def _epsilon(kind: Any) -> float:
    if isinstance(kind, np.dtype) and kind.kind != "V":  # naming a NumPy type is slow; "V" is JAX's bfloat16
        return float(np.finfo(kind).eps) if kind.kind == "f" and kind.itemsize < 8 else EPS
    name = str(kind).lower()
    return next((epsilon for part, epsilon in NARROW_TYPES.items() if part in name), EPS)


def as_matrix(X: Any) -> Any:
    """X as a floating-point array in one piece, or a CSR matrix. It is not copied if it is one already."""
    if type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size and X.flags.forc:
        return X
    if is_foreign(X):
        return _foreign_matrix(X)
    if hasattr(X, "tocsr"):
        if type(X).__module__.startswith("cupyx"):
            raise ValueError("Sparse data on a GPU must be a PyTorch CSR tensor. Or pass X.get() with device='cuda'.")
        _check_shape(X.shape)
        X = X.tocsr()
        if np.any(np.diff(X.indptr) < 0) or X.indptr[0] != 0 or X.indptr[-1] > min(len(X.data), len(X.indices)):
            raise ValueError("The sparse matrix X is damaged: its indptr does not match its entries.")
        parts = _floating(X.data), np.ascontiguousarray(X.indices), np.ascontiguousarray(X.indptr)
        return sp.csr_array(parts, shape=X.shape)
    check_unmasked(X, "X")
    on_disk = isinstance(X, np.memmap)
    array = _frame_to_numpy(X) if hasattr(X, "columns") else np.asarray(X)
    _check_shape(array.shape)
    in_one_piece = array.flags.c_contiguous or array.flags.f_contiguous
    if on_disk and in_one_piece and array.dtype.kind in "iub" and array.dtype.isnative:
        return array  # it may not fit in memory, so kernels convert as they read
    try:
        return _floating(array)
    except (TypeError, ValueError) as error:
        raise _not_numeric(array.T, column_names(X), error) from error


def _foreign_matrix(X: Array) -> Any:
    """Left in its own library, unless it is large and on the CPU: there the kernels can read it in place."""
    xp = namespace(X)
    X = detached(X)
    _check_shape(tuple(X.shape))
    if xp.isdtype(X.dtype, "complex floating"):
        raise ValueError("Complex data not supported: X must hold real numbers.")
    if X.dtype not in (xp.float32, xp.float64):
        X = xp.astype(X, xp.float64 if has_float64(X) and not xp.isdtype(X.dtype, "real floating") else xp.float32)
    if not on_cpu(X) or (prod(X.shape) < SHARED_FROM and has_float64(X)):
        return X
    if not is_sparse_tensor(X):
        return as_matrix(to_numpy(X))
    X = X.to_sparse_csr()
    return as_matrix(
        sp.csr_array(tuple(map(to_numpy, (X.values(), X.col_indices(), X.crow_indices()))), shape=tuple(X.shape))
    )


def _frame_to_numpy(frame: Any) -> np.ndarray:
    import narwhals

    table = narwhals.from_native(frame, eager_only=True, pass_through=True)
    if not isinstance(table, narwhals.DataFrame):
        return np.asarray(frame)
    for name, kind in table.schema.items():
        if kind.is_temporal() or kind.is_nested():
            raise ValueError(f"X must hold numbers, but column {name!r} holds {kind}. Encode it first.")
    if table.implementation.is_pandas() and any(kind.kind == "c" for kind in frame.dtypes):
        raise ValueError("Complex data not supported: X must hold real numbers.")
    # By this road mixed and nullable columns become floats at once, not Python objects.
    if table.implementation.is_pandas() and len(set(frame.dtypes)) + (frame.dtypes != np.float32).any() > 1:
        try:
            return frame.to_numpy(dtype=np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise _not_numeric([column for _, column in frame.items()], table.columns, error) from error
    return np.asarray(frame.to_numpy())


def _not_numeric(columns: Any, names: Sequence[Any] | None, error: Exception) -> Exception:
    for j, values in enumerate(map(np.asarray, columns)):
        try:
            if values.dtype.kind != "c":
                values.astype(np.float64)
        except (TypeError, ValueError) as cause:
            return type(cause)(f"X must hold numbers, but {describe_column(j, names)} does not: {cause}")
    return error


def _floating(array: np.ndarray) -> np.ndarray:
    """In the narrowest of float32 and float64 that holds it exactly."""
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers.")
    if array.dtype.kind in "mM":
        raise ValueError("X must hold numbers, not dates or durations. Encode them first.")
    dtype = np.float32 if array.dtype.kind in "fiub" and np.can_cast(array.dtype, np.float32) else np.float64
    return np.asarray(array, dtype=dtype, order="F" if array.flags.f_contiguous else "C")


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected 2D array for X, with a row for each sample, but its shape is {shape}. Reshape your data: "
            "X.reshape(-1, 1) is one feature, and X.reshape(1, -1) is one sample."
        )
    if shape[0] == 0:
        raise ValueError(f"X has no rows: 0 sample(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[1] == 0:
        raise ValueError(f"X has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def take_rows(X: Any, rows: np.ndarray) -> Any:
    if not is_foreign(X):
        return X[rows]
    index = namespace(X).asarray(rows, device=X.device)
    return X.to_sparse_coo().index_select(0, index) if is_sparse_tensor(X) else namespace(X).take(X, index, axis=0)


def on_host(values: Any) -> np.ndarray:
    if type(values) is np.ndarray:
        return values
    if is_lazy(values):
        values = values.compute()
    check_unmasked(values)
    return to_numpy(values) if is_foreign(values) else np.asarray(values)


def as_numbers(values: Any, name: str, n: int, trailing: tuple[int, ...] = ()) -> np.ndarray:
    """A finite float64 array with a row for each row of X."""
    array = on_host(values)
    if array.dtype.kind in "cmM":
        raise ValueError(f"{name} must hold real numbers. Complex data not supported, nor are dates.")
    try:
        array = np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    if array.ndim == 0 and name != "y":
        array = np.full((n, *trailing), array)
    if array.shape == (n, 1) and not trailing:
        array = array[:, 0]
    if array.shape != (n, *trailing):
        check_length(array, name, n, trailing)
    if np.count_nonzero(np.isfinite(array)) < array.size:
        first = np.argwhere(~np.isfinite(array))[0]
        raise ValueError(f"{name} contains {_kind(array[tuple(first)])}, first in row {first[0]}.")
    return array


def check_length(array: Array, name: str, n: int, trailing: tuple[int, ...] = ()) -> None:
    if tuple(array.shape) != (n, *trailing):
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples or shapes: X has {n} rows, so {name} should have "
            f"shape {(n, *trailing)}, but it has shape {tuple(array.shape)}."
        )


def as_weights(weights: Any, n: int, name: str = "weights", whole: bool = True) -> np.ndarray:
    """`whole`: these are the weights of all the rows, so they may not all be zero."""
    array = as_numbers(weights, name, n)
    if array.min() < 0:
        row = int(np.argmax(array < 0))
        raise ValueError(f"Negative values in {name}: row {row} has weight {array[row]:g}.")
    if whole:
        check_some_weight(array.max())
    return array


def census(rows: Parts, weights: Any) -> tuple[list[int], list[float]]:
    """The number of rows in each block, and their total weight."""

    def count(block: Any, own: Any) -> tuple[int, float]:
        n = block.shape[0]
        return n, float(n if own is None or not n else as_weights(own, n, whole=False).sum())

    lengths, totals = zip(*gathered(count, rows, weights), strict=True)
    return list(lengths), list(totals)


def check_some_weight(total: float) -> float:
    if not 0 < total < np.inf:
        raise ValueError("All weights are zero, or their sum overflows. At least one row needs a non-zero weight.")
    return total


def check_finite(X: Any, names: Sequence[Any] | None) -> None:
    """Raise if X holds NaN or infinity. It reads all of X, so call it once a sum has shown that it may."""
    if sp.issparse(X):
        for position in np.flatnonzero(~np.isfinite(X.data))[:1]:
            row = int(np.searchsorted(X.indptr, position, side="right")) - 1
            raise _not_finite(X.data[position], row, X.indices[position], names)
        return
    xp = namespace(X)
    step = max(1, 2**22 // X.shape[1])
    for start in range(0, X.shape[0], step):
        tile = X[start : min(start + step, X.shape[0]), :]
        if not xp.all(xp.isfinite(tile)):
            row, j = (int(each[0]) for each in xp.nonzero(~xp.isfinite(tile)))
            raise _not_finite(to_numpy(tile[row, j]), start + row, j, names)


def _not_finite(value: Any, row: int, j: int, names: Sequence[Any] | None) -> ValueError:
    where = f"{describe_column(j, names)}, first in row {row}"
    return ValueError(f"X contains {_kind(value)} in {where}. Fill in those values, or drop their rows.")


def _kind(value: Any) -> str:
    return "NaN" if np.isnan(value) else "infinity"
