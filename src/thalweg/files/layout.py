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
    numeric = [j for j in range(width) if _mostly_values([cells[j] for cells in body])]
    first = next((i for i in full if _is_data(rows[i].cells, body, numeric)), full[-1] + 1)
    place = None if header is False else _header_row(rows, first, width, expected)
    if place is None and header:
        place = first
    if place is not None:
        first = place + 1
        first += first < len(rows) and _is_units(rows[first].cells, width, numeric)
    elif header is False and not numeric:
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
    if numeric:
        filled = _filled([cells[j] for j in numeric])
        padded = len(cells) > 4 and all(cells[:2]) and not any(cells[2:]) and all(any(r[2:]) for r in body)
        return bool(filled) and not padded and all(VALUE.fullmatch(cell) for cell in filled)
    return 2 * sum(any(other[j] == cell for other in body) for j, cell in enumerate(cells)) >= len(cells)


def _header_row(rows: Sequence[Row], first: int, width: int, expected: Collection[str]) -> int | None:
    """The row that holds the expected names or, of those above the data, the one with the most names."""
    candidates = [i for i, row in enumerate(rows[:PREAMBLE]) if width - len(row.cells) in (0, 1)]
    above = [i for i in candidates if i < first]
    found = {
        i: len({folded(cell) for cell in rows[i].cells} & set(expected)) for i in [*above, first][: len(rows)]
    }
    # A title or a line of details may hold a name too, but few beside it.
    names = {i: len(set(rows[i].cells) - {""}) for i in found if i < len(rows)}
    plausible = [i for i in names if (i in above or found[i]) and 2 * names[i] > _used(rows[first:], width)]
    if not plausible:
        return None
    nearest = plausible[0]
    # Rows of data with a stray word are not headers, though they come before the first clean row.
    plausible = [i for i in plausible if i <= nearest + 1 or found[i] or names[i] > names[nearest]]
    return max(plausible, key=lambda i: (found[i], _words(rows[i].cells), -i))


def _words(cells: list[str]) -> int:
    return len({cell for cell in _filled(cells) if not VALUE.fullmatch(cell)})


def _used(rows: Sequence[Row], width: int) -> int:
    """How many columns hold anything."""
    full = [row.cells for row in rows if len(row.cells) == width]
    return sum(map(any, zip(*full, strict=True)))


def _is_units(cells: list[str], width: int, numeric: list[int]) -> bool:
    if len(cells) != width:
        return False
    filled = _filled([cells[j] for j in numeric])
    return len(filled) > 1 and not any(re.match(r"[-+−(]?\d", cell) for cell in filled)


def _widened(header: list[str], width: int, data: list[list[str]]) -> list[str]:
    """A header one short lacks the name of a trailing empty column or, as R writes it, of the row names."""
    if len(header) == width:
        return header
    return ["", *header] if any(cells[-1] for cells in data) else [*header, ""]
