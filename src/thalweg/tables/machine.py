"""Where the two passes over a table run: the survey of its columns, then the making of its matrix."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

import numpy as np

from thalweg.tables.encode.encoder import Encoder
from thalweg.tables.infer.summary import Survey
from thalweg.tables.options import Request
from thalweg.tables.read.delimited import NotPlain
from thalweg.tables.read.table import Table


class Examples(NamedTuple):
    X: Any
    y: Any
    take: Callable[[np.ndarray], tuple[Any, np.ndarray]]  # a copy in memory of these rows, given in order
    place: str
    spare: float = inf  # bytes that such copies may take
    # As in `Extras`. They are NumPy arrays, wherever X is.
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None


class Machine(ABC):
    def survey(self, table: Table, request: Request) -> Survey:
        self.table, self.request = table, request
        try:
            return self._survey()
        except NotPlain:
            return self.survey(table, request._replace(text=request.columns))

    @abstractmethod
    def _survey(self) -> Survey:
        """The first pass."""

    @abstractmethod
    def examples(self, encoder: Encoder, rows: int, entries: int) -> Examples:
        """The matrix of the `rows` that have a target. It has at most `entries` non-zeros."""
