"""thalweg fit."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from thalweg.cli import assessment, models
from thalweg.cli.direct import Direct
from thalweg.cli.inputs import read_training
from thalweg.cli.outputs import Show, check_output, check_picture, progress
from thalweg.cli.report import describe_data, describe_fit, report_lines
from thalweg.cli.terminal import say, say_json
from thalweg.files.local import Local
from thalweg.files.machine import Machine
from thalweg.files.model_file import save
from thalweg.files.table import expand
from thalweg.files.table_model import TableModel
from thalweg.files.training import Training

KERNELS_FROM = 800_000  # rows at which the fit will need Numba


def run(args: Namespace) -> bool:
    began, task, paths = perf_counter(), models.task_asked(args), expand(args.data)
    if args.out:
        check_output(args.out, paths, model=True)
    if args.plot:
        check_picture(args.plot, [*paths, *map(Path, filter(None, [args.out]))])
    with progress("thalweg fit") as show, _machine(args, show) as machine:
        training = read_training(args, [path.absolute() for path in paths] if args.scheduler else paths, task, machine)
        report = describe_data(training)
        estimator = models.choose(args, report["task"], training.rows)
        sample = assessment.draw_sample(training, args.seed)
        report["held_out"], predicted = _held_out(estimator, sample, training, show)
        report["converged"] = _fit_all(estimator, training, show)
        show(1.0, "done")
    if args.out:
        saved = estimator.described() if isinstance(estimator, Direct) else estimator
        save(TableModel(saved, training.encoder.encoding), args.out)
    report |= describe_fit(estimator) | {"effects": assessment.largest_effects(estimator, sample, training)}
    report |= {"seconds": perf_counter() - began, "out": args.out, "plot": args.plot}
    if args.plot:
        from thalweg.cli.pictures import draw_fit, save_picture

        save_picture(draw_fit(report, sample.held_y, predicted), args.plot)
    say_json(report) if args.json else say(*report_lines(report))
    return report["converged"]


@contextmanager
def _machine(args: Namespace, show: Show) -> Iterator[Machine]:
    def report(rows: int) -> None:
        show(0.1, f"reading: {rows:,} rows")
        if not rows:  # the solver is loaded while another thread parses the file
            import_module("thalweg.problems.linear.model")
        elif rows > KERNELS_FROM:
            _start_numba()

    if not args.scheduler:
        yield Local(args.memory, report)
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("--scheduler needs Dask: pip install 'thalweg[dask]'.") from error
    from thalweg.files.cluster import Cluster

    with Client(args.scheduler, timeout=10) as client:
        yield Cluster(client, report)


@cache
def _start_numba() -> None:
    """What Numba does before it loads its first kernel from the cache."""
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()


def _held_out(estimator: Any, sample: assessment.Sample, training: Training, show: Show) -> tuple[Any, Any]:
    """The scores and predictions of a first fit, which never sees the held-out rows."""
    if not len(sample.held_y):
        training.notes.append("There are too few rows to hold any out.")
        return None, None
    stage = f"fitting {len(sample.y):,} rows, to score the model"
    try:
        converged = _fit(estimator, sample.X, sample.y, show, 0.4, stage)
    except ValueError as error:  # if the cause is not in the sample alone, the next fit reports it
        training.notes.append(f"There is no held-out score, because the fit to the other rows failed: {error}")
        return None, None
    if not converged:
        training.notes.append("The fit behind the held-out score did not converge.")
    scores = assessment.scores(estimator, sample, training.labels is not None)
    rows = {"rows": len(sample.held_y), "trained_on": len(sample.y)}
    return rows | scores, np.asarray(estimator.predict(sample.held_X))


def _fit_all(estimator: Any, training: Training, show: Show) -> bool:
    """A linear model starts from the first fit. A network's schedule starts afresh."""
    examples, stage = training.examples, f"fitting all {training.rows:,} rows"
    if isinstance(estimator, Direct) or not hasattr(estimator, "coef_"):
        return _fit(estimator, examples.X, examples.y, show, 0.7, stage)
    converged = _fit(estimator.set_params(warm_start=True), examples.X, examples.y, show, 0.7, stage)
    estimator.set_params(warm_start=False)
    return converged


def _fit(estimator: Any, X: Any, y: Any, show: Show, share: float, stage: str) -> bool:
    """Whether the fit converged or, for a network, ran its course."""
    show(share, stage)
    if isinstance(estimator, Direct):
        steps = count(1)
        return estimator.fit(X, y, lambda state: show(share, f"{stage}: iteration {next(steps)}")).converged_
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the report says it
        estimator.fit(X, y)
    return bool(getattr(estimator, "converged_", estimator.status_ in ("max_iter", "stalled", "stationary")))
