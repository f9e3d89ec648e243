"""The two passes over a table on one machine: the survey, then the matrix, in memory or on the disk."""

import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import inf
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from thalweg.files.delimited import NotPlain
from thalweg.files.features import Encoder
from thalweg.files.options import Options
from thalweg.files.survey import Survey, merge, survey_part
from thalweg.files.table import Table

Item = TypeVar("Item")
AHEAD = 3  # parts that are read while the last is worked on
BYTES_PER_SCORE = 64  # what a fit keeps for each row and class, beside the matrix


class Request(NamedTuple):
    """What to read of a table."""

    columns: Sequence[str]
    options: Options
    text: Collection[str] = ()  # to be kept as they are written
    counted: Collection[str] = ()  # to be counted by value, even if they hold numbers


class Examples(NamedTuple):
    X: Any
    y: Any
    take: Callable[[np.ndarray], tuple[Any, np.ndarray]]  # a copy in memory of these rows, given in order
    place: str
    spare: float = inf  # bytes that such copies may take


class Local:
    """`memory` is how many bytes the data may take; None is 40% of what is free."""

    def __init__(self, memory: int | None = None, report: Callable[[int], None] = lambda rows: None) -> None:
        import psutil

        self.free = psutil.virtual_memory().available
        self.memory = int(0.4 * self.free) if memory is None else memory
        self.report = report

    def survey(self, table: Table, request: Request) -> Survey:
        self.table, self.request = table, request
        try:
            return merge(self._surveys())
        except NotPlain:
            self.request = request._replace(text=request.columns)
            return merge(self._surveys())

    def _surveys(self) -> Iterator[Survey]:
        """The parts are kept while they fit, to spare a second reading."""
        self.kept: deque[pl.DataFrame] | None = deque()
        size = 0
        for part in self._read():
            size += int(part.estimated_size())
            if self.kept is None or size > self.memory / 2:
                self.kept = None
            else:
                self.kept.append(part)
            yield survey_part(part, self.request.options, self.request.counted)

    def _read(self) -> Iterator[pl.DataFrame]:
        columns, text, rows = self.request.columns, self.request.text, 0
        for part in _ahead(part for piece in self.table.pieces for part in piece.parts(columns, text)):
            rows += len(part)
            self.report(rows)
            yield part

    def parts(self) -> Iterator[pl.DataFrame]:
        """The second pass."""
        if self.kept is None:
            yield from self._read()
        while self.kept:
            yield self.kept.popleft()

    def examples(self, encoder: Encoder, rows: int, entries: int) -> Examples:
        """The matrix of the `rows` that have a target. It has at most `entries` non-zeros."""
        scores = len(encoder.encoding.target.labels or [0])
        if (needed := rows * (BYTES_PER_SCORE + 16 * scores * (scores > 2))) > self.free:
            raise ValueError(
                f"A fit to {rows:,} rows needs {needed / 1e9:.1f} GB of memory even with the data on the disk, "
                f"and {self.free / 1e9:.1f} GB are free. Use a cluster, with --scheduler."
            )
        on_disk = (12 * entries if encoder.sparse else 8 * rows * encoder.width) > self.memory
        if encoder.sparse:
            X, y = self._sparse(encoder, rows, entries, on_disk)
        else:
            X, y = self._dense(encoder, rows, on_disk)
        place, spare = ("streamed from the disk", self.memory / 2) if on_disk else ("in memory", inf)
        return Examples(X, y, lambda some: (X[some], y[some]), place, spare)

    def _dense(self, encoder: Encoder, rows: int, on_disk: bool) -> tuple[np.ndarray, np.ndarray]:
        X, y, done = _array((rows, encoder.width), np.float64, on_disk), np.empty(rows), 0
        for part in self.parts():
            _, targets = encoder.examples(part, X[done:])
            y[done : done + len(targets)] = targets
            done += len(targets)
        _check_unchanged(done, rows)
        return X, y

    def _sparse(self, encoder: Encoder, rows: int, entries: int, on_disk: bool) -> tuple[Any, np.ndarray]:
        from scipy.sparse import csr_array

        index = np.int32 if entries < 2**31 else np.int64
        values, places = _array((entries,), np.float64, on_disk), _array((entries,), index, on_disk)
        ends, y, done = np.zeros(rows + 1, index), np.empty(rows), 0
        for X, targets in map(encoder.examples, self.parts()):
            start, stop = ends[done], done + len(targets)
            values[start : start + X.nnz], places[start : start + X.nnz] = X.data, X.indices
            ends[done : stop + 1], y[done:stop] = X.indptr + start, targets
            done = stop
        _check_unchanged(done, rows)
        return csr_array((values[: ends[-1]], places[: ends[-1]], ends), shape=(rows, encoder.width)), y


def _array(shape: tuple[int, ...], dtype: type, on_disk: bool) -> np.ndarray:
    if not on_disk:
        return np.empty(shape, dtype)
    size, folder = np.prod(shape) * np.dtype(dtype).itemsize, tempfile.gettempdir()
    if size > shutil.disk_usage(folder).free:  # a map of a full disk would crash the process
        raise ValueError(
            f"The data need {size / 1e9:.1f} GB in {folder}, which has less. Set TMPDIR to another folder."
        )
    with tempfile.TemporaryFile() as file:  # it has no name, so even a crash leaves nothing behind
        return np.memmap(file, dtype, "w+", shape=shape)


def _check_unchanged(done: int, rows: int) -> None:
    if done != rows:
        raise ValueError("The data changed while they were being read. Try again once they are written.")


def _ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The items, made by another thread."""
    iterator, pool = iter(items), ThreadPoolExecutor(1)
    try:
        coming = deque(pool.submit(next, iterator, None) for _ in range(AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, iterator, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
