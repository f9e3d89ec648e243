"""Fits for a sequence of penalties, each started from the one before."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.limits import Limits
from thalweg.core.method import State
from thalweg.functions.minimize import minimize
from thalweg.linear.model import LinearModel
from thalweg.linear.stages.gram import solved_path
from thalweg.linear.tuning import MAX_UNKNOWNS, OVERHEAD, Goal
from thalweg.penalties.elastic_net import ElasticNet

FIT_OVERHEAD = 15 * OVERHEAD  # of each fit on a path, beside its passes
GRAM_ENTRY = 10, 0.1  # the price of an entry of the Gram matrix: once, and for the proof of each fit
NULL_TOL = 1e-12  # for the fit from which the strongest penalty is found


class Fit(NamedTuple):
    x: np.ndarray
    objective: float
    gap: float
    converged: bool
    n_iter: int


def follow(model: LinearModel, l1s: np.ndarray, l2s: np.ndarray, limits: Limits) -> Iterator[Fit]:
    """The fit for each pair of strengths. `model`'s own penalty holds the factor on them for each column."""
    states: list[State] = []
    if isinstance(model.penalty, ElasticNet) and _gram_pays(model, len(l1s)):
        with model.resources():
            states = solved_path(model, model.penalty.scaled(l1s, l2s), limits)
    x = None
    last = None
    for k, (l1, l2) in enumerate(zip(l1s, l2s, strict=True)):
        x = states[k].x if states else x
        if states and (known := states[k].known):
            yield Fit(states[k].x, known[0], known[1].gap, True, 1)
            continue
        fit, last = _fit(model.replace(penalty=model.penalty.scaled(l1, l2), known=last), x, limits)
        x = fit.x
        yield fit


def _gram_pays(model: LinearModel, fits: int) -> bool:
    d = model.design.d
    price = model.n * model.costs.gram_row(d) + (GRAM_ENTRY[0] + GRAM_ENTRY[1] * fits) * d * d
    affordable = d <= MAX_UNKNOWNS and price <= fits * (model.costs.iteration + FIT_OVERHEAD)
    return model.quadratic and affordable and bool(model.penalty.l1[:d].all())


def _fit(model: LinearModel, start: np.ndarray | None, limits: Limits) -> tuple[Fit, Any]:
    """Also the last point evaluated, which spares the next fit a pass."""
    left = limits.time_left()
    goal = Goal(polish=False, proof=left != 0)  # or every later fit would run over
    states: deque[State] = deque(maxlen=1)
    model = model.replace(goal=goal, known=model.known)
    result = minimize(model, start, tol=limits.tol, max_iter=limits.max_iter, max_time=left, callback=states.append)
    fit = Fit(result.x, result.fun, result.gap, result.converged, result.n_iter)
    return fit, states[0].point if states else model.known


def strongest_l1(model: LinearModel, limits: Limits) -> float:
    """The least strength at which every coefficient in the norm of `model`'s penalty is zero."""
    penalty = model.penalty
    in_norm = penalty.l1 > 0
    if not in_norm.any():
        raise ValueError("A path needs at least one penalised column.")
    x = model.constant_start()
    if not in_norm[: model.design.d].all() or model.targets.offset_size or model.loss.piecewise:
        zero = penalty.prox(0 * penalty.l1, 0.0)
        lower, upper = (np.where(in_norm, zero, bound) for bound in (penalty.lower, penalty.upper))
        held = model.replace(penalty=ElasticNet(0 * zero, 0 * zero, lower, upper))
        x = _fit(held, None, replace(limits, tol=NULL_TOL))[0].x
    unpenalised = penalty.scaled(0.0, 0.0)
    point = model.replace(penalty=unpenalised).evaluate(x)
    pull = np.abs(unpenalised.residual(model.table(x), model.table(point.grad)))
    return float(np.max(np.divide(pull, penalty.l1, out=np.zeros(pull.shape), where=in_norm)))
