"""From a table and a target to a matrix and its encoding."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thalweg.tables.cells import Reading
from thalweg.tables.encode.encoder import Encoder, Examples
from thalweg.tables.infer.facts import column_facts
from thalweg.tables.infer.meaning import CODE_NAME, KEY_NAME, Judge, Wishes, words
from thalweg.tables.infer.summary import Survey
from thalweg.tables.infer.suspects import check_for_total, suspicions
from thalweg.tables.machine import Machine
from thalweg.tables.options import Options, Request, listed
from thalweg.tables.read.table import Table

MAX_COEFFICIENTS = 50_000_000
# Entries from which standardised values are stored to seven digits. That halves the memory and each pass.
SINGLE_FROM = 2**25


@dataclass
class Training:
    encoder: Encoder
    examples: Examples
    rows: int
    row_bytes: float
    task_reason: str
    left_out: dict[str, str]
    notes: list[str]
    columns: list[dict[str, Any]]  # how each column of the table was read

    @property
    def labels(self) -> list | None:
        return self.encoder.encoding.target.labels


def prepare(table: Table, wishes: Wishes, dropped: Collection[str], options: Options, machine: Machine) -> Training:
    if wishes.target in dropped:
        raise ValueError("The target cannot be dropped.")
    special = {wishes.target, *(name for role, name in wishes.roles.items() if role != "time")}
    candidates = [name for name in table.names if name not in dropped and name not in special]
    needed = {*candidates, *special, *wishes.roles.values()}
    columns = [name for name in table.names if name in needed]
    options = replace(options.renamed(table.column), likely_decimal=table.first.likely_decimal)
    survey = _survey(table, columns, wishes, options, machine)
    judge = Judge(table, survey, options, wishes, candidates)
    encoder = judge.encoder()
    check_for_total(survey, encoder)
    outputs = len(encoder.encoding.target.labels or ())
    if (size := encoder.width * (outputs if outputs > 2 else 1)) > MAX_COEFFICIENTS:
        raise ValueError(f"The model would have {size:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}.")
    if not (wishes.double or encoder.sparse) and judge.rows * encoder.width > SINGLE_FROM:
        encoder.dtype = np.dtype(np.float32)
    indexed = encoder.encoding.indexed
    entries = survey["indices"].readings[Reading()].count if indexed else encoder.stored * judge.rows
    examples = machine.examples(encoder, judge.rows, entries)
    notes = table.notes + judge.notes + list(suspicions(encoder, examples, judge.rows))
    if not table.has_header:
        notes.append(f"The file has no header, so its columns are called {listed(table.names, 2)}.")
    row_bytes = 12 * entries / judge.rows if encoder.sparse else encoder.dtype.itemsize * encoder.width
    facts = column_facts(judge, encoder.encoding)
    return Training(encoder, examples, judge.rows, row_bytes, judge.task_reason, judge.left_out, notes, facts)


def _survey(table: Table, columns: list[str], wishes: Wishes, options: Options, machine: Machine) -> Survey:
    named = {name for name in columns if CODE_NAME.search(words(name)) or KEY_NAME.search(words(name))}
    codes = (named | set(table.first.categorical)) - wishes.numeric | wishes.categorical
    styled = [name for name, own in options.own.items() if set(own) != {"missing"}]
    text = {*codes, *styled, wishes.roles.get("group")}.intersection(columns)
    request = Request(columns, options, text, {wishes.target, *codes}, labelled=True)  # type: ignore[arg-type]
    survey = machine.survey(table, request)
    if not survey or survey[wishes.target].rows < 2:
        raise ValueError("The table needs at least two rows of data.")
    return survey
