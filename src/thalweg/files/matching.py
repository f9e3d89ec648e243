"""Reading a new table with a model's encoding."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from thalweg.files.cells import Reading
from thalweg.files.encoder import Encoder
from thalweg.files.features import Category, Date, Encoding, Number
from thalweg.files.levels import UNSEEN, Levels
from thalweg.files.local import Local
from thalweg.files.machine import Request
from thalweg.files.options import Options, listed, matching, quoted
from thalweg.files.readings import Conventions, conventions, reading_of, stray_message
from thalweg.files.roles import extras
from thalweg.files.summary import Summary, Survey
from thalweg.files.table import Table

KEPT = "\0kept "  # marks the copy of a column that is passed through


class Batch(NamedTuple):
    """A run of new rows."""

    X: Any
    kept: pl.DataFrame  # the columns that are passed through
    offset: np.ndarray | None
    y: np.ndarray | None  # classes are numbered, and one that the model lacks is -1; NaN is missing
    weights: np.ndarray | None


class NewRows:
    """The table may be written in another way than the training table was, so it gets its own survey.

    If it is `labelled`, its target and weights are read too.
    """

    def __init__(
        self,
        encoding: Encoding,
        table: Table,
        options: Options,
        machine: Local,
        keep: Sequence[str] = (),
        labelled: bool = False,
    ) -> None:
        self.notes: list[str] = []
        self.machine, self.kept = machine, {KEPT + name: name for name in map(table.column, keep)}
        roles = {role: name for role, name in encoding.roles.items() if labelled or role != "weights"}
        target = [encoding.target.column] * labelled
        own = self._matched(encoding, table, [*encoding.inputs, *roles.values(), *target]) | self.kept
        options = replace(options, missing=[*encoding.missing, *options.missing])
        labels = [each.column for each in encoding.features if isinstance(each, Category)]
        survey = machine.survey(table.renamed(own), Request(list(own), options, [*labels, *self.kept], labels))
        if not survey:
            raise ValueError("The table has no rows of data.")
        # A file with the same separator probably comes from the same hands.
        known = conventions(survey, table, encoding.conventions if table.separator == encoding.separator else {})
        readings = {
            each.column: _reading(each, survey[each.column], known)
            for each in encoding.features
            if isinstance(each, Number | Date)
        }
        worded = isinstance((encoding.target.labels or [0])[0], str)
        for name in [*roles.values(), *target * (not worded)]:
            if (reading := reading_of(name, survey[name], known)) is None:
                raise ValueError(f"{stray_message(name, survey[name], 'number')}.")
            readings[name] = reading
        self.encoder = Encoder(encoding, readings, options.missing, survey[encoding.inputs[0]].rows)
        self.encoder.roles = roles
        self.notes += table.notes + list(_surprises(encoding, survey))

    def __iter__(self) -> Iterator[tuple[Any, pl.DataFrame]]:
        """Each part's matrix, and its columns that are passed through."""
        for part in self.machine.parts():
            yield (self.encoder.matrix(part), pl.DataFrame({name: part[copy] for copy, name in self.kept.items()}))

    def batches(self) -> Iterator[Batch]:
        done = 0
        for part in self.machine.parts():
            values = self.encoder.role_values(part)
            found = extras(values, self.encoder.roles, np.ones(len(part), bool), done)
            kept = pl.DataFrame({name: part[copy] for copy, name in self.kept.items()})
            yield Batch(self.encoder.matrix(part), kept, found.offset, values.get("target"), found.weights)
            done += len(part)

    def _matched(self, encoding: Encoding, table: Table, needed: list[str]) -> dict[str, str]:
        """The table's name for each column that the model needs."""
        if (table.format == "LIBSVM") != bool(encoding.indexed):
            fitted, given = ("a LIBSVM file", "is not one") if encoding.indexed else ("a table", "is LIBSVM")
            raise ValueError(f"The model was fitted to {fitted}, and this file {given}.")
        if table.has_header and (encoding.has_header or set(encoding.inputs) <= set(table.names)):
            return _by_name(encoding, table, needed)
        if table.has_header or encoding.has_header:
            lacking = "The model's table had" if table.has_header else "The file has"
            self.notes.append(f"{lacking} no header, so columns were matched by their order.")
        return _by_order(encoding, table, needed)


def _by_name(encoding: Encoding, table: Table, needed: list[str]) -> dict[str, str]:
    present, known = set(table.names), set(encoding.columns)
    others = [name for name in table.names if name not in known]
    found = {name: name if name in present else matching(name, others) for name in needed}
    if absent := [name for name in found if found[name] is None]:
        raise ValueError(
            f"The model needs columns that the table lacks: {listed(absent)}. It has {listed(table.names)}."
        )
    return {name: str(own) for name, own in found.items()}


def _by_order(encoding: Encoding, table: Table, needed: list[str]) -> dict[str, str]:
    without_target = [name for name in encoding.columns if name != encoding.target.column]
    for order in (encoding.columns, without_target):
        if len(order) == len(table.names) and set(needed) <= set(order):
            own = dict(zip(order, table.names, strict=True))
            return {name: own[name] for name in needed}
    raise ValueError(
        f"With no header, columns are matched by their order. That needs {len(encoding.columns)} columns, "
        f"or {len(without_target)} without the target, and the table has {len(table.names)}."
    )


def _reading(feature: Number | Date, summary: Summary, known: Conventions) -> Reading:
    name = feature.column
    if summary.nested:
        raise ValueError(f"Column {quoted(name)} should hold {feature.kind}s, but it holds lists or bytes.")
    if not summary.filled:
        return Reading()
    reading = reading_of(name, summary, known)
    if reading is None:
        raise ValueError(f"{stray_message(name, summary, feature.kind)}.")
    if (reading.kind, reading.unit) != (feature.kind, feature.unit):
        raise ValueError(
            f"Column {quoted(name)} holds {_described(reading)}, but the model was fitted to {_described(feature)}."
        )
    return reading


def _described(values: Reading | Number | Date) -> str:
    return f"{values.kind}s" + f" in {quoted(values.unit)}" * bool(values.unit)


def _surprises(encoding: Encoding, survey: Survey) -> Iterator[str]:
    for feature in encoding.features:
        name, summary = feature.column, survey[feature.column]
        if isinstance(feature, Category):
            yield from _unseen(feature, summary)
        elif isinstance(feature, Number | Date):
            if (absent := summary.rows - summary.filled) and not feature.flag:
                if not encoding.target.column:  # see `TableModel.around`
                    raise ValueError(f"Column {quoted(name)} has missing values, and a bare estimator takes none.")
                yield f"Missing values of {quoted(name)}, taken as its mean: {absent:,}."
        elif summary.readings[Reading()].high > feature.last or summary.readings[Reading()].low < feature.first:
            yield f"Indices outside {feature.first} to {feature.last} are new, and have no effect."


def _unseen(feature: Category, summary: Summary) -> Iterator[str]:
    name = quoted(feature.column)
    if summary.counts is not None:
        levels, known = Levels(feature.levels), set(feature.levels)
        if new := [value for value in summary.counts if value not in known and levels.place(value) == UNSEEN]:
            rows = f"{sum(map(summary.counts.__getitem__, new)):,} ({listed(new, 3)})"
            yield f"Rows whose {name} is new to the model, and has no effect: {rows}."
    elif summary.rows > summary.missing:
        yield f"Column {name} has too many values to count. Those that are new to the model have no effect."
