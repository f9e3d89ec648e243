"""thalweg predict."""

import sys
from argparse import Namespace
from pathlib import Path

import polars as pl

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
    model, options = open_model(args.model), reading_options(args)
    if args.probabilities and not (model.encoding.target.labels and gives_probabilities(model.estimator)):
        raise UsageError("This model gives no probabilities. The classifiers logistic and mlp do.")
    if not model.encoding.target.column and getattr(model.estimator, "needs_offset_", False):
        raise ValueError(
            f"{args.model} was fitted in Python with an offset, and knows no column for it. "
            "Predict in Python, or fit with 'thalweg fit --offset'."
        )
    table = model.open(args.data, options)
    with progress("thalweg predict", wanted=not out.standard) as show:
        machine = Local(report=lambda rows: show(0.3, f"reading: {rows:,} rows"))
        rows = NewRows(model.encoding, table, options, machine, columns(table, args.keep))
        frames = (_predictions(model, batch, args.probabilities) for batch in rows.batches())
        written = write_table(frames, out, form, args.verbatim)
        show(1.0, "done")
    say(*(f"Note: {note}" for note in rows.notes), file=sys.stderr)
    if not out.standard:
        say(f"Wrote {counted(written, 'prediction')} to {out}.", file=sys.stderr)
    return True


def _predictions(model: TableModel, batch: Batch, probabilities: bool) -> pl.DataFrame:
    predicted = model.predict_encoded(batch.X, batch.offset)
    names = ["prediction"] if predicted.ndim == 1 else [f"prediction_{k + 1}" for k in range(predicted.shape[1])]
    own = pl.DataFrame(predicted.reshape(len(predicted), -1), names, orient="row")
    if probabilities:
        names = [f"probability_{label}" for label in model.classes_]
        own = own.hstack(pl.DataFrame(model.predict_proba_encoded(batch.X, batch.offset), names, orient="row"))
    passed = {each.name + " (input)" * (each.name in own.columns): each for each in batch.kept}
    return pl.DataFrame(passed | own.to_dict())
