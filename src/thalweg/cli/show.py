"""thalweg show."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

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
NUMBERS = ("coefficient", "mean", "deviation")


def run(args: Namespace) -> bool:
    output = Output(args.out or "-", [Path(args.model)], args.force)
    form = Format.of(output)
    if form.kind and args.format not in (None, form.kind):
        raise UsageError(f"The name {output} asks for {form.kind}, and the options for {args.format}. Give one.")
    kind = form.kind or args.format or "table"
    model = open_model(args.model)
    parts = coefficients(model)
    rows = [row for part in parts for row in part]
    report = describe_target(model.encoding) | describe_fit(model.estimator)
    if kind not in ("table", "json"):
        schema = pa.schema({name: pa.float64() if name in NUMBERS else pa.string() for name in rows[0]})
        write_table([pa.Table.from_pylist(rows, schema)], output, form, args.verbatim)
        return True
    if kind == "json":
        lines = as_json(report | {"scale": score_name(report), "coefficients": rows})
    else:
        lines = list(_lines(report, parts))
    if output.standard:
        say(*lines)
    else:
        with output.open() as raw, form.compressing(raw) as file:
            file.writelines(f"{printable(each)}\n".encode() for each in lines)
    return True


def _lines(report: dict[str, Any], parts: list[list[dict[str, Any]]]) -> Iterator[str]:
    yield line("Model", model_text(report))
    yield line("Status", status_word(report))
    yield line("Formula", f"{score_name(report)} is the sum of coefficient × term{_offset_text(report)}")
    has_means = any(row["mean"] is not None for row in parts[0])
    if has_means:
        yield line("Numbers", "are in their own units; a missing one is taken as the mean")
    score = "class" if report["classes"] else "output"
    for part in parts:
        yield ""
        if len(parts) > 1:
            yield f"{score.capitalize()} {quoted(part[0][score])}"
        yield from _table_lines(part, has_means)


def _offset_text(report: dict[str, Any]) -> str:
    offset = f" + {quoted(report['offset'])}" if report["offset"] else ""
    return offset + (f" + the logarithm of {quoted(report['exposure'])}" if report["exposure"] else "")


def _table_lines(part: list[dict[str, Any]], has_means: bool) -> Iterator[str]:
    """The numbers come first, so that names of any length or script leave them in line."""
    rows = [("coefficient", "mean", "term")]
    for row in part:
        mean = "" if row["mean"] is None else number(row["mean"], DIGITS)
        term = f"{row['term']} (in {row['unit']})" if row["unit"] else row["term"]
        rows.append((number(row["coefficient"], DIGITS, "+"), mean, term))
    first, second = (max(len(row[j]) for row in rows) for j in range(2))
    for coefficient, mean, term in rows:
        yield f"{coefficient:>{first}}  {mean:>{second}}  {term}" if has_means else f"{coefficient:>{first}}  {term}"
