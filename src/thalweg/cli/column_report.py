"""The report's account of how each column was read."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from thalweg.cli.numbers import counted
from thalweg.tables.options import listed, quoted

SHOWN = 40  # lines; --json has every column
SHOWN_LEVELS = 5
NAME_WIDTH = 28  # past which a name does not push the other lines' text to the right


def column_lines(columns: list[dict[str, Any]]) -> Iterator[str]:
    """A line for each column that was used. Of a wide table, those with the most to tell."""
    used = [column for column in columns if column["role"] != "left out"]
    telling = sorted(range(len(used)), key=lambda j: (used[j]["role"] == "feature", _account(used[j]) == "number"))
    shown = [used[j] for j in sorted(telling[:SHOWN])]
    names = [repr(column["name"]) for column in shown]  # in full, since long names often differ only at the end
    width = min(NAME_WIDTH, max(map(len, names), default=0))
    for name, column in zip(names, shown, strict=True):
        yield f"{name:<{width}}  {_account(column)}"
    if rest := Counter(used[j]["type"] for j in telling[SHOWN:]):
        yield f"and {kinds_text(rest)} more, which --json describes"


def kinds_text(kinds: Counter[str]) -> str:
    return ", ".join(counted(count, kind, "categories" if kind == "category" else "") for kind, count in kinds.items())


def _account(column: dict[str, Any]) -> str:
    text = column["type"] if column["role"] == "feature" else f"the {column['role']}: {column['type']}"
    if column["unit"]:
        text += f" in {quoted(column['unit'])}"
    if column["decimal"] == "comma":
        text += ", decimal comma"
    if column["dates"]:
        text += f", {column['dates']}"
    if levels := column["levels"]:
        text += f", {counted(len(levels), 'level')} ({listed(levels, SHOWN_LEVELS)})"
    if column["gaps"]:
        text += f"; {column['gaps']:,} missing"
    return text
