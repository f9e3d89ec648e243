"""thalweg fit."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from time import perf_counter

import numpy as np

from thalweg.cli import assessment, models
from thalweg.cli.inputs import read_training
from thalweg.cli.outputs import Output, Show, model_output, picture_output, progress, report_stream
from thalweg.cli.report import describe_data, describe_fit, report_lines
from thalweg.cli.terminal import as_json, say
from thalweg.model_file.file import save
from thalweg.tables.local import Local
from thalweg.tables.machine import Machine
from thalweg.tables.read.table import expand
from thalweg.tables.table_model import TableModel

KERNELS_FROM = 800_000  # rows at which the fit will need Numba


def run(args: Namespace) -> bool:
    began = perf_counter()
    task = models.task_asked(args)
    paths = expand(args.data)
    out, plot = _outputs(args, paths)
    stream = report_stream(out, plot)
    with progress("thalweg fit") as show, _machine(args, show) as machine:
        training = read_training(args, [path.absolute() for path in paths] if args.scheduler else paths, task, machine)
        models.settle_roles(args, training)
        report = describe_data(training)
        fitter = models.Fitter(args, report["task"], training, show)
        # A fit to some of the rows is a good start for the fit to all, unless the features outnumber the rows.
        resume = training.rows > training.encoder.width
        rng = np.random.default_rng(args.seed)
        sample = assessment.draw_sample(training, rng)
        held = assessment.hold_out(fitter, sample, rng, only_to_score=not resume)
        estimator = held.estimator if held and resume else fitter.unfitted()
        converged = fitter.fit(estimator, training.examples, 0.7, f"fitting all {training.rows:,} rows")
        show(1.0, "done")
    spared = out is not None and out.occupied and not (converged or args.force)
    if out and not spared:
        with out.open() as file:
            save(TableModel(estimator, training.encoder.encoding), file)
    report |= describe_fit(estimator)
    report["held_out"] = held and held.summary
    report["effects"] = assessment.largest_effects(estimator, sample, training)
    report["seconds"] = perf_counter() - began
    report |= {"out": None if spared else args.out, "not_replaced": args.out if spared else None}
    report["plot"] = plot and plot.name
    if plot:
        from thalweg.cli.pictures import save_fit

        save_fit(report, held.marks if held else None, plot)
    say(*(as_json(report) if args.json else report_lines(report)), file=stream)
    return converged


def _outputs(args: Namespace, paths: list[Path]) -> tuple[Output | None, Output | None]:
    """The model's and the picture's."""
    out = None if args.out is None else model_output(args.out, paths, args.force)
    if args.plot is False:
        return out, None
    return out, picture_output(args.plot, "thalweg-fit", [*paths, Path(out.name)] if out else paths, args.force)


@contextmanager
def _machine(args: Namespace, show: Show) -> Iterator[Machine]:
    def report(rows: int) -> None:
        show(0.1, f"reading: {rows:,} rows")
        if not rows:  # the solver is loaded while another thread parses the file
            import_module("thalweg.estimators.linear.bare")
        elif rows > KERNELS_FROM:
            _start_numba()

    if not args.scheduler:
        yield Local(args.memory, report)
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("--scheduler needs Dask: pip install 'thalweg[dask]'.") from error
    from thalweg.tables.cluster import Cluster

    with Client(args.scheduler, timeout=10) as client:
        yield Cluster(client, report)


@cache
def _start_numba() -> None:
    """What Numba does before it loads its first kernel from the cache."""
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()
