"""thalweg compare."""

import sys
from argparse import Namespace
from typing import Any

from thalweg.cli.arguments import UsageError
from thalweg.cli.inputs import read_training
from thalweg.cli.models import default_problem, settle_roles
from thalweg.cli.outputs import picture_output, progress, report_stream
from thalweg.cli.pictures import save_race
from thalweg.cli.report import data_lines, describe_data, line
from thalweg.cli.terminal import as_json, say
from thalweg.methods.names import NAMES
from thalweg.study.comparison import Comparison, compare
from thalweg.tables.local import Local
from thalweg.tables.read.table import expand


def run(args: Namespace) -> bool:
    paths = expand(args.data)
    methods = [name.strip().lower() for name in args.methods.split(",")]
    out = picture_output(args.out, "thalweg-compare", paths, args.force)
    if args.group or args.time:
        raise UsageError("compare holds no rows out, so it takes neither --group nor --time. Use --drop.")
    if args.exposure and args.task == "classification":
        raise UsageError("--exposure is for counts, not for classification.")
    task = "regression" if args.exposure else args.task
    for name in set(methods) - {"auto", *NAMES}:
        raise UsageError(f"There is no method {name!r}. There are auto, {', '.join(NAMES)}.")
    with progress("reading") as show:
        training = read_training(args, paths, task, Local(report=lambda rows: show(0.5, f"{rows:,} rows")))
        show(1.0, f"{training.rows:,} rows")
    settle_roles(args, training)
    report = describe_data(training)
    classes = len(training.labels or ())
    if (args.alpha if classes else args.C) is not None:
        raise UsageError(f"The penalty of this {report['task']} is set with {'--C' if classes else '--alpha'}.")
    problem = default_problem(args, training)
    limits = {name: getattr(args, name) for name in ("tol", "max_iter", "max_time", "seed")}
    runs = compare(problem, methods, progress=sys.stderr.isatty(), **limits)
    save_race(runs, args.against, f"{report['task'].capitalize()} of {report['target']!r}", out)
    if args.json:
        lines = as_json(report | {"optimum": runs.optimum, "methods": _outcomes(runs), "plot": out.name})
    else:
        lines = [*data_lines(report), "", *repr(runs).splitlines(), "", line("Picture", str(out))]
    say(*lines, file=report_stream(out))
    return True  # that slow methods do not finish is the race's result, not its failure


def _outcomes(runs: Comparison) -> dict[str, Any]:
    return {
        label: {
            "status": str(result.status),
            "converged": result.converged,
            "iterations": result.n_iter,
            "ifo_calls": int(result.ifo_calls),
            "seconds": float(result.trace.time[-1]),
            "objective": result.fun,
            "gap": result.gap,
        }
        for label, result in runs.items()
    }
