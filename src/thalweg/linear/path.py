"""Fits for a sequence of penalties, each started from the one before."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.loop import Limits
from thalweg.core.method import State
from thalweg.functions.minimize import minimize
from thalweg.linear.model import LinearModel
from thalweg.linear.stages.gram import gram_serves, solve_on_gram
from thalweg.penalties.elastic_net import Penalty


class Stage(NamedTuple):
    x: np.ndarray
    objective: float
    gap: float
    converged: bool
    n_iter: int


def follow(model: LinearModel, l1s: np.ndarray, l2s: np.ndarray, limits: Limits) -> Iterator[Stage]:
    """The fit for each pair of strengths. `model`'s own penalty holds the factor on them for each column."""

    def penalty(l1: float | np.ndarray, l2: float | np.ndarray) -> Penalty:
        return replace(model.penalty, l1=l1 * model.penalty.l1, l2=l2 * model.penalty.l2)

    known, x, last = [], None, model.handed_on
    if gram_serves(model, len(l1s)):
        with model.resources():
            known = solve_on_gram(model, penalty(l1s, l2s), limits)
    for k, (l1, l2) in enumerate(zip(l1s, l2s, strict=True)):
        if known:
            x, objective, gap = known[k]
            if gap <= limits.tol * objective:
                yield Stage(x, objective, gap, True, 1)
                continue
        stage, last = _fit(model.with_penalty(penalty(l1, l2)), x, limits, last)
        x = stage.x
        yield stage


def _fit(model: LinearModel, start: np.ndarray | None, limits: Limits, last: Any = None) -> tuple[Stage, Any]:
    """Also the last point evaluated, which spares the next stage a pass."""
    model.may_polish, model.layout, model.handed_on = False, None, last
    left = None if limits.max_time is None else max(0.0, limits.max_time - limits.elapsed())
    model.needs_proof = left != 0  # or every later stage would run over
    states: deque[State] = deque(maxlen=1)
    result = minimize(model, start, tol=limits.tol, max_iter=limits.max_iter, max_time=left, callback=states.append)
    return Stage(result.x, result.fun, result.gap, result.converged, result.n_iter), states[0].point if states else last


def strongest_l1(model: LinearModel, limits: Limits) -> float:
    """The least strength at which every coefficient with an L1 factor in `model`'s penalty is zero."""
    factor, x = model.penalty.l1, model.constant_start()
    if not factor.any():
        raise ValueError("A path needs at least one penalised column.")
    if not factor[: model.design.d].all() or model.offset_size or model.loss.kinked:
        lower, upper = (
            np.where(factor > 0, np.clip(0.0, model.penalty.lower, model.penalty.upper), bound)
            for bound in (model.penalty.lower, model.penalty.upper)
        )
        x = _fit(model.with_penalty(Penalty(0 * factor, 0 * factor, lower, upper)), None, replace(limits, tol=1e-12))[
            0
        ].x
    unpenalised = replace(model.penalty, l1=0 * factor, l2=0 * factor)
    model.handed_on = model.with_penalty(unpenalised).evaluate(x)  # a path starts here
    pull = np.abs(unpenalised.residual(model.table(x), model.table(model.handed_on.grad)))
    return float(np.max(np.divide(pull, factor, out=np.zeros(pull.shape), where=factor > 0)))
