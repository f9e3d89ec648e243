"""How each column of one file is to be read as numbers or dates, judged over all its rows."""

from collections.abc import Iterable
from math import isfinite

from thalweg.tables.cells import STYLES, Reading
from thalweg.tables.infer.summary import STRAYS, ColumnSummary, Survey
from thalweg.tables.options import listed, quoted
from thalweg.tables.read.source import Source

OPTIONS = {"number": "--decimal", "date": "--dates"}


class Styles:
    """What the `witnesses`, if they can be read in only one style, say of the columns that can be read in more."""

    def __init__(self, survey: Survey, source: Source, witnesses: Iterable[str]) -> None:
        self.survey = survey
        self.shown: dict[str, set[str]] = {"number": set(filter(None, [source.decimal])), "date": set()}
        for name in witnesses:
            if not survey[name].typed and len(only := complete(survey[name])) == 1:
                self.shown[only[0].kind].add(only[0].style)
        self.known = {kind: min(styles) for kind, styles in self.shown.items() if len(styles) == 1}
        if self.known.get("number") == "comma" and source.separator != ";" and not source.decimal:
            del self.known["number"]  # a lone column of "1,2" may hold lists
        # With no semicolon and no comma, nothing suggests that 1.234 is a thousand.
        commas = any("," in survey[name].doubtful for name in survey)
        if source.separator not in (None, ";") and not self.shown["number"] and not commas:
            self.known["number"] = "point"

    def reading(self, name: str, kind: str | None = None, learnt: str | None = None) -> Reading | None:
        """The one that fits every cell, if any does. Where styles disagree, one that a model has `learnt` is final."""
        summary = self.survey[name]
        if not (fitting := complete(summary, kind, learnt)):
            return None
        reading = self._settled(name, fitting, learnt) if summary.doubtful else fitting[0]
        if not isfinite(summary.readings[reading].squares):
            raise ValueError(f"Column {quoted(name)} has numbers beyond 1e150, whose squares overflow. Rescale it.")
        return reading

    def _settled(self, name: str, fitting: list[Reading], learnt: str | None) -> Reading:
        summary = self.survey[name]
        kind = fitting[0].kind
        styles = {reading.style: reading for reading in fitting}
        shown = set(styles) if len(styles) == 1 else self.shown[kind]
        if learnt and (learnt not in styles or (shown and learnt not in shown)):
            other = min(shown or styles)
            sign = listed(summary.strays.get(fitting[0]._replace(style=learnt), [])[:3]) or "the rest of this file"
            raise ValueError(
                f"The model reads {quoted(name)} with {OPTIONS[kind]} {learnt}, which {sign} contradicts. That changes "
                f"{quoted(summary.doubtful)}. Correct the file, or give {OPTIONS[kind]} {other} if all of it is so."
            )
        style = learnt or (fitting[0].style if len(styles) == 1 else self.known.get(kind))
        if style not in styles:
            ways = " or ".join(f"{OPTIONS[kind]} {style}" for style in styles)
            raise ValueError(
                f"Column {quoted(name)} can be read in two ways, as with {quoted(summary.doubtful)}. Give {ways}."
            )
        return styles[style]


def complete(summary: ColumnSummary, kind: str | None = None, learnt: str | None = None) -> list[Reading]:
    """The likely readings, all of one kind, that fit every cell. If 20240131 can be a date, it is one."""
    fitting = {each: moments for each, moments in summary.readings.items() if 0 < moments.count == summary.filled}
    kind = kind or min((each.kind for each in fitting), default=None)
    spans = {each: moments.high - moments.low for each, moments in fitting.items() if each.kind == kind}
    # 31/01/24 is seldom in 2031, unless that draws the column's dates closer together.
    year_first = Reading("date", "year-first")
    unlikely = year_first in spans and "-" not in summary.doubtful and spans[year_first] > min(spans.values())
    return [each for each in spans if each != year_first or each.style == learnt or not unlikely]


def nearest(summary: ColumnSummary, kind: str | None = None) -> tuple[Reading, float]:
    """The reading that fits the most cells, and their share."""
    counts = {each: moments.count for each, moments in summary.readings.items() if kind in (None, each.kind)}
    best = max(counts, key=counts.__getitem__, default=Reading(kind or "number", STYLES[kind or "number"][0]))
    return best, counts.get(best, 0) / max(summary.filled, 1)


def stray_message(name: str, summary: ColumnSummary, kind: str) -> str:
    strays = summary.strays.get(nearest(summary, kind)[0]) or [summary.example]
    cause = f"Column {quoted(name)} should hold {kind}s, but it has {listed(strays, STRAYS)}"
    remedy = " ".join(f"--missing {quoted(stray)}" for stray in strays[:8])
    return f"{cause}{' and more' * (len(strays) == STRAYS)}. Correct that, or give {remedy}{' ...' * (len(strays) > 8)}"
