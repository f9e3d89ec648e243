"""Where the table starts and ends in a text file, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from thalweg.tables.infer.cells import MISSING, STYLES, VAGUE, Reading, values
from thalweg.tables.options import folded, quoted

# Any way of writing a number or a date. It need only tell a value from a name.
VALUE = re.compile(r"[-+−($€£ ]*[.,]?\d[-\d.,:/'\sT]*([eE][-+]?\d+)?[)%Z]?")
YEAR = re.compile(r"(18|19|20)\d\d")
REMARK = re.compile(r"[#*©](?!\d)|\D*\w:(\s|$)")  # as in "Source: the census"
TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?:?|sum|summe|gesamt")
STATISTIC = re.compile(r"(?i)(average|avg|mean|median|min(imum)?|max(imum)?|count|std|sd|mittelwert):?")
PREAMBLE = 50  # rows in which the header is looked for
PROBE = 15  # cells that show what a column holds
SAMPLE = 30  # rows in which a label or a number that is usual would have turned up
SERIES = 4  # numbers in even steps, which a row of data seldom has
Cells = list[str]


class Layout(NamedTuple):
    header: Cells | None
    first: int  # the rows before the data
    data: list[Cells]  # the first rows
    passed_over: list[Cells]  # titles, and a row of units


class _Body:
    """The later rows of a file's head. A row above them is judged by whether it is like them."""

    def __init__(self, rows: Sequence[Cells]) -> None:
        widths = Counter(map(len, rows[len(rows) // 3 :]))
        self.width = max(widths, key=lambda each: (widths[each], each))
        full = [cells for cells in rows if len(cells) == self.width]
        self.rows = full[max(1, len(full) // 3) :] or full
        columns = [_filled(cells[:PROBE]) or _filled(cells) for cells in zip(*self.rows, strict=True)]
        self.used = sum(map(bool, columns))
        self.numeric = {j for j, cells in enumerate(columns) if 2 * len(_values(cells)) > len(cells)}

    def is_title(self, cells: Cells) -> bool:
        """Unless it is as wide as the table, or one short as R writes a header, and is over half full."""
        short = len(cells) == self.width - 1 and not _values(cells)
        return not (len(cells) == self.width or short) or 2 * (short + sum(map(bool, cells))) <= self.used

    def evidence(self, cells: Cells) -> tuple[Cells, Cells]:
        """The cells that speak for a header, and those that speak for data."""
        others = [row for row in self.rows if row != cells]
        if len(cells) < self.width or self._is_series(cells, others):
            return cells, []
        names, data = [], []
        for j, cell in enumerate(cells):
            if (j in self.numeric and VALUE.fullmatch(cell)) or (cell and any(row[j] == cell for row in others)):
                data.append(cell)
                if YEAR.fullmatch(cell) and others and not any(re.search(r"\d.?\d{3}", row[j]) for row in others):
                    names.append(cell)  # above small numbers, it may be either
            elif j in self.numeric or not self.numeric:
                names += _filled([cell])
        if self.numeric:
            return names, data
        return ([], data) if len(data) >= len(names) else (names, [])

    def _is_series(self, cells: Cells, others: list[Cells]) -> bool:
        """Whether the numbers in the row name their columns, as years or 0, 1, 2, ... do above other numbers."""
        places = [j for j, cell in enumerate(cells) if VALUE.fullmatch(cell)]
        if not all(cells[j].isdecimal() for j in places):
            return False
        steps = {int(cells[k]) - int(cells[j]) for j, k in pairwise(places)}
        if all(YEAR.fullmatch(cells[j]) for j in places):
            return min(steps, default=0) > 0 and not all(YEAR.fullmatch(self.rows[-1][j]) for j in places)
        even = len(steps) == 1 and min(steps) > 0 and len(places) >= SERIES
        new = len(others) >= SAMPLE / 3 and not all(any(row[j] == cells[j] for row in others) for j in places)
        return (even and new) or (steps == {1} and cells[:3] == ["0", "1", "2"])

    def is_units(self, cells: Cells) -> bool:
        """Nothing but words that occur nowhere else, and only above numbers."""
        words = [j for j, cell in enumerate(cells) if _filled([cell])]
        if len(cells) != self.width or not words or not self.numeric.issuperset(words):
            return False
        return not (self.evidence(cells)[1] or any(re.match(r"\W?\d", cell) for cell in cells))


def find_layout(rows: Sequence[Cells], header: bool | None, expected: Collection[str]) -> Layout:
    """`rows` are the first that are not empty. `expected` are folded names that a header would hold."""
    body = _Body(rows)
    first = next(i for i, cells in enumerate(rows) if len(cells) == body.width)
    place = None if header is False else _header_row(rows, body, header, expected)
    if place is not None:
        first = place + 1
        first += first + 1 < len(rows) and body.is_units(rows[first])
    data = [cells for cells in rows[first:] if len(cells) == body.width]
    names = None if place is None else _widened(rows[place], body.width, data)
    return Layout(names, first, data, [cells for i, cells in enumerate(rows[:first]) if i != place])


def _header_row(rows: Sequence[Cells], body: _Body, header: bool | None, expected: Collection[str]) -> int | None:
    """The row with the expected names, or else the fullest that has only names. None lies below a row of data."""
    expected = {name for name in expected if not name.isdecimal() or int(name) > body.width or len(expected) > 1}
    sure, doubtful = [], []
    for i, cells in enumerate(rows[:PREAMBLE]):
        if body.is_title(cells):
            continue
        if 2 * len(expected.intersection(map(folded, cells))) > len(expected):
            return i
        names, data = body.evidence(cells)
        if names and not data:
            sure.append(i)
        elif names or header:
            doubtful.append(i)
        if data and not names:
            break
    if sure and (body.numeric or not doubtful):
        return max(sure[: None if body.numeric else 1], key=lambda i: (len(rows[i]), len(set(rows[i]) - {""})))
    if doubtful and not header:
        names, data = body.evidence(rows[doubtful[0]])
        raise ValueError(
            f"The first row may hold names, as {quoted(names[0])} suggests, or data, as {quoted(data[0])} does. "
            "Give --header or --no-header."
        )
    return next(iter(sure + doubtful), None)


def find_footer(tail: Sequence[Cells], data: list[Cells]) -> int:
    """How many of the last lines are not data: remarks, and totals that do add up. `data` are the first rows."""
    width, start, below_summaries = len(data[0]), len(tail), len(tail)
    summaries: list[Cells] = []
    for i, cells in reversed(list(enumerate(tail))):
        label = next(filter(None, cells), "")
        if label and _is_footnote(cells, width):
            start = i
            below_summaries = below_summaries if summaries else i
        elif len(cells) == width and (TOTAL.fullmatch(label) or STATISTIC.fullmatch(label)):
            start = i
            summaries.append(cells)
        elif label:
            break
    if summaries and not _are_summaries(summaries, data, whole=summaries[0] in data):
        start = below_summaries
    # Rows of empty cells are data, unless they lead up to a footer. Blank lines never are.
    while start and not any(tail[start - 1]) and (not tail[start - 1] or any(map(any, tail[start:]))):
        start -= 1
    return len(tail) - start


def _is_footnote(cells: Cells, width: int) -> bool:
    if len(cells) == 1 < width:
        return bool(REMARK.match(cells[0])) or " " in cells[0]
    unlike_a_row = not any(cells[1:]) if len(cells) == width else len(cells) < width or not _values(cells)
    return width > 1 and unlike_a_row and bool(REMARK.match(cells[0]))


def _are_summaries(rows: list[Cells], data: list[Cells], whole: bool) -> bool:
    """Whether a total among the `rows` adds up. If the `data` are not `whole`, it need only exceed their sum."""
    above = data[: -len(rows)] if whole else data
    j, label = next((j, cell) for j, cell in enumerate(rows[-1]) if cell)
    if len(above) < 2 or any(cells[j] == label for cells in above):
        return False
    totals = [cells for cells in rows if any(map(TOTAL.fullmatch, cells))]
    for total in totals:
        text = pl.Series([cell for cells in [total, *above] for cell in cells]).str.replace(r"[\p{Sc}%]", "")
        for style in STYLES["number"]:
            numbers = values(text, Reading("number", style)).reshape(-1, len(total))
            sums = np.nansum(numbers[1:], axis=0)
            if np.any(
                (sums != 0) & (np.isclose(numbers[0], sums, rtol=0.01) if whole else abs(numbers[0]) > abs(sums))
            ):
                return True
    if totals or len(above) > SAMPLE:
        raise ValueError(
            f"The row {quoted(label)}, at the end, may be data or a summary. "
            "Give --footer N to pass over the last N lines, or --footer 0 to keep them."
        )
    return False


def _filled(cells: Sequence[str]) -> Cells:
    return [cell for cell in cells if cell.lower() not in MISSING + VAGUE]


def _values(cells: Sequence[str]) -> Cells:
    return list(filter(VALUE.fullmatch, cells))


def _widened(header: Cells, width: int, data: list[Cells]) -> Cells:
    """A header one short lacks the name of a trailing empty column or, as R writes it, of the row names."""
    if len(header) == width:
        return header
    return ["", *header] if any(cells[-1] for cells in data) else [*header, ""]
