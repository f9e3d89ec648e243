"""What is in a column. Summaries of parts add up, wherever they were made."""

from collections import Counter
from collections.abc import Iterable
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

    def __add__(self, other: "Summary") -> "Summary":
        readings, strays = dict(self.readings), dict(self.strays)
        for reading, moments in other.readings.items():
            readings[reading] = readings.get(reading, Moments()) + moments
        for reading, found in other.strays.items():
            strays[reading] = list(dict.fromkeys(strays.get(reading, []) + found))[:STRAYS]
        counts = (self.counts or Counter()) + other.counts if other.counts else self.counts or Counter()
        return Summary(
            self.rows + other.rows,
            self.missing + other.missing,
            self.vague + other.vague,
            self.nones + other.nones,
            readings,
            strays,
            counts if self.countable and other.countable and 0 < len(counts) <= MAX_LEVELS else None,
            self.example or other.example,
            self.doubtful or other.doubtful,
            self.zone or other.zone,
            self.typed or other.typed,
            self.nested or other.nested,
        )


Survey = dict[str, Summary]


def merge(surveys: Iterable[Survey]) -> Survey:
    total: Survey = {}
    for part in filter(None, surveys):
        total = {name: total[name] + summary for name, summary in part.items()} if total else part
    return total
