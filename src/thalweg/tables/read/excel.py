"""Excel workbooks. Titles, headers and footers are found as in text, and cells keep their declared types."""

import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from io import BytesIO
from typing import Any
from xml.etree.ElementTree import fromstring

import numpy as np
import polars as pl

from thalweg.tables.options import Expected, Options, listed, matching, quoted
from thalweg.tables.read.layout import TAIL_LINES, find_layout
from thalweg.tables.read.source import Source
from thalweg.tables.read.streams import File

OLD_MAGIC = b"\xd0\xcf\x11\xe0"  # of .xls
CONTENTS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}  # of .xlsx, .xlsb and .ods
MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
LONGEST_DURATION = 1000 * 86_400  # seconds. Excel holds a duration as a date, and true dates lie after 1902


@dataclass
class Sheet(Source):
    frame: pl.DataFrame

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[pl.DataFrame]:
        yield self.frame[:, columns]


def is_workbook(file: File) -> bool:
    with file.open() as stream:
        magic = stream.read(4)
        if magic != b"PK\3\4":
            return magic == OLD_MAGIC
        with zipfile.ZipFile(stream if stream.seekable() else BytesIO(magic + stream.read())) as archive:
            return not CONTENTS.isdisjoint(archive.namelist())


def open_sheet(file: File, options: Options, expected: Expected) -> Sheet:
    import fastexcel

    content = b"".join(file.blocks())
    try:
        workbook = fastexcel.read_excel(content)
        name = _chosen(file, workbook, options.sheet)
        kinds: Any = ("string", "float", "boolean", "duration")
        views = [workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind) for kind in kinds]
    except fastexcel.FastExcelError as error:
        raise ValueError(f"{file} cannot be read as a workbook: {str(error).splitlines()[0]}") from error
    columns = list(map(_cells, *map(pl.DataFrame, views)))
    text = pl.DataFrame({str(j): column["text"].fill_null("").str.strip_chars() for j, column in enumerate(columns)})
    layout = find_layout(
        file, enumerate(map(list, text[options.skip :].iter_rows()), options.skip + 1), options, expected
    )
    end = text.select(pl.any_horizontal(pl.all() != "").arg_true().max()).item() + 1
    if end < len(text):
        layout.notes.append("Passed over the empty rows at the end.")
    tail = text[max(end - TAIL_LINES - (options.footer or 0), 0) : end]
    end -= layout.footer(list(map(list, tail.iter_rows())), options.footer)
    origins = {each.absolute_index: np.arange(len(text)) for each in views[0].selected_columns}
    for j, top, bottom in _merged(content, name):
        if j in origins and top < len(text):
            origins[j][top:bottom] = top
    data = [column[rows[layout.start : end]] for column, rows in zip(columns, origins.values(), strict=True)]
    comma = "comma" in (options.decimal, *expected.decimals, *(own.get("decimal") for own in options.own.values()))
    frame = pl.DataFrame({str(j): _typed(column, comma) for j, column in enumerate(data)})
    textual = {name for name, column in zip(layout.names, data, strict=False) if column["number"].count() == 0}
    if options.sheet is None and len(workbook.sheet_names) > 1:
        layout.notes.append(f"Read the sheet {quoted(name)}. --sheet chooses another.")
    return Sheet(frame, file=file, format="Excel", separator=",", textual=textual, **layout.facts())


def _chosen(file: File, workbook: Any, asked: str | None) -> str:
    """The sheet asked for, or else the only one that can be seen and has several columns."""
    names = workbook.sheet_names
    if asked is not None:
        numbered = {str(k + 1): name for k, name in enumerate(names)}
        if name := matching(asked, names) or numbered.get(asked):
            return name
        raise ValueError(f"{file} has no sheet {quoted(asked)}. --sheet takes {listed(names)}.")
    if len(names) > 1:
        sheets = (workbook.load_sheet(name, header_row=None, dtypes="string") for name in names)
        names = [sheet.name for sheet in sheets if sheet.width > 1 and sheet.visible == "visible"] or names
    if len(names) > 1:
        raise ValueError(f"{file} has several sheets. Choose one with --sheet: {listed(names)}.")
    return names[0]


def _cells(text: pl.Series, number: pl.Series, truth: pl.Series, duration: pl.Series) -> pl.DataFrame:
    """Each cell's text and, if it is declared a number, its value. Of text, the library gives no truth value."""
    written = text.cast(pl.Float64, strict=False)
    number = number.set(truth.is_null() | written.is_null(), None)
    text = number.cast(pl.String).zip_with((written != number).fill_null(False), text)  # it had only nine decimals
    seconds = duration.dt.total_milliseconds() / 1000
    if seconds.count() and (seconds < LONGEST_DURATION).all():
        clocks = [None if s is None else f"{s // 3600:.0f}:{s // 60 % 60:02.0f}:{s % 60:06.3f}" for s in seconds]
        text = pl.Series(clocks).str.strip_suffix(".000").fill_null(text)
    return pl.DataFrame({"text": text, "number": number})


def _typed(column: pl.DataFrame, comma: bool) -> pl.Series:
    """Fractions stay numbers. Among text that may have decimal commas they get no mark, as in 15e-1."""
    text, number = column
    fraction = (number % 1 != 0).fill_null(False)
    if fraction.any() and number.count() == text.count():
        return number
    if fraction.any() and (comma or text.str.contains(",").any()):
        parts = (Decimal(cell).as_tuple() for cell in text.filter(fraction))
        unmarked = [f"{'-' * sign}{''.join(map(str, digits))}e{exponent}" for sign, digits, exponent in parts]
        return text.scatter(fraction.arg_true(), unmarked)
    return text


def _merged(content: bytes, sheet: str) -> Iterator[tuple[int, int, int]]:
    """The first column, first row and end row of each merged range of an .xlsx file, counted from 0."""
    if content.startswith(OLD_MAGIC):
        return
    with zipfile.ZipFile(BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        entry = next(e for e in fromstring(archive.read("xl/workbook.xml")).iterfind("*/*") if e.get("name") == sheet)
        targets = {
            link.get("Id"): link.attrib["Target"] for link in fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        }
        target = next(targets[value] for key, value in entry.items() if key.endswith("}id"))
        for letters, top, bottom in MERGED.findall(archive.read("xl/" + re.sub("^/?xl/", "", target))):
            place = sum((letter - ord("A") + 1) * 26**k for k, letter in enumerate(reversed(letters)))
            yield place - 1, int(top) - 1, int(bottom)
