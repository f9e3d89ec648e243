"""thalweg show."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from thalweg.cli.arguments import UsageError
from thalweg.cli.coefficients import coefficients
from thalweg.cli.formats import Format, write_table
from thalweg.cli.numbers import number
from thalweg.cli.outputs import Output
from thalweg.cli.report import describe_fit, describe_target, line, model_text, score_name, status_word
from thalweg.cli.saved import open_model
from thalweg.cli.terminal import as_json, printable, say
from thalweg.tables.options import quoted

DIGITS = 6


def run(args: Namespace) -> bool:
    output = Output(args.out or "-", [Path(args.model)], args.force)
    form = Format.of(output)
    if form.kind and args.format not in (None, form.kind):
        raise UsageError(f"The name {output} asks for {form.kind}, and the options for {args.format}. Give one.")
    kind = form.kind or args.format or "table"
    model = open_model(args.model)
    table = coefficients(model)
    report = describe_target(model.encoding) | describe_fit(model.estimator)
    if kind not in ("table", "json"):
        write_table([table], output, form, args.verbatim)
        return True
    if kind == "json":
        lines = as_json(report | {"scale": score_name(report), "coefficients": table.to_dicts()})
    else:
        lines = list(_lines(report, table))
    if output.standard:
        say(*lines)
    else:
        with output.open() as raw, form.compressing(raw) as file:
            file.writelines(f"{printable(each)}\n".encode() for each in lines)
    return True


def _lines(report: dict[str, Any], table: pl.DataFrame) -> Iterator[str]:
    yield line("Model", model_text(report))
    yield line("Status", status_word(report))
    yield line("Formula", f"{score_name(report)} is the sum of coefficient × term{_offset_text(report)}")
    if table["mean"].is_not_null().any():
        yield line("Numbers", "are in their own units; a missing one is taken as the mean")
    score = next((name for name in ("class", "output") if name in table.columns), None)
    parts = table.partition_by(score, maintain_order=True) if score else [table]
    for part in parts:
        yield ""
        if score and len(parts) > 1:
            yield f"{score.capitalize()} {quoted(part[score][0])}"
        yield from _table_lines(part)


def _offset_text(report: dict[str, Any]) -> str:
    offset = f" + {quoted(report['offset'])}" if report["offset"] else ""
    return offset + (f" + the logarithm of {quoted(report['exposure'])}" if report["exposure"] else "")


def _table_lines(part: pl.DataFrame) -> Iterator[str]:
    """The numbers come first, so that names of any length or script leave them in line."""
    rows = [("coefficient", "mean", "term")]
    for term, coefficient, unit, mean in part.select("term", "coefficient", "unit", "mean").iter_rows():
        shown_mean = "" if mean is None else number(mean, DIGITS)
        rows.append((number(coefficient, DIGITS, "+"), shown_mean, f"{term} (in {unit})" if unit else term))
    first, second = (max(len(row[j]) for row in rows) for j in range(2))
    has_means = part["mean"].is_not_null().any()
    for coefficient, mean, term in rows:
        yield f"{coefficient:>{first}}  {mean:>{second}}  {term}" if has_means else f"{coefficient:>{first}}  {term}"
