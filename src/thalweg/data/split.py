"""From a checked X to the matrices that hold its runs of rows."""

from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.core import threads
from thalweg.data.devices import is_foreign
from thalweg.data.matrix import Matrix
from thalweg.data.storage.on_device import device_matrix
from thalweg.data.storage.sparse import SparseMatrix

# Work is counted in entries of a dense X.
SPARSE_WORK = 4  # for each stored entry
LOSS_WORK = 10  # for each score
COMPILED_FROM = 300_000  # below it, NumPy alone is done before Numba could be imported
THREADED_FROM = 800_000  # below it, waking a thread costs more than it saves
# Below all of these, OpenBLAS keeps to one thread:
UNTHREADED = 400_000  # products in a Gram matrix
UNTHREADED_LENGTH = 10_000  # rows
UNTHREADED_WIDTH = 64  # unknowns
BLOCK_WORK = 2**27  # a fraction of a second, so that Ctrl-C is seen soon
BLOCK_ROWS = 2**18  # short sums keep the rounding allowance small
WORK_PER_SUM = 4  # each block pays for a model-sized sum, so it needs this many times that in work
WORK_PER_SPARE_SUM = 12  # and this many times more, to be cut only for its rounding


def is_small(n: int, d: int, outputs: int = 1) -> bool:
    return n * (d + LOSS_WORK * outputs) < COMPILED_FROM


def blas_for(n: float, unknowns: int) -> AbstractContextManager[None]:
    """Holds BLAS to one thread, unless the work is so small that it takes no more by itself."""
    return (
        nullcontext()
        if n * unknowns**2 < UNTHREADED and n < UNTHREADED_LENGTH and unknowns < UNTHREADED_WIDTH
        else threads.serial_blas()
    )


def can_compile() -> bool:
    """It loads Numba, so ask only when a kernel would be used."""
    from thalweg.core.jit import enabled

    return enabled()


def split(X: Any, outputs: int, compiled: bool | None = None, whole: bool = False) -> list[Matrix]:
    """X is dense, or CSR. Kernels read it in place, unless it stores an entry twice. `whole` asks for one run."""
    sparse = not isinstance(X, np.ndarray)
    if sparse and is_foreign(X):
        return [device_matrix(X)]
    n, d = X.shape
    if compiled is None:
        width = min(d, SPARSE_WORK * (X.nnz + d) * outputs // n) if sparse else d
        compiled = not is_small(n, width, outputs)
    if compiled and can_compile():
        return _compiled(X, [0, n] if whole else _cuts(X, outputs))
    if not sparse:
        return [Matrix(np.asarray(X, dtype=np.float64))]
    X = X.astype(np.float64, copy=True)
    X.check_format()
    X.sum_duplicates()
    return [Matrix(X.toarray()) if is_small(n, d) else SparseMatrix(X)]


def _compiled(X: Any, cuts: list[int]) -> list[Matrix]:
    from thalweg.data.storage.compiled import CompiledMatrix

    runs = [CompiledMatrix(X, first, stop) for first, stop in pairwise(cuts)]
    if sp.issparse(X):
        out_of_range, repeated = np.any(threads.spread(CompiledMatrix.faults, runs), axis=0)
        if out_of_range:
            raise ValueError(f"The sparse matrix X is damaged: it has a column number outside 0 to {X.shape[1] - 1}.")
        if repeated:
            X = X.copy()
            X.has_canonical_format = X.has_sorted_indices = False
            X.sum_duplicates()
            return _compiled(X, cuts)
    return list(runs)


def _cuts(X: Any, outputs: int) -> list[int]:
    """The first row of each run, then n. Runs take equal work, and fill whole waves of threads."""
    n, d = X.shape
    sparse = sp.issparse(X)
    work = ((SPARSE_WORK * X.nnz if sparse else n * d) + LOSS_WORK * n) * outputs
    most = max(1, work // (WORK_PER_SUM * outputs * d))
    wave = min(threads.count(), ceil(2 * work / THREADED_FROM), most) if work >= THREADED_FROM else 1
    count = wave * ceil(max(work / BLOCK_WORK, min(n / BLOCK_ROWS, most / WORK_PER_SPARE_SUM)) / wave)
    cuts = np.arange(count + 1) * n // count
    if sparse and X.nnz > n and count > 1:
        cuts[1:-1] = np.searchsorted(X.indptr, np.linspace(0, X.nnz, count + 1)[1:-1].astype(X.indptr.dtype))
    return sorted(set(cuts.tolist()))
