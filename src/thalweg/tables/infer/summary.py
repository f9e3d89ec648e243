"""What is in a column. Summaries of parts add up, wherever they were made."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf, sqrt
from typing import Self

import numpy as np

from thalweg.tables.encode.levels import MAX_LEVELS
from thalweg.tables.infer.cells import Reading

STRAYS = 30  # examples kept of what a reading cannot read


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

    def include(self, other: "Summary") -> None:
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


Survey = dict[str, Summary]


def extend(survey: Survey, name: str, summary: Summary) -> None:
    if survey.setdefault(name, summary) is not summary:
        survey[name].include(summary)
