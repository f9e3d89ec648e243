"""thalweg score."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from thalweg.cli.inputs import reading_options
from thalweg.cli.numbers import counted
from thalweg.cli.outputs import progress
from thalweg.cli.report import describe_fit, describe_target, deviance_power, line, model_text, scores_text
from thalweg.cli.saved import open_model
from thalweg.cli.scores import Marks, mark, scores
from thalweg.cli.terminal import as_json, say
from thalweg.tables.encode.features import Encoding
from thalweg.tables.local import Local
from thalweg.tables.matching import NewRows
from thalweg.tables.options import listed, matching, quoted
from thalweg.tables.read.table import Table


def run(args: Namespace) -> bool:
    model = open_model(args.model)
    options = reading_options(args)
    if not model.encoding.target.column:
        raise ValueError(f"{args.model} was fitted in Python, and knows no target column. Use its own score method.")
    table = model.open(args.data, options)
    notes: list[str] = []
    encoding = _as_asked(model.encoding, table, args, notes)
    classes = len(encoding.target.labels or ())
    with progress("thalweg score") as show:
        machine = Local(report=lambda rows: show(0.3, f"reading: {rows:,} rows"))
        rows = NewRows(encoding, table, options, machine, labelled=True)
        marks = Marks.joined([mark(model.estimator, batch, classes) for batch in rows.batches()])
        show(1.0, "done")
    marks = _scorable(marks, encoding, notes)
    report = describe_target(encoding) | describe_fit(model.estimator)
    found = scores(marks, bool(classes), deviance_power(report))
    notes = rows.notes + notes
    if args.json:
        wanted = ("model", "parameters", "converged", "target", "task", "weights", "offset", "exposure")
        say(*as_json({key: report[key] for key in wanted} | {"rows": len(marks.y), **found, "notes": notes}))
        return True
    weighted = f", weighted by {quoted(report['weights'])}" if report["weights"] else ""
    say(
        line("Model", f"{model_text(report)}, for the {report['task']} of {quoted(report['target'])}"),
        *(line("Note", note) for note in notes),
        line("Score", scores_text(found)),
        line("", f"on {counted(len(marks.y), 'row')}{weighted}; ± is one standard error"),
    )
    return True


def _as_asked(encoding: Encoding, table: Table, args: Namespace, notes: list[str]) -> Encoding:
    """The encoding, with this table's columns for the target and the weights."""
    roles = dict(encoding.roles)
    by_name = table.has_header and encoding.has_header
    if args.weights:
        roles["weights"] = table.column(args.weights)
    elif by_name and "weights" in roles and matching(roles["weights"], table.names) is None:
        notes.append(f"The table has no column {quoted(roles.pop('weights'))}, so every row counts the same.")
    target = replace(encoding.target, column=table.column(args.target)) if args.target and by_name else encoding.target
    if args.target and not by_name and table.column(args.target) != _by_order(encoding, table):
        raise ValueError("With no header, columns are matched by their order, so --target cannot name another.")
    return replace(encoding, target=target, roles=roles)


def _by_order(encoding: Encoding, table: Table) -> str | None:
    return dict(zip(encoding.columns, table.names, strict=False)).get(encoding.target.column)


def _scorable(marks: Marks, encoding: Encoding, notes: list[str]) -> Marks:
    """The rows that have a target."""
    target = quoted(encoding.target.column)
    known = ~np.isnan(marks.y)
    if not known.any():
        raise ValueError(f"No row has a value of {target}, so there is nothing to score.")
    if marks.weights is not None and not marks.weights[known].any():
        raise ValueError(f"The weights in {quoted(encoding.roles['weights'])} are all zero.")
    if not known.all():
        notes.append(f"Rows with no {target}, left out: {np.sum(~known):,}.")
    counts = known if marks.weights is None else known & (marks.weights > 0)
    if encoding.target.labels and (marks.y[counts] < 0).all():
        raise ValueError(
            f"No value of {target} is one of the model's classes, {listed(encoding.target.labels)}. "
            "Write them as in the fit, or name their column with --target."
        )
    if encoding.target.labels and (new := np.sum(marks.y < 0)):
        notes.append(f"Rows whose {target} is none of the model's classes, counted as wrong: {new:,}.")
    return marks.take(known)
