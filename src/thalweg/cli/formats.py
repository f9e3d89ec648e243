"""Writing a table in the format that its name asks for."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from itertools import chain, repeat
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


def write_table(tables: Iterable[pa.Table], output: Output, form: Format, verbatim: bool) -> int:
    """Write the parts of a table, as CSV unless `form` says otherwise, and return the number of rows."""
    later = iter(tables)
    first = next(later)  # what is wrong with the input mostly shows here, before anything is written
    rows = 0
    with output.open() as raw, form.compressing(raw) as file:
        text = Delimited("\t" if form.kind == "tsv" else ",", verbatim, raw.isatty())
        with _writer(form.kind, first.schema, text, file) as write:
            for part in filter(len, chain([first], later)):
                write(part)
                rows += len(part)
        file.flush()
    if text.marked:
        say(
            f"Note: Cells that got an apostrophe, so that no spreadsheet runs them as formulas: {text.marked:,}. "
            "--verbatim leaves them as they are.",
            file=sys.stderr,
        )
    return rows


@contextmanager
def _writer(kind: str | None, schema: pa.Schema, text: Delimited, file: IO[bytes]) -> Iterator[Callable[..., object]]:
    """What writes each part, between the format's own beginning and end."""
    if kind == "parquet":
        from pyarrow.parquet import ParquetWriter

        with ParquetWriter(file, schema) as writer:
            yield writer.write_table
    elif kind == "json":  # one array, with an object for each row
        breaks = chain([b"\n"], repeat(b",\n"))
        file.write(b"[")
        yield lambda part: file.write(next(breaks) + b",\n".join(json_lines(part).splitlines()))
        file.write(b"\n]\n")
    elif kind == "jsonl":
        yield lambda part: file.write(json_lines(part))
    else:
        file.write(text.header(schema.names))
        yield lambda part: file.write(text.lines(part))
