"""CSV and its relatives."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow

from thalweg.tables.infer.cells import cleaned
from thalweg.tables.options import quoted
from thalweg.tables.read.layout import Layout
from thalweg.tables.read.source import Source
from thalweg.tables.read.streams import Scan

DECORATION = " \t\r\n`\x1a"  # a line of nothing else is blank


class NotPlain(Exception):
    """A column that began with plain numbers has something else further down."""


@dataclass(kw_only=True)
class DelimitedFile(Source):
    separator: str
    scan: Scan
    layout: Layout
    check_quotes: bool
    block: int
    size: int | None  # the bytes before the footer
    mark: str | None  # the decimal mark by which fractions are parsed at once
    plain: dict[int, str]  # the type of each column that is parsed as numbers at once, which is much faster

    @property
    def width(self) -> int:
        return len(self.layout.data[0])

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[pl.DataFrame]:
        plain = {j: self.plain[j] for j in columns if j in self.plain and j not in text}
        for batch in self._typed_batches(plain):
            if self.check_quotes:
                self._check_quotes(batch)
            if len(batch):
                yield batch[:, columns]

    def _typed_batches(self, plain: dict[int, str]) -> Iterator[pl.DataFrame]:
        """Arrow parses numbers fastest, until a fraction among whole ones, or a word such as NA, stops it."""
        done = 0
        if plain and not self.scan.has_padding:
            with suppress(NotPlain):
                for batch in self._batches(plain):
                    yield batch
                    done += 1
                return
        for batch in islice(self._batches({}), done, None):
            yield self._with_numbers(self._without_headers(batch), list(map(str, plain)))

    def _with_numbers(self, text: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        written = pl.col(names).str.strip_chars(" ")
        if self.mark == "comma":
            written = written.str.replace_many([".", ","], [",", "."])
        typed = text.with_columns(written.cast(pl.Float64 if self.mark else pl.Int64, strict=False))
        gaps = [text[name].filter(typed[name].is_null()) for name in names if typed[name].has_nulls()]
        padded = self.scan.has_padding and any(map(pl.Series.any, text.select(written.str.contains(r"^0\d"))))
        if padded or (gaps and cleaned(pl.concat(gaps).unique()).count()):
            raise NotPlain
        return typed

    def _batches(self, plain: dict[int, str]) -> Iterator[pl.DataFrame]:
        types = {str(j): pa.type_for_alias(plain.get(j, "string")) for j in range(self.width)}
        ragged: list[str] = []

        def on_ragged(row: Any) -> str:
            if not (line := row.text.strip(f'{DECORATION}{self.separator}"')):
                return "skip"
            if line.startswith(("# ", f"#{self.separator}")):  # a comment, never a row
                self.notes.append(f"Passed over {quoted(line)}, among the data.")
                return "skip"
            ragged.append(
                f"{self.file} has {self.width} columns, but the row {quoted(row.text)} has {row.actual_columns}. "
                "Mend or remove that row, or give --separator, --quote or --footer."
            )
            return "error"

        encoding = self.scan.encoding.removesuffix("-sig")  # Arrow skips the mark itself
        read = arrow.ReadOptions(
            block_size=self.block, skip_rows=self.layout.start, column_names=list(types), encoding=encoding
        )
        parse = arrow.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=True,
            ignore_empty_lines=self.width > 1,  # in a single column, a blank line is a missing value
            invalid_row_handler=on_ragged,
        )
        convert = arrow.ConvertOptions(
            column_types=types, null_values=[""], decimal_point="," if self.mark == "comma" else "."
        )
        try:
            with self.file.open(self.size) as file:
                yield from map(pl.DataFrame, arrow.open_csv(file, read, parse, convert))
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise UnicodeError from error
            if "conversion error" in str(error):
                raise NotPlain from error
            if "straddl" in str(error):
                problem = f"has a quote that is never closed, or a row longer than {self.block >> 20} MB"
                raise ValueError(f"{self.file} {problem}. If quotes are text, give --quote none.") from error
            raise ValueError(ragged[0] if ragged else f"{self.file} cannot be read: {error}") from error

    def _check_quotes(self, batch: pl.DataFrame) -> None:
        """A cell that holds exactly the separators and line ends of some rows has swallowed them."""
        for column in batch.select(pl.col(pl.String)):
            for cell in column.filter(column.str.contains("\n", literal=True)):
                separators = cell.rstrip().count("\n") * (self.width - 1)
                if 0 < separators == cell.count(self.separator) and f"{self.separator} " not in cell:
                    raise ValueError(
                        f"{self.file} has a quote that is never closed on its line, before {quoted(cell)}. Give "
                        """--quote none if quotes are text, or --quote '"' if that is one cell."""
                    )

    def _without_headers(self, text: pl.DataFrame) -> pl.DataFrame:
        """Files that were joined end to end repeat their header."""
        if not self.layout.header or self.width == 1 or not (text[:, 0] == self.layout.header[0]).any():
            return text
        repeats = pl.all_horizontal(
            pl.col(str(j)).str.strip_chars() == name for j, name in enumerate(self.layout.header)
        )
        rest = text.filter(~repeats)
        self.notes += ["Passed over the rows that repeat the header."] * (len(rest) < len(text))
        return rest
