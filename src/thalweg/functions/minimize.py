"""The two ways to run a method: to its end, or step by step."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import isfinite
from typing import Any

import numpy as np

from thalweg.core.arrays import Array
from thalweg.core.limits import Limits
from thalweg.core.loop import MESSAGES, Callback, Run
from thalweg.core.method import Method, State
from thalweg.core.problem import Problem
from thalweg.core.result import Result
from thalweg.core.status import Status
from thalweg.functions.auto.hybrid import Hybrid
from thalweg.functions.constraints import Constrained
from thalweg.functions.function import Function
from thalweg.functions.variables import ParameterTree, is_structured

Objective = Problem | Callable[[Any], Any]
Projection = Callable[[Array], Array]


def minimize(
    problem: Objective,
    x0: Any = None,
    *,
    grad: Callable[[Any], Any] | bool | None = None,
    method: str | Method = "auto",
    bounds: Any = None,
    domain: Projection | None = None,
    tol: float = 1e-6,
    max_iter: int | None = None,
    max_time: float | None = None,
    callback: Callback | None = None,
    progress: bool = False,
    seed: int | None = 0,
) -> Result:
    """Minimise a function or a problem. `callback` sees each state, and stops the run by returning True.

    x0 is an array of any shape, a dict of arrays, or a torch.nn.Module. `bounds` are (low, high) pairs,
    and `domain` is `Ball(...)`, `Simplex(...)` or any function that projects onto a convex set.
    """
    limits = Limits(tol, max_iter, max_time)
    rng = np.random.default_rng(seed)
    posed, x0, layout = pose(problem, x0, grad, bounds, domain)
    run = posed.for_run()
    watch = (lambda state: callback(_as_given(state, layout))) if layout and callback else callback
    with run.resources():
        chosen, x = _chosen(run, x0, method, limits)
        if max_iter is None:
            limits = Limits(tol, chosen.default_max_iter(run), max_time, limits.began)
        result = Run(run, chosen, x, limits, rng).finish(watch, progress)
        if result.status in (Status.DIVERGED, Status.MAX_ITER) and (advice := chosen.advice(run)):
            result = replace(result, status=Status.DIVERGED, message=advice)
    return replace(result, x=layout.unflatten(result.x)) if layout else result


def iterate(
    problem: Objective,
    x0: Any = None,
    *,
    grad: Callable[[Any], Any] | bool | None = None,
    method: str | Method = "auto",
    bounds: Any = None,
    domain: Projection | None = None,
    seed: int | None = 0,
) -> Iterator[State]:
    """The states x_1, x_2, ... of a method. Nothing stops it but the caller, or finding no further step."""
    posed, x0, layout = pose(problem, x0, grad, bounds, domain)
    run = posed.for_run()
    rng = np.random.default_rng(seed)
    chosen, x = _chosen(run, x0, method, Limits(tol=0.0))
    with np.errstate(all="ignore"):
        if not isfinite(run.observe(x).value):
            raise ValueError(MESSAGES[Status.NOT_FINITE])
    step = np.errstate(all="ignore")(next)
    states = chosen.states(run, x, rng)
    return (_as_given(state, layout) for state in iter(lambda: step(states, None), None))


def pose(
    problem: Objective, x0: Any = None, grad: Any = None, bounds: Any = None, domain: Projection | None = None
) -> tuple[Problem, Array | None, ParameterTree | None]:
    """What the user passed as a problem and a start, with the layout of an x0 made of several arrays."""
    x0 = list(x0) if isinstance(x0, Iterator) else x0
    layout = ParameterTree(x0) if is_structured(x0) else None
    if isinstance(problem, Problem):
        if grad is not None or layout:
            raise ValueError("A problem has its own gradient and takes one array as x0. Pass a plain function.")
    elif layout:
        problem = Function(layout.objective(problem), layout.gradient(grad) if callable(grad) else grad)
        x0 = layout.start
    else:
        problem = Function(problem, grad)
    if bounds is not None or domain is not None:
        problem = Constrained(problem, bounds, domain)
    return problem, x0, layout or problem.layout


def _as_given(state: State, layout: ParameterTree | None) -> State:
    if layout is None:
        return state
    momentum = None if state.momentum is None else layout.unflatten(state.momentum)
    return replace(state, x=layout.unflatten(state.x), momentum=momentum)


def _chosen(problem: Problem, x0: Array | None, method: str | Method, limits: Limits) -> tuple[Method, Array]:
    if isinstance(method, str) and method.lower() == "auto":
        return problem.default_method(x0, limits) or (Hybrid(), problem.start(x0))
    from thalweg.methods.names import named  # it loads every method, which "auto" has no need of

    return named(method), problem.start(x0)
