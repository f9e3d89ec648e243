"""Excel workbooks. Titles, headers and footers are found as in text, and cells keep their declared types."""

import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from io import BytesIO
from typing import Any
from xml.etree.ElementTree import fromstring

import pyarrow as pa

from thalweg.tables.arrays import Columns
from thalweg.tables.options import Expected, Options, listed, matching, quoted
from thalweg.tables.read.layout import TAIL_LINES, find_layout
from thalweg.tables.read.source import Source
from thalweg.tables.read.streams import File

OLD_MAGIC = b"\xd0\xcf\x11\xe0"  # of .xls
CONTENTS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}  # of .xlsx, .xlsb and .ods
MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
LONGEST_DURATION = timedelta(1000)  # Excel holds a duration as a date, and true dates lie after 1902
Cell = str | float | None


@dataclass
class Sheet(Source):
    columns: Columns

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[Columns]:
        yield [self.columns[j] for j in columns]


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
    columns = list(map(_cells, *(view.to_arrow().to_pydict().values() for view in views)))
    rows = [[_text(cell).strip() for cell in row] for row in zip(*columns, strict=True)]
    layout = find_layout(file, enumerate(rows[options.skip :], options.skip + 1), options, expected)
    end = max(i + 1 for i, cells in enumerate(rows) if any(cells))
    if end < len(rows):
        layout.notes.append("Passed over the empty rows at the end.")
    end -= layout.footer(rows[:end][-TAIL_LINES - (options.footer or 0) :], options.footer)
    by_place = {each.absolute_index: column for each, column in zip(views[0].selected_columns, columns, strict=True)}
    for j, top, bottom in _merged(content, name):
        if merged := by_place.get(j, [])[top:bottom]:
            by_place[j][top:bottom] = merged[:1] * len(merged)
    data = [column[layout.start : end] for column in columns]
    comma = "comma" in (options.decimal, *expected.decimals, *(own.get("decimal") for own in options.own.values()))
    textual = {name for name, cells in zip(layout.names, data, strict=False) if float not in map(type, cells)}
    if options.sheet is None and len(workbook.sheet_names) > 1:
        layout.notes.append(f"Read the sheet {quoted(name)}. --sheet chooses another.")
    return Sheet(
        [_typed(cells, comma) for cells in data],
        file=file,
        format="Excel",
        separator=",",
        textual=textual,
        **layout.facts(),
    )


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


def _cells(texts: list, numbers: list, truths: list, durations: list) -> list[Cell]:
    """The library gives a number for text such as 097 too, but no truth value."""
    if any(each is not None and each > LONGEST_DURATION for each in durations):
        durations = [None] * len(texts)
    return [
        str(duration) if duration is not None else text if truth is None or text in ("true", "false") else number
        for text, number, truth, duration in zip(texts, numbers, truths, durations, strict=True)
    ]


def _text(cell: Cell) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else cell or ""


def _typed(cells: list[Cell], comma: bool) -> pa.Array:
    """Fractions stay numbers. Among text that may have decimal commas they get no mark, as in 15e-1."""
    words = [cell for cell in cells if isinstance(cell, str)]
    if not words and any(map(_is_fraction, cells)):
        return pa.array(cells, pa.float64())
    if comma or any("," in word for word in words):
        cells = [_unmarked(cell) if _is_fraction(cell) else cell for cell in cells]
    return pa.array([_text(cell) or None for cell in cells], pa.string())


def _is_fraction(cell: Cell) -> bool:
    return isinstance(cell, float) and not cell.is_integer()


def _unmarked(number: Cell) -> str:
    sign, digits, exponent = Decimal(str(number)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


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
