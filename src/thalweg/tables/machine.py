"""Where the two passes over a table run: the survey of its columns, then the making of its matrix."""

from abc import ABC, abstractmethod

from thalweg.tables.encode.encoder import Encoder, Examples
from thalweg.tables.infer.summary import Survey
from thalweg.tables.options import Request
from thalweg.tables.read.delimited import NotPlain
from thalweg.tables.read.table import Table


class Machine(ABC):
    def survey(self, table: Table, request: Request) -> Survey:
        self.table = table
        self.request = request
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
