"""What the first and last lines of a delimited file say of the rest."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from thalweg.tables.infer.cells import COMPACT_DATE, MISSING
from thalweg.tables.options import Expected, Options, folded, quoted
from thalweg.tables.read.delimited import DECORATION, DelimitedFile
from thalweg.tables.read.layout import Cells, Layout, find_footer, find_layout
from thalweg.tables.read.rewriting import split_text
from thalweg.tables.read.streams import File, Scan

SEPARATORS = "\t;|,"  # by preference: a comma is the likeliest to turn up within cells
HEAD_ROWS = 200
TAIL_LINES = 30
BLOCK = 2**21  # bytes parsed at once, if the first rows are short. No row may be longer
LONGEST_LINE = 2**24
MAX_COLUMNS = 50_000
GAPS = {written(word) for word in MISSING for written in (str.lower, str.upper, str.title)} | {"NaN"}
# Numbers that lose nothing when they are parsed at once. A leading zero marks a code.
PLAIN = {
    "point": re.compile(r"|(?!0\d)[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"),
    "comma": re.compile(r"|(?!0\d)[-+]?(\d+,?\d*|,\d+)([eE][-+]?\d+)?"),
}
SHORT_WHOLE = re.compile(r"|(?!0\d)-?\d{1,8}")
EITHER_WAY = re.compile(r"|[-+]?(\d+([eE][-+]?\d+)?|[1-9]\d{0,2}[.,]\d{3})")  # says nothing of the decimal mark
WITH_COMMA = re.compile(r"[^\w,]*[\d.\s]+,\d[\d.,]*\D*")


class NoRows(ValueError):
    """One of several files may have none."""


def head_of(file: File, encoding: str, skip: int) -> list[str]:
    lines, size = [], 0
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
    reader, widths = split_text(lines, separator, None, strict=True), []
    for _ in lines:
        with suppress(csv.Error, StopIteration):
            widths.append(len(next(reader)))
    even = Counter(width for width in widths if width > 1)
    return max(even.values(), default=0) / max(len(widths), len(lines) / 2, 1)


def open_delimited(file: File, scan: Scan, head: list[str], options: Options, expected: Expected) -> DelimitedFile:
    """`options` give the separator."""
    separator = str(options.separator)
    rows = dict(islice(_rows(head, separator, options.skip), HEAD_ROWS))
    if not rows:
        raise NoRows(f"{file} is empty.")
    if (width := max(map(len, rows.values()))) > MAX_COLUMNS:
        raise ValueError(f"{file} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Use LIBSVM format.")
    layout = find_layout(list(rows.values()), options.header, set(map(folded, expected.names)))
    if not layout.data:
        raise NoRows(f"{file} has no rows of data.")
    footer = _footer(scan, separator, layout, options.footer)
    cut = [cells for _, cells in _rows(footer, separator, 0)]
    data = [cells for cells in layout.data if cells not in cut] or layout.data
    columns = [set(column) - GAPS for column in zip(*data, strict=True)]
    shown, decimal = _decimal(columns, separator, options, expected)
    return DelimitedFile(
        file,
        scan.encoding,
        separator,
        check_quotes=scan.has_quotes and options.quote is None,
        block=min(max(BLOCK, 500 * max(map(len, head))), 4 * LONGEST_LINE),
        skip=[options.skip, *rows][layout.first],
        size=scan.size - len("".join(footer).encode(scan.encoding)) + len("".encode(scan.encoding)) if footer else None,
        width=len(columns),
        names=_names(layout),
        header=layout.header,
        decimal=decimal,
        shown=shown,
        plain={j: kind for j, cells in enumerate(columns) if (kind := _plain_type(cells, decimal))},
        notes=[*_passed_over(layout.passed_over, "above"), *_passed_over(cut, "below")],
    )


def _rows(lines: list[str], separator: str, skip: int) -> Iterator[tuple[int, Cells]]:
    """Those that are not empty, each with the number of lines up to its end."""
    reader = csv.reader(lines[skip:], delimiter=separator, skipinitialspace=True)
    for written in reader:
        cells = [cell.strip(DECORATION) for cell in written]
        if any(cells) and not written[0].startswith(("```", "sep=")):
            yield skip + reader.line_num, cells


def _footer(scan: Scan, separator: str, layout: Layout, count: int | None) -> list[str]:
    """The lines below the data. Blank ones at the very end are not counted."""
    lines = re.findall(r"[^\r\n]+\Z|[^\r\n]*(?:\r\n?|\n)", scan.tail.decode(scan.encoding, "ignore")[-(2**16) :])[1:]
    if count is not None:
        filled = max((i + 1 for i, line in enumerate(lines) if line.strip()), default=0)
        return lines[max(filled - count, 0) :]
    tail: list[Cells] = []
    for line in reversed(lines[-TAIL_LINES:]):
        if line.count('"') % 2:  # the end of a cell that has several lines
            break
        tail.insert(0, [cell.strip(DECORATION) for cell in next(split_text([line], separator, None))])
    return lines[len(lines) - find_footer(tail, layout.data) :]


def _names(layout: Layout) -> list[str]:
    names = list(layout.header or [""] * len(layout.data[0]))
    if not layout.header and len(layout.data) < 20:  # too few rows to tell a missing value from no column
        return names
    while len(names) > 1 and not names[-1] and not any(cells[len(names) - 1] for cells in layout.data):
        names.pop()
    return names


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


def _plain_type(cells: set[str], decimal: str | None) -> str | None:
    if all(map(COMPACT_DATE.fullmatch, filter(None, cells))):  # or there is nothing to go by
        return None
    if all(map(SHORT_WHOLE.fullmatch, cells)):
        return "int32"
    return "float64" if decimal and all(map(PLAIN[decimal].fullmatch, cells)) else None


def _passed_over(rows: Sequence[Cells], where: str) -> Iterator[str]:
    for cells in rows[:3]:
        yield f"Passed over {quoted(' '.join(filter(None, cells)))}, {where} the data."
    if len(rows) > 3:
        yield f"Passed over {len(rows) - 3} more rows {where} the data."
