"""Writing a table in the format that its name asks for."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

import polars as pl

from thalweg.cli.arguments import UsageError
from thalweg.cli.cell_text import Delimited
from thalweg.cli.outputs import Output
from thalweg.cli.terminal import say

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
ANY_TEXT = ("", ".txt")
COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}  # modules of the standard library


class Format(NamedTuple):
    kind: str | None  # None if the name leaves it open
    compressor: str | None

    @classmethod
    def of(cls, output: Output) -> "Format":
        compressor = COMPRESSORS.get(output.suffix)
        suffix = Path(output.name).with_suffix("").suffix.lower() if compressor else output.suffix
        kind = FORMATS.get(suffix)
        if not (kind or suffix in ANY_TEXT) or (compressor and kind == "parquet"):
            raise UsageError(
                f"The name {output} asks for a format that cannot be written. End the name in .csv, .tsv, "
                ".json or .jsonl, with .gz, .bz2 or .xz after it if you wish, or in .parquet."
            )
        return cls(kind, compressor)

    def compressing(self, file: IO[bytes]) -> AbstractContextManager[IO[bytes]]:
        return import_module(self.compressor).open(file, "wb") if self.compressor else nullcontext(file)


def write_table(frames: Iterable[pl.DataFrame], output: Output, form: Format, verbatim: bool) -> int:
    """Write the parts of a table, as CSV unless `form` says otherwise, and return the number of rows."""
    parts = iter(frames)
    first = next(parts)  # what is wrong with the input mostly shows here, before anything is written
    rows = 0

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal rows
        for frame in chain([first], parts):
            rows += len(frame)
            yield frame

    with output.open() as raw, form.compressing(raw) as file:
        if form.kind == "parquet":
            _write_parquet(counted(), first, file)
        elif form.kind == "json":
            _write_json(counted(), file)
        elif form.kind == "jsonl":
            file.writelines(frame.write_ndjson().encode() for frame in counted())
        else:
            text = Delimited("\t" if form.kind == "tsv" else ",", verbatim, raw.isatty())
            _write_delimited(counted(), first.columns, text, file)
    return rows


def _write_delimited(frames: Iterator[pl.DataFrame], names: list[str], text: Delimited, file: IO[bytes]) -> None:
    file.write(text.header(names))
    file.writelines(map(text.lines, frames))
    file.flush()
    if text.marked:
        say(
            f"Note: Cells that got an apostrophe, so that no spreadsheet runs them as formulas: {text.marked:,}. "
            "--verbatim leaves them as they are.",
            file=sys.stderr,
        )


def _write_parquet(frames: Iterator[pl.DataFrame], first: pl.DataFrame, file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(file, first.to_arrow().schema) as writer:
        for frame in frames:
            writer.write_table(frame.to_arrow())


def _write_json(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    """One array, with an object for each row."""
    file.write(b"[")
    for index, frame in enumerate(filter(len, frames)):
        file.write(b",\n" if index else b"\n")
        file.write(frame.write_ndjson().rstrip("\n").replace("\n", ",\n").encode())
    file.write(b"\n]\n")
