"""thalweg predict."""

import sys
from argparse import Namespace
from pathlib import Path

import pyarrow as pa

from thalweg.cli.arguments import UsageError
from thalweg.cli.formats import Format, write_table
from thalweg.cli.inputs import columns, reading_options
from thalweg.cli.numbers import counted
from thalweg.cli.outputs import Output, progress
from thalweg.cli.saved import gives_probabilities, open_model
from thalweg.cli.terminal import say
from thalweg.tables.local import Local
from thalweg.tables.matching import Batch, NewRows
from thalweg.tables.read.table import expand
from thalweg.tables.table_model import TableModel


def run(args: Namespace) -> bool:
    out = Output(args.out or "-", [*expand(args.data), Path(args.model)], args.force)
    form = Format.of(out)
    model = open_model(args.model)
    options = reading_options(args)
    if args.probabilities and not (model.encoding.target.labels and gives_probabilities(model.estimator)):
        raise UsageError("This model gives no probabilities. The classifiers logistic and mlp do.")
    if not model.encoding.target.column and vars(model.estimator).get("needs_offset_"):
        raise ValueError(
            f"{args.model} was fitted in Python with an offset, and knows no column for it. "
            "Predict in Python, or fit with 'thalweg fit --offset'."
        )
    table = model.open(args.data, options)
    with progress("thalweg predict", wanted=not out.standard) as show:
        machine = Local(report=lambda rows: show(0.3, f"reading: {rows:,} rows"))
        rows = NewRows(model.encoding, table, options, machine, columns(table, args.keep))
        parts = (_predictions(model, batch, args.probabilities) for batch in rows.batches())
        written = write_table(parts, out, form, args.verbatim)
        show(1.0, "done")
    say(*(f"Note: {note}" for note in rows.notes), file=sys.stderr)
    if not out.standard:
        say(f"Wrote {counted(written, 'prediction')} to {out}.", file=sys.stderr)
    return True


def _predictions(model: TableModel, batch: Batch, probabilities: bool) -> pa.Table:
    predicted = model.predict_encoded(batch.X, batch.offset)
    own = {"prediction": predicted}
    if predicted.ndim == 2:
        own = {f"prediction_{k}": column for k, column in enumerate(predicted.T, 1)}
    if probabilities:
        names = (f"probability_{label}" for label in model.classes_)
        own.update(zip(names, model.predict_proba_encoded(batch.X, batch.offset).T, strict=True))
    passed = {name + " (input)" if name in own else name: batch.kept[name] for name in batch.kept.column_names}
    return pa.table(passed | own)
