"""Several methods on one problem, beside what is proven of them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from inspect import isroutine
from math import prod
from os import PathLike
from typing import Any

import numpy as np

from thalweg.core.arrays import flat, norm
from thalweg.core.guarantee import Constants
from thalweg.core.method import Method, State
from thalweg.core.problem import Problem
from thalweg.core.result import Result
from thalweg.functions.minimize import Objective, minimize, pose
from thalweg.methods.names import named
from thalweg.study.loading import watching_for_loading
from thalweg.study.runs import Runs

Entrant = str | Method
# Code is loaded at a few points of a run, such as the first step and the proof. The limit is for an f that never stops.
FALSE_STARTS = 4


class Comparison(Runs):
    """Each method's `Result`, by its label, as a table or a picture."""

    def plot(self, against: str = "ifo_calls", path: str | PathLike[str] | None = None) -> Any:
        """A Matplotlib figure of error against "ifo_calls", "iterations" or "time", also saved to `path`.

        Proven bounds are dashed. A problem of two variables also gets its level sets and the paths.
        """
        from thalweg.study.plots import draw

        figure = draw(self, against)
        if path is not None:
            figure.savefig(path, dpi=130)
        return figure


def compare(
    problem: Objective,
    methods: Iterable[Entrant] | Mapping[str, Entrant] = ("gd", "heavy-ball", "nesterov", "lbfgs"),
    x0: Any = None,
    *,
    grad: Any = None,
    bounds: Any = None,
    domain: Any = None,
    tol: float = 1e-6,
    max_iter: int | None = 1000,
    max_time: float | None = None,
    progress: bool = False,
    seed: int | None = 0,
) -> Comparison:
    """Run each method from the same start. `methods` are names or objects, or a dict of them by label.

    A run in which code was imported or compiled is begun again, so its time is the method's own.
    """
    entrants = _labelled(methods)
    posed, x0, _ = pose(problem, x0, grad, bounds, domain)
    start = posed.for_run().start(x0)
    run = partial(minimize, x0=start, tol=tol, max_iter=max_iter, max_time=max_time, progress=progress, seed=seed)
    results = {}
    paths = {}
    for label, method in entrants.items():
        results[label], states = _timed(partial(run, method=method), posed, keep_states=prod(start.shape) == 2)
        if prod(start.shape) == 2:
            paths[label] = np.array([flat(start), *(flat(state.x) for state in states)])
    best = min(results.values(), key=lambda result: np.nan_to_num(result.fun, nan=np.inf))
    polished = minimize(posed, best.x, tol=min(tol, 1e-10), max_time=max_time, seed=seed)
    best = polished if polished.converged and polished.fun <= best.fun + 1e-12 * abs(best.fun) else best
    optimum = min(float(result.trace.fun.min()) for result in (best, *results.values()))
    comparison = Comparison(posed, start, best.x, optimum, results, paths)
    if best.converged and posed.convex:
        _add_bounds(comparison, entrants)
    return comparison


def _timed(run: Callable[..., Result], problem: Problem, keep_states: bool) -> tuple[Result, list[State]]:
    """The first run that loads no code."""
    states: list[State] = []
    false_starts = 0

    def spoilt() -> bool:
        return false_starts < FALSE_STARTS and has_loaded()

    def watch(state: State) -> bool:
        if keep_states:
            states.append(state)
        return spoilt()

    while True:
        states.clear()
        own = problem.afresh()  # each run is to pay for its own factorisations
        with watching_for_loading() as has_loaded:
            result = run(own, callback=watch)
            if not spoilt():
                return result, states
        false_starts += 1


def _add_bounds(comparison: Comparison, entrants: dict[str, Entrant]) -> None:
    problem = comparison.problem
    distance = norm(comparison.start - comparison.minimiser)
    for label, method in entrants.items():
        if method == "auto" or not problem.L:
            continue
        if guarantee := named(method).guarantee(problem, Constants(problem.L, problem.mu or 0.0)):
            error = comparison.error(label)
            later = guarantee.excess(np.arange(1.0, len(error)), distance, error[0])
            comparison.bounds[label] = np.r_[error[0], later]


def _labelled(methods: Iterable[Entrant] | Mapping[str, Entrant]) -> dict[str, Entrant]:
    if isinstance(methods, Mapping):
        labelled = dict(methods)
    else:
        labelled = {}
        for count, method in enumerate([methods] if isinstance(methods, str | Method) else methods, 1):
            label = _label(method)
            labelled[f"{label} #{count}" if label in labelled else label] = method
    if not labelled:
        raise ValueError("There are no methods to compare.")
    for method in labelled.values():  # a misspelt name should fail before the first run
        if method != "auto":
            named(method)
    return labelled


def _label(method: Entrant) -> str:
    if not is_dataclass(method):
        return method if isinstance(method, str) else type(method).__name__
    changed = (
        (part.name, getattr(method, part.name))
        for part in fields(method)
        if getattr(method, part.name) is not part.default
    )
    shown = (
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value.__name__ if isroutine(value) else value}"
        for name, value in changed
    )
    return f"{type(method).__name__}({', '.join(shown)})"
