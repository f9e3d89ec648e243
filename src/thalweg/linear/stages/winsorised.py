"""A start for a loss with linear tails, where far targets may make up most of the objective.

No tolerance on the objective would then find the optimum. But in a tail a row's slope is constant, so its target can be
moved in without moving the optimum.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from thalweg.core.method import State
from thalweg.linear.block import Block
from thalweg.linear.residuals import centre_and_scale
from thalweg.linear.stages.base import Stage

Coefficients = tuple[np.ndarray, np.ndarray]

ROUNDS = 6
FAR = 30  # times the residuals' scale, or the threshold: beyond this a target is moved in
TAME = 10  # times the threshold squared: an objective up to which far targets do no harm
WIDENING = 1000  # of the reach, if the fit follows a moved target


class Winsorised(Stage):
    name = "winsorised"

    def states(self, start: State) -> Iterator[State]:
        model = self.model
        threshold = model.loss.tail_slope
        x = start.x.copy()
        if not self.warm:
            x[model.design.d :] = 0.0  # the mean may be so far off that the residuals about it have lost y
            x[model.design.d :] = centre_and_scale(model, x)[0]
        state = self.result(x)
        if self.point_of(state).value > TAME * threshold**2:
            state = self.result(self._fitted(x, threshold))
        elif self.warm:
            return
        yield state

    def _fitted(self, x: np.ndarray, threshold: float) -> np.ndarray:
        model = self.model
        widening = 1.0
        reach = FAR * max(centre_and_scale(model, x)[1], threshold)
        for _ in range(ROUNDS):
            before = model.split(x)
            rows = model.design.rows.mapped(partial(_moved_in, at=before, reach=reach))
            x = self.fit(model.replace(design=model.design.with_rows(rows)), x, self.limits.tol).x
            followed = model.design.rows.total(_followed, before, model.split(x), reach, threshold)
            widening *= WIDENING if followed else 1
            last = reach
            reach = widening * FAR * max(centre_and_scale(model, x)[1], threshold)
            if not followed and reach > last / 3:
                break
        return x


def _moved_in(block: Block, at: Coefficients, reach: float) -> Block:
    xp = block.matrix.xp
    z = block.scores(*at)
    return block.with_targets(xp.minimum(xp.maximum(block.y, z - reach), z + reach))


def _followed(block: Block, before: Coefficients, after: Coefficients, reach: float, threshold: float) -> int:
    """How many of the moved targets the fit has come near to, or passed."""
    xp = block.matrix.xp
    moved = _moved_in(block, before, reach).y
    beyond = xp.sign(block.y - moved) * (moved - block.scores(*after))
    return int(xp.count_nonzero((moved != block.y) & (beyond <= threshold) & (block.s > 0)))
