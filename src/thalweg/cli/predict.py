"""thalweg predict."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl

from thalweg.cli.arguments import UsageError
from thalweg.cli.direct import Direct
from thalweg.cli.inputs import columns, reading_options
from thalweg.cli.outputs import check_output, progress
from thalweg.cli.terminal import say
from thalweg.files.cells import as_text
from thalweg.files.local import Local
from thalweg.files.matching import NewRows
from thalweg.files.model_file import read_model
from thalweg.files.table import expand
from thalweg.files.table_model import TableModel
from thalweg.files.writing import replacing

# What a spreadsheet would run. A signed number, or a sign alone, is harmless.
FORMULA = r"^\s*(=|@|[-+].)"
SIGNED_NUMBER = r"^\s*[-+][\d.,]+([eE][-+]?\d+)?\s*$"


def run(args: Namespace) -> bool:
    if args.out:
        check_output(args.out, [*expand(args.data), Path(args.model)])
    model, options = _load(args), reading_options(args)
    table = model.open(args.data, options)
    with progress("thalweg predict") if args.out else nullcontext(lambda *_: None) as show:
        machine = Local(report=lambda rows: show(0.3, f"reading: {rows:,} rows"))
        rows = NewRows(model.encoding, table, options, machine, columns(table, args.keep))
        frames = (_predictions(model, X, kept, args.probabilities) for X, kept in rows)
        with replacing(args.out) if args.out else nullcontext(sys.stdout.buffer) as file:
            written = _write(frames, file, args.out or "")
        show(1.0, "done")
    say(*(f"Note: {note}" for note in rows.notes), file=sys.stderr)
    if args.out:
        say(f"Wrote {written:,} predictions to {args.out}.", file=sys.stderr)
    return True


def _load(args: Namespace) -> TableModel:
    model = read_model(args.model, Direct.restored)
    if not isinstance(model, TableModel):
        model = TableModel.around(model)
    if args.probabilities and not (model.encoding.target.labels and hasattr(model.estimator, "predict_proba")):
        raise UsageError("This model gives no probabilities. The classifiers logistic and mlp do.")
    return model


def _predictions(model: TableModel, X: Any, kept: pl.DataFrame, probabilities: bool) -> pl.DataFrame:
    predicted = model.predict_encoded(X)
    names = ["prediction"] if predicted.ndim == 1 else [f"prediction_{k + 1}" for k in range(predicted.shape[1])]
    own = pl.DataFrame(predicted.reshape(len(predicted), -1), names, orient="row")
    if probabilities:
        names = [f"probability_{label}" for label in model.classes_]
        own = own.hstack(pl.DataFrame(model.estimator.predict_proba(X), names, orient="row"))
    passed = {each.name + " (input)" * (each.name in own.columns): each for each in kept}
    return pl.DataFrame(passed | own.to_dict())


def _write(frames: Iterator[pl.DataFrame], file: IO[bytes], name: str) -> int:
    suffix, first = Path(name).suffix.lower(), next(frames)
    frames, written = chain([first], frames), 0
    if suffix in (".parquet", ".pq"):
        from pyarrow.parquet import ParquetWriter

        with ParquetWriter(file, first.to_arrow().schema) as writer:
            for frame in frames:
                writer.write_table(frame.to_arrow())
                written += len(frame)
        return written
    separator = "\t" if suffix == ".tsv" else ","
    for frame in frames:
        file.write(_inert(frame).write_csv(include_header=not written, separator=separator).encode())
        written += len(frame)
    return written


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    """With an apostrophe before any text that a spreadsheet would take for a formula."""

    def marked(text: pl.Series) -> pl.Series:
        text = as_text(text)
        risky = text.str.contains(FORMULA) & ~text.str.contains(SIGNED_NUMBER)
        return ("'" + text).zip_with(risky.fill_null(False), text)

    names = marked(pl.Series(frame.columns))
    textual = (pl.String, pl.Categorical, pl.Enum)
    return pl.DataFrame(
        {name: marked(each) if each.dtype in textual else each for name, each in zip(names, frame, strict=True)}
    )
