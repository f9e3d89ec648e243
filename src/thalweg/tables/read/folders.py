"""The files that make up a table: patterns, folders, zipped folders and hive partitions."""

import glob
import re
import zipfile
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path, PurePath
from urllib.parse import unquote

from thalweg.tables.options import listed
from thalweg.tables.read.excel import is_workbook
from thalweg.tables.read.streams import File

# The names of files and folders that lie beside data. They are exact, since license_fees.csv and _2020.csv are data.
NOT_DATA = re.compile(
    r"(?i)(\.|~\$).*|(read_?me|licen[cs]e)(\.txt|\.rst)?|.*\.(md|pdf|docx?|html?|names)"
    r"|_(success|(common_|spark_)?metadata|(started|committed)_\w+|temporary|delta_log|_macosx)"
)
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def expand(patterns: Sequence[str]) -> list[Path]:
    """The files meant, in natural order. A name that exists is never taken as a pattern."""
    paths: list[Path] = []
    for pattern in patterns:
        named = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)
        if not named:
            raise ValueError(f"{pattern}: no such file.")
        if not (found := [path for name in named for path in _within(Path(name))]):
            raise ValueError(f"{pattern}: the folder holds no files of data.")
        paths += sorted(found, key=_natural)
    for path in paths:
        if not path.is_file():
            raise ValueError(f"{path} is not a regular file. A table is read more than once, so save it first.")
    return list(dict.fromkeys(paths))


def files_in(path: Path, pattern: str | None) -> list[File]:
    """The file itself or, if it is a zipped folder, its members: those that match `pattern`, or else all the data."""
    with path.open("rb") as file:
        if file.read(2) != b"PK" or not zipfile.is_zipfile(file) or is_workbook(File(path)):
            return [File(path)]
    with zipfile.ZipFile(path) as archive:
        names = sorted((name for name in archive.namelist() if not name.endswith("/")), key=_natural)
    if pattern:
        chosen = [name for name in names if pattern in (name, PurePath(name).name) or fnmatch(name, pattern)]
    else:
        chosen = [name for name in names if _is_data(PurePath(name))]
    if not chosen:
        raise ValueError(f"{path} holds no such table. --member chooses among its files: {listed(names)}.")
    return [File(path, name) for name in chosen]


def partitions(file: File) -> dict[str, str]:
    """The columns that the names of its folders give, as in country=FR/part-0.parquet."""
    pairs = (folder.split("=") for folder in PurePath(str(file)).parent.parts if re.fullmatch(r"[^=]+=[^=]*", folder))
    return {unquote(name): "" if value == HIVE_NULL else unquote(value) for name, value in pairs}


def _within(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [each for each in path.rglob("*") if each.is_file() and _is_data(each.relative_to(path))]


def _is_data(path: PurePath) -> bool:
    return not any(map(NOT_DATA.fullmatch, path.parts))


def _natural(path: Path | str) -> list[int | str]:
    """Puts part.2 before part.10."""
    return [int(piece) if k % 2 else piece for k, piece in enumerate(re.split(r"(\d+)", str(path)))]
