"""A second look at a run that failed, in case a huge cell was the cause: (12) of docs/certificate.md.

Such a cell's row is soon far out on the flat side of its loss, where it looks separated and hides the rest of its
column. No loss is negative, so the optimum without such rows is a lower bound. It is the optimum with them too if they
are still flat there. And if the other rows hold every coefficient, the data are not separated.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import inf

import numpy as np

from thalweg.core.arrays import Array
from thalweg.core.method import State
from thalweg.core.status import Status, Verdict
from thalweg.linear.block import Block
from thalweg.linear.objective import LinearObjective
from thalweg.linear.proof.bounds import certified
from thalweg.linear.proof.certificate import Certifier
from thalweg.linear.proof.judge import UNRESOLVED
from thalweg.linear.stages.base import Stage
from thalweg.linear.tuning import MAX_UNKNOWNS
from thalweg.losses.base import Loss

Coefficients = tuple[np.ndarray, np.ndarray]

ROUNDS = 6
FLAT = 1e-9  # the share of the objective below which a row seems to play no part


class FlatRows(Stage):
    name = "flat-rows"

    def states(self, start: State) -> Iterator[State]:
        model = self.model
        assert start.known is not None
        best = start
        fun, verdict = start.known
        flat = _Flat(model.loss, FLAT * fun, FLAT * fun / model.n, (model.split(start.x),))
        known = 0
        for _ in range(ROUNDS):
            count, share = model.design.rows.total(flat.count)
            rest = None if count in (0, known) else self._rest(flat, share)
            if rest is None or (verdict.status is Status.SEPARATED and not self._holds_all(rest)):
                break
            known = count
            fit = self.fit(rest, None, self.limits.tol)
            added = model.design.rows.total(flat.loss_bound, *model.split(fit.x), model.design.row_rounding)
            new = share * fit.fun + added
            gap = share * fit.gap + added
            if fit.converged and gap <= self.limits.tol * new < inf:
                yield State(fit.x, known=(new, certified(gap, new)))
                return
            own_gap = fun - share * (fit.fun - fit.gap)
            if fit.converged and own_gap <= self.limits.tol * fun and not len(model.free_columns):
                own_gap += Certifier(model, model.evaluate(best.x)).rounding.objective
                if own_gap <= self.limits.tol * fun:
                    yield State(best.x, known=(fun, certified(own_gap, fun)))
                    return
            if fit.converged and verdict.status is Status.SEPARATED:
                verdict = Verdict(Status.STALLED, UNRESOLVED, verdict.gap)
            if new < fun:  # so the old gap holds for it too
                best = State(fit.x)
                fun = new
            if added <= self.limits.tol * new < inf:
                flat = replace(flat, stalls=(*flat.stalls, model.split(fit.x)))
            else:
                flat = replace(flat, checks=(*flat.checks, model.split(fit.x)))
        if (fun, verdict) != start.known:
            yield State(best.x, known=(fun, verdict))

    def _holds_all(self, rest: LinearObjective) -> bool:
        free = None if self.model.penalty.free.all() else self.model.free_columns
        return rest.design.d < MAX_UNKNOWNS and rest.basis(free).dependences == self.model.basis(free).dependences

    def _rest(self, flat: "_Flat", share: float) -> LinearObjective | None:
        """The model of the other rows, which have that share of the weight. None if they lack a class."""
        model = self.model
        if not share:
            return None
        design = model.design.on_rows(model.design.rows.mapped(partial(flat.others, share=share)))
        try:
            return model.replace(design=design, penalty=model.penalty.scaled(1 / share, 1 / share))
        except ValueError:
            return None


@dataclass(frozen=True)
class _Flat:
    """The rows whose weighted loss was under `loose` where some run stalled, and under `strict` at every check."""

    loss: Loss
    loose: float
    strict: float
    stalls: tuple[Coefficients, ...]
    checks: tuple[Coefficients, ...] = ()

    def rows(self, block: Block) -> Array:
        flat = block.s < 0
        for point in self.stalls:
            flat |= self._weighted_loss(block, block.scores(*point)) <= self.loose
        for point in self.checks:
            flat &= self._weighted_loss(block, block.scores(*point)) <= self.strict
        return flat & (block.s > 0) & (self.loss.flat_side(block.y) != 0)

    def count(self, block: Block) -> tuple[int, float]:
        """Their number, and the weight of the others."""
        xp = block.matrix.xp
        flat = self.rows(block)
        return int(xp.count_nonzero(flat)), float(xp.sum(xp.where(flat, 0.0, block.s)))

    def others(self, block: Block, share: float) -> Block:
        return block.with_weights(block.matrix.xp.where(self.rows(block), 0.0, block.s / share))

    def loss_bound(self, block: Block, w: np.ndarray, b: np.ndarray, rounding: float) -> float:
        """The most that their loss can be at (w, b), however their scores were rounded."""
        xp = block.matrix.xp
        z = block.scores(w, b)
        error = rounding * xp.sqrt(len(w) * block.matrix.row_squares(np.zeros(len(w)), w * w))
        if self.loss.multiclass:  # the worst is for the row's own class to fall, and the others to rise
            error = xp.where(block.y[:, None] == block.matrix.array(np.arange(len(b))), -error, error)
        worst = xp.maximum(self._weighted_loss(block, z + error), self._weighted_loss(block, z - error))
        return float(xp.sum(xp.where(self.rows(block), worst, 0.0)))

    def _weighted_loss(self, block: Block, z: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return block.s * self.loss(z, block.y)[0]
