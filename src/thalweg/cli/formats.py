"""Writing a table in the format that its name asks for."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

import pyarrow as pa

from thalweg.cli.arguments import UsageError
from thalweg.cli.cell_text import Delimited, json_lines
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


def write_table(tables: Iterable[pa.Table], output: Output, form: Format, verbatim: bool) -> None:
    """Write the parts of a table, as CSV unless `form` says otherwise."""
    later = iter(tables)
    first = next(later)  # what is wrong with the input mostly shows here, before anything is written
    parts = chain([first], later)
    with output.open() as raw, form.compressing(raw) as file:
        if form.kind == "parquet":
            _write_parquet(parts, first.schema, file)
        elif form.kind == "json":
            _write_json(parts, file)
        elif form.kind == "jsonl":
            file.writelines(map(json_lines, parts))
        else:
            text = Delimited("\t" if form.kind == "tsv" else ",", verbatim, raw.isatty())
            _write_delimited(parts, first.column_names, text, file)


def _write_delimited(parts: Iterable[pa.Table], names: list[str], text: Delimited, file: IO[bytes]) -> None:
    file.write(text.header(names))
    file.writelines(map(text.lines, parts))
    file.flush()
    if text.marked:
        say(
            f"Note: Cells that got an apostrophe, so that no spreadsheet runs them as formulas: {text.marked:,}. "
            "--verbatim leaves them as they are.",
            file=sys.stderr,
        )


def _write_parquet(parts: Iterable[pa.Table], schema: pa.Schema, file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(file, schema) as writer:
        for part in parts:
            writer.write_table(part)


def _write_json(parts: Iterable[pa.Table], file: IO[bytes]) -> None:
    """One array, with an object for each row."""
    file.write(b"[")
    for index, part in enumerate(filter(len, parts)):
        file.write(b",\n" if index else b"\n")
        file.write(json_lines(part).rstrip(b"\n").replace(b"\n", b",\n"))
    file.write(b"\n]\n")
