"""How each column of one file is to be read as numbers or dates, judged over all its rows."""

from collections.abc import Mapping
from math import isclose, isfinite

from thalweg.files.cells import STYLES, Reading
from thalweg.files.options import quoted
from thalweg.files.summary import Moments, Summary, Survey
from thalweg.files.table import Table

OPTIONS = {"number": "--decimal", "date": "--dates"}
# For each kind of reading, the style that the file is known to use.
Conventions = dict[str, str]


def conventions(survey: Survey, table: Table, otherwise: Mapping[str, str]) -> Conventions:
    """What the columns that can be read in only one way say of those that can be read in two."""
    shown: dict[str, set[str]] = {kind: set() for kind in STYLES}
    shown["number"].update(filter(None, [table.decimal]))
    for summary in survey.values():
        if not summary.typed and len(only := _complete(summary)) == 1:
            shown[only[0].kind].add(only[0].style)
    found = {kind: min(styles) for kind, styles in shown.items() if len(styles) == 1}
    known = {kind: style for kind, style in otherwise.items() if not shown[kind]} | found
    if table.separator != ";" and not shown["number"] and not any("," in each.example for each in _numeric(survey)):
        known["number"] = "point"  # with no comma anywhere, nothing suggests that 1.234 is a thousand
    return known


def reading_of(name: str, summary: Summary, known: Conventions) -> Reading | None:
    """The reading that fits every cell of the column, if there is one."""
    fitting = _complete(summary)
    if not fitting:
        return None
    first, last = fitting[0], fitting[-1]
    if not _same(summary.readings[first], summary.readings[last]):
        if first.kind not in known:
            ways = " or ".join(f"{OPTIONS[first.kind]} {style}" for style in STYLES[first.kind])
            raise ValueError(
                f"Column {quoted(name)} can be read in two ways, as with {quoted(summary.example)}. Give {ways}."
            )
        first = next(reading for reading in fitting if reading.style == known[first.kind])
    if not isfinite(summary.readings[first].squares):
        raise ValueError(f"Column {quoted(name)} has numbers beyond 1e150, whose squares overflow. Rescale it.")
    return first


def nearest(summary: Summary, kind: str | None = None) -> tuple[Reading, float]:
    """The reading that fits the most cells, and their share."""
    counts = {each: moments.count for each, moments in summary.readings.items() if kind in (None, each.kind)}
    best = max(counts, key=counts.__getitem__, default=Reading())
    return best, counts.get(best, 0) / max(summary.filled, 1)


def stray_message(name: str, summary: Summary, kind: str) -> str:
    reading, _ = nearest(summary, kind)
    stray = quoted(next(iter(summary.strays.get(reading, ())), summary.example))
    cause = f"Column {quoted(name)} should hold {kind}s, but it has {stray}."
    return f"{cause} Correct that, or give --missing {stray}"


def _complete(summary: Summary) -> list[Reading]:
    """The readings, all of one kind, that fit every cell."""
    fitting = [each for each, moments in summary.readings.items() if 0 < moments.count == summary.filled]
    return [each for each in fitting if each.kind == fitting[0].kind]


def _numeric(survey: Survey) -> list[Summary]:
    return [summary for summary in survey.values() if _complete(summary)]


def _same(one: Moments, other: Moments) -> bool:
    return (one.low, one.high) == (other.low, other.high) and all(
        isclose(a, b, rel_tol=1e-15) for a, b in ((one.mean, other.mean), (one.squares, other.squares))
    )
