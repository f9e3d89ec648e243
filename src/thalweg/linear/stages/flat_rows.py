"""Fits in which a few rows with huge values would swamp the others.

Each is done on tamer data with the same optimum. `solve(model, x0)` fits such a stand-in.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from thalweg.core.arrays import Array, like, namespace
from thalweg.core.result import Result
from thalweg.core.status import Status
from thalweg.data.matrix import Block
from thalweg.linear.design import Design
from thalweg.linear.model import LinearModel
from thalweg.linear.proof.stopping import UNRESOLVED, certified
from thalweg.linear.residuals import centre_and_scale
from thalweg.losses.base import Loss

Solve = Callable[[LinearModel, np.ndarray | None], Result]
Coefficients = tuple[np.ndarray, np.ndarray]

ROUNDS = 6
FAR = 30  # times the residuals' scale, or the threshold: beyond this a target is moved in
FLAT = 1e-9  # the share of the objective below which a row seems to play no part


def winsorised_start(model: LinearModel, x0: np.ndarray | None, solve: Solve) -> np.ndarray | None:
    """Huber's optimum, if far targets make up most of the objective, so that no tolerance on that would find it.

    Beyond the threshold a row's slope is constant, so its target can be moved in without moving the optimum.
    """
    x = model.prox(np.zeros(model.shape), 0.0) if x0 is None else x0.copy()
    if x0 is None:
        x[model.design.d :] += centre_and_scale(model, x)[0]
    model.handed_on = model.evaluate(x)
    if model.handed_on.value <= FAR / 3 * model.loss.shape**2:
        return x0
    widening, scale = 1.0, max(centre_and_scale(model, x)[1], model.loss.shape)
    for _ in range(ROUNDS):
        reach = widening * FAR * scale
        rows = model.design.rows.mapped(_moved_in, *model.split(x), reach)
        tame = LinearModel.of(model.design.with_rows(rows), model.loss, model.penalty, 1)
        tame.total_weight = model.total_weight
        before, x = x, solve(tame, x).x
        if model.design.rows.total(_reached, model.split(before), model.split(x), reach, model.loss.shape):
            widening *= 1000
            continue
        scale = max(centre_and_scale(model, x)[1], model.loss.shape)
        if FAR * scale * widening > reach / 3:
            break
    return x


def _moved_in(block: Block, w: np.ndarray, b: np.ndarray, reach: float) -> Block:
    xp, z = namespace(block.s), block.scores(w, b)
    return block.with_targets(xp.minimum(xp.maximum(block.y, z - reach), z + reach))


def _reached(block: Block, before: Coefficients, after: Coefficients, reach: float, threshold: float) -> int:
    """How many of the moved targets the fit has come near to, or passed."""
    xp, moved = namespace(block.s), _moved_in(block, *before, reach).y
    beyond = xp.sign(block.y - moved) * (moved - block.scores(*after))
    return int(xp.count_nonzero((moved != block.y) & (beyond <= threshold) & (block.s > 0)))


def without_flat_rows(model: LinearModel, result: Result, tol: float, solve: Solve) -> Result:
    """A second look at a run that failed, in case a huge cell was the cause.

    Such a cell's row is soon far out on the flat side of its loss, where it looks separated and hides the rest of
    its column. No loss is negative, so the optimum without such rows is a lower bound. It is the optimum with them too
    if they are still flat there. And if the other rows hold every coefficient, the data are not separated.
    """
    rule, known = _Flat(model.loss, FLAT * result.fun, FLAT * result.fun / model.n, [model.split(result.x)], []), 0
    for _ in range(ROUNDS):
        count, share = model.design.rows.total(rule.count)
        if count in (0, known) or not (rest := _rest(model, rule, share)):
            break
        if result.status is Status.SEPARATED and (rest.rank is None or rest.rank != model.rank):
            break
        fit, known = solve(rest, None), count
        added = model.design.rows.total(rule.loss_bound, *model.split(fit.x), model.design.row_rounding)
        fun, gap = share * fit.fun + added, share * fit.gap + added
        if fit.converged and gap <= tol * fun < inf:
            return replace(result, x=fit.x, fun=fun, status=Status.CERTIFIED, message=certified(gap, fun), gap=gap)
        if fit.converged and result.status is Status.SEPARATED:
            result = replace(result, status=Status.STALLED, message=UNRESOLVED)
        if fun < result.fun:  # so the old gap holds for it too
            result = replace(result, x=fit.x, fun=fun, gap=min(gap, result.gap))
        if added <= tol * fun < inf:
            rule = replace(rule, stalls=[*rule.stalls, model.split(fit.x)])
        else:
            rule = replace(rule, checks=[*rule.checks, model.split(fit.x)])
    return result


def _rest(model: LinearModel, rule: "_Flat", share: float) -> LinearModel | None:
    """The model of the other rows, which have that share of the weight. None if they lack a class."""
    if not share:
        return None
    design = Design(model.design.rows.mapped(rule.others, share), model.intercept, None, model.design.precision)
    penalty = replace(model.penalty, l1=model.penalty.l1 / share, l2=model.penalty.l2 / share)
    try:
        rest = LinearModel.of(design, model.loss, penalty, model.outputs)
    except ValueError:
        return None
    rest.total_weight = model.total_weight
    return rest


@dataclass(frozen=True)
class _Flat:
    """The rows whose weighted loss was under `loose` where some run stalled, and under `strict` at every check."""

    loss: Loss
    loose: float
    strict: float
    stalls: Sequence[Coefficients]
    checks: Sequence[Coefficients]

    def rows(self, block: Block) -> Array:
        flat = block.s < 0
        for point in self.stalls:
            flat |= self._weighted_loss(block, block.scores(*point)) <= self.loose
        for point in self.checks:
            flat &= self._weighted_loss(block, block.scores(*point)) <= self.strict
        if self.loss.targets == "nonnegative":
            flat &= block.y == 0
        return flat & (block.s > 0)

    def count(self, block: Block) -> tuple[int, float]:
        """Their number, and the weight of the others."""
        xp, flat = namespace(block.s), self.rows(block)
        return int(xp.count_nonzero(flat)), float(xp.sum(xp.where(flat, 0.0, block.s)))

    def others(self, block: Block, share: float) -> Block:
        return block.with_weights(namespace(block.s).where(self.rows(block), 0.0, block.s / share))

    def loss_bound(self, block: Block, w: np.ndarray, b: np.ndarray, rounding: float) -> float:
        """The most that their loss can be at (w, b), however their scores were rounded."""
        xp, z = namespace(block.s), block.scores(w, b)
        error = rounding * xp.sqrt(len(w) * block.row_squares(np.zeros(len(w)), w * w))
        if z.ndim == 2:  # the worst is for the row's own class to fall, and the others to rise
            error = xp.where(block.y[:, None] == like(np.arange(len(b)), block.s), -error, error)
        worst = xp.maximum(self._weighted_loss(block, z + error), self._weighted_loss(block, z - error))
        return float(xp.sum(xp.where(self.rows(block), worst, 0.0)))

    def _weighted_loss(self, block: Block, z: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return block.s * self.loss(z, block.y)[0]
