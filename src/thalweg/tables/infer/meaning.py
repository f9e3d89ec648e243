"""What each column of a training table means: the target, a number, a date, a category, or nothing of use."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import isclose

from thalweg.tables.cells import FEW, VAGUE, Reading
from thalweg.tables.dates import SHORT_DATE
from thalweg.tables.encode.encoder import Encoder
from thalweg.tables.encode.features import YEAR, Category, Date, Encoding, Feature, Indexed, Number, Target
from thalweg.tables.encode.levels import MAX_LEVELS, key
from thalweg.tables.infer.readings import Styles, complete, nearest, stray_message
from thalweg.tables.infer.summary import ColumnSummary, Moments, Survey
from thalweg.tables.infer.target import classes, task_of
from thalweg.tables.options import Options, listed, quoted
from thalweg.tables.read.table import Table

FEW_STRAYS = 3  # different words, up to which a column of varied numbers is taken to be spoilt
# Names, as `words` gives them. Whole numbers under the first are codes, and under the second if they all differ.
# The second leaves out the English words that end in "id", such as paid.
CODE_NAME = re.compile(
    r"\b(u?u?id|guid|zip5?|plz|fips|(zip|post|postal)?code|row ?names?)$|^id |^unnamed (0|index)|^index level"
)
KEY_NAME = re.compile(r"(?<!pa)(?<!\b(ac|gr))(?<!\bb)(?<!lip|flu|sol|cov|hum)(?<!liqu)id$|\b(no|nr|number|key)$")
TIME_NAME = re.compile(r"\b(t|time|trend|period|step|year|quarter|month|week|wk|day|hour|minute|second|age)s?\b")


@lru_cache(maxsize=2**16)
def words(name: str) -> str:
    """storeID and Store_Id are "store id". A last word after a preposition is left off: lines_of_code are lines."""
    spaced = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    return re.sub(r" (of|in|with|per|by)( the| source)? (code|id|zip|key|number)$", "", spaced)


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
        labels = self.wishes.categorical | set(self.options.own)
        self.styles = Styles(self.survey, self.table.first, [name for name in self.survey if name not in labels])
        self.readings: dict[str, Reading] = {}

    def encoder(self) -> Encoder:
        target = self._target(self.wishes.target)
        table = self.table
        features = [self._indexed()] if table.format == "LIBSVM" else self._features()
        for role, name in self.wishes.roles.items():
            if self.survey[name].nested:
                raise ValueError(f"Column {quoted(name)} holds lists or bytes. Give another column to --{role}.")
            if role != "group":
                self._role(role, name)
        encoding = Encoding(
            features,
            target,
            table.names,
            table.has_header,
            table.first.separator,
            self.styles.known | {"number": self.options.decimal} if self.options.decimal else self.styles.known,
            list(self.options.missing),
            {role: name for role, name in self.wishes.roles.items() if role not in ("group", "time")},
            {name: reading.style for name, reading in self.readings.items() if self.shows_style(name)},
            {name: list(own["missing"]) for name, own in self.options.own.items() if "missing" in own},
            self.options.century_end,
            table.first.has_units,
        )
        encoder = Encoder(encoding, self.readings, self.options, self.rows)
        encoder.roles = dict(self.wishes.roles)
        return encoder

    def shows_style(self, name: str) -> bool:
        """Whether the column's cells, or an option, settle its decimal mark or its date order."""
        summary = self.survey[name]
        return not summary.typed and bool(summary.doubtful or len(complete(summary)) == 1)

    def _role(self, role: str, name: str) -> None:
        reading = self.styles.reading(name, None if role == "time" else "number")
        if reading is None:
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
        if name not in self.wishes.numeric:
            if name in self.table.first.categorical:
                return self._labels(name, summary, "")
            if _is_key(name, summary):
                return "identifier"
            if cause := _code_cause(name, summary) or self._declared_text(name):
                return self._labels(name, summary, f"are taken as categories, since {cause}")
            if summary.nones and summary.nones < summary.rows - summary.filled and complete(summary):
                return self._with_nones(name, summary)
        if reading := self._reading(name, "--drop or --categorical"):
            return self._measure(name, summary, reading)
        reading, share = nearest(summary)
        stray = listed(summary.strays.get(reading, [])[:FEW_STRAYS])
        return self._labels(name, summary, f"are taken as categories, since it also has {stray}" * (share > 0.1))

    def _declared_text(self, name: str) -> str | None:
        """Digits that a file declares to be text are codes. If most differ, they may be amounts stored wrongly."""
        summary = self.survey[name]
        if name not in self.table.first.textual or not (fitting := complete(summary)) or fitting[0].kind == "date":
            return None
        values = [value for value in summary.counts or [summary.example] if value.lower() not in VAGUE]
        if not all(re.fullmatch(r"[\d.]+", value) for value in values) or self.options.of(name).decimal:
            return None
        if len(values) > FEW and (name == self.wishes.target or not _whole(summary)):
            raise ValueError(
                f"Column {quoted(name)} is stored as text, but looks like amounts. Give --numeric or --categorical."
            )
        return "the file stores them as text"

    def _with_nones(self, name: str, summary: ColumnSummary) -> Feature | str:
        """Beside other gaps, "none" may be an answer."""
        if summary.counts is None or len(summary.counts) > FEW:
            raise ValueError(
                f"Column {quoted(name)} has both 'none' and other gaps. If it means zero, write 0. "
                f"If it is missing, give --missing {quoted(f'{name}=none')}."
            )
        return self._labels(name, summary, "are taken as categories, to keep 'none' apart from its gaps")

    def _reading(self, name: str, escape: str) -> Reading | None:
        """How a column of numbers or dates is read. One that a few words spoil is refused."""
        summary = self.survey[name]
        asked = name in self.wishes.numeric or (name == self.wishes.target and self.wishes.task == "regression")
        if reading := self.styles.reading(name, "number" if asked and complete(summary, "number") else None):
            self.readings[name] = reading
            return reading
        reading, share = nearest(summary)
        varied = summary.counts is None or len(summary.counts) > min(FEW / 2, summary.filled - 1)
        spoilt = share >= 0.9 or (share > 0 and len(summary.strays.get(reading, ())) <= FEW_STRAYS)
        if (varied and spoilt) or share >= 0.98 or summary.typed or asked:
            header = " If it is the column's name, give --header." * (not self.table.has_header)
            raise ValueError(f"{stray_message(name, summary, reading.kind)}, or {escape} for the column.{header}")
        return None

    def _measure(self, name: str, summary: ColumnSummary, reading: Reading) -> Feature | str:
        moments = summary.readings[reading]
        flag = moments.count < summary.rows
        if moments.low == moments.high and not flag:
            return "constant"
        scale = moments.deviation if moments.low < moments.high and moments.deviation else 1.0
        if reading.kind == "date":
            span = moments.high - moments.low
            _check_clocks(name, summary)
            if SHORT_DATE.match(summary.example):
                self._century(name, span)
            spanned = {"year": span > 365, "week": span >= 13, "day": moments.timed}
            return Date(name, moments.mean, scale, flag, [cycle for cycle in spanned if spanned[cycle]], summary.zone)
        wanted = name in self.wishes.numeric or name == self.wishes.roles.get("time") or TIME_NAME.search(words(name))
        if _counts_rows(moments, summary.rows) and not wanted and len(self.candidates) > 1:
            self.notes.append(f"{quoted(name)} only numbers the rows. If it is a trend, --numeric keeps it.")
            return "row number"
        return Number(name, moments.mean, scale, flag, reading.unit)

    def _century(self, name: str, span: float) -> None:
        last = self.options.century_end
        taken = f"The years of {quoted(name)} have two digits, and are taken as {last - 99} to {last}."
        if span > 95 * YEAR and not self.options.last_year:  # they run over the century's end, most likely
            raise ValueError(f"{taken} They reach both ends of that, so give --last-year.")
        self.notes.append(f"{taken} --last-year moves that.")

    def _labels(self, name: str, summary: ColumnSummary, remark: str) -> Feature | str:
        counts = summary.counts
        present = summary.rows - summary.missing
        if counts is None:
            return "free text" if summary.example.count(" ") > 2 else f"over {MAX_LEVELS:,} distinct values"
        if 2 * len(counts) > present and (len(counts) > FEW or len(counts) == summary.rows > 1):
            length = sum(value.count(" ") for value in counts) / len(counts) + 1
            return "free text" if length > 2.5 else "identifier"
        category = self._category(name, summary)
        if len(category.levels) == 1:
            return "constant"
        if remark:
            self.notes.append(f"The values of {quoted(name)} {remark}. --numeric makes them numbers.")
        return category

    def _category(self, name: str, summary: ColumnSummary) -> Category:
        assert summary.counts is not None
        return Category(name, self._spellings(name, summary.counts) + [""] * (summary.missing > 0))

    def _spellings(self, name: str, counts: Counter[str]) -> list[str]:
        """Each label as it is most often written."""
        usual: dict[str, str] = {}
        loose = name not in self.wishes.categorical and name not in self.table.first.categorical
        rarer = []
        for _, label in sorted(((count, label) for label, count in counts.items()), reverse=True):
            if key(usual.setdefault(key(label, loose), label), False) != key(label, False):
                rarer.append(label)
        if rarer:
            joined = f"{listed(list(dict.fromkeys(rarer)), 3)} joined the usual spelling"
            self.notes.append(f"In {quoted(name)}, {joined}. --categorical keeps spellings apart.")
        return sorted(usual.values())

    def _target(self, name: str) -> Target:
        summary = self.survey[name]
        if summary.nested or summary.missing == summary.rows:
            raise ValueError(f"The target {quoted(name)} holds no numbers and no labels.")
        task = self.wishes.task
        if task is None and (
            name in self.table.first.categorical or _code_cause("", summary) or self._declared_text(name)
        ):
            task = "classification"
            self.task_reason = "it holds labels"
        if task == "classification" and not summary.typed:
            reading = next(iter(complete(summary, "number")), None)
        else:
            reading = self._reading(name, "--task classification")
        if reading and reading.kind == "date":
            raise ValueError(f"The target {quoted(name)} holds dates. Turn them into a number of days first.")
        self.rows = summary.filled if reading else summary.rows - summary.missing
        if self.rows < summary.rows:
            hint = " --missing COLUMN=TEXT is for one column alone." * bool(self.options.missing)
            self.notes.append(f"Rows left out because they have no {quoted(name)}: {summary.rows - self.rows:,}.{hint}")
        counts = summary.counts
        if reading and summary.vague:  # these are missing even if the numbers turn out to be labels
            counts = counts and Counter({value: n for value, n in counts.items() if value.lower() not in VAGUE})
            own = {**self.options.own.get(name, {}), "missing": [*self.options.of(name).missing, *VAGUE]}
            self.options = replace(self.options, own={**self.options.own, name: own})
        if task is None and reading:
            task, self.task_reason = task_of(name, counts, self.table.format == "LIBSVM")
        elif task is None:
            self.task_reason = "it holds labels"
        if task == "regression":
            return Target(name, None)
        self.readings.pop(name, None)
        return Target(name, classes(name, None if counts is None else self._spellings(name, counts), self.rows))


def _check_clocks(name: str, summary: ColumnSummary) -> None:
    """Beside 1:02:10, the time 59:30 may lack its hours or its seconds."""
    clocks = {value.count(":"): value for value in summary.counts or () if re.fullmatch(r"[\d:]+", value)}
    if 1 in clocks and 2 in clocks:
        raise ValueError(
            f"Column {quoted(name)} has {quoted(clocks[2])}, so {quoted(clocks[1])} may begin with hours or with "
            "minutes. Write each time in three parts, or give --drop for the column."
        )


def _is_key(name: str, summary: ColumnSummary) -> bool:
    """Whether whole numbers that all differ stand under a name such as customerid."""
    if not KEY_NAME.search(words(name)) or TIME_NAME.search(words(name)) or not _whole(summary):
        return False
    return summary.rows > FEW and (summary.counts is None or len(summary.counts) == summary.rows)


def _code_cause(name: str, summary: ColumnSummary) -> str | None:
    """Why the column holds codes, though it can be read as numbers."""
    if summary.typed and not CODE_NAME.search(words(name)):
        return None
    if not (fitting := complete(summary)) or fitting[0].kind == "date":
        return None
    if CODE_NAME.search(words(name)) and _whole(summary):
        return "it is named like a code"
    values = summary.counts or [summary.example]
    unit = fitting[0].unit
    if padded := next((value for value in values if re.fullmatch(r"0\d+(\.\d+)?", value)), None):
        # Amounts in a fixed width, such as 09.50 and 12.25, all have as many decimals.
        if _whole(summary) or len({len(value.partition(".")[2]) for value in values}) > 1:
            return f"{quoted(padded)} begins with a zero"
        return None
    # Where 3.5 and 3.50 are one amount, others such as 3.05 turn up.
    versions = [value for value in values if re.fullmatch(r"\d+\.[1-9]", value) and f"{value}0" in values]
    if versions and not any(re.search(r"\.0\d|-", value) for value in values):
        return f"it has both {quoted(versions[0])} and {quoted(versions[0] + '0')}"
    joined = unit.isalpha() and all(value.removesuffix(unit).isdecimal() or value.lower() in VAGUE for value in values)
    if joined and (len(values) <= FEW or (len(unit) == 1 and unit.isupper())) and summary.counts:
        return f"{quoted(summary.example)} is written like a code"
    return None


def _whole(summary: ColumnSummary) -> bool:
    """Whether the column is written as codes are, and not as measurements."""
    if summary.counts is None:
        moments = summary.readings.get(Reading(), Moments())
        return not moments.count or (moments.low.is_integer() and moments.high.is_integer())
    return not any(re.fullmatch(r"-?\d*[.,]\d+", key(value, False)) for value in summary.counts)


def _counts_rows(moments: Moments, rows: int) -> bool:
    """Whether the values are 0, 1, 2, ... or 1, 2, 3, ..., in any order."""
    n = moments.count
    runs = n == rows > FEW and moments.low in (0, 1) and moments.high == moments.low + n - 1
    return runs and isclose(moments.squares, n * (n * n - 1) / 12, rel_tol=1e-10)
