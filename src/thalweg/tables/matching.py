"""Reading a new table with a model's encoding."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from thalweg.tables.cells import Reading
from thalweg.tables.encode.encoder import Encoder
from thalweg.tables.encode.features import Category, Date, Encoding, Indexed, Number
from thalweg.tables.encode.levels import UNSEEN, Levels
from thalweg.tables.infer.readings import Styles, stray_message
from thalweg.tables.infer.summary import ColumnSummary, Moments, Survey
from thalweg.tables.infer.suspects import check_for_total
from thalweg.tables.local import Local
from thalweg.tables.options import Options, Request, listed, matching, quoted
from thalweg.tables.read.table import Table
from thalweg.tables.roles import extras

KEPT = "\1kept "  # marks the copy of a column that is passed through


class Batch(NamedTuple):
    """A run of new rows."""

    X: Any
    kept: pa.Table  # the columns that are passed through
    offset: np.ndarray | None
    y: np.ndarray | None  # classes are numbered, and one that the model lacks is -1; NaN is missing
    weights: np.ndarray | None


class NewRows:
    """Each column is read as it was in training. A survey of the table finds what contradicts that.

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
        self.encoding = encoding
        self.machine = machine
        self.notes: list[str] = []
        self.kept = {KEPT + name: name for name in map(table.column, keep)}
        roles = {role: name for role, name in encoding.roles.items() if labelled or role != "weights"}
        target = [encoding.target.column] * labelled
        own = self._matched(table, [*encoding.inputs, *roles.values(), *target])
        options = self._options(table, options, own)
        labels = [each.column for each in encoding.features if isinstance(each, Category)]
        worded = target * isinstance((encoding.target.labels or [0])[0], str)
        text = [*labels, *worded, *self.kept, *(name for name in options.own if name in own)]
        zones = {each.column: each.zone for each in encoding.features if isinstance(each, Date)}
        request = Request([*own, *self.kept], options, [*text, *zones], labels, zones, labelled)
        survey = machine.survey(table.renamed(own | self.kept), request)
        if not survey:
            raise ValueError("The table has no rows of data.")
        measures = {name: Reading() for name in [*roles.values(), *target] if name not in worded}
        for each in encoding.features:
            if isinstance(each, Number | Date):
                measures[each.column] = Reading(each.kind, unit=each.unit)
        styles = Styles(survey, table.first, set(measures) - set(options.own))
        if table.first.separator == ";" != encoding.separator and not styles.shown["number"]:
            styles.shown["number"] = {"comma"}
        readings = {name: self._reading(name, fitted, styles) for name, fitted in measures.items()}
        self.encoder = Encoder(encoding, readings, options, survey[encoding.inputs[0]].rows)
        self.encoder.roles = roles
        if labelled:
            check_for_total(survey, self.encoder)
        self.notes += table.notes + list(_surprises(encoding, survey, options))

    def batches(self) -> Iterator[Batch]:
        done = 0
        for part in self.machine.parts():
            values = self.encoder.role_values(part)
            found = extras(values, self.encoder.roles, np.ones(len(part), bool), done)
            kept = pa.table({name: part[copy] for copy, name in self.kept.items()})
            yield Batch(self.encoder.matrix(part), kept, found.offset, values.get("target"), found.weights)
            done += len(part)

    def _matched(self, table: Table, needed: list[str]) -> dict[str, str]:
        """The table's name for each column that the model needs."""
        encoding = self.encoding
        if (table.format == "LIBSVM") != bool(encoding.indexed):
            fitted, given = ("a LIBSVM file", "is not one") if encoding.indexed else ("a table", "is LIBSVM")
            raise ValueError(f"The model was fitted to {fitted}, and this file {given}.")
        if table.has_header and (encoding.has_header or set(encoding.inputs) <= set(table.names)):
            return _by_name(encoding, table, needed)
        own = _by_order(encoding, table, needed)
        lacking = "The model's table had" if table.has_header else "The file has"
        used = listed([own[name] for name in encoding.inputs], 4)
        self.notes.append(f"{lacking} no header, so columns were matched by their order. The model reads {used}.")
        return own

    def _options(self, table: Table, options: Options, own: dict[str, str]) -> Options:
        """Those given now, under the model's names for the columns, with those that the model was fitted with."""
        names = {present: name for name, present in own.items()}
        given = dict(options.renamed(lambda asked: names.get(table.column(asked), KEPT)).own)
        for name, words in self.encoding.own_missing.items():
            given[name] = {**given.get(name, {}), "missing": [*words, *given.get(name, {}).get("missing", ())]}
        missing = [*self.encoding.missing, *options.missing]
        last_year = options.last_year or self.encoding.last_year
        decimal = self.encoding.conventions.get("number", table.first.likely_decimal)
        return replace(options, missing=missing, own=given, last_year=last_year, likely_decimal=decimal)

    def _reading(self, name: str, fitted: Reading, styles: Styles) -> Reading:
        summary = styles.survey[name]
        kind = fitted.kind
        if summary.nested:
            raise ValueError(f"Column {quoted(name)} should hold {kind}s, but it holds lists or bytes.")
        if not summary.filled:
            return Reading()
        learnt = self.encoding.styles.get(name) or self.encoding.conventions.get(kind)
        reading = styles.reading(name, kind, learnt) or styles.reading(name)
        if reading is None:
            raise ValueError(f"{stray_message(name, summary, kind)}.")
        if reading.kind != kind or (reading.unit != fitted.unit and name in self.encoding.inputs):
            raise ValueError(
                f"Column {quoted(name)} holds {_described(reading)}, but the model was fitted to {_described(fitted)}."
            )
        return reading


def _by_name(encoding: Encoding, table: Table, needed: list[str]) -> dict[str, str]:
    present = set(table.names)
    known = set(encoding.columns)
    others = [name for name in table.names if name not in known]
    found = {name: name if name in present else matching(name, others) for name in needed}
    # Model files of version 1 call two columns of one name x and x (2).
    found |= {name: f"{name} (1)" for name in needed if f"{name} (2)" in known and f"{name} (1)" in present - known}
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


def _described(values: Reading) -> str:
    return f"{values.kind}s" + f" in {quoted(values.unit)}" * bool(values.unit)


def _surprises(encoding: Encoding, survey: Survey, options: Options) -> Iterator[str]:
    for feature in encoding.features:
        name = feature.column
        summary = survey[feature.column]
        if isinstance(feature, Category):
            yield from _unseen(feature, summary)
        elif isinstance(feature, Number | Date):
            if (absent := summary.rows - summary.filled) and not feature.flag:
                if not encoding.target.column:  # see `TableModel.around`
                    raise ValueError(f"Column {quoted(name)} has missing values, and a bare estimator takes none.")
                yield f"Missing values of {quoted(name)}, taken as its mean: {absent:,}."
        else:
            yield from _new_indices(feature, summary.readings[Reading()], options.shift)


def _new_indices(known: Indexed, found: Moments, shift: int | None) -> Iterator[str]:
    from_zero = found.low == 0 < known.first
    from_one = known.first == 0 < found.low and found.high == known.last + 1
    if (from_zero or from_one) and shift is None:
        raise ValueError(
            f"The indices run from {found.low:.0f} to {found.high:.0f}, and the model's from {known.first} to "
            f"{known.last}: one file may count from 0 and the other from 1. Give --shift {1 if from_zero else -1} "
            "if so, and --shift 0 if not."
        )
    if found.high > known.last or found.low < known.first:
        yield f"Indices outside {known.first} to {known.last} are new, and have no effect."


def _unseen(feature: Category, summary: ColumnSummary) -> Iterator[str]:
    name = quoted(feature.column)
    if summary.missing and "" not in feature.levels:
        yield f"Missing values of {name}, which have no effect: {summary.missing:,}."
    if summary.counts is not None:
        levels = Levels(feature.levels)
        known = set(feature.levels)
        if new := [value for value in summary.counts if value not in known and levels.place(value) == UNSEEN]:
            rows = f"{sum(map(summary.counts.__getitem__, new)):,} ({listed(new, 3)})"
            yield f"Rows whose {name} is new to the model, and has no effect: {rows}."
    elif summary.rows > summary.missing:
        yield f"Column {name} has too many values to count. Those that are new to the model have no effect."
