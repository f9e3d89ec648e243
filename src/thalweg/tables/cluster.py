"""The two passes over a table on a Dask cluster. Workers read the files, and only summaries come back."""

from collections.abc import Callable
from itertools import chain
from math import inf
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.tables.encode.encoder import Encoder, Examples
from thalweg.tables.infer.summary import Survey, extend
from thalweg.tables.infer.survey import survey_parts
from thalweg.tables.machine import Machine
from thalweg.tables.options import Request
from thalweg.tables.read.table import Piece
from thalweg.tables.roles import RoleValues, training_extras


class Cluster(Machine):
    """Each piece of the table becomes one block of a Dask array."""

    def __init__(self, client: Any, report: Callable[[int], None] = lambda rows: None) -> None:
        self.client = client
        self.report = report

    def _survey(self) -> Survey:
        futures = self.client.map(_survey, self.table.pieces, request=self.request, pure=False)
        self.sizes: list[dict[str, tuple[int, int]]] = []
        total: Survey = {}
        while futures:  # in order, so that the sums are the same each time
            survey, notes = futures.pop(0).result()
            self.table.remarks += notes
            self.sizes.append({name: (each.rows - each.missing, each.filled) for name, each in survey.items()})
            for name, summary in survey.items():
                extend(total, name, summary)
            self.report(next((each.rows for each in total.values()), 0))
        return total

    def examples(self, encoder: Encoder, rows: int, entries: int) -> Examples:
        import dask
        import dask.array as da

        target = encoder.encoding.target.column
        sizes = [size[target][target in encoder.readings] if size else 0 for size in self.sizes]
        shared = dask.delayed((self.request, encoder), traverse=False)
        pieces = [
            (dask.delayed(piece, traverse=False), size)
            for piece, size in zip(self.table.pieces, sizes, strict=True)
            if size
        ]
        blocks = [(dask.delayed(_encoded, nout=2)(piece, shared), size) for piece, size in pieces]
        meta = sp.csr_array((0, 0)) if encoder.sparse else np.empty((0, 0), encoder.dtype)
        X = da.concatenate([da.from_delayed(pair[0], (size, encoder.width), meta=meta) for pair, size in blocks])
        y = da.concatenate([da.from_delayed(pair[1], (size,), float) for pair, size in blocks])
        starts = np.cumsum([0] + [size for _, size in blocks])

        def take(some: np.ndarray) -> tuple[Any, np.ndarray]:
            shares = np.split(some, np.searchsorted(some, starts[1:-1]))
            own = zip(blocks, shares, starts, strict=False)
            tasks = [dask.delayed(_rows)(pair, share - start) for (pair, _), share, start in own if len(share)]
            return _stacked(list(dask.compute(*tasks)))

        tasks = [dask.delayed(_role_values)(dask.delayed(each, traverse=False), shared) for each in self.table.pieces]
        found = dask.compute(*tasks) if encoder.roles else ()
        extras = training_extras(chain.from_iterable(found), encoder.roles)
        return Examples(X, y, take, f"on {len(self.client.nthreads())} workers", inf, *extras)


def _survey(piece: Piece, request: Request) -> tuple[Survey, list[str]]:
    return survey_parts(piece.parts(request), request), piece.source.notes


def _encoded(piece: Piece, shared: tuple[Request, Encoder]) -> tuple[Any, np.ndarray]:
    request, encoder = shared
    return _stacked([encoder.examples(part) for part in piece.parts(request)])


def _role_values(piece: Piece, shared: tuple[Request, Encoder]) -> list[RoleValues]:
    request, encoder = shared
    return [encoder.role_values(part) for part in piece.parts(request)]


def _rows(block: tuple[Any, np.ndarray], some: np.ndarray) -> tuple[Any, np.ndarray]:
    return block[0][some], block[1][some]


def _stacked(blocks: list[tuple[Any, np.ndarray]]) -> tuple[Any, np.ndarray]:
    if len(blocks) == 1:
        return blocks[0]
    X, y = zip(*blocks, strict=True)
    return sp.vstack(X, format="csr") if sp.issparse(X[0]) else np.concatenate(X), np.concatenate(y)
