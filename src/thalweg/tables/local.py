"""The two passes over a table on one machine: the survey, then the matrix, in memory or on the disk."""

import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa

from thalweg.core import threads
from thalweg.tables.encode.encoder import Encoder, Examples
from thalweg.tables.infer.summary import Survey
from thalweg.tables.infer.survey import survey_parts
from thalweg.tables.machine import Machine
from thalweg.tables.read.ahead import read_ahead
from thalweg.tables.roles import training_extras

# Where a container sees its limit, in versions 2 and 1 of Linux's control groups.
MEMORY_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
AHEAD = 40  # parts that are read before they are needed
PART_BYTES = 2**25  # at most, roughly
BYTES_PER_SCORE = 64  # what a fit keeps for each row and class, beside the matrix


class Local(Machine):
    """`memory` is how many bytes the data may take; None is 40% of what is free.

    `report` hears how many rows have been read. It first hears 0, as soon as another thread is reading, and
    may use that time.
    """

    def __init__(self, memory: int | None = None, report: Callable[[int], None] = lambda rows: None) -> None:
        self.free = free_memory()
        self.memory = int(0.4 * self.free) if memory is None else memory
        self.report = report

    def _survey(self) -> Survey:
        return survey_parts(self._read_and_keep(), self.request)

    def _read_and_keep(self) -> Iterator[pa.RecordBatch]:
        """The parts are kept while they fit, to spare a second reading."""
        self.kept: deque[pa.RecordBatch] | None = deque()
        size = 0
        for part in self._read():
            size += part.get_total_buffer_size()
            if self.kept is not None and size <= self.memory / 2:
                self.kept.append(part)
            else:
                self.kept = None
            yield part

    def _read(self) -> Iterator[pa.RecordBatch]:
        """The parts, parsed by another thread a few ahead of their use."""
        rows = 0
        parts = (part for piece in self.table.pieces for part in piece.parts(self.request))
        ahead = min(AHEAD, 1 + self.memory // (8 * PART_BYTES))
        with closing(read_ahead(parts, ahead, lambda: self.report(0))) as coming:
            for part in coming:
                rows += len(part)
                self.report(rows)
                yield part

    def parts(self) -> Iterator[pa.RecordBatch]:
        """The second pass."""
        if self.kept is None:
            yield from self._read()
        while self.kept:
            yield self.kept.popleft()

    def examples(self, encoder: Encoder, rows: int, entries: int) -> Examples:
        scores = len(encoder.encoding.target.labels or [0])
        if (needed := rows * (BYTES_PER_SCORE + 16 * scores * (scores > 2))) > self.free:
            raise ValueError(
                f"A fit to {rows:,} rows needs {needed / 1e9:.1f} GB of memory even with the data on the "
                f"disk, and {self.free / 1e9:.1f} GB are free. Use a cluster, with --scheduler."
            )
        on_disk = (12 * entries if encoder.sparse else encoder.dtype.itemsize * rows * encoder.width) > self.memory
        extras = training_extras(map(encoder.role_values, self.kept or self._read()), encoder.roles)
        if encoder.sparse:
            X, y = self._sparse(encoder, rows, entries, on_disk)
        else:
            X, y = self._dense(encoder, rows, on_disk)
        place, spare = ("streamed from the disk", self.memory / 2) if on_disk else ("in memory", inf)
        return Examples(X, y, lambda some: (X[some], y[some]), place, spare, *extras)

    def _dense(self, encoder: Encoder, rows: int, on_disk: bool) -> tuple[np.ndarray, np.ndarray]:
        X = _array((rows, encoder.width), encoder.dtype, on_disk)
        y = np.empty(rows)
        done = 0
        labelled = map(encoder.labelled, self.parts())
        while wave := list(islice(labelled, threads.count())):
            jobs = []
            for part, targets in wave:
                own = slice(done, done + len(part))
                done = done + len(part)
                y[own] = targets
                jobs.append((part, X[own]))
            threads.spread(lambda job: encoder.matrix(*job), jobs)
        _check_unchanged(done, rows)
        return X, y

    def _sparse(self, encoder: Encoder, rows: int, entries: int, on_disk: bool) -> tuple[Any, np.ndarray]:
        from scipy.sparse import csr_array

        index = np.int32 if entries < 2**31 else np.int64
        values = _array((entries,), np.float64, on_disk)
        places = _array((entries,), index, on_disk)
        ends = np.zeros(rows + 1, index)
        y = np.empty(rows)
        done = 0
        for X, targets in map(encoder.examples, self.parts()):
            start = ends[done]
            stop = done + len(targets)
            values[start : start + X.nnz] = X.data
            places[start : start + X.nnz] = X.indices
            ends[done : stop + 1] = X.indptr + start
            y[done:stop] = targets
            done = stop
        _check_unchanged(done, rows)
        return csr_array((values[: ends[-1]], places[: ends[-1]], ends), shape=(rows, encoder.width)), y


def free_memory() -> int:
    """In bytes: of the machine, or of the container if that has less."""
    limits = [path.read_text().strip() for path in MEMORY_LIMITS if path.exists()]
    used = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(int(limit) - used for limit in limits if limit != "max")])


def _array(shape: tuple[int, ...], dtype: Any, on_disk: bool) -> np.ndarray:
    if not on_disk:
        return np.empty(shape, dtype)
    size = np.prod(shape) * np.dtype(dtype).itemsize
    folder = tempfile.gettempdir()
    if size > shutil.disk_usage(folder).free:  # a map of a full disk would crash the process
        raise ValueError(
            f"The data need {size / 1e9:.1f} GB in {folder}, which has less. Set TMPDIR to another folder."
        )
    with tempfile.TemporaryFile() as file:  # it has no name, so even a crash leaves nothing behind
        return np.memmap(file, dtype, "w+", shape=shape)


def _check_unchanged(done: int, rows: int) -> None:
    if done != rows:
        raise ValueError("The data changed while they were being read. Try again once they are written.")
