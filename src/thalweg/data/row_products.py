"""The inner products of the rows of a wide matrix on the host."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.core import threads
from thalweg.data.matrix import Matrix, Selection

CHUNK_ENTRIES = 2**16
LEAST_CHUNK = 512  # columns, so that adding up the chunks' products is cheap
COMMON = 1 / 7  # the share of the rows from which a sparse column is quicker to multiply as a dense one


def row_products(matrix: Matrix, shift: np.ndarray | None, scale: np.ndarray) -> np.ndarray:
    """Of the rows of (X - shift) · scale. A sparse column may be shifted only if it is stored in full."""
    if not matrix.sparse:
        return _dense(matrix.X, shift, scale)
    columns = sp.csr_array(matrix.X.T)
    counts = np.diff(columns.indptr)
    common = counts >= COMMON * matrix.n
    rare = np.flatnonzero(~common & (counts > 0))

    def of_common() -> np.ndarray:
        return _dense(columns[common].toarray().T, None if shift is None else shift[common], scale[common])

    def of_rare() -> np.ndarray:
        if matrix.compiled:
            return type(matrix)(columns).gram(rare, Selection(None, np.zeros(matrix.n), False), scale[rare] ** 2)
        scaled = columns[rare].multiply(scale[rare, None])
        return (scaled.T @ scaled).toarray()

    first, second = threads.spread(lambda work: work(), [of_rare, of_common])
    first += second
    return first


def _dense(X: Any, shift: np.ndarray | None, scale: np.ndarray) -> np.ndarray:
    n, d = X.shape
    uniform = bool(np.all(scale == 1))
    parts = threads.count() if X.size > CHUNK_ENTRIES else 1
    in_place = uniform and shift is None and X.dtype == np.float64
    step = -(-d // parts) if in_place else max(LEAST_CHUNK, CHUNK_ENTRIES // n)
    starts = range(0, d, max(step, 1))

    def add_up(own: range) -> np.ndarray:
        total = np.zeros((n, n))
        for run in (slice(start, start + step) for start in own):
            chunk = X[:, run] if shift is None else X[:, run] - shift[run]
            chunk = np.asarray(chunk if uniform else chunk * scale[run], dtype=np.float64)
            total += chunk @ chunk.T
        return total

    first, *others = threads.spread(add_up, [starts[k::parts] for k in range(min(parts, len(starts)) or 1)])
    return sum(others, first)
