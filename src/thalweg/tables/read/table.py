"""A table: one or many files, read a part at a time."""

import csv
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl
import pyarrow as pa

from thalweg.tables.infer.cells import on_clock
from thalweg.tables.options import Expected, Options, Request, folded, listed, matching, quoted
from thalweg.tables.read.columnar import Frame
from thalweg.tables.read.dialect import NoRows
from thalweg.tables.read.folders import expand as expand
from thalweg.tables.read.folders import files_in, partitions
from thalweg.tables.read.formats import open_file
from thalweg.tables.read.streams import File


class Source(Protocol):
    """A file, or a stretch of one, that one worker can read."""

    file: Any
    names: list[str]

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[pl.DataFrame]: ...


@dataclass
class Piece:
    """A source, and for each of the table's columns its place there, or the text that it has in every row."""

    source: Source
    places: dict[str, int | str]
    notes: list[str]

    def parts(self, request: Request) -> Iterator[pl.DataFrame]:
        places = {name: self.places[name] for name in request.columns}
        stored = list(dict.fromkeys(j for j in places.values() if isinstance(j, int))) or [0]
        text = {j for name in request.text if isinstance(j := places[name], int)}
        with _blaming(self.source.file):
            for part in self.source.parts(stored, text):
                part = part if request.empty_rows else self._without_empty_rows(part)
                read = part.to_dict()
                columns = {name: _column(read, place, len(part)) for name, place in places.items()}
                zoned = {name: on_clock(columns[name], zone) for name, zone in request.zones.items()}
                if len(part):
                    yield pl.DataFrame(columns | zoned)

    def _without_empty_rows(self, part: pl.DataFrame) -> pl.DataFrame:
        empty = np.ones(len(part), bool)
        for column in part:
            blank = column.str.strip_chars().fill_null("") == "" if column.dtype == pl.String else column.is_null()
            empty &= blank.to_numpy()
            if not empty.any():
                return part
        self.notes.append("Left out the rows in which every cell is empty.")
        return part.filter(~empty)


def _column(read: dict[str, pl.Series], place: int | str, rows: int) -> pl.Series:
    return read[str(place)] if isinstance(place, int) else pl.repeat(place, rows, eager=True)


@dataclass
class Table:
    pieces: list[Piece]
    names: list[str]
    format: str  # "text", "Parquet", "LIBSVM" or "frame"
    has_header: bool = True
    separator: str | None = None
    decimal: str | None = None  # the mark that its first rows show
    categorical: Collection[str] = ()  # the columns that the file declares to be so
    remarks: list[str] = field(default_factory=list)  # notes that were made elsewhere

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys([note for piece in self.pieces for note in piece.notes] + self.remarks))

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
    whole, empty = None, []
    for file in files:
        try:
            table = _opened(file, options, expected, keys)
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


def frame_table(frame: Any) -> Table:
    return _table([Frame(frame)], "frame")


def _opened(file: File, options: Options, expected: Expected, keys: list[str]) -> Table:
    """`keys` are the partition columns."""
    with _blaming(file):
        sources, facts = open_file(file, options, expected)
    table = _table(sources, **facts)
    for key in keys:
        if key not in table.names and table.format != "LIBSVM":
            table.names.append(key)
            table.pieces[0].places[key] = partitions(file)[key]  # the pieces of a file share their places
    return table


def _joined(first: Table, other: Table) -> Table:
    own = {name: matching(name, other.names) for name in first.names}
    if odd := [name for name in own if own[name] is None] + sorted(set(other.names) - set(own.values())):
        one, another = first.pieces[0].source.file, other.pieces[0].source.file
        remedy = " Choose with --member." * bool(another.member)
        raise ValueError(f"{another} and {one} differ in their columns: {listed(odd)}.{remedy}")
    first.pieces += other.renamed(own).pieces  # type: ignore[arg-type]
    first.remarks += other.remarks
    return first


def _table(sources: Sequence[Source], format: str, **facts: Any) -> Table:
    """Columns with no name are called by their number, and a name that repeats gets a count."""
    written = [name.strip() for name in sources[0].names]
    places: dict[str, int | str] = {}
    repeats: Counter[str] = Counter()
    for j, name in enumerate(written):
        name = stem = name or ("unnamed index" if j == 0 and any(written) else f"column {j + 1}")
        while name in places:
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem] + 1})"
        places[name] = j
    pieces = [Piece(source, places, getattr(source, "notes", [])) for source in sources]
    return Table(pieces, list(places), format, **facts)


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
        raise ValueError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from error
