"""What each column of a training table means: the target, a number, a date, a category, or nothing of use."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isclose

import numpy as np
import polars as pl

from thalweg.files import cells
from thalweg.files.cells import Reading
from thalweg.files.encoder import Encoder
from thalweg.files.features import Category, Date, Encoding, Feature, Indexed, Number, Target
from thalweg.files.levels import MAX_LEVELS, key
from thalweg.files.options import Options, listed, quoted
from thalweg.files.readings import conventions, nearest, reading_of, stray_message
from thalweg.files.summary import STRAYS, Moments, Summary, Survey
from thalweg.files.table import Table

FEW = 20  # distinct values, up to which whole numbers may be classes and text is never an identifier
MAX_CLASSES = 1000
FRACTION = re.compile(r"-?\d*[.,]\d+")
IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(id_|unnamed(: 0| index)|__index_level|row ?names?$))|[a-z]I[dD]$"
)


@dataclass(frozen=True)
class Wishes:
    """What the user has said of the columns, by their names in the table."""

    target: str
    task: str | None = None  # "classification" or "regression"
    categorical: frozenset[str] = frozenset()
    numeric: frozenset[str] = frozenset()
    double: bool = False  # keep every digit, however large the matrix
    roles: Mapping[str, str] = field(default_factory=dict)  # the column for each of `ROLES` that has one


@dataclass
class Judge:
    """Learns an encoding from a survey, and notes each choice that a user might not expect."""

    table: Table
    survey: Survey
    options: Options
    wishes: Wishes
    candidates: list[str]  # the columns that may become features
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # the reason for each column
    task_reason: str = "as asked"
    rows: int = 0  # those with a target

    def __post_init__(self) -> None:
        self.known = conventions(self.survey, self.table, {})
        self.readings: dict[str, Reading] = {}

    def encoder(self) -> Encoder:
        target, table, missing = self._target(self.wishes.target), self.table, list(self.options.missing)
        features = [self._indexed()] if table.format == "LIBSVM" else self._features()
        encoding = Encoding(features, target, table.names, table.has_header, table.separator, self.known, missing)
        for role, name in self.wishes.roles.items():
            if role != "group":
                self._role(role, name)
            if role not in ("group", "time"):
                encoding.roles[role] = name
        encoder = Encoder(encoding, self.readings, missing, self.rows)
        encoder.roles = dict(self.wishes.roles)
        return encoder

    def _role(self, role: str, name: str) -> None:
        reading = reading_of(name, self.survey[name], self.known)
        if reading is None or (reading.kind == "date" and role != "time"):
            raise ValueError(f"{stray_message(name, self.survey[name], 'number')}, or another column to --{role}.")
        self.readings[name] = reading

    def _indexed(self) -> Feature:
        indices = self.survey["indices"].readings[Reading()]
        return Indexed(int(indices.low), int(indices.high))

    def _features(self) -> list[Feature]:
        found = {name: self._feature(name) for name in self.candidates}
        self.left_out = {name: reason for name, reason in found.items() if isinstance(reason, str)}
        features = [feature for feature in found.values() if not isinstance(feature, str)]
        if not found:
            raise ValueError("The table has no column but the target. If it should have, give --separator.")
        if not features:
            reasons = ", ".join(f"{quoted(name)} ({reason})" for name, reason in list(self.left_out.items())[:5])
            raise ValueError(f"No column is left to learn from: {reasons}. --categorical or --numeric keeps one.")
        return features

    def _feature(self, name: str) -> Feature | str:
        """The feature, or the reason why there is none."""
        summary = self.survey[name]
        if summary.nested:
            return "neither numbers, dates nor text"
        if summary.missing == summary.rows:
            return "empty"
        if name in self.wishes.categorical:
            if summary.counts is None:
                raise ValueError(f"Column {quoted(name)} has over {MAX_LEVELS:,} categories, which is the limit.")
            return self._category(name, summary)
        if IDENTIFIER.search(name) and name not in self.wishes.numeric and _whole(summary):
            return self._labels(name, summary, "are taken as categories, since it is named like a code")
        if reading := self._reading(name, "--drop or --categorical"):
            return self._measure(name, summary, reading)
        reading, share = nearest(summary)
        stray = listed(summary.strays.get(reading, [])[:2])
        return self._labels(name, summary, f"are taken as categories, since it also has {stray}" * (share > 0.1))

    def _reading(self, name: str, escape: str) -> Reading | None:
        """How a column of numbers or dates is read. One that a few cells spoil is refused."""
        summary = self.survey[name]
        if reading := reading_of(name, summary, self.known):
            self.readings[name] = reading
            return reading
        reading, share = nearest(summary)
        varied = summary.counts is None or len(summary.counts) > FEW / 2
        spoilt = share >= 0.9 or (share > 0.5 and len(summary.strays.get(reading, ())) < STRAYS)
        asked = name in self.wishes.numeric or (name == self.wishes.target and self.wishes.task == "regression")
        if (varied and spoilt) or share >= 0.98 or summary.typed or asked:
            header = " If it is the column's name, give --header." * (not self.table.has_header)
            raise ValueError(f"{stray_message(name, summary, reading.kind)}, or {escape} for the column.{header}")
        return None

    def _measure(self, name: str, summary: Summary, reading: Reading) -> Feature | str:
        moments = summary.readings[reading]
        flag = moments.count < summary.rows
        if moments.low == moments.high and not flag:
            return "constant"
        scale = moments.deviation if moments.low < moments.high and moments.deviation else 1.0
        if reading.kind == "date":
            span = moments.high - moments.low
            spanned = {"year": span > 365, "week": span >= 13, "day": moments.timed}
            return Date(name, moments.mean, scale, flag, [cycle for cycle in spanned if spanned[cycle]])
        if _counts_rows(moments, summary.rows) and name not in self.wishes.numeric and len(self.survey) > 2:
            return "row number"
        return Number(name, moments.mean, scale, flag, reading.unit)

    def _labels(self, name: str, summary: Summary, remark: str) -> Feature | str:
        counts, present = summary.counts, summary.rows - summary.missing
        if counts is None:
            return "free text" if summary.example.count(" ") > 2 else f"over {MAX_LEVELS:,} distinct values"
        if 2 * len(counts) > present and (len(counts) > FEW or len(counts) == summary.rows > 1):
            words = sum(value.count(" ") for value in counts) / len(counts) + 1
            return "free text" if words > 2.5 else "identifier"
        category = self._category(name, summary)
        if len(category.levels) == 1:
            return "constant"
        if remark:
            self.notes.append(f"The values of {quoted(name)} {remark}. --numeric makes them numbers.")
        return category

    def _category(self, name: str, summary: Summary) -> Category:
        assert summary.counts is not None
        return Category(name, self._spellings(name, summary.counts) + [""] * (summary.missing > 0))

    def _spellings(self, name: str, counts: Counter[str]) -> list[str]:
        """Each label as it is most often written."""
        usual: dict[str, str] = {}
        loose, rarer = name not in self.wishes.categorical, []
        for _, label in sorted(((count, key(label, False)) for label, count in counts.items()), reverse=True):
            if usual.setdefault(key(label, loose), label) != label:
                rarer.append(label)
        if rarer:
            joined = f"{listed(list(dict.fromkeys(rarer)), 3)} joined the usual spelling"
            self.notes.append(f"In {quoted(name)}, {joined}. --categorical keeps spellings apart.")
        return [usual[each] for each in sorted(usual)]

    def _target(self, name: str) -> Target:
        summary = self.survey[name]
        if summary.nested or summary.missing == summary.rows:
            raise ValueError(f"The target {quoted(name)} holds no numbers and no labels.")
        if self.wishes.task == "classification" and not summary.typed:
            reading = reading_of(name, summary, self.known)
        else:
            reading = self._reading(name, "--task classification")
        if reading and reading.kind == "date":
            raise ValueError(f"The target {quoted(name)} holds dates. Turn them into a number of days first.")
        self.rows = summary.filled if reading else summary.rows - summary.missing
        if self.rows < summary.rows:
            self.notes.append(f"Rows left out because they have no {quoted(name)}: {summary.rows - self.rows:,}.")
        if reading is None:
            self.task_reason = "as asked" if self.wishes.task else "it holds labels"
            return self._classes(name, None if summary.counts is None else self._spellings(name, summary.counts))
        self.readings[name] = reading
        mixed = summary.typed and reading.style == "comma"  # some files' fractions were counted with a point
        numbers = None if summary.counts is None or mixed else _numbers(pl.Series(list(summary.counts)), reading)
        if (self.wishes.task or self._task_of(numbers)) == "regression":
            return Target(name, None)
        return self._classes(name, numbers)

    def _task_of(self, numbers: list[float] | None) -> str:
        count = MAX_LEVELS if numbers is None else len(numbers)
        whole = all(isinstance(number, int) for number in numbers or ())
        if count <= 2 or (whole and count <= min(FEW, self.rows / 10)):
            self.task_reason = f"it has {count} values" + "; --task regression takes them as amounts" * (count > 2)
            return "classification"
        self.task_reason = "it holds amounts" + "; --task classification takes them as labels" * (whole and count < 200)
        return "regression"

    def _classes(self, name: str, labels: list | None) -> Target:
        if labels is None or len(labels) > min(MAX_CLASSES, max(FEW, self.rows / 2)):
            count = f"over {MAX_LEVELS:,}" if labels is None else f"{len(labels):,}"
            raise ValueError(
                f"The target {quoted(name)} has {count} distinct values in {self.rows:,} rows: too many "
                f"to be classes. The limit is {MAX_CLASSES:,}, with two rows for each."
            )
        if len(labels) < 2:
            raise ValueError(f"The target {quoted(name)} is {labels[0]!r} in every row, so there is nothing to learn.")
        return Target(name, labels)


def _numbers(text: pl.Series, reading: Reading) -> list[float]:
    numbers = np.unique(cells.parse(text, reading).drop_nulls().to_numpy())
    whole = not np.any(numbers % 1) and np.abs(numbers).max() < 2**53
    return (numbers.astype(np.int64) if whole else numbers).tolist()


def _whole(summary: Summary) -> bool:
    """Whether the column is written as codes are, and not as measurements."""
    if summary.counts is None:
        moments = summary.readings.get(Reading(), Moments())
        return not moments.count or (moments.low.is_integer() and moments.high.is_integer())
    return not any(FRACTION.fullmatch(key(value, False)) for value in summary.counts)


def _counts_rows(moments: Moments, rows: int) -> bool:
    """Whether the values are 0, 1, 2, ... or 1, 2, 3, ..., in any order."""
    n = moments.count
    runs = n == rows > FEW and moments.low in (0, 1) and moments.high == moments.low + n - 1
    return runs and isclose(moments.squares, n * (n * n - 1) / 12, rel_tol=1e-10)
