"""CSV and its relatives."""

from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow

from thalweg.tables.arrays import Columns, as_mask, matches
from thalweg.tables.cells import cleaned, plain_numbers
from thalweg.tables.options import quoted
from thalweg.tables.read.ahead import read_ahead
from thalweg.tables.read.layout import Layout
from thalweg.tables.read.source import Source

DECORATION = " \t\r\n`\x1a"  # a line of nothing else is blank


class NotPlain(Exception):
    """A column that began with plain numbers has something else further down."""


@dataclass(kw_only=True)
class DelimitedFile(Source):
    separator: str
    encoding: str
    layout: Layout
    check_quotes: bool
    check_padding: bool
    block: int
    size: int | None  # the bytes before the footer
    mark: str | None  # the decimal mark by which fractions are parsed at once
    plain: dict[int, pa.DataType]  # the type of each column that is parsed as numbers at once, which is much faster

    @property
    def width(self) -> int:
        return len(self.layout.data[0])

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[Columns]:
        plain = self.plain.keys() - text
        # Splitting rows and converting numbers cost about the same, so each has a thread.
        with closing(read_ahead(self._batches(), 2)) as batches:
            for batch in map(self._without_headers, batches):
                written = batch.columns
                for j in set(range(self.width)).difference(plain.intersection(columns)) if self.check_quotes else ():
                    self._check_quotes(written[j])
                yield [self._numbers(written[j], self.plain[j]) if j in plain else written[j] for j in columns]

    def _numbers(self, text: pa.Array, kind: pa.DataType) -> pa.Array:
        """A cast is fastest, until a fraction among whole numbers, or a word such as NA, stops it."""
        if self.check_padding and matches(text, r"^ *0\d").any():
            raise NotPlain
        if self.mark == "point" or kind == pa.int32():
            with suppress(pa.ArrowInvalid):
                return text.cast(kind)
        numbers = plain_numbers(pc.utf8_trim(text, " "), self.mark or "point")
        gaps = np.isnan(numbers) if self.mark else ~matches(text, r"^ *[-+]?\d+ *$")
        if cleaned(text.filter(gaps).unique()).drop_null():
            raise NotPlain
        return pa.array(numbers, mask=gaps)

    def _batches(self) -> Generator[pa.RecordBatch, None, None]:
        types = dict.fromkeys(map(str, range(self.width)), pa.string())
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

        encoding = self.encoding.removesuffix("-sig")  # Arrow skips the mark itself
        read = arrow.ReadOptions(
            block_size=self.block, skip_rows=self.layout.start, column_names=list(types), encoding=encoding
        )
        parse = arrow.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=True,
            ignore_empty_lines=self.width > 1,  # in a single column, a blank line is a missing value
            invalid_row_handler=on_ragged,
        )
        convert = arrow.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
        try:
            with self.file.open(self.size) as file:
                yield from filter(len, arrow.open_csv(file, read, parse, convert))
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise UnicodeError from error
            if "straddl" in str(error):
                problem = f"has a quote that is never closed, or a row longer than {self.block >> 20} MB"
                raise ValueError(f"{self.file} {problem}. If quotes are text, give --quote none.") from error
            raise ValueError(ragged[0] if ragged else f"{self.file} cannot be read: {error}") from error

    def _check_quotes(self, column: pa.Array) -> None:
        """A cell that holds exactly the separators and line ends of some rows has swallowed them."""
        for cell in column.filter(pc.match_substring(column, "\n")).to_pylist():
            separators = cell.rstrip().count("\n") * (self.width - 1)
            if 0 < separators == cell.count(self.separator) and f"{self.separator} " not in cell:
                raise ValueError(
                    f"{self.file} has a quote that is never closed on its line, before {quoted(cell)}. Give "
                    """--quote none if quotes are text, or --quote '"' if that is one cell."""
                )

    def _without_headers(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Files that were joined end to end repeat their header."""
        if not self.layout.header or self.width == 1:
            return batch
        repeats = np.ones(len(batch), bool)
        for column, name in zip(batch.columns, self.layout.header, strict=True):
            repeats &= as_mask(pc.equal(pc.utf8_trim_whitespace(column), name) if name else column.is_null())
            if not repeats.any():
                return batch
        self.notes.append("Passed over the rows that repeat the header.")
        return batch.filter(~repeats)
