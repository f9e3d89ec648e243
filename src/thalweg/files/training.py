"""From a table and a target to a matrix and its encoding."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.files.cells import Reading
from thalweg.files.encoder import Encoder
from thalweg.files.facts import column_facts
from thalweg.files.machine import Examples, Machine, Request
from thalweg.files.meaning import IDENTIFIER, Judge, Wishes
from thalweg.files.options import Options, listed
from thalweg.files.table import Table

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
    codes = {name for name in candidates if IDENTIFIER.search(name)} - wishes.numeric | wishes.categorical
    survey = machine.survey(
        table, Request(columns, options, codes | {wishes.roles.get("group", "")} - {""}, {wishes.target, *codes})
    )
    if not survey or survey[wishes.target].rows < 2:
        raise ValueError("The table needs at least two rows of data.")
    judge = Judge(table, survey, options, wishes, candidates)
    encoder = judge.encoder()
    outputs = len(encoder.encoding.target.labels or ())
    if (size := encoder.width * (outputs if outputs > 2 else 1)) > MAX_COEFFICIENTS:
        raise ValueError(f"The model would have {size:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}.")
    if not (wishes.double or encoder.sparse) and judge.rows * encoder.width > SINGLE_FROM:
        encoder.dtype = np.dtype(np.float32)
    indexed = encoder.encoding.indexed
    entries = survey["indices"].readings[Reading()].count if indexed else encoder.stored * judge.rows
    examples = machine.examples(encoder, judge.rows, entries)
    notes = table.notes + judge.notes
    if not table.has_header:
        notes.append(f"The file has no header, so its columns are called {listed(table.names, 2)}.")
    row_bytes = 12 * entries / judge.rows if encoder.sparse else encoder.dtype.itemsize * encoder.width
    facts = column_facts(judge, encoder.encoding)
    return Training(encoder, examples, judge.rows, row_bytes, judge.task_reason, judge.left_out, notes, facts)
