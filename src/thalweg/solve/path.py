"""Fits for a sequence of penalties, each started from the one before."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thalweg.linalg import quadratic_program
from thalweg.problems.linear.certificate import Certifier
from thalweg.problems.linear.costs import OVERHEAD
from thalweg.problems.linear.model import LinearModel
from thalweg.solve.loop import Limits
from thalweg.solve.run import minimize
from thalweg.terms.penalty import Penalty


class Stage(NamedTuple):
    x: np.ndarray
    objective: float
    gap: float
    converged: bool
    n_iter: int


def follow(model: LinearModel, l1s: Sequence[float], l2s: Sequence[float], limits: Limits) -> Iterator[Stage]:
    """The fit for each pair of strengths. `model`'s own penalty holds the factor on them for each column."""

    def penalty(l1: float | np.ndarray, l2: float | np.ndarray) -> Penalty:
        return replace(model.penalty, l1=l1 * model.penalty.l1, l2=l2 * model.penalty.l2)

    with model.resources():
        direct = (
            _from_gram(model, penalty, np.asarray(l1s), np.asarray(l2s), limits)
            if _gram_serves(model, len(l1s))
            else []
        )
    previous = None
    for k, (l1, l2) in enumerate(zip(l1s, l2s, strict=True)):
        if k < len(direct) and direct[k].converged:
            stage = direct[k]
        else:
            start = direct[k].x if k < len(direct) else previous
            stage = _fit(model.with_penalty(penalty(l1, l2)), start, limits)
        previous = stage.x
        yield stage


def _fit(model: LinearModel, start: np.ndarray | None, limits: Limits) -> Stage:
    model.may_polish, model.layout = False, None
    left = None if limits.max_time is None else max(0.0, limits.max_time - limits.elapsed())
    result = minimize(model, start, tol=limits.tol, max_iter=limits.max_iter, max_time=left)
    return Stage(result.x, result.fun, result.gap, result.converged, result.n_iter)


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
        x = _fit(
            model.with_penalty(Penalty(0 * factor, 0 * factor, lower, upper)),
            None,
            replace(limits, tol=1e-12),
        ).x
    unpenalised = replace(model.penalty, l1=0 * factor, l2=0 * factor)
    pull = np.abs(unpenalised.residual(model.table(x), model.table(model.with_penalty(unpenalised).grad(x))))
    return float(np.max(np.divide(pull, factor, out=np.zeros(pull.shape), where=factor > 0)))


def _gram_serves(model: LinearModel, stages: int) -> bool:
    """With a squared loss and few columns, one Gram matrix stands for the data all along the path."""
    d = model.design.d
    affordable = model.costs.hessian(d) <= stages * model.costs.iteration + 100 * OVERHEAD
    return model.loss.quadratic and d < model.n and affordable and bool(model.penalty.l1[:d].all())


def _from_gram(
    model: LinearModel, penalty: Callable[..., Penalty], l1s: np.ndarray, l2s: np.ndarray, limits: Limits
) -> list[Stage]:
    """Solve every stage on the Gram matrix of the centred columns, then prove them all at once."""
    design, d, null = model.design, model.design.d, model.with_penalty(penalty(0.0, 0.0))
    origin = np.append(np.zeros(d), model.targets.best_constant)[: model.shape[0]]
    point, gram = null.observe(origin), design.gram(design.select(None))
    spread = np.sqrt(gram.diagonal()[:d])
    if model.intercept:
        gram = gram[:d, :d] - np.outer(gram[:d, d], gram[:d, d])
    slope = point.grad[:d] - design.center * point.grad[-1] * model.intercept
    stages = penalty(l1s, l2s)[:d]  # a column for each stage
    W, w, H = (
        np.empty((d, len(l1s))),
        np.clip(0.0, stages.lower, stages.upper)[:, 0],
        gram + np.diag(1.0 * (spread == 0)),
    )
    bounds = stages.lower[:, 0].copy(), stages.upper[:, 0].copy()
    for k, (l1, l2) in enumerate(zip(stages.l1.T.copy(), stages.l2.T, strict=True)):
        if not limits.spent(0):
            w = quadratic_program.solve(H + np.diag(l2), slope + gram @ w + l2 * w, w, l1, *bounds)
        W[:, k] = w

    moved = gram @ W
    grad = slope[:, None] + moved + stages.l2 * W
    objective = (
        point.value + slope @ W + np.sum(W * (moved + stages.l2 * W) / 2 + stages.l1 * np.abs(W), axis=0)
    )
    # The Gram matrix and the slope carry the rounding of sums down the columns, and the scores their own.
    base = Certifier(null, point)  # type: ignore[arg-type]
    size, rounding = (
        spread @ np.abs(W) + np.sqrt(2 * point.value),
        2 * design.column_rounding + design.row_rounding,
    )
    scores = base.score_error + design.row_rounding * (design.rms @ np.abs(W))
    error = (
        np.outer(spread, rounding * size + base.score_error)
        + 2 * base.gradient_error * design.varying_rms[:, None]
    )
    gain = np.maximum(stages.gain(W, grad - error), stages.gain(W, grad + error)).sum(axis=0)
    share = stages.feasible_shares(grad - error, grad + error)
    allowance = (
        base.allowance + np.sum(error * np.abs(W), axis=0) + rounding * size**2 + (size + scores) * scores
    )
    gaps = np.maximum((1 - share) * objective + share * gain, 0.0) + allowance
    X = np.vstack([W, origin[-1] - design.center @ W])[: model.shape[0]].T.copy()
    return [
        Stage(*each, 1)
        for each in zip(
            X, objective.tolist(), gaps.tolist(), (gaps <= limits.tol * objective).tolist(), strict=True
        )
    ]
