"""CSV and its relatives."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow

from thalweg.files.layout import Layout, Row, find_layout
from thalweg.files.options import Options, quoted
from thalweg.files.streams import open_bytes, open_text

SEPARATORS = "\t;|,"  # by preference: a comma is the likeliest to turn up within cells
HEAD_ROWS = 200
BLOCK = 2**21  # bytes parsed at once, if the first rows are short. No row may be longer
LONGEST_LINE = 2**24
MAX_COLUMNS = 50_000
PLAIN = re.compile(r"|[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
SHORT_WHOLE = re.compile(r"|-?\d{1,8}")
WITH_COMMA = re.compile(r"[^\w,]*[\d.\s]+,\d[\d.,]*\D*")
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
    plain: dict[int, str]  # the type of each column that is parsed as numbers at once, which is much faster
    notes: list[str]

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[pl.DataFrame]:
        """These columns, a run of rows at a time. Those in `text` stay as they are written."""
        plain = {j: self.plain[j] for j in columns if j in self.plain and j not in text}
        previous = None
        for batch in self._spaced_batches() if self.spaced else self._widening_batches(plain):
            if len(batch := _without_empty_rows(batch)):
                if previous is not None:
                    yield previous[:, columns]
                previous = batch
        if previous is not None:
            yield self._without_total(previous)[:, columns]

    def _widening_batches(self, plain: dict[int, str]) -> Iterator[pl.DataFrame]:
        """Whole numbers take half the memory, and parse faster, until a fraction turns up among them."""
        done = 0
        try:
            for batch in self._batches(plain):
                yield batch
                done += 1
        except NotPlain:
            yield from islice(self._batches(dict.fromkeys(plain, "float64")), done, None)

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
        parse = arrow.ParseOptions(
            delimiter=self.separator, newlines_in_values=True, invalid_row_handler=on_ragged
        )
        convert = arrow.ConvertOptions(column_types=types, null_values=[""])
        try:
            with open_bytes(self.path) as file:
                yield from map(pl.DataFrame, arrow.open_csv(file, read, parse, convert))
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise UnicodeError from error
            if "conversion error" in str(error):
                raise NotPlain from error
            straddles = (
                f"{self.path} has a quote that is never closed, or a row longer than {self.block >> 20} MB."
            )
            message = (
                ragged[0] if ragged else straddles if "straddl" in str(error) else f"{self.path}: {error}"
            )
            raise ValueError(message) from error

    def _spaced_batches(self) -> Iterator[pl.DataFrame]:
        """Arrow takes a quote after a space as text, so Python's slower reader has these files."""
        schema = {str(j): pl.String for j in range(self.width)}
        with open_text(self.path, self.encoding) as file:
            reader = csv.reader(
                islice(file, self.skip, None), delimiter=self.separator, skipinitialspace=True
            )
            while rows := list(islice(reader, 1 + 2**20 // len(schema))):
                for row in rows:
                    if len(row) != len(schema) and not self._is_decoration(text := self.separator.join(row)):
                        raise ValueError(self._ragged(text, len(row)))
                yield pl.DataFrame([row for row in rows if len(row) == len(schema)], schema, orient="row")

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
        j, label = next((j, cell) for j, cell in enumerate(cells) if str(cell).strip() and cell is not None)
        is_total = isinstance(label, str) and TOTAL.fullmatch(label.strip())
        if not (is_total and len(last) > 2 and (last[:, j] == label).sum() == 1):
            return last
        self.notes.append(f"Left out the last row, which is marked {quoted(label)}.")
        return last[:-1]


def _without_empty_rows(batch: pl.DataFrame) -> pl.DataFrame:
    empty = None
    for column in batch:
        blank = column.str.strip_chars() == "" if column.dtype == pl.String else column.is_null()
        empty = blank if empty is None else empty & blank
        if not empty.any():
            return batch
    return batch.filter(~empty)  # type: ignore[operator]


def open_delimited(
    path: Path, head: list[str], encoding: str, options: Options, expected: Collection[str]
) -> DelimitedFile:
    """`head` holds the first lines."""
    separator = options.separator or _separator(head[options.skip :])
    rows = list(islice(_rows(head, separator, options.skip), HEAD_ROWS))
    if not rows:
        raise ValueError(f"{path} is empty.")
    if (width := len(rows[-1].cells)) > MAX_COLUMNS:
        raise ValueError(
            f"{path} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Use LIBSVM format."
        )
    layout = find_layout(rows, options.header, expected)
    if not layout.data:
        raise ValueError(f"{path} has no rows of data.")
    passed_over = [" ".join(filter(None, cells)) for cells in layout.passed_over]
    notes = [f"Passed over {quoted(line)}, above the data." for line in passed_over[:3]]
    notes += [f"Passed over {len(passed_over) - 3} more rows above the data."] * (len(passed_over) > 3)
    if not encoding.startswith("utf") and not options.encoding:
        notes.append(
            f"The file is not UTF-8, and was read as {encoding}. If text looks wrong, give --encoding."
        )
    return DelimitedFile(
        path,
        encoding,
        separator,
        spaced=separator == " " or any(map(re.compile(re.escape(separator) + ' +"[^"]').search, head)),
        block=min(max(BLOCK, 500 * max(map(len, head))), 4 * LONGEST_LINE),
        skip=layout.skip,
        width=len(layout.data[0]),
        names=_names(layout),
        has_header=layout.header is not None,
        plain={} if separator == ";" or options.decimal == "comma" else _plain_columns(layout),
        notes=notes,
    )


def _names(layout: Layout) -> list[str]:
    names = list(layout.header or [""] * len(layout.data[0]))
    if not layout.header and len(layout.data) < 20:  # too few rows to tell a missing value from no column
        return names
    while len(names) > 1 and not names[-1] and not any(cells[len(names) - 1] for cells in layout.data):
        names.pop()
    return names


def _separator(head: list[str]) -> str:
    lines = [line.rstrip("\r\n") for line in head if line.strip(' \t\r\n`,;|"')]
    if lines and (declared := re.match(r'"?sep=(.)', lines[0])):  # Excel's way to say it
        return declared[1]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:  # titles are at the top, so the later lines tell
        return sniffer.sniff("\n".join(lines[len(lines) // 2 :][:20])[: 2**15], SEPARATORS).delimiter
    except csv.Error:
        return ","


def _rows(head: list[str], separator: str, skip: int) -> Iterator[Row]:
    csv.field_size_limit(max(LONGEST_LINE, csv.field_size_limit()))
    text = io.StringIO("".join(head[skip:]), newline="")
    reader, start = csv.reader(text, delimiter=separator, skipinitialspace=True), skip
    for cells in reader:
        cells, end = [cell.strip() for cell in cells], skip + reader.line_num
        if any(cells) and not cells[0].startswith(("```", "sep=")):
            yield Row(cells, start, end)
        start = end


def _plain_columns(layout: Layout) -> dict[int, str]:
    """Beside a number with a comma, even 1.234 is in doubt, and all must be judged as text."""
    columns = [set(column) for column in zip(*layout.data, strict=True)]
    plain = {j for j, cells in enumerate(columns) if any(cells) and all(map(PLAIN.fullmatch, cells))}
    others = (cell for j, cells in enumerate(columns) if j not in plain for cell in cells)
    if any(map(WITH_COMMA.fullmatch, others)):
        return {}
    return {j: "int32" if all(map(SHORT_WHOLE.fullmatch, columns[j])) else "float64" for j in plain}
