"""The encoding: how a table's columns become a matrix. It is plain data, and is saved with the model."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf, isfinite
from typing import Any, ClassVar, NamedTuple

import numpy as np

from thalweg.tables.cells import STYLES
from thalweg.tables.encode.levels import UNSEEN

WEEKDAYS = ("Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday")  # from day 0
YEAR = 365.2425


class Entry(NamedTuple):
    """At most one non-zero for each row: its place among the feature's columns, and its value."""

    place: int | np.ndarray
    value: np.ndarray


@dataclass
class Number:
    """Standardised. A missing value is the mean and, if the training data had any, sets a flag."""

    column: str
    mean: float
    scale: float
    flag: bool
    unit: str = ""

    kind: ClassVar = "number"

    def terms(self) -> list[str]:
        per = f"{self.column} (per {float(f'{self.scale:.3g}'):,g}{' ' * bool(self.unit)}{self.unit})"
        return [per] + [f"{self.column} is missing"] * self.flag

    def entries(self, values: np.ndarray) -> Iterator[Entry]:
        standard = values - self.mean
        standard /= self.scale
        absent = np.isnan(standard)
        standard[absent] = 0.0
        yield Entry(0, standard)
        if self.flag:
            yield Entry(1, absent)

    @property
    def stored(self) -> int:
        return 1 + self.flag


@dataclass
class Date:
    """A trend, and each cycle that the training data span: the year, the week and the day."""

    column: str
    mean: float
    scale: float
    flag: bool
    cycles: list[str]
    zone: str = ""  # by whose clock moments are read, if the training data declared one

    kind: ClassVar = "date"
    unit: ClassVar = ""

    def terms(self) -> list[str]:
        names = {
            "year": ["time of year, sine", "time of year, cosine"],
            "week": WEEKDAYS,
            "day": ["time of day, sine", "time of day, cosine"],
        }
        trend = Number(self.column, self.mean, self.scale, self.flag, "days").terms()
        return trend + [f"{self.column}: {name}" for cycle in self.cycles for name in names[cycle]]

    def entries(self, days: np.ndarray) -> Iterator[Entry]:
        yield from Number(self.column, self.mean, self.scale, self.flag).entries(days)
        place = 1 + self.flag
        known = ~np.isnan(days)
        days = np.nan_to_num(days)
        for cycle in self.cycles:
            if cycle == "week":
                yield Entry(place + (np.floor(days) % 7).astype(np.int64), known)
                place += 7
            else:
                angle = 2 * np.pi * (days / (YEAR if cycle == "year" else 1) % 1)
                yield Entry(place, known * np.sin(angle))
                yield Entry(place + 1, known * np.cos(angle))
                place += 2

    @property
    def stored(self) -> int:
        return 1 + self.flag + 2 * len(self.cycles) - ("week" in self.cycles)


@dataclass
class Category:
    """One column for each level. "" is the level of missing values, and an unseen one sets no column."""

    column: str
    levels: list[str]

    kind: ClassVar = "category"
    stored: ClassVar = 1

    def terms(self) -> list[str]:
        return [f"{self.column} = {level}" if level else f"{self.column} is missing" for level in self.levels]

    def entries(self, places: np.ndarray) -> Iterator[Entry]:
        yield Entry(np.maximum(places, 0), places != UNSEEN)


@dataclass
class Indexed:
    """The entries of a LIBSVM file, as they are, for the indices from `first` to `last`."""

    first: int
    last: int

    kind: ClassVar = "indexed"
    column: ClassVar = "indices"


Feature = Number | Date | Category | Indexed


@dataclass
class Target:
    column: str
    labels: list[Any] | None  # of the classes, in order; None for regression


@dataclass
class Encoding:
    features: list[Feature]
    target: Target
    columns: list[str]  # all those of the training table, by which one with no header is matched
    has_header: bool
    separator: str | None
    conventions: dict[str, str]
    missing: list[str]
    roles: dict[str, str] = field(default_factory=dict)  # the weights, offset and exposure columns, by role
    styles: dict[str, str] = field(default_factory=dict)  # by column; they override `conventions`
    own_missing: dict[str, list[str]] = field(default_factory=dict)  # what else is missing, by column
    last_year: int = 2069  # the latest that two digits stand for
    has_units: bool = True  # whether a row of words below the header is passed over

    @property
    def indexed(self) -> Indexed | None:
        return self.features[0] if isinstance(self.features[0], Indexed) else None

    @property
    def inputs(self) -> list[str]:
        return ["indices", "values"] if self.indexed else [feature.column for feature in self.features]

    def check(self) -> None:
        """Raise unless every field holds what it should. A file may have been written wrongly."""
        texts = [
            *self.columns,
            *self.missing,
            *self.inputs,
            *self.roles.values(),
            self.target.column,
            self.separator or "",
        ]
        texts += [word for words in self.own_missing.values() for word in words]
        for feature in self.features:
            if isinstance(feature, Category):
                texts += feature.levels
            elif isinstance(feature, Number | Date):
                texts.append(feature.unit)
                if not (isfinite(feature.mean) and 0 < feature.scale < inf):
                    raise ValueError(f"{feature.column!r} has no true mean and scale")
        known = all(style in STYLES[kind] for kind, style in self.conventions.items())
        labels = set(map(type, self.target.labels or ()))
        known &= set(self.styles.values()) <= {*STYLES["number"], *STYLES["date"]}
        known &= isinstance(self.has_header, bool) and isinstance(self.last_year, int)
        if not (known and (labels <= {str} or labels <= {int, float}) and all(isinstance(text, str) for text in texts)):
            raise ValueError("its encoding is malformed")
