"""Excel workbooks. A sheet is rewritten as CSV, so that its titles, header and totals follow the same rules."""

import zipfile
from dataclasses import replace
from functools import partial
from io import BytesIO
from typing import Any

import polars as pl

from thalweg.tables.options import listed, matching, quoted
from thalweg.tables.read.streams import Blocks, File

OLD_MAGIC = b"\xd0\xcf\x11\xe0"  # of .xls
CONTENTS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}  # of .xlsx, .xlsb and .ods
DAY_ZERO = "^1899-12-31 "  # what stands before a time of day that has no date


def is_workbook(file: File) -> bool:
    with file.open() as stream:
        magic = stream.read(4)
        if magic != b"PK\3\4":
            return magic == OLD_MAGIC
        with zipfile.ZipFile(stream if stream.seekable() else BytesIO(magic + stream.read())) as archive:
            return not CONTENTS.isdisjoint(archive.namelist())


def sheet_as_csv(file: File, asked: str | None) -> tuple[File, list[str]]:
    """With a note of the sheet, if it was chosen among several."""
    import fastexcel

    try:
        workbook = fastexcel.read_excel(b"".join(file.blocks()))
        name = _sheet(file, workbook, asked)
        load = partial(workbook.load_sheet, name, header_row=None, skip_rows=0)
        texts, numbers = pl.DataFrame(load(dtypes="string")), pl.DataFrame(load(dtypes="float"))
    except fastexcel.FastExcelError as error:
        raise ValueError(f"{file} cannot be read as a workbook: {str(error).splitlines()[0]}") from error
    content = pl.DataFrame(list(map(_cells, texts, numbers))).write_csv(include_header=False).encode()
    chosen = asked is None and len(workbook.sheet_names) > 1
    notes = [f"Read the sheet {quoted(name)}. --sheet chooses another."] * chosen
    return replace(file, rewritten=partial(_whole, content)), notes


def _sheet(file: File, workbook: Any, asked: str | None) -> str:
    """The one asked for, or else the only one that can be seen and has several columns."""
    names = workbook.sheet_names
    if asked is not None:
        numbered = {str(k + 1): name for k, name in enumerate(names)}
        if name := matching(asked, names) or numbered.get(asked):
            return name
        raise ValueError(f"{file} has no sheet {quoted(asked)}. --sheet takes {listed(names)}.")
    if len(names) > 1:
        sheets = (workbook.load_sheet(name, header_row=None) for name in names)
        names = [sheet.name for sheet in sheets if sheet.width > 1 and sheet.visible == "visible"] or names
    if len(names) > 1:
        raise ValueError(f"{file} has several sheets. Choose one with --sheet: {listed(names)}.")
    return names[0]


def _cells(text: pl.Series, number: pl.Series) -> pl.Series:
    """The library's text of a number has only nine decimals, so one that it rounds is written afresh."""
    rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
    return number.cast(pl.String).zip_with(rounded, text.str.replace(DAY_ZERO, ""))


def _whole(content: bytes) -> Blocks:
    if content:
        yield content
