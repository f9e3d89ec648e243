"""What the first and last lines of a delimited file say of the rest."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import pyarrow as pa

from thalweg.tables.cells import FEW, MISSING
from thalweg.tables.dates import COMPACT_DATE
from thalweg.tables.options import Expected, Options, folded
from thalweg.tables.read.delimited import DECORATION, DelimitedFile
from thalweg.tables.read.layout import HEAD_ROWS, TAIL_LINES, Cells, Layout, find_layout
from thalweg.tables.read.rewriting import split_text
from thalweg.tables.read.streams import TAIL_BYTES, File, Scan

SEPARATORS = "\t;|,"  # by preference: a comma is the likeliest to turn up within cells
BLOCK = 2**21  # bytes parsed at once, if the first rows are short. No row may be longer
LONGEST_LINE = 2**24
GAPS = {written(word) for word in MISSING for written in (str.lower, str.upper, str.title)} | {"NaN"}
# Numbers that lose nothing when they are parsed at once. A leading zero marks a code.
PLAIN = {
    "point": re.compile(r"|(?!0\d)[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"),
    "comma": re.compile(r"|(?!0\d)[-+]?(\d+,?\d*|,\d+)([eE][-+]?\d+)?"),
}
SHORT_WHOLE = re.compile(r"|(?!0\d)-?\d{1,8}")
VERSION = re.compile(r"\d*(\.(0|[1-9]\d?))?")
EITHER_WAY = re.compile(r"|[-+]?(\d+([eE][-+]?\d+)?|[1-9]\d{0,2}[.,]\d{3})")  # says nothing of the decimal mark
LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)?")
WITH_COMMA = re.compile(r"[^\w,]*[\d.\s]+,\d[\d.,]*\D*")


def head_of(file: File, encoding: str, skip: int) -> list[str]:
    lines = []
    size = 0
    csv.field_size_limit(max(LONGEST_LINE, csv.field_size_limit()))
    with file.text(encoding) as text:
        for line in islice(iter(lambda: text.readline(LONGEST_LINE), ""), skip + 4 * HEAD_ROWS):
            lines.append(line.removeprefix("\ufeff"))
            size += len(line)
            if len(line) == LONGEST_LINE:
                raise ValueError(f"{file} has a line longer than {LONGEST_LINE >> 20} MB, which is the limit.")
            if size > 2**20 and len(lines) > skip + 10:
                break
    return lines


def find_separator(head: list[str], expected: Expected) -> str:
    """The one that cuts the most rows into the same number of cells. Spaces come last, since text has them too."""
    lines = [line for line in head if line.strip(DECORATION + SEPARATORS)]
    if lines and (declared := re.match(r'"?sep=(.)', lines[0])):  # Excel's way to say it
        return declared[1]
    lines = lines[: min(HEAD_ROWS // 2, 3 + 2**16 // max(map(len, lines), default=1))]
    if expected.lone_separator and lines and folded(lines[0].strip('"\r\n')) in map(folded, expected.names):
        return expected.lone_separator
    shares = {separator: _even_share(lines, separator) for separator in SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    may_be_spaced = expected.lone_separator in (None, "\t")  # spaces are rewritten as tabs
    if lines and may_be_spaced and (shares[best] <= 0.5 or best not in lines[0]):
        spaces = _even_share(lines, " ")
        if spaces == 1 or spaces > 0.5 >= shares[best]:
            return " "
    return best if shares[best] else ","


def _even_share(lines: list[str], separator: str) -> float:
    """Rows whose quotes do not enclose whole cells are left uncounted."""
    reader = split_text(lines, separator, None, strict=True)
    widths = []
    for _ in lines:
        with suppress(csv.Error, StopIteration):
            widths.append(len(next(reader)))
    even = Counter(width for width in widths if width > 1)
    return max(even.values(), default=0) / max(len(widths), len(lines) / 2, 1)


def open_delimited(file: File, scan: Scan, head: list[str], options: Options, expected: Expected) -> DelimitedFile:
    """`options` give the separator."""
    separator = str(options.separator)
    layout = find_layout(file, _rows(head, separator, options.skip), options, expected)
    footer = _footer(scan, separator, layout, options.footer)
    columns = [set(column) - GAPS for column in zip(*layout.data, strict=True)]
    shown, mark = _decimal(columns, separator, options, expected)
    return DelimitedFile(
        file=file,
        separator=separator,
        decimal=shown,
        **layout.facts(),
        encoding=scan.encoding,
        check_padding=scan.has_padding,
        check_quotes=scan.has_quotes and options.quote is None,
        block=min(max(BLOCK, 500 * max(map(len, head))), 4 * LONGEST_LINE),
        layout=layout,
        size=scan.size - len(footer.encode(scan.encoding)) + len("".encode(scan.encoding)) if footer else None,
        mark=mark,
        plain={
            j: kind
            for j, cells in enumerate(columns)
            if (kind := _plain_type(cells, mark, len(layout.data))) is not None
        },
    )


def _rows(lines: list[str], separator: str, skip: int) -> Iterator[tuple[int, Cells]]:
    reader = csv.reader(lines[skip:], delimiter=separator, skipinitialspace=True)
    for written in reader:
        if written and not written[0].startswith(("```", "sep=")):
            yield skip + reader.line_num, [cell.strip(DECORATION) for cell in written]


def _footer(scan: Scan, separator: str, layout: Layout, asked: int | None) -> str:
    """The text below the data. Empty rows at the very end are not counted among the lines `asked` for."""
    text = scan.tail.decode(scan.encoding, "ignore")
    filled = len(text.rstrip(DECORATION + separator))
    end = LINE.match(text, filled).end()  # type: ignore[union-attr]
    if separator in text[end:]:
        layout.notes.append("Passed over the empty rows at the end.")
    lines = LINE.findall(text[max(end - TAIL_BYTES, 0) : end])[1:-1]
    tail: list[Cells] = []
    for line in reversed(lines[-TAIL_LINES - (asked or 0) :]):
        if line.count('"') % 2 and not asked:  # the end of a cell that has several lines
            break
        tail.insert(0, [cell.strip(DECORATION) for cell in next(split_text([line], separator, None))])
    return "".join(lines[len(lines) - layout.footer(tail, asked) :]) + text[end:]


def _decimal(
    columns: list[set[str]], separator: str, options: Options, expected: Expected
) -> tuple[str | None, str | None]:
    """The mark that the first rows show, and the mark by which fractions can safely be parsed at once."""
    if options.decimal:
        return options.decimal, options.decimal
    telling = [cells for cells in columns if not all(map(EITHER_WAY.fullmatch, cells))]
    points, commas = (sum(all(map(PLAIN[mark].fullmatch, cells)) for cells in telling) for mark in PLAIN)
    shown = mark = None
    if points and not commas:
        shown = mark = "point"
    elif commas > (separator != ";") and not points:  # a lone column of "1,2" may hold lists
        shown = mark = "comma"
    elif separator != ";" and not any(WITH_COMMA.fullmatch(cell) for cells in columns for cell in cells):
        mark = "point"
    return shown, mark if set(expected.decimals) <= {mark} else None


def _plain_type(cells: set[str], mark: str | None, rows: int) -> pa.DataType | None:
    if all(map(COMPACT_DATE.fullmatch, filter(None, cells))):  # or there is nothing to go by
        return None
    if all(map(SHORT_WHOLE.fullmatch, cells)):
        return pa.int32()
    if not mark or not all(map(PLAIN[mark].fullmatch, cells)):
        return None
    # Parsed at once, the codes 3.1 and 3.10 would be one. Codes are few, or show such a pair of endings.
    if not all(map(VERSION.fullmatch, cells)):
        return pa.float64()
    endings = {cell.partition(".")[2] for cell in cells} - {"", "0"}
    return None if endings and (len(cells) <= min(FEW, rows / 2) or {"1", "10"} <= endings) else pa.float64()
