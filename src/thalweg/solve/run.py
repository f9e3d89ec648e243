"""The two ways to run a method: to its end, or step by step."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from thalweg.arrays import Array
from thalweg.methods.base import Method, State
from thalweg.methods.names import named
from thalweg.problems.base import Problem
from thalweg.solve.auto import choose
from thalweg.solve.loop import Callback, Limits, Run
from thalweg.solve.result import Result


def minimize(
    problem: Problem,
    x0: Array | None = None,
    *,
    method: str | Method = "auto",
    tol: float = 1e-6,
    max_iter: int | None = None,
    max_time: float | None = None,
    callback: Callback | None = None,
    progress: bool = False,
    seed: int | None = 0,
) -> Result:
    """Minimise a function or a problem. `callback` sees each state, and stops the run by returning True."""
    limits = Limits(tol, max_iter, max_time)
    problem, rng = problem.for_run(), np.random.default_rng(seed)
    with problem.resources():
        chosen, x = _plan(problem, x0, method, limits, rng)
        if max_iter is None:
            limits = replace(limits, max_iter=chosen.default_max_iter(problem))
        return Run(problem, x, limits).finish(chosen.states(problem, x, rng), callback, progress)


def iterate(
    problem: Problem, x0: Array | None = None, *, method: str | Method = "auto", seed: int | None = 0
) -> Iterator[State]:
    """The states x_1, x_2, ... of a method. Nothing stops it but the caller, or finding no further step."""
    problem, rng = problem.for_run(), np.random.default_rng(seed)
    chosen, x = _plan(problem, x0, method, Limits(tol=0.0), rng)
    return chosen.states(problem, x, rng)


def _plan(
    problem: Problem, x0: Array | None, method: str | Method, limits: Limits, rng: np.random.Generator
) -> tuple[Method, Array]:
    if method == "auto":
        return choose(problem, x0, limits, rng)
    return named(method), problem.start(x0)
