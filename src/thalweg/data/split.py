"""From a checked matrix to blocks of rows."""

from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.core import threads
from thalweg.core.arrays import Array
from thalweg.data.devices import device_block, is_foreign
from thalweg.data.matrix import Block
from thalweg.data.rows import Rows
from thalweg.data.storage.sparse import SparseBlock

# Work is counted in entries of X. Below this, NumPy alone is done before Numba could be imported.
COMPILED_FROM = 300_000
THREADED_FROM = 800_000  # below it, waking a thread costs more than it saves
BLOCK_WORK = 2**27  # a fraction of a second, so that Ctrl-C is seen soon
BLOCK_ROWS = 2**18  # short sums keep the rounding allowance small
LOSS_WORK = 10  # for each score


def is_small(n: int, d: int, outputs: int = 1) -> bool:
    return n * (d + LOSS_WORK * outputs) < COMPILED_FROM


def can_compile() -> bool:
    """It loads Numba, so ask only when a kernel would be used."""
    from thalweg.core.jit import enabled

    return enabled()


def split(
    X: Any, y: np.ndarray, s: np.ndarray, offset: Array | None, outputs: int, compiled: bool | None = None
) -> Rows:
    """X is a dense array or a CSR matrix. Compiled kernels read it in place, unless it stores an entry twice."""
    if is_foreign(X):
        return Rows([device_block(X, y, s, offset)])
    if compiled is None:
        n, d = X.shape
        compiled = not is_small(n, min(d, 4 * X.nnz * outputs // n) if sp.issparse(X) else d, outputs)
    if compiled and can_compile():
        return _compiled(X, y, s, offset, lambda X: _cuts(X, outputs))
    return Rows([one_block(X, y, s, offset, compiled=False)])


def one_block(X: Any, y: np.ndarray, s: np.ndarray, offset: Array | None, compiled: bool) -> Block:
    if compiled and can_compile():
        return _compiled(X, y, s, offset, lambda X: [0, len(y)]).blocks[0]
    if not sp.issparse(X):
        return Block(np.asarray(X, dtype=np.float64), y, s, offset)
    X = X.astype(np.float64, copy=True)
    X.check_format()
    X.sum_duplicates()
    return Block(X.toarray(), y, s, offset) if is_small(len(y), X.shape[1]) else SparseBlock(X, y, s, offset)


def _compiled(X: Any, y: np.ndarray, s: np.ndarray, offset: Array | None, cuts: Any) -> Rows:
    from thalweg.data.storage.compiled import CompiledBlock

    runs = [slice(start, stop) for start, stop in pairwise(cuts(X))]
    rows = Rows(
        [CompiledBlock(X, y[run], s[run], offset if offset is None else offset[run], run.start) for run in runs]
    )
    if sp.issparse(X):
        out_of_range, repeated = np.any(rows.each(CompiledBlock.faults), axis=0)
        if out_of_range:
            raise ValueError(f"The sparse matrix X is damaged: it has a column number outside 0 to {X.shape[1] - 1}.")
        if repeated:
            X = X.copy()
            X.has_canonical_format = X.has_sorted_indices = False
            X.sum_duplicates()
            return _compiled(X, y, s, offset, cuts)
    return rows


def _cuts(X: Any, outputs: int) -> list[int]:
    """The first row of each block, then n. Blocks take equal work, and fill whole waves of threads."""
    (n, d), sparse = X.shape, sp.issparse(X)
    work = ((4 * X.nnz if sparse else n * d) + LOSS_WORK * n) * outputs
    # Each block pays for a model-sized sum of its own, so it needs several times that in work.
    most = max(1, work // (4 * outputs * d))
    wave = min(threads.count(), ceil(2 * work / THREADED_FROM), most) if work >= THREADED_FROM else 1
    count = wave * ceil(max(work / BLOCK_WORK, min(n / BLOCK_ROWS, most / 12)) / wave)
    cuts = np.arange(count + 1) * n // count
    if sparse and X.nnz > n and count > 1:
        cuts[1:-1] = np.searchsorted(X.indptr, np.linspace(0, X.nnz, count + 1)[1:-1].astype(X.indptr.dtype))
    return sorted(set(cuts.tolist()))
