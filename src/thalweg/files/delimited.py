"""CSV and its relatives."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow

from thalweg.files.cells import cleaned
from thalweg.files.options import quoted
from thalweg.files.streams import open_bytes, open_text

TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt", re.IGNORECASE)


class NotPlain(Exception):
    """A column that began with plain numbers has something else further down."""


@dataclass
class DelimitedFile:
    path: Path
    encoding: str
    separator: str
    spaced: bool  # a space comes between a separator and a quote
    block: int
    skip: int
    width: int
    names: list[str]  # fewer, if the lines end in separators
    has_header: bool
    decimal: str | None
    decimal_is_known: bool  # and not merely assumed
    plain: dict[int, str]  # the type of each column that is parsed as numbers at once, which is much faster
    notes: list[str]

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[pl.DataFrame]:
        """These columns, a run of rows at a time. Those in `text` stay as they are written."""
        plain = {j: self.plain[j] for j in columns if j in self.plain and j not in text}
        previous = None
        for batch in self._spaced_batches() if self.spaced else self._typed_batches(plain):
            if len(batch):
                if previous is not None:
                    yield previous[:, columns]
                previous = batch
        if previous is not None:
            yield self._without_total(previous)[:, columns]

    def _typed_batches(self, plain: dict[int, str]) -> Iterator[pl.DataFrame]:
        """Arrow parses numbers fastest, until a fraction among whole ones, or a word such as NA, stops it."""
        done = 0
        try:
            for batch in self._batches(plain):
                yield self._without_empty_rows(batch)
                done += 1
        except NotPlain:
            for batch in islice(self._batches({}), done, None):
                yield self._with_numbers(self._without_empty_rows(batch), list(map(str, plain)))

    def _with_numbers(self, text: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        written = pl.col(names).str.strip_chars(" ")
        if self.decimal == "comma":
            written = written.str.replace_many([".", ","], [",", "."])
        typed = text.with_columns(written.cast(pl.Float64 if self.decimal else pl.Int64, strict=False))
        gaps = [text[name].filter(typed[name].is_null()) for name in names if typed[name].has_nulls()]
        if gaps and cleaned(pl.concat(gaps).unique()).count():
            raise NotPlain
        return typed

    def _batches(self, plain: dict[int, str]) -> Iterator[pl.DataFrame]:
        types = {str(j): pa.type_for_alias(plain.get(j, "string")) for j in range(self.width)}
        ragged: list[str] = []

        def on_ragged(row: Any) -> str:
            if self._is_decoration(row.text):
                return "skip"
            ragged.append(self._ragged(row.text, row.actual_columns))
            return "error"

        encoding = self.encoding.removesuffix("-sig")  # Arrow skips the mark itself
        read = arrow.ReadOptions(
            block_size=self.block, skip_rows=self.skip, column_names=list(types), encoding=encoding
        )
        parse = arrow.ParseOptions(delimiter=self.separator, newlines_in_values=True, invalid_row_handler=on_ragged)
        convert = arrow.ConvertOptions(
            column_types=types, null_values=[""], decimal_point="," if self.decimal == "comma" else "."
        )
        try:
            with open_bytes(self.path) as file:
                yield from map(pl.DataFrame, arrow.open_csv(file, read, parse, convert))
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise UnicodeError from error
            if "conversion error" in str(error):
                raise NotPlain from error
            if "straddl" in str(error):
                problem = f"has a quote that is never closed, or a row longer than {self.block >> 20} MB"
                raise ValueError(f"{self.path} {problem}.") from error
            raise ValueError(ragged[0] if ragged else f"{self.path} cannot be read: {error}") from error

    def _spaced_batches(self) -> Iterator[pl.DataFrame]:
        """Arrow takes a quote after a space as text, so Python's slower reader has these files."""
        schema = {str(j): pl.String for j in range(self.width)}
        with open_text(self.path, self.encoding) as file:
            reader = csv.reader(islice(file, self.skip, None), delimiter=self.separator, skipinitialspace=True)
            while rows := list(islice(reader, 1 + 2**20 // len(schema))):
                for row in rows:
                    if len(row) != len(schema) and not self._is_decoration(text := self.separator.join(row)):
                        raise ValueError(self._ragged(text, len(row)))
                whole = [row for row in rows if len(row) == len(schema)]
                yield self._without_empty_rows(pl.DataFrame(whole, schema, orient="row"))

    def _is_decoration(self, line: str) -> bool:
        return not line.strip(f'{self.separator} \t"`\x1a')

    def _ragged(self, line: str, cells: int) -> str:
        return (
            f"{self.path} has {self.width} columns, but the row {quoted(line)} has {cells}. "
            f"Mend or remove that row or, if {self.separator!r} is not the separator, give --separator."
        )

    def _without_total(self, last: pl.DataFrame) -> pl.DataFrame:
        cells = last.row(-1)
        if isinstance(cells[-1], str) and cells[-1].endswith(("\n", "\r")) and self.separator in cells[-1]:
            raise ValueError(f"{self.path} has a quote that is never closed, before {quoted(cells[-1])}.")
        j, label = next(((j, cell) for j, cell in enumerate(cells) if str(cell).strip() and cell is not None), (0, 0))
        is_total = isinstance(label, str) and TOTAL.fullmatch(label.strip())
        if not (is_total and len(last) > 2 and (last[:, j] == label).sum() == 1):
            return last
        self.notes.append(f"Left out the last row, which is marked {quoted(label)}.")
        return last[:-1]

    def _without_empty_rows(self, batch: pl.DataFrame) -> pl.DataFrame:
        empty = np.ones(len(batch), bool)
        for column in batch:
            empty &= (column.str.strip_chars() == "" if column.dtype == pl.String else column.is_null()).to_numpy()
            if not empty.any():
                return batch
        self.notes.append("Left out the rows in which every cell is empty.")
        return batch.filter(~empty)
