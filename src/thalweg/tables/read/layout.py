"""Where the table starts and ends among the rows of a file, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise, takewhile
from typing import Any, NamedTuple

from thalweg.tables.cells import MISSING, VAGUE
from thalweg.tables.options import Expected, Options, folded, quoted
from thalweg.tables.read.summaries import SUMMARY, TOTAL, is_total

# Any way of writing a number or a date. It need only tell a value from a name.
VALUE = re.compile(r"[-+−($€£ ]*[.,]?\d[-\d.,:/'\sT]*([eE][-+]?\d+)?[)%Z]?")
YEAR = re.compile(r"(18|19|20)\d\d")
REMARK = re.compile(r"(?i)[#*©]+\s|\(\d+ rows|(sources?|notes?|quelle):")
PROSE = re.compile(r".*(\w:(\s|$)|\s.*\s)")  # a colon, or three words
HEAD_ROWS = 200
TAIL_LINES = 30
MAX_COLUMNS = 50_000
PREAMBLE = 50  # rows in which the header is looked for
PROBE = 15  # cells that show what a column holds
SAMPLE = 30  # rows in which a label or a number that is usual would have turned up
SERIES = 4  # numbers in even steps, which a row of data seldom has
Cells = list[str]


class NoRows(ValueError):
    """One of several files may have none."""


class Layout(NamedTuple):
    header: Cells | None
    has_units: bool
    start: int  # the lines before the data
    data: list[Cells]  # the first rows
    notes: list[str]

    @property
    def names(self) -> list[str]:
        """Without the empty columns that separators at the ends of lines make, if there are rows enough to tell."""
        names = list(self.header or [""] * len(self.data[0]))
        if self.header or len(self.data) >= SAMPLE:
            while len(names) > 1 and not names[-1] and not any(cells[len(names) - 1] for cells in self.data):
                names.pop()
        return names

    def facts(self) -> dict[str, Any]:
        """For a `Source`."""
        return {"names": self.names, "has_header": bool(self.header), "has_units": self.has_units, "notes": self.notes}

    def footer(self, tail: list[Cells], asked: int | None) -> int:
        """How many of the last lines are not data. They are noted."""
        start = _footer_start(tail, self.data) if asked is None else max(len(tail) - asked, 0)
        while start and not any(tail[start - 1]) and (not tail[start - 1] or len(self.data[0]) > 1):
            start -= 1
        self.notes.extend(_passed_over(list(filter(any, tail[start:])), "below"))
        self.data[:] = [cells for cells in self.data if cells not in tail[start:]] or self.data
        return len(tail) - start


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
        names = []
        data = []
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


def find_layout(file: object, lines: Iterable[tuple[int, Cells]], options: Options, expected: Expected) -> Layout:
    """`lines` are the first rows, each with the number of lines up to its end."""
    numbered = dict(islice(((end, cells) for end, cells in lines if any(cells)), HEAD_ROWS))
    if not numbered:
        raise NoRows(f"{file} is empty.")
    body = _Body(list(numbered.values()))
    if body.width > MAX_COLUMNS:
        raise ValueError(f"{file} has {body.width:,} columns, and the limit is {MAX_COLUMNS:,}. Use LIBSVM format.")
    rows = list(numbered.values())
    first = next((i for i, cells in enumerate(rows) if len(cells) == body.width and cells[0] != "#"), 0)
    if first and rows[first - 1][0] == "#" and len(rows[first - 1]) == body.width + 1 and body.evidence(rows[first])[1]:
        rows[first - 1] = rows[first - 1][1:]  # NumPy writes a header as a comment: "# x y"
    place = None if options.header is False else _header_row(rows, body, options.header, expected.names)
    has_units = place is not None and expected.units and place + 2 < len(rows) and body.is_units(rows[place + 1])
    if place is not None:
        first = place + 1 + has_units
    if not (data := [cells for cells in rows[first:] if len(cells) == body.width]):
        raise NoRows(f"{file} has no rows of data.")
    header = None if place is None else _widened(rows[place], body.width, data)
    notes = _passed_over([cells for i, cells in enumerate(rows[:first]) if i != place], "above")
    return Layout(header, has_units, [options.skip, *numbered][first], data, notes)


def _header_row(rows: Sequence[Cells], body: _Body, header: bool | None, known: Iterable[str]) -> int | None:
    """The row with the `known` names, or else the fullest that has only names. None lies below a row of data."""
    expected = set(map(folded, known))
    expected = {name for name in expected if not name.isdecimal() or int(name) > body.width or len(expected) > 1}
    sure = []
    doubtful = []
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
        return max(sure[: None if body.numeric else 1], key=lambda i: (len(rows[i]), len(set(rows[i]) - {"", "#"})))
    if doubtful and not header:
        names, data = body.evidence(rows[doubtful[0]])
        raise ValueError(
            f"The first row may hold names, as {quoted(names[0])} suggests, or data, as {quoted(data[0])} does. "
            "Give --header or --no-header."
        )
    return next(iter(sure + doubtful), None)


def _footer_start(tail: Sequence[Cells], data: list[Cells]) -> int:
    """The first of the last lines that are not data: remarks, and totals that add up. `data` are the first rows."""
    width = len(data[0])
    start = below_summaries = len(tail)
    summaries: list[Cells] = []
    for i, cells in reversed(list(enumerate(tail))):
        label = next(filter(None, cells), "")
        apart = not all(map(any, takewhile(lambda above: len(above) != width or not any(above[1:]), tail[:i][::-1])))
        if label and _is_footnote(cells, width, apart):
            start = i
            below_summaries = below_summaries if summaries else i
        elif len(cells) == width and SUMMARY.fullmatch(label.lower().removeprefix("grand ").removesuffix(":")):
            start = i
            summaries.append(cells)
        elif label:
            break
    return start if not summaries or _are_summaries(summaries, data) else below_summaries


def _is_footnote(cells: Cells, width: int, apart: bool) -> bool:
    """Marked as a remark, or else prose that cannot be a row: too short, or `apart` from the data by an empty line."""
    if width == 1 or (any(cells[1:]) if len(cells) == width else len(cells) > width and _values(cells)):
        return False
    return bool(REMARK.match(cells[0]) or ((apart or len(cells) == 1) and PROSE.match(cells[0])))


def _are_summaries(rows: list[Cells], data: list[Cells]) -> bool:
    whole = rows[0] in data
    above = data[: -len(rows)] if whole else data
    j, label = next((j, cell) for j, cell in enumerate(rows[-1]) if cell)
    if len(above) < 2 or any(cells[j] == label for cells in above):
        return False
    totals = [cells for cells in rows if any(map(TOTAL.search, cells))]
    if any(is_total(cells, above, whole) for cells in totals):
        return True
    if totals or len(above) > SAMPLE:
        raise ValueError(
            f"The row {quoted(label)}, at the end, may be data or a summary. "
            "Give --footer N to pass over the last N lines, or --footer 0 to keep them."
        )
    return False


def _passed_over(rows: Sequence[Cells], where: str) -> list[str]:
    notes = [f"Passed over {quoted(' '.join(filter(None, cells)))}, {where} the data." for cells in rows[:3]]
    return notes + [f"Passed over {len(rows) - 3} more rows {where} the data."] * (len(rows) > 3)


def _filled(cells: Sequence[str]) -> Cells:
    return [cell for cell in cells if cell.lower() not in MISSING + VAGUE]


def _values(cells: Sequence[str]) -> Cells:
    return list(filter(VALUE.fullmatch, cells))


def _widened(header: Cells, width: int, data: list[Cells]) -> Cells:
    """A header one short lacks the name of a trailing empty column or, as R writes it, of the row names."""
    if len(header) == width:
        return header
    return ["", *header] if any(cells[-1] for cells in data) else [*header, ""]
