"""What the first lines of a delimited file say of the rest."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from thalweg.files.cells import MISSING
from thalweg.files.delimited import DelimitedFile
from thalweg.files.layout import Layout, Row, find_layout
from thalweg.files.options import Options, quoted

SEPARATORS = "\t;|,"  # by preference: a comma is the likeliest to turn up within cells
HEAD_ROWS = 200
BLOCK = 2**21  # bytes parsed at once, if the first rows are short. No row may be longer
LONGEST_LINE = 2**24
MAX_COLUMNS = 50_000
GAPS = {written(word) for word in MISSING for written in (str.lower, str.upper, str.title)} | {"NaN"}
PLAIN = {
    "point": re.compile(r"|[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"),
    "comma": re.compile(r"|[-+]?(\d+,?\d*|,\d+)([eE][-+]?\d+)?"),
}
SHORT_WHOLE = re.compile(r"|-?\d{1,8}")
EITHER_WAY = re.compile(r"|[-+]?(\d+([eE][-+]?\d+)?|[1-9]\d{0,2}[.,]\d{3})")  # says nothing of the decimal mark
WITH_COMMA = re.compile(r"[^\w,]*[\d.\s]+,\d[\d.,]*\D*")


def open_delimited(
    path: Path, head: list[str], encoding: str, options: Options, expected: Collection[str]
) -> DelimitedFile:
    """`head` holds the first lines."""
    separator = options.separator or _separator(head[options.skip :])
    rows = list(islice(_rows(head, separator, options.skip), HEAD_ROWS))
    if not rows:
        raise ValueError(f"{path} is empty.")
    if (width := len(rows[-1].cells)) > MAX_COLUMNS:
        raise ValueError(f"{path} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Use LIBSVM format.")
    layout = find_layout(rows, options.header, expected)
    if not layout.data:
        raise ValueError(f"{path} has no rows of data.")
    columns = [set(column) - GAPS for column in zip(*layout.data, strict=True)]
    shown = options.decimal or _decimal_shown(columns)
    decimal = shown or _decimal_assumed(columns, separator)
    quote_after_space = re.compile(re.escape(separator) + ' +"[^"]')
    return DelimitedFile(
        path,
        encoding,
        separator,
        spaced=separator == " " or any(map(quote_after_space.search, head)),
        block=min(max(BLOCK, 500 * max(map(len, head))), 4 * LONGEST_LINE),
        skip=layout.skip,
        width=len(columns),
        names=_names(layout),
        has_header=layout.header is not None,
        decimal=decimal,
        decimal_is_known=shown is not None,
        plain={j: kind for j, cells in enumerate(columns) if (kind := _plain_type(cells, decimal))},
        notes=list(_notes(layout, None if options.encoding else encoding)),
    )


def _separator(head: list[str]) -> str:
    lines = [line.rstrip("\r\n") for line in head if line.strip(' \t\r\n`,;|"')]
    if lines and (declared := re.match(r'"?sep=(.)', lines[0])):  # Excel's way to say it
        return declared[1]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    later = lines[len(lines) // 2 :]  # titles are at the top
    try:
        return sniffer.sniff(
            "\n".join(later[: 1 + 2**15 // max(map(len, later), default=1)][:20]), SEPARATORS
        ).delimiter
    except csv.Error:  # a single column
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


def _names(layout: Layout) -> list[str]:
    names = list(layout.header or [""] * len(layout.data[0]))
    if not layout.header and len(layout.data) < 20:  # too few rows to tell a missing value from no column
        return names
    while len(names) > 1 and not names[-1] and not any(cells[len(names) - 1] for cells in layout.data):
        names.pop()
    return names


def _decimal_shown(columns: list[set[str]]) -> str | None:
    telling = [cells for cells in columns if not all(map(EITHER_WAY.fullmatch, cells))]
    shown = [mark for mark in PLAIN if any(all(map(PLAIN[mark].fullmatch, cells)) for cells in telling)]
    return shown[0] if len(shown) == 1 else None


def _decimal_assumed(columns: list[set[str]], separator: str) -> str | None:
    """Among semicolons, or beside a number with a comma, even 1.234 is in doubt."""
    in_doubt = separator == ";" or any(WITH_COMMA.fullmatch(cell) for cells in columns for cell in cells)
    return None if in_doubt else "point"


def _plain_type(cells: set[str], decimal: str | None) -> str | None:
    if not any(cells):
        return None
    if all(map(SHORT_WHOLE.fullmatch, cells)):
        return "int32"
    return "float64" if decimal and all(map(PLAIN[decimal].fullmatch, cells)) else None


def _notes(layout: Layout, guessed_encoding: str | None) -> Iterator[str]:
    for cells in layout.passed_over[:3]:
        yield f"Passed over {quoted(' '.join(filter(None, cells)))}, above the data."
    if len(layout.passed_over) > 3:
        yield f"Passed over {len(layout.passed_over) - 3} more rows above the data."
    if guessed_encoding and not guessed_encoding.startswith("utf"):
        yield f"Read as {guessed_encoding}, since it is not UTF-8. If text looks wrong, give --encoding."
