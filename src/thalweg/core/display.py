"""Tables that read well as text in a terminal and as HTML in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from textwrap import fill

WIDTH = 100


@dataclass(frozen=True)
class TextTable:
    """Rows under a header or, without one, names and their values."""

    rows: Sequence[Sequence[object]]
    header: Sequence[str] = ()

    def text(self) -> str:
        cells = [[_shown(cell) for cell in row] for row in ([self.header] if self.header else []) + list(self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        if self.header:
            return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
        margin = "\n" + " " * (widths[0] + 2)
        values = (value if "\n" in value else fill(value, WIDTH - len(margin)) for _, value in cells)
        lines = (
            row[0].rjust(widths[0]) + ": " + value.replace("\n", margin)
            for row, value in zip(cells, values, strict=True)
        )
        return "\n".join(lines)

    def html(self) -> str:
        def row(cells: Sequence[object], first: str, rest: str) -> str:
            tags = [first] + [rest] * (len(cells) - 1)
            style = 'style="text-align: left; white-space: pre-wrap"'
            inside = (f"<{tag} {style}>{escape(_shown(cell))}</{tag}>" for tag, cell in zip(tags, cells, strict=True))
            return f"<tr>{''.join(inside)}</tr>"

        head = f"<thead>{row(self.header, 'th', 'th')}</thead>" if self.header else ""
        return f"<table>{head}<tbody>{''.join(row(cells, 'th', 'td') for cells in self.rows)}</tbody></table>"


def _shown(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.6g}"
    return "-" if cell is None else f"{cell:,}" if type(cell) is int else str(cell)


class Tabular(ABC):
    """Something that displays as its tables."""

    @abstractmethod
    def tables(self) -> list[TextTable]: ...

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in self.tables())

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self.tables())
