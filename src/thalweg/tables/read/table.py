"""A table: one or many files, read a part at a time."""

import csv
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from thalweg.tables.arrays import Columns, as_mask, is_text, matches
from thalweg.tables.cells import on_clock
from thalweg.tables.options import Expected, Options, Request, folded, listed, matching, quoted
from thalweg.tables.read.folders import expand as expand
from thalweg.tables.read.folders import files_in, partitions
from thalweg.tables.read.formats import open_file
from thalweg.tables.read.layout import NoRows
from thalweg.tables.read.source import Source
from thalweg.tables.read.streams import File
from thalweg.tables.read.summaries import LABEL_COLUMNS, check_for_summaries


@dataclass
class Piece:
    """A source, and for each of the table's columns its place there, or the text that it has in every row."""

    source: Source
    places: dict[str, int | str]

    def parts(self, request: Request) -> Iterator[pa.RecordBatch]:
        places = {name: self.places[name] for name in request.columns}
        guarded = request.labelled and request.options.footer is None
        labels = range(min(len(self.source.names), LABEL_COLUMNS if guarded else 1))
        stored = sorted({*labels, *(j for j in places.values() if isinstance(j, int))})
        text = {j for name in request.text if isinstance(j := places[name], int)}
        with _blaming(self.source.file):
            for part in self.source.parts(stored, text):
                if guarded:
                    check_for_summaries(part)
                part = self._without_empty_rows(part) if request.labelled else part
                read = dict(zip(stored, part, strict=True))
                columns = {
                    name: read[j] if isinstance(j, int) else pa.repeat(j, len(part[0])) for name, j in places.items()
                }
                zoned = {name: on_clock(columns[name], zone) for name, zone in request.zones.items()}
                if len(part[0]):
                    yield pa.record_batch(columns | zoned)

    def _without_empty_rows(self, part: Columns) -> Columns:
        empty = np.ones(len(part[0]), bool)
        for column in sorted(part, key=is_text):  # numbers are quicker to test
            empty &= ~matches(column, r"\S") if is_text(column) else as_mask(column.is_null())
            if not empty.any():
                return part
        self.source.notes.append("Left out the rows in which every cell is empty.")
        return [column.filter(~empty) for column in part]


@dataclass
class Table:
    pieces: list[Piece]
    names: list[str]
    first: Source  # whose conventions are taken for those of all
    remarks: list[str] = field(default_factory=list)  # notes that were made elsewhere

    @property
    def format(self) -> str:
        return self.first.format

    @property
    def has_header(self) -> bool:
        return self.first.has_header

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys([note for piece in self.pieces for note in piece.source.notes] + self.remarks))

    def renamed(self, own: Mapping[str, str]) -> "Table":
        """With only the columns in `own`, which gives each new name's present one."""
        pieces = [replace(each, places={name: each.places[own[name]] for name in own}) for each in self.pieces]
        return replace(self, pieces=pieces, names=list(own))

    def column(self, asked: str) -> str:
        """The column of that name, in any letter case, or at that place, counted from 1. No partition is "last"."""
        if (name := matching(asked, self.names)) is not None:
            return name
        if folded(asked) == "last":
            return [name for name in self.names if isinstance(self.pieces[0].places[name], int)][-1]
        if asked.isdecimal() and 1 <= int(asked) <= len(self.names):
            return self.names[int(asked) - 1]
        from difflib import get_close_matches

        if not self.has_header:
            hint = f"The file has no header, so give 1 to {len(self.names)} or 'last', or give --header."
        elif close := get_close_matches(asked, self.names, 1):
            hint = f"Did you mean {quoted(close[0])}?"
        else:
            hint = f"The columns are {listed(self.names, 12)}."
        raise ValueError(f"There is no column {quoted(asked)}. {hint}")


def open_table(paths: Sequence[Path], options: Options, expected: Expected) -> Table:
    files: list[File] = []
    for path in paths:
        with _blaming(path):
            files += files_in(path, options.member)
    keys = [key for key in partitions(files[0]) if all(key in partitions(file) for file in files)]
    whole = None
    empty = []
    for file in files:
        try:
            with _blaming(file):
                table = table_of(open_file(file, options, expected), {key: partitions(file)[key] for key in keys})
        except NoRows as error:
            empty.append(str(error))
            continue
        whole = _joined(whole, table) if whole else table
        expected = expected._replace(names=whole.names) if whole.has_header else expected
    if whole is None:
        raise ValueError(empty[0])
    whole.remarks += empty[:3]
    if len(members := [file.member for file in files if file.member]) > 1:
        whole.remarks.append(f"Read as one table: {listed(members, 3)}. --member chooses among them.")
    return whole


def _joined(whole: Table, other: Table) -> Table:
    own = {name: matching(name, other.names) for name in whole.names}
    if odd := [name for name in own if own[name] is None] + sorted(set(other.names) - set(own.values())):
        remedy = " Choose with --member." * bool(other.first.file.member)
        raise ValueError(f"{other.first.file} and {whole.first.file} differ in their columns: {listed(odd)}.{remedy}")
    whole.pieces += other.renamed(own).pieces  # type: ignore[arg-type]
    return whole


def table_of(sources: Sequence[Source], partition: Mapping[str, str] = {}) -> Table:
    """Columns with no name are called by their number. Those that share a name are numbered, so none has it."""
    first = sources[0]
    written = [name.strip() for name in first.names]
    counts = Counter(written)
    places: dict[str, int | str] = {}
    repeats: Counter[str] = Counter()
    for j, name in enumerate(written):
        name = stem = name or ("unnamed index" if j == 0 and any(written) else f"column {j + 1}")
        while name in places or counts[name] > 1:
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem]})"
        places[name] = j
    if repeats:
        first.notes.append(f"Columns that share a name are numbered, as in {quoted(f'{min(repeats)} (1)')}.")
    if first.format != "LIBSVM":
        places |= {key: value for key, value in partition.items() if key not in places}
    return Table([Piece(source, places) for source in sources], list(places), first)


@contextmanager
def _blaming(path: Any) -> Iterator[None]:
    """Name the file in whatever a library says of it."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not CSV, Excel, Parquet, ARFF or LIBSVM, or else needs its --encoding named."
        ) from error
    except (OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException) as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise ValueError(f"{path} cannot be read: {cause}") from error
