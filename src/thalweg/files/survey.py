"""What is in each column, gathered a part at a time. Summaries of parts add up, wherever they were made."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from math import inf, sqrt
from typing import Self

import numpy as np
import polars as pl

from thalweg.files import cells
from thalweg.files.cells import STYLES, Reading
from thalweg.files.levels import MAX_LEVELS
from thalweg.files.options import Options

WAITING = 2**17  # values of a column that are gathered before they are judged
PROBE = 300  # distinct values on which a reading is tried before it is tried on all
STRAYS = 4  # examples kept of what a reading cannot read


@dataclass(frozen=True)
class Moments:
    count: int = 0
    mean: float = 0.0
    squares: float = 0.0  # about the mean
    low: float = inf
    high: float = -inf
    timed: bool = False  # of dates: some have a time of day

    @classmethod
    def of(cls, values: np.ndarray, repeats: np.ndarray | None = None, dates: bool = False) -> Self:
        if not len(values):
            return cls()
        count = len(values) if repeats is None else int(repeats.sum())
        with np.errstate(over="ignore", invalid="ignore"):
            mean = (values if repeats is None else values * repeats).sum() / count
            centred = values - mean
            squares = np.einsum("i,i", centred, centred if repeats is None else centred * repeats)
        timed = dates and bool(np.any(values % 1))
        return cls(count, float(mean), float(squares), float(values.min()), float(values.max()), timed)

    def __add__(self, other: "Moments") -> "Moments":
        """Chan, Golub and LeVeque's update, which loses nothing to a large mean."""
        count, step = self.count + other.count, other.mean - self.mean
        share = other.count / max(count, 1)
        return Moments(
            count,
            self.mean + step * share,
            self.squares + other.squares + step * self.count * share * step,
            min(self.low, other.low),
            max(self.high, other.high),
            self.timed or other.timed,
        )

    @property
    def deviation(self) -> float:
        return sqrt(self.squares / self.count)


@dataclass
class Summary:
    rows: int = 0
    missing: int = 0
    vague: int = 0  # cells that are missing if the column holds numbers
    readings: dict[Reading, Moments] = field(default_factory=dict)
    strays: dict[Reading, list[str]] = field(default_factory=dict)
    counts: Counter[str] | None = None  # None if they are too many, or were not counted
    example: str = ""
    typed: bool = False  # the reader knew the type, so the text says nothing of the file's conventions
    nested: bool = False  # lists, structures or bytes

    @property
    def filled(self) -> int:
        return self.rows - self.missing - self.vague

    @property
    def countable(self) -> bool:
        """Whether every value so far is in `counts`."""
        return self.counts is not None or self.rows == self.missing

    def __add__(self, other: "Summary") -> "Summary":
        readings, strays = dict(self.readings), dict(self.strays)
        for reading, moments in other.readings.items():
            readings[reading] = readings.get(reading, Moments()) + moments
        for reading, found in other.strays.items():
            strays[reading] = list(dict.fromkeys(strays.get(reading, []) + found))[:STRAYS]
        counted = self.countable and other.countable and (self.counts or other.counts)
        return Summary(
            self.rows + other.rows,
            self.missing + other.missing,
            self.vague + other.vague,
            readings,
            strays,
            _limited(_joined(self.counts, other.counts)) if counted else None,
            self.example or other.example,
            self.typed or other.typed,
            self.nested or other.nested,
        )


Survey = dict[str, Summary]


def merge(surveys: Iterable[Survey]) -> Survey:
    total: Survey = {}
    for part in filter(None, surveys):
        total = {name: total[name] + summary for name, summary in part.items()} if total else part
    return total


def survey_parts(parts: Iterable[pl.DataFrame], options: Options, counted: Collection[str]) -> Survey:
    """Text is always counted by value, and so are the numbers of the columns in `counted`."""
    columns: dict[str, _Surveyor] = {}
    for part in parts:
        columns = columns or {name: _Surveyor(options, name in counted) for name in part.columns}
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
            self.total += _of_nested(column)
        elif not _is_typed(column):
            self._count(cells.as_text(column))
        elif self.counted and self.total.countable:
            self._count(column)
        else:
            self.total += _of_typed(column, None, self.options.missing)

    def _count(self, column: pl.Series) -> None:
        full = len(self.waiting) > 64 or sum(map(len, self.waiting)) > WAITING
        if full or (self.waiting and self.waiting[0]["value"].dtype != column.dtype):
            self.summary()
        self.waiting.append(column.value_counts())

    def summary(self) -> Summary:
        if self.waiting:
            counts = pl.concat(self.waiting).group_by("value").sum() if self.waiting[1:] else self.waiting[0]
            values, repeats = counts.sort("value")  # so that sums over them give the same bits each time
            repeats, self.waiting = repeats.to_numpy().astype(np.int64), []
            if _is_typed(values):
                self.total += _of_typed(values, repeats, self.options.missing)
            else:
                self.total += _of_text(values, repeats, self.options, self.total.countable)
        return self.total


def _is_typed(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype.is_temporal()


def _of_nested(column: pl.Series) -> Summary:
    summary = Summary(len(column), nested=True)
    if isinstance(column.dtype, pl.List) and column.dtype.inner.is_integer():  # LIBSVM's indices
        summary.readings[Reading()] = Moments.of(column.explode().drop_nulls().to_numpy())
    return summary


def _of_typed(column: pl.Series, repeats: np.ndarray | None, missing: Sequence[str]) -> Summary:
    """With `repeats`, the column holds distinct values, and they are counted."""
    dates = column.dtype.is_temporal() and column.dtype != pl.Duration
    reading = Reading("date", STYLES["date"][0]) if dates else Reading()
    values = cells.values(column, reading, missing)
    finite = np.isfinite(values)
    summary = Summary(len(column) if repeats is None else int(repeats.sum()), typed=True)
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
    text, rows = cells.cleaned(written, options.missing), int(repeats.sum())
    if text.has_nulls():
        text, repeats = text.drop_nulls(), repeats[text.is_not_null().to_numpy()]
    summary = Summary(rows, rows - int(repeats.sum()), counts=_tally(text, repeats) if counted else None)
    vague = cells.is_vague(text).to_numpy()
    summary.vague, text, repeats = int(repeats[vague].sum()), text.filter(~vague), repeats[~vague]
    if text.is_empty():
        return summary
    for reading in _promising(text, options):
        parsed = cells.parse(text, reading)
        good = parsed.is_not_null().to_numpy()
        summary.readings[reading] = Moments.of(parsed.to_numpy()[good], repeats[good], reading.kind == "date")
        summary.strays[reading] = text.filter(~good).head(STRAYS).to_list()
    if summary.readings:
        summary.example = text[text.str.contains(r"[.,/]").arg_max() or 0]
    else:  # beside another file's numbers or dates, these are the strays
        summary.example, strays = text[len(text) // 2], text[:STRAYS].to_list()
        summary.strays = {Reading(kind, style): strays for kind in STYLES for style in STYLES[kind]}
    return summary


def _tally(text: pl.Series, repeats: np.ndarray) -> Counter[str] | None:
    counts: Counter[str] = Counter()
    for value, count in zip(text.to_list(), repeats.tolist(), strict=True):
        counts[value] = counts.get(value, 0) + count
    return _limited(counts)


def _joined(one: Counter[str] | None, other: Counter[str] | None) -> Counter[str]:
    counts = Counter(one)
    counts.update(other)
    return counts


def _limited(counts: Counter[str]) -> Counter[str] | None:
    return counts if len(counts) <= MAX_LEVELS else None


def _promising(text: pl.Series, options: Options) -> list[Reading]:
    """The readings worth trying on every value: in a long column, those that do best on a sample of it."""
    probe = text.gather_every(1 + len(text) // PROBE) if len(text) >= PROBE else text
    figures = list(filter(cells.FIGURE.match, probe.to_list()))
    if not figures:
        return []
    marks = [options.decimal] if options.decimal else STYLES["number"]
    orders = [options.dates] if options.dates else STYLES["date"]
    units = dict.fromkeys(["", cells.unit_of(figures[len(figures) // 2])])
    readings = [Reading("number", mark, unit) for unit in units for mark in marks]
    if any(re.search(cells.DATE_LIKE, each) for each in figures):
        readings += [Reading("date", order) for order in orders]
    if len(probe) == len(text):
        return readings
    read = [cells.parse(probe, reading).count() for reading in readings]
    return [reading for reading, count in zip(readings, read, strict=True) if count == max(read) > 0]
