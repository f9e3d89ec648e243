"""A copy of some columns of a large sparse matrix, which is quicker to pass over many times."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.core import threads
from thalweg.core.arrays import Array
from thalweg.core.jit import kernel
from thalweg.data.kernels.access import column, entry, frozen, span

SAMPLED_ENTRIES = 2**18


def narrowed(matrices: Sequence[Any], columns: np.ndarray, factors: np.ndarray, dtype: type) -> sp.csr_array:
    """X[:, columns] * factors, for the compiled matrices that hold the rows of X."""
    X = matrices[0].X
    places = np.full(X.shape[1], -1, dtype=np.int32)
    places[columns] = np.arange(len(columns))
    index_type = X.indptr.dtype
    indptr = np.zeros(X.shape[0] + 1, dtype=index_type)
    threads.spread(lambda run: _count(run.view, run.first, places, indptr[run.first + 1 :][: run.n]), matrices)
    np.cumsum(indptr, out=indptr)
    data = np.empty(indptr[-1], dtype=dtype)
    indices = np.empty(indptr[-1], dtype=index_type)
    factors = frozen(np.append(factors, 0.0))

    def fill(run: Any) -> None:
        _copy(run.view, run.first, places, factors, indptr[run.first :][: run.n + 1], data, indices)

    threads.spread(fill, matrices)
    return sp.csr_array((data, indices, indptr), shape=(X.shape[0], len(columns)))


def common_first(X: sp.csr_array, columns: np.ndarray) -> np.ndarray:
    """In text a few words make most of the entries. Side by side, their coefficients stay in the cache."""
    counts = np.bincount(X.indices[: min(SAMPLED_ENTRIES, X.nnz)], minlength=X.shape[1])[columns]
    return columns[np.argsort(255 - np.minimum(counts, 255).astype(np.uint8), kind="stable")]


@kernel("data/kernels/access.py")
def _count(X: Array, first: int, places: Array, lengths: Array) -> None:
    for t in range(len(lengths)):
        length = 0
        for p in span(X, first + t):
            length += places[column(X, p)] >= 0
        lengths[t] = length


@kernel("data/kernels/access.py")
def _copy(X: Array, first: int, places: Array, factors: Array, indptr: Array, data: Array, indices: Array) -> None:
    """Every entry is written and only some are kept, since a branch would be mispredicted."""
    for t in range(len(indptr) - 1):
        at = np.uint64(indptr[t])
        end = np.uint64(indptr[t + 1])
        for p in span(X, first + t):
            if at == end:
                break
            place = places[column(X, p)]
            data[at] = entry(X, first + t, p) * factors[place]
            indices[at] = place
            at += np.uint64(place >= 0)
