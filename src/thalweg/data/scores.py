"""X @ w + b, for predictions."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.core import threads
from thalweg.core.arrays import Array, is_tensor, like, namespace
from thalweg.data.devices import Home, is_sparse_tensor
from thalweg.data.inputs import as_matrix, check_finite, column_names

TILE_ENTRIES = 2**17


def readable(X: Any) -> Any:
    """X in a form that `scores` can multiply, converted only if it must be."""
    if sp.issparse(X) and X.format in ("csr", "csc") and X.ndim == 2 and X.dtype.kind in "fiub" and X.shape[0]:
        return X
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return X
    return X.detach() if is_tensor(X) and X.ndim == 2 and X.is_floating_point() else as_matrix(X)


def scores(X: Any, w: np.ndarray, b: np.ndarray | float, given: Any) -> Array:
    """In float64. X is `readable(given)`. A NaN or infinity in X reaches the scores, and is reported from there."""
    with np.errstate(invalid="ignore", over="ignore"):
        z = X @ w if sp.issparse(X) or (type(X) is np.ndarray and X.size <= TILE_ENTRIES) else _by_tiles(X, w)
        if (home := Home.of(given)) and namespace(z) is np:
            z = home.unflatten(z)
        xp = namespace(z)
        z += b if xp is np else like(np.array(b), z)
        if not xp.isfinite(xp.sum(z)):
            check_finite(
                X.tocsr() if sp.issparse(X) else X.to_dense() if is_sparse_tensor(X) else X, column_names(given)
            )
    return z


def _by_tiles(X: Array, w: np.ndarray) -> Array:
    """Convert a few rows at a time, rather than all of X."""
    xp = namespace(X)
    n = X.shape[0]
    step = max(1, (TILE_ENTRIES if xp is np else 2**26) // X.shape[1])
    runs = [slice(start, min(start + step, n)) for start in range(0, n, step)]
    w = xp.asarray(np.array(w), device=X.device)
    if is_sparse_tensor(X):
        return X.double() @ w
    if xp is not np:
        return xp.concat([xp.astype(X[run, :], xp.float64, copy=False) @ w for run in runs])
    z = np.empty((n, *w.shape[1:]), order="F")  # NumPy is slow to reduce over a few classes that lie side by side

    def fill(run: slice) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            z[run] = X[run].astype(np.float64, copy=False) @ w

    with threads.serial_blas():
        threads.spread(fill, runs)
    return z
