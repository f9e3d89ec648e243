"""Fits for a sequence of penalties, each started from the one before."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from math import inf
from typing import Any

import numpy as np

from thalweg.core import threads
from thalweg.core.limits import Limits
from thalweg.core.method import State
from thalweg.linear.model import LinearModel
from thalweg.linear.paths.screening import ALL_UP_TO, Fit, tracked
from thalweg.linear.stages.gram import solved_path
from thalweg.linear.tuning import MAX_UNKNOWNS, OVERHEAD, Goal
from thalweg.penalties.elastic_net import ElasticNet

FIT_OVERHEAD = 2 * OVERHEAD  # of each fit on a path, beside its passes
GRAM_ENTRY = 20, 0.1  # the price of an entry of the Gram matrix: once, and for the proof of each fit
LEAST_PART = 24  # strengths for a core of their own, where a pass is too short to share
STEEPNESS = 1.25  # the stronger parts are shorter, since their coefficients move more
ATTEMPTS = 4  # to track a path, each after a strength at which the last one failed
NULL_TOL = 1e-12  # for the fit from which the strongest penalty is found


def follow(model: LinearModel, l1s: np.ndarray, l2s: np.ndarray, limits: Limits) -> Iterator[Fit]:
    """The fit for each pair of strengths, strongest first. `model`'s penalty holds their factor for each column."""
    design = model.design
    one_core = design.compiled and len(design.rows.blocks) == 1 and design.d <= ALL_UP_TO and not model.quadratic
    parts = min(threads.count(), len(l1s) // LEAST_PART) if one_core else 1
    if parts <= 1:
        return _in_turn(model, l1s, l2s, limits)
    cuts = (len(l1s) * (np.arange(1, parts) / parts) ** STEEPNESS).astype(int)
    runs = np.split(np.array([l1s, l2s]), cuts, axis=1)
    with threads.serial_blas():
        return chain(*threads.spread(lambda run: list(_in_turn(model.afresh(), run[0], run[1], limits)), runs))


def _in_turn(model: LinearModel, l1s: np.ndarray, l2s: np.ndarray, limits: Limits) -> Iterator[Fit]:
    x = None
    last = None
    done = 0
    attempts = ATTEMPTS
    with model.resources():
        while done < len(l1s):
            fits = _together(model, x, l1s[done:], l2s[done:], limits) if attempts else ()
            attempts = max(attempts - 1, 0)
            for fit in chain(fits, [None]):
                if done == len(l1s):
                    return
                if fit is None or not fit.converged:
                    own = model.replace(penalty=model.penalty.scaled(l1s[done], l2s[done]), known=last)
                    fit, last = _fit(own, x if fit is None else fit.x, limits)
                x = fit.x
                done += 1
                yield fit


def _together(
    model: LinearModel, x: np.ndarray | None, l1s: np.ndarray, l2s: np.ndarray, limits: Limits
) -> Iterable[Fit]:
    """Fits for the first few strengths, or for all, that share their work. Any that is not proven is a start."""
    if model.smooth or not model.penalty.entrywise or limits.spent(0):
        return ()
    if _gram_pays(model, len(l1s)):
        states = solved_path(model, model.penalty.scaled(l1s, l2s), limits)
        return [
            Fit(s.x, s.known[0], s.known[1].gap, True, 1) if s.known else Fit(s.x, inf, inf, False, 1) for s in states
        ]
    if model.outputs > 1 or not model.design.on_host:
        return ()
    count = np.count_nonzero(l1s)
    return tracked(model, model.constant_start() if x is None else x, l1s[:count], l2s[:count], limits)


def _gram_pays(model: LinearModel, fits: int) -> bool:
    d = model.design.d
    price = model.n * model.costs.gram_row(d) + (GRAM_ENTRY[0] + GRAM_ENTRY[1] * fits) * d * d
    affordable = d <= MAX_UNKNOWNS and price <= fits * (model.costs.iteration + FIT_OVERHEAD)
    return model.quadratic and affordable and bool(model.penalty.l1[:d].all())


def _fit(model: LinearModel, start: np.ndarray | None, limits: Limits) -> tuple[Fit, Any]:
    """Also the last point evaluated, which spares the next fit a pass."""
    goal = Goal(polish=False, proof=limits.time_left() != 0)  # or every later fit would run over
    states: deque[State] = deque(maxlen=1)
    result = model.replace(goal=goal, known=model.known).solve(start, limits, callback=states.append)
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
