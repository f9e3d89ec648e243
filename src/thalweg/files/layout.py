"""Where the table starts in a text file, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from thalweg.files.cells import MISSING, VAGUE
from thalweg.files.options import folded

# Any way of writing a number or a date. It need only tell a value from a name.
VALUE = re.compile(r"[-+−($€£ ]*[.,]?\d[-\d.,:/'\s]*([eE][-+]?\d+)?[)%]?")
PREAMBLE = 50  # rows in which the header is looked for


class Row(NamedTuple):
    cells: list[str]
    start: int  # the lines before it
    end: int


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    skip: int  # the lines before the first row of data
    data: list[list[str]]  # the first rows
    passed_over: list[list[str]]  # titles, and a row of units


def find_layout(rows: Sequence[Row], header: bool | None, expected: Collection[str]) -> Layout:
    """`rows` are the first that are not empty. `expected` are folded names that a header would hold."""
    widths = Counter(len(row.cells) for row in rows[len(rows) // 3 :])
    width = max(widths, key=lambda each: (widths[each], each))
    full = [i for i, row in enumerate(rows) if len(row.cells) == width]
    body = [rows[i].cells for i in full[max(1, len(full) // 3) :]]
    sample = body or [rows[full[0]].cells]
    numeric = [j for j in range(width) if _mostly_values([cells[j] for cells in sample])]
    first = next((i for i in full if _is_data(rows[i].cells, body, numeric)), full[-1] + 1)
    place = None if header is False else _header_row(rows, first, width, expected)
    if place is None and header:
        place = min(first, full[-1])
    if place is not None:
        first = place + 1
        first += first < len(rows) and _is_units(rows[first].cells, width, numeric)
    elif header is False or not numeric or first > full[-1]:
        first = full[0]
    data = [row.cells for row in rows[first:] if len(row.cells) == width]
    return Layout(
        header=None if place is None else _widened(rows[place].cells, width, data),
        skip=rows[first].start if first < len(rows) else rows[-1].end,
        data=data,
        passed_over=[row.cells for i, row in enumerate(rows[:first]) if i != place],
    )


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.lower() not in MISSING + VAGUE]


def _mostly_values(cells: Sequence[str]) -> bool:
    filled = _filled(cells[:30]) or _filled(cells)
    return 2 * sum(bool(VALUE.fullmatch(cell)) for cell in filled) > len(filled)


def _is_data(cells: list[str], body: list[list[str]], numeric: list[int]) -> bool:
    """Whether a row is like those below: numbers where they have numbers or, with none, the same words."""
    if cells == [str(j) for j in range(len(cells))] and len(cells) > 2:  # pandas's names for unnamed columns
        return False
    familiar = sum(any(other[j] == cell for other in body) for j, cell in enumerate(cells) if cell)
    if not numeric:
        return 2 * familiar >= sum(map(bool, cells))
    if len(cells) > 4 and all(cells[:2]) and not any(cells[2:]) and body and all(any(row[2:]) for row in body):
        return False  # "Exported, 2024-01-31", padded by a spreadsheet
    fits = [bool(VALUE.fullmatch(cell)) for cell in _filled([cells[j] for j in numeric])]
    if fits and all(fits):
        return True
    # Words among its numbers make it a header of years, unless the rest shows it to be a spoilt row.
    mostly_numbers = len(numeric) == len(cells) < 2 * sum(fits)
    return mostly_numbers or (3 * familiar >= len(cells) and (any(fits) or not fits))


def _header_row(rows: Sequence[Row], first: int, width: int, expected: Collection[str]) -> int | None:
    """The row that holds the expected names or, of those above the data, the one with the most names."""
    used, found, names = _used(rows[first:], width), {}, {}
    for i, row in enumerate(rows[: min(first + 1, PREAMBLE)]):
        found[i] = len(set(map(folded, row.cells)).intersection(expected))
        distinct = len(set(row.cells) - {""})
        # A title or a line of details may hold a name too, but few beside it.
        if width - len(row.cells) in (0, 1) and (i < first or found[i]) and 2 * distinct > used:
            names[i] = distinct
    top = min(names, default=0)
    # Further down, a row with no more names than the top one is data that did not look like it.
    plausible = [i for i in names if i <= top + 1 or found[i] or names[i] > names[top]]
    return max(plausible, key=lambda i: (found[i], _words(rows[i].cells), -i), default=None)


def _words(cells: list[str]) -> int:
    return len({cell for cell in _filled(cells) if not VALUE.fullmatch(cell)})


def _used(rows: Sequence[Row], width: int) -> int:
    """How many columns hold anything."""
    full = [row.cells for row in rows if len(row.cells) == width]
    return sum(map(any, zip(*full, strict=True)))


def _is_units(cells: list[str], width: int, numeric: list[int]) -> bool:
    if len(cells) != width:
        return False
    above_numbers = [cells[j] for j in numeric if cells[j].lower() not in MISSING]
    if any(re.search(r"^\W?\d|\d\d", cell) for cell in above_numbers):
        return False
    words = len(_filled(above_numbers))
    nothing_else = len(cells) > 3 and len(_filled(cells)) == words
    return words > 1 or (bool(above_numbers) and nothing_else)


def _widened(header: list[str], width: int, data: list[list[str]]) -> list[str]:
    """A header one short lacks the name of a trailing empty column or, as R writes it, of the row names."""
    if len(header) == width:
        return header
    return ["", *header] if any(cells[-1] for cells in data) else [*header, ""]
