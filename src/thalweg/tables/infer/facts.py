"""How each column of a training table was read, as plain data for a report."""

from typing import Any

from thalweg.tables.encode.features import Category, Encoding
from thalweg.tables.infer.meaning import Judge


def column_facts(judge: Judge, encoding: Encoding) -> list[dict[str, Any]]:
    """A dict for each column, in the table's order. What does not apply to a column is None."""
    if encoding.indexed:
        return []
    roles = {feature.column: "feature" for feature in encoding.features}
    roles |= {name: role for role, name in judge.wishes.roles.items()}
    roles[encoding.target.column] = "target"
    levels = {each.column: list(filter(None, each.levels)) for each in encoding.features if isinstance(each, Category)}
    if encoding.target.labels:
        levels[encoding.target.column] = encoding.target.labels
    return [_facts(judge, name, roles.get(name, "left out"), levels.get(name)) for name in encoding.columns]


def _facts(judge: Judge, name: str, role: str, levels: list | None) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": name, "role": role, "levels": levels}
    facts |= dict.fromkeys(("type", "gaps", "unit", "decimal", "dates", "reason"))
    if role == "left out":
        return facts | {"reason": judge.left_out.get(name, "as asked")}
    summary = judge.survey[name]
    reading = judge.readings.get(name)
    facts["gaps"] = summary.rows - summary.filled if reading else summary.missing
    if levels or not reading:
        return facts | {"type": "category"}
    if judge.shows_style(name):
        facts["decimal" if reading.kind == "number" else "dates"] = reading.style
    elif reading.kind == "number" and judge.table.first.separator:
        facts["decimal"] = judge.styles.known.get("number")
    return facts | {"type": reading.kind, "unit": reading.unit or None}
