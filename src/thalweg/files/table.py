"""A table: one or many files, read a part at a time."""

import csv
import glob
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import polars as pl
import pyarrow as pa

from thalweg.files import libsvm
from thalweg.files.columnar import Frame, open_parquet
from thalweg.files.dialect import HEAD_ROWS, LONGEST_LINE, open_delimited
from thalweg.files.options import Options, folded, listed, matching, quoted
from thalweg.files.streams import encoding_of, open_bytes, open_text


class Source(Protocol):
    """A file, or a stretch of one, that one worker can read."""

    path: Any
    names: list[str]

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[pl.DataFrame]: ...


@dataclass
class Piece:
    """A source, and where it keeps each of the table's columns."""

    source: Source
    places: dict[str, int]

    @property
    def notes(self) -> list[str]:
        return getattr(self.source, "notes", [])

    def parts(self, columns: Sequence[str], text: Collection[str]) -> Iterator[pl.DataFrame]:
        places, as_text = [self.places[name] for name in columns], {self.places[name] for name in text}
        with _blaming(self.source.path):
            for part in self.source.parts(list(dict.fromkeys(places)), as_text):
                yield pl.DataFrame({name: part[str(j)] for name, j in zip(columns, places, strict=True)})


@dataclass
class Table:
    pieces: list[Piece]
    names: list[str]
    format: str  # "text", "Parquet", "LIBSVM" or "frame"
    has_header: bool = True
    separator: str | None = None
    decimal: str | None = None  # the mark that its first rows show
    remarks: list[str] = field(default_factory=list)  # notes that were made elsewhere

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys([note for piece in self.pieces for note in piece.notes] + self.remarks))

    def renamed(self, own: Mapping[str, str]) -> "Table":
        """With only the columns in `own`, which gives each new name's present one."""
        pieces = [Piece(each.source, {name: each.places[own[name]] for name in own}) for each in self.pieces]
        return replace(self, pieces=pieces, names=list(own))

    def column(self, asked: str) -> str:
        """The column of that name, in any letter case, or at that place, counted from 1."""
        if (name := matching(asked, self.names)) is not None:
            return name
        if folded(asked) == "last":
            return self.names[-1]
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


def expand(patterns: Sequence[str]) -> list[Path]:
    """The files meant. A name that exists is never taken as a pattern."""
    paths: list[Path] = []
    for pattern in patterns:
        path = Path(pattern)
        if path.is_dir():
            found = [each for each in path.iterdir() if each.is_file() and each.name[0] not in "._"]
        else:
            found = [path] if path.exists() else list(map(Path, glob.glob(pattern, recursive=True)))
        if not found:
            raise ValueError(f"{pattern}: " + ("the folder holds no files." if path.is_dir() else "no such file."))
        paths += sorted(found)
    for path in paths:
        if not path.is_file():
            raise ValueError(f"{path} is not a regular file. A table is read more than once, so save it first.")
    return list(dict.fromkeys(paths))


def open_table(paths: Sequence[Path], options: Options, expected: Collection[str] = ()) -> Table:
    """`expected` are names that a header would hold."""
    first, *others = (_open_file(path, options, {folded(name) for name in expected}) for path in paths)
    for path, other in zip(paths[1:], others, strict=True):
        own = {name: matching(name, other.names) for name in first.names}
        if odd := [name for name in own if own[name] is None] + sorted(set(other.names) - set(own.values())):
            raise ValueError(f"{path} and {paths[0]} differ in their columns: {listed(odd)}.")
        first.pieces += other.renamed(own).pieces  # type: ignore[arg-type]
    first.remarks += [note for path in paths for note in _unread_members(path)]
    return first


def _unread_members(path: Path) -> list[str]:
    """A note, if the file is an archive of several."""
    if path.suffix.lower() != ".zip":
        return []
    with zipfile.ZipFile(path) as archive:
        first, *others = (name for name in archive.namelist() if not name.startswith("__MACOSX/"))
    return [f"Of {path.name}, only {quoted(first)} was read, and not {listed(others, 3)}."] if others else []


def frame_table(frame: Any) -> Table:
    return _table([Frame(frame)], "frame")


def _open_file(path: Path, options: Options, expected: Collection[str]) -> Table:
    with _blaming(path):
        with open_bytes(path) as file:
            magic = file.read(4)
        if magic == b"PAR1":
            return _table(open_parquet(path), "Parquet")
        encoding = options.encoding or encoding_of(path)
        head = _head(path, encoding, options.skip)
        if not options.separator and libsvm.is_libsvm(head):
            return _table([libsvm.LibsvmFile(path, encoding)], "LIBSVM")
        source = open_delimited(path, head, encoding, options, expected)
    decimal = source.decimal if source.decimal_is_known else None
    return _table([source], "text", has_header=source.has_header, separator=source.separator, decimal=decimal)


def _head(path: Path, encoding: str, skip: int) -> list[str]:
    lines, size = [], 0
    with open_text(path, encoding) as file:
        for line in islice(iter(lambda: file.readline(LONGEST_LINE), ""), skip + 4 * HEAD_ROWS):
            lines.append(line.removeprefix("\ufeff"))
            size += len(line)
            if len(line) == LONGEST_LINE:
                raise ValueError(f"{path} has a line longer than {LONGEST_LINE >> 20} MB, which is the limit.")
            if size > 2**20 and len(lines) > skip + 10:
                break
    return lines


def _table(sources: Sequence[Source], format: str, **facts: Any) -> Table:
    """Columns with no name are called by their number, and a name that repeats gets a count."""
    written = [name.strip() for name in sources[0].names]
    places: dict[str, int] = {}
    repeats: Counter[str] = Counter()
    for j, name in enumerate(written):
        name = stem = name or ("unnamed index" if j == 0 and any(written) else f"column {j + 1}")
        while name in places:
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem] + 1})"
        places[name] = j
    return Table([Piece(source, places) for source in sources], list(places), format, **facts)


@contextmanager
def _blaming(path: Any) -> Iterator[None]:
    """Name the file in whatever a library says of it."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(f"{path} is not all in the encoding that was assumed. Name it with --encoding.") from error
    except (OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise ValueError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from error
