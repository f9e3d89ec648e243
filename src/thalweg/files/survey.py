"""What is in each column, gathered a part at a time. Summaries of parts add up, wherever they were made."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from math import inf, sqrt
from typing import Self

import numpy as np
import polars as pl

from thalweg.files import cells
from thalweg.files.cells import STYLES, Reading
from thalweg.files.options import Options

MAX_LEVELS = 100_000  # distinct values that are counted in one column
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
    counts: pl.DataFrame | None = None  # "value" and "count"; None if they are too many, or were not counted
    example: str = ""
    typed: bool = False  # the reader knew the type, so the text says nothing of the file's conventions
    nested: bool = False  # lists, structures or bytes

    @property
    def filled(self) -> int:
        return self.rows - self.missing - self.vague

    def __add__(self, other: "Summary") -> "Summary":
        readings, strays = dict(self.readings), dict(self.strays)
        for reading, moments in other.readings.items():
            readings[reading] = readings.get(reading, Moments()) + moments
        for reading, found in other.strays.items():
            strays[reading] = list(dict.fromkeys(strays.get(reading, []) + found))[:STRAYS]
        counted = [each.counts for each in (self, other) if each.counts is not None]
        lost = any(each.counts is None and each.rows > each.missing for each in (self, other))
        return Summary(
            self.rows + other.rows,
            self.missing + other.missing,
            self.vague + other.vague,
            readings,
            strays,
            _tally(pl.concat(counted)) if counted and not lost else None,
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


def survey_part(part: pl.DataFrame, options: Options, counted: Collection[str]) -> Survey:
    """Text is always counted by value, and so are the numbers of the columns in `counted`."""
    return {column.name: _summary(cells.anonymous(column), options, column.name in counted) for column in part}


def _summary(column: pl.Series, options: Options, counted: bool) -> Summary:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return _of_nested(column)
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return _of_typed(column, options.missing, counted)
    return _of_text(cells.as_text(column), options)


def _of_nested(column: pl.Series) -> Summary:
    summary = Summary(len(column), nested=True)
    if isinstance(column.dtype, pl.List) and column.dtype.inner.is_integer():  # LIBSVM's indices
        summary.readings[Reading()] = Moments.of(column.explode().drop_nulls().to_numpy())
    return summary


def _of_typed(column: pl.Series, missing: Sequence[str], counted: bool) -> Summary:
    dates = column.dtype.is_temporal() and column.dtype != pl.Duration
    reading = Reading("date", STYLES["date"][0]) if dates else Reading()
    values = cells.values(column, reading, missing)
    finite = np.isfinite(values)
    summary = Summary(len(column), typed=True)
    if not finite.all():
        summary.missing = int(np.isnan(values).sum())
        summary.strays[reading] = list(map(str, np.unique(values[np.isinf(values)])))
        values, column = values[finite], column.filter(finite)
    moments = Moments.of(values, dates=dates)  # they hold in either style, beside any other part's text
    summary.readings = {Reading(reading.kind, style): moments for style in STYLES[reading.kind]}
    if counted:
        summary.counts = _tally(_distinct(column).cast({"value": pl.String}))
    return summary


def _of_text(column: pl.Series, options: Options) -> Summary:
    distinct = _distinct(column)
    distinct = distinct.with_columns(cells.cleaned(distinct["value"], options.missing)).drop_nulls()
    filled = distinct.filter(~cells.is_vague(distinct["value"]))
    text, repeats = filled["value"], filled["count"].to_numpy()
    present = int(distinct["count"].sum())
    summary = Summary(len(column), len(column) - present, present - int(repeats.sum()), counts=_tally(distinct))
    if text.is_empty():
        return summary
    summary.example = text[text.str.contains(r"[.,/]").arg_max() or 0]
    for reading in _promising(text, options):
        parsed = cells.parse(text, reading)
        good = parsed.is_not_null().to_numpy()
        summary.readings[reading] = Moments.of(parsed.to_numpy()[good], repeats[good], reading.kind == "date")
        summary.strays[reading] = text.filter(~good).head(STRAYS).to_list()
    return summary


def _distinct(column: pl.Series) -> pl.DataFrame:
    """In order of appearance, so that sums over them give the same bits each time."""
    return column.to_frame().group_by("value", maintain_order=True).agg(count=pl.len().cast(pl.Int64))


def _tally(counts: pl.DataFrame) -> pl.DataFrame | None:
    counts = counts.group_by("value", maintain_order=True).sum()
    return counts if len(counts) <= MAX_LEVELS else None


def _promising(text: pl.Series, options: Options) -> list[Reading]:
    """The readings worth trying on every value: in a long column, those that do best on a probe."""
    probe = text.gather_every(1 + len(text) // PROBE)
    marks = [options.decimal] if options.decimal else STYLES["number"]
    orders = [options.dates] if options.dates else STYLES["date"]
    units = dict.fromkeys(["", cells.unit_of(text[0])])
    readings = [Reading("number", mark, unit) for unit in units for mark in marks]
    if probe.str.contains(cells.DATE_LIKE).any():
        readings += [Reading("date", order) for order in orders]
    if len(probe) == len(text):
        return readings
    read = [cells.parse(probe, reading).count() for reading in readings]
    return [reading for reading, count in zip(readings, read, strict=True) if count == max(read) > 0]
