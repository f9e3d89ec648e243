"""From a checked matrix to blocks of rows."""

from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg import threads
from thalweg.arrays import Array, namespace
from thalweg.matrices.block import Block
from thalweg.matrices.rows import Rows

# Work is counted in entries of X. Below this, NumPy alone is done before Numba could be imported.
COMPILED_FROM = 300_000
THREADED_FROM = 250_000  # below it, waking a thread costs more than it saves
BLOCK_WORK = 2**27  # a fraction of a second, so that Ctrl-C is seen soon
BLOCK_ROWS = 2**17  # short sums keep the rounding allowance small
LOSS_WORK = 10  # for each score


def split(X: Any, y: Array, s: Array, offset: Array | None, outputs: int) -> Rows:
    """X is a dense array or a CSR matrix. It is copied only if it is small or stores an entry twice."""
    (n, d), sparse = X.shape, sp.issparse(X)
    if not sparse and namespace(X) is not np:
        return Rows([Block(X, y, s, offset)])
    if n * (d + LOSS_WORK * outputs) < COMPILED_FROM:
        if sparse:
            X.check_format()
        return Rows([Block(np.asarray(X.toarray() if sparse else X, dtype=np.float64), y, s, offset)])
    from thalweg.matrices.compiled import CompiledBlock

    rows = Rows(
        [
            CompiledBlock(
                X, y[start:stop], s[start:stop], offset if offset is None else offset[start:stop], start
            )
            for start, stop in pairwise(_cuts(X, outputs))
        ]
    )
    if sparse:
        out_of_range, repeated = np.any(rows.each(CompiledBlock.faults), axis=0)
        if out_of_range:
            raise ValueError(f"The sparse matrix X is damaged: it has a column number outside 0 to {d - 1}.")
        if repeated:
            X = X.copy()
            X.has_canonical_format = X.has_sorted_indices = False
            X.sum_duplicates()
            return split(X, y, s, offset, outputs)
    return rows


def _cuts(X: Any, outputs: int) -> list[int]:
    """The first row of each block, then n. Blocks take equal work, and fill whole waves of threads."""
    (n, d), sparse = X.shape, sp.issparse(X)
    work = ((4 * X.nnz if sparse else n * d) + LOSS_WORK * n) * outputs
    wave = threads.count() if work >= THREADED_FROM else 1
    # Each block pays for a model-sized sum of its own, so it needs several times that in work.
    for_rounding = min(n / BLOCK_ROWS, work / (50 * outputs * d + 1))
    count = wave * ceil(max(work / BLOCK_WORK, for_rounding, 1) / wave)
    cuts = np.linspace(0, n, count + 1).astype(np.int64)
    if sparse and X.nnz > n:
        cuts[1:-1] = np.searchsorted(X.indptr, np.linspace(0, X.nnz, count + 1)[1:-1].astype(X.indptr.dtype))
    return sorted(set(cuts.tolist()))
