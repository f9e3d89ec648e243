"""What is in a column. Summaries of parts add up, wherever they were made."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf, sqrt
from typing import Self

import numpy as np

from thalweg.data.moments import merge_moments
from thalweg.tables.cells import Reading
from thalweg.tables.encode.levels import MAX_LEVELS

STRAYS = 30  # examples kept of what a reading cannot read


@dataclass(frozen=True)
class Moments:
    count: int = 0
    mean: float = 0.0
    deviation: float = 0.0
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
        return cls(count, float(mean), sqrt(squares / count), float(values.min()), float(values.max()), timed)

    def __add__(self, other: "Moments") -> "Moments":
        if not other.count:
            return self
        with np.errstate(over="ignore", invalid="ignore"):
            count, mean, deviation = merge_moments(
                (self.count, self.mean, self.deviation), (other.count, other.mean, other.deviation)
            )
        return Moments(
            count,
            float(mean),
            float(deviation),
            min(self.low, other.low),
            max(self.high, other.high),
            self.timed or other.timed,
        )

    @property
    def squares(self) -> float:
        """About the mean."""
        return self.deviation * self.deviation * self.count


@dataclass
class ColumnSummary:
    rows: int = 0
    missing: int = 0
    vague: int = 0  # cells that are missing if the column holds numbers
    nones: int = 0  # those of them that say "none", which may also mean zero
    readings: dict[Reading, Moments] = field(default_factory=dict)
    strays: dict[Reading, list[str]] = field(default_factory=dict)
    counts: Counter[str] | None = None  # None if they are too many, or were not counted
    example: str = ""
    doubtful: str = ""  # a cell whose value depends on the style in which it is read
    zone: str = ""
    typed: bool = False  # the reader knew the type, so the text says nothing of the file's conventions
    nested: bool = False  # lists, structures or bytes

    @property
    def filled(self) -> int:
        return self.rows - self.missing - self.vague

    @property
    def countable(self) -> bool:
        """Whether every value so far is in `counts`."""
        return self.counts is not None or self.rows == self.missing

    def include(self, other: "ColumnSummary") -> None:
        counts = self.counts or Counter()
        counts.update(other.counts)
        self.counts = counts if self.countable and other.countable and 0 < len(counts) <= MAX_LEVELS else None
        for name in ("rows", "missing", "vague", "nones"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for name in ("example", "doubtful", "zone", "typed", "nested"):
            setattr(self, name, getattr(self, name) or getattr(other, name))
        for reading, moments in other.readings.items():
            self.readings[reading] = self.readings.get(reading, Moments()) + moments
        for reading, strays in other.strays.items():
            self.strays[reading] = list(dict.fromkeys(self.strays.get(reading, []) + strays))[:STRAYS]


Survey = dict[str, ColumnSummary]


def extend(survey: Survey, name: str, summary: ColumnSummary) -> None:
    if survey.setdefault(name, summary) is not summary:
        survey[name].include(summary)
