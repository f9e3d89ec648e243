"""The first pass over a table: a summary of each column."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import polars as pl

from thalweg.tables.encode.levels import MAX_LEVELS
from thalweg.tables.infer import cells
from thalweg.tables.infer.cells import STYLES, Reading
from thalweg.tables.infer.summary import STRAYS, Moments, Summary, Survey
from thalweg.tables.options import Options, Request

WAITING = 2**17  # values of a column that are gathered before they are judged
PROBE = 300  # distinct values on which a reading is tried before it is tried on all


def survey_parts(parts: Iterable[pl.DataFrame], request: Request) -> Survey:
    """Text is always counted by value, and so are the numbers of the columns that are to be `counted`."""
    columns: dict[str, _Surveyor] = {}
    for part in parts:
        columns = columns or {
            name: _Surveyor(request.options.of(name), name in request.counted) for name in part.columns
        }
        for surveyor, column in zip(columns.values(), part, strict=True):
            surveyor.add(cells.anonymous(column))
    return {name: surveyor.summary() for name, surveyor in columns.items()}


class _Surveyor:
    """Of one column. Judging text is slow, so each part's values are only counted, and many are judged together."""

    def __init__(self, options: Options, counted: bool) -> None:
        self.options, self.counted, self.total = options, counted, Summary()
        self.waiting: list[pl.DataFrame] = []

    def add(self, column: pl.Series) -> None:
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            self._include(_of_nested(column))
        elif not _is_typed(column):
            self._count(cells.as_text(column))
        elif self.counted and self.total.countable:
            self._count(column)
        else:
            self._include(_of_typed(column, None, self.options))

    def _include(self, summary: Summary) -> None:
        self.total = self.total + summary if self.total.rows else summary

    def _count(self, column: pl.Series) -> None:
        full = len(self.waiting) > 64 or sum(map(len, self.waiting)) > WAITING
        if full or (self.waiting and self.waiting[0]["value"].dtype != column.dtype):
            self.summary()
        self.waiting.append(column.value_counts())

    def summary(self) -> Summary:
        if self.waiting:
            counts = pl.concat(self.waiting).group_by("value").sum() if self.waiting[1:] else self.waiting[0]
            values, times = counts.sort("value")  # so that sums over them give the same bits each time
            repeats, self.waiting = times.to_numpy().astype(np.int64), []
            if _is_typed(values):
                self._include(_of_typed(values, repeats, self.options))
            else:
                self._include(_of_text(values, repeats, self.options, self.total.countable))
        return self.total


def _is_typed(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype.is_temporal()


def _of_nested(column: pl.Series) -> Summary:
    summary = Summary(len(column), nested=True)
    if isinstance(column.dtype, pl.List) and column.dtype.inner.is_integer():  # LIBSVM's indices
        summary.readings[Reading()] = Moments.of(column.explode().drop_nulls().to_numpy())
    return summary


def _of_typed(column: pl.Series, repeats: np.ndarray | None, options: Options) -> Summary:
    """With `repeats`, the column holds distinct values, and they are counted."""
    dates = column.dtype.is_temporal() and column.dtype != pl.Duration
    reading = Reading("date", STYLES["date"][0]) if dates else Reading()
    values = cells.values(column, reading, options)
    finite = np.isfinite(values)
    summary = Summary(len(column) if repeats is None else int(repeats.sum()), zone=cells.zone_of(column), typed=True)
    if not finite.all():
        summary.missing = int(np.sum(np.isnan(values) * (1 if repeats is None else repeats)))
        summary.strays[reading] = list(map(str, np.unique(values[np.isinf(values)])))
        values, repeats = values[finite], None if repeats is None else repeats[finite]
    moments = Moments.of(values, repeats, dates)  # they hold in either style, beside any other part's text
    summary.readings = {Reading(reading.kind, style): moments for style in STYLES[reading.kind]}
    if repeats is not None and len(repeats) <= MAX_LEVELS:
        summary.counts = _tally(column.filter(finite).cast(pl.String), repeats)
    return summary


def _of_text(written: pl.Series, repeats: np.ndarray, options: Options, counted: bool) -> Summary:
    text, rows = cells.cleaned(written, options), int(repeats.sum())
    if text.has_nulls():
        text, repeats = text.drop_nulls(), repeats[text.is_not_null().to_numpy()]
    summary = Summary(rows, rows - int(repeats.sum()), counts=_tally(text, repeats) if counted else None)
    vague = cells.is_vague(text).to_numpy()
    summary.nones = int(repeats[vague][(text.filter(vague).str.to_lowercase() == "none").to_numpy()].sum())
    summary.vague, text, repeats = int(repeats[vague].sum()), text.filter(~vague), repeats[~vague]
    if text.is_empty():
        return summary
    firsts: dict[tuple[str, str], pl.Series] = {}
    for reading in _promising(text, options):
        parsed = cells.parse(text, reading, options)
        first = firsts.setdefault((reading.kind, reading.unit), parsed)
        summary.doubtful = summary.doubtful or text.filter(parsed != first).first() or ""  # type: ignore[assignment]
        firsts[reading.kind, reading.unit] = first.zip_with(first.is_not_null(), parsed)
        good = parsed.is_not_null().to_numpy()
        summary.readings[reading] = Moments.of(parsed.to_numpy()[good], repeats[good], reading.kind == "date")
        summary.strays[reading] = text.filter(~good).head(STRAYS).to_list()
    if summary.readings:
        summary.example = text[0]
    else:  # beside another file's numbers or dates, these are the strays
        summary.example, strays = text[len(text) // 2], text[:STRAYS].to_list()
        summary.strays = {Reading(kind, style): strays for kind in STYLES for style in STYLES[kind]}
    return summary


def _tally(text: pl.Series, repeats: np.ndarray) -> Counter[str] | None:
    counts: Counter[str] = Counter()
    for value, count in zip(text.to_list(), repeats.tolist(), strict=True):
        counts[value] = counts.get(value, 0) + count
    return counts if len(counts) <= MAX_LEVELS else None


def _promising(text: pl.Series, options: Options) -> list[Reading]:
    """The readings worth trying on every value: in a long column, those that do best on a sample of it."""
    probe = text.gather_every(1 + len(text) // PROBE) if len(text) >= PROBE else text
    figures = list(filter(cells.FIGURE.match, probe.to_list()))
    if not figures:
        return []
    marks = [options.decimal] if options.decimal else STYLES["number"]
    orders = [options.dates] if options.dates else STYLES["date"][: 2 + any(map(cells.SHORT_DATE.match, figures))]
    units = dict.fromkeys(["", cells.unit_of(figures[len(figures) // 2])])
    readings = [Reading("number", mark, unit) for unit in units for mark in marks]
    if any(re.search(cells.DATE_LIKE, each) or cells.COMPACT_DATE.fullmatch(each) for each in figures):
        readings += [Reading("date", order) for order in orders]
    if len(probe) == len(text):
        return readings
    read = [cells.parse(probe, reading).count() for reading in readings]
    best = {(each.kind, each.unit) for each, count in zip(readings, read, strict=True) if count == max(read) > 0}
    return [each for each, count in zip(readings, read, strict=True) if count and (each.kind, each.unit) in best]
