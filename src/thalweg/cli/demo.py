"""thalweg demo."""

import warnings
from argparse import Namespace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from thalweg.cli.outputs import picture_output, report_stream
from thalweg.cli.pictures import save_race
from thalweg.cli.terminal import say
from thalweg.core.display import TextTable
from thalweg.estimators.linear.classifiers import LogisticRegression
from thalweg.estimators.linear.fit import posed
from thalweg.study.comparison import compare

RUNS = 3
METHODS = ("gd", "heavy-ball", "nesterov", "lbfgs", "auto")


def run(args: Namespace) -> bool:
    out = picture_output(args.out, "thalweg-demo", [], args.force)
    tell = partial(say, file=report_stream(out))
    X, y = load_breast_cancer(return_X_y=True)
    tell(f"Logistic regression on the breast-cancer table: {len(y)} rows, {X.shape[1]} unscaled columns.")
    tell(f"Both libraries run at their defaults, which pose the same objective. Times are the best of {RUNS}.", "")
    ours, our_time = _timed(LogisticRegression(), X, y)
    theirs, their_time = _timed(linear_model.LogisticRegression(), X, y)
    (problem,) = posed(ours, X, y)
    reached = problem.value(np.append(theirs.coef_, theirs.intercept_))
    stopped = "stopped at max_iter" if theirs.n_iter_[0] >= theirs.max_iter else "reports convergence"
    excess = f"{(reached - ours.objective_) / ours.objective_:.2%} above thalweg's"
    rows = [
        ("thalweg", f"{1000 * our_time:.1f} ms", f"{ours.objective_:.10f}", f"{ours.gap_:.1e}", ours.status_),
        ("scikit-learn", f"{1000 * their_time:.1f} ms", f"{reached:.10f}", "none", f"{stopped}, {excess}"),
    ]
    tell(*TextTable(rows, ("", "time", "objective", "proven gap", "status")).text().splitlines())
    tell("", "The textbook methods on the same problem with standardised columns:", "")
    (standardised,) = posed(ours, (X - X.mean(axis=0)) / X.std(axis=0), y)
    runs = compare(standardised, METHODS, max_iter=400)
    save_race(runs, "ifo_calls", "Logistic regression on the breast-cancer table", out)
    tell(
        *repr(runs).splitlines(),
        "",
        f"The picture of that race is in {out if out.standard else Path(out.name).absolute()}",
    )
    tell("Next, a table of your own: thalweg fit data.csv --target COLUMN --out model.thalweg")
    return ours.converged_


def _timed(estimator: Any, X: np.ndarray, y: np.ndarray) -> tuple[Any, float]:
    times = []
    for _ in range(RUNS):
        began = perf_counter()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the table says it
            estimator.fit(X, y)
        times.append(perf_counter() - began)
    return estimator, min(times)
