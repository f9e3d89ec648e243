"""thalweg compare."""

import sys
from argparse import Namespace
from typing import Any

from thalweg.cli.arguments import UsageError
from thalweg.cli.direct import default_problem
from thalweg.cli.inputs import read_training
from thalweg.cli.outputs import check_picture, progress
from thalweg.cli.pictures import save_race
from thalweg.cli.report import data_lines, describe_data, line
from thalweg.cli.terminal import say, say_json
from thalweg.files.local import Local
from thalweg.files.table import expand
from thalweg.methods.names import NAMES
from thalweg.study.comparison import Comparison, compare


def run(args: Namespace) -> bool:
    paths, methods = expand(args.data), [name.strip().lower() for name in args.methods.split(",")]
    check_picture(args.out, paths)
    for name in set(methods) - {"auto", *NAMES}:
        raise UsageError(f"There is no method {name!r}. There are auto, {', '.join(NAMES)}.")
    with progress("reading") as show:
        training = read_training(args, paths, args.task, Local(report=lambda rows: show(0.5, f"{rows:,} rows")))
        show(1.0, f"{training.rows:,} rows")
    report, classes = describe_data(training), len(training.labels or ())
    if (args.alpha if classes else args.C) is not None:
        raise UsageError(f"The penalty of this {report['task']} is set with {'--C' if classes else '--alpha'}.")
    problem = default_problem(training.examples.X, training.examples.y, classes, args.C, args.alpha)
    limits = {name: getattr(args, name) for name in ("tol", "max_iter", "max_time", "seed")}
    runs = compare(problem, methods, progress=sys.stderr.isatty(), **limits)
    save_race(runs, args.against, args.out)
    if args.json:
        say_json(report | {"optimum": runs.optimum, "methods": _outcomes(runs), "plot": args.out})
    else:
        say(*data_lines(report), "", *repr(runs).splitlines(), "", line("Picture", args.out))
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
