"""A start for wide sparse data under an L2 penalty, by dual coordinate ascent (Shalev-Shwartz and Zhang).

Where rows overlap little, an epoch gains as much as two or three steps of L-BFGS, with none of its work on vectors
as long as the model. But the method needs every coefficient held by a penalty, and is slow if a few columns make
most of each row's norm. So the intercept and such columns are also held to their values of the epoch before: a
proximal step, which their own large curvature makes nearly exact.
"""

from math import inf

import numpy as np
from numpy.random import Generator

from thalweg.core import threads
from thalweg.core.arrays import dot
from thalweg.core.loop import Limits
from thalweg.linear.objective import LinearObjective
from thalweg.linear.proof.certificate import Certifier
from thalweg.linear.proof.schedule import Schedule

MAX_EPOCHS = 150
HOLD = 0.004  # the least that holds a coefficient, as a share of its curvature at the start
NEAR = 1e-2  # a gap from which L-BFGS is quicker than starting again
MAX_REACH = 30  # a classifier's mean curvature times a row's pull on its own score, as it ends on text
FINEST = 1e-9  # the share of the objective that steps in float32 can resolve
LONG, SHORT = 1.4, 0.1  # relaxations: one hastens the epochs, and the other settles the noise that they leave


def suits_dual(model: LinearObjective) -> bool:
    design, costs = model.design, model.costs
    if not (costs.wide and model.smooth) or len(model.free_columns) or design.shift.any() or len(design.stiff):
        return False
    if not design.variance.any():
        return False
    # If no row can move its own score much, L-BFGS needs very few passes, and they use every core.
    reach = model.loss.max_curvature * (design.rms**2 @ (1 / model.penalty.l2[: design.d, 0])) / design.n
    return bool(reach > 0.3 or costs.vectors > 0.5 * costs.iteration)


def dual_start(model: LinearObjective, x0: np.ndarray | None, limits: Limits, rng: Generator) -> np.ndarray:
    """Dual steps cannot use a given start, so they are taken only if it is far off, and kept only if they beat it."""
    if x0 is not None and _rough_gap(model, x0, limits) < NEAR:
        return x0
    ascent, aim = _HeldAscent(model), limits.tol
    for _ in range(3):
        arrived, x = ascent.run(max(aim, FINEST), limits, rng), ascent.x()
        gap = _rough_gap(model, x, limits)
        model.start_may_do = gap <= limits.tol
        if model.start_may_do or not arrived or not aim > FINEST:
            break
        aim *= 0.5 * limits.tol / gap
    x0 = model.constant_start() if x0 is None else x0
    return x if gap < NEAR or model.evaluate(x).value < model.value(x0) else x0


def _rough_gap(model: LinearObjective, x: np.ndarray, limits: Limits) -> float:
    """As a share of the objective. The run that follows is spared the pass."""
    model.handed_on = point = model.evaluate(x)
    if not 0 < point.value < inf:
        return inf
    solved = Schedule(model, point.totals.slope_squares**0.5, limits.tol).lean
    return Certifier(model, point).unsolved_part(solved) / point.value


def _holding(l2: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    return np.maximum(l2, HOLD * curvature)


class _HeldAscent:
    """Works in columns scaled so that what holds each, penalty and proximal term together, is 1."""

    def __init__(self, model: LinearObjective) -> None:
        from thalweg.data.kernels.narrowing import common_first, narrowed
        from thalweg.linear.stages.dual_steps import DualSteps

        design, (y, s, offset) = model.design, model.design.rows.columns()
        self.model, self.columns = model, common_first(design.rows.matrix(), np.flatnonzero(design.variance))
        b = model.split(model.constant_start())[1]
        l2, squares = model.penalty.l2[self.columns, 0], design.rms[self.columns] ** 2
        curvature = 1 / model.outputs if model.outputs > 1 else max(s @ model.loss(b + 0 * y, y)[2], 1e-6)
        if model.loss.targets in ("binary", "classes"):
            # Under a weak penalty wide data are nearly separated, and end with far less curvature than at first.
            for _ in range(2):
                curvature = min(curvature, MAX_REACH * model.n / np.sum(squares / _holding(l2, curvature * squares)))
        holding = _holding(l2, curvature * squares)
        self.factors, self.held = holding**-0.5, np.flatnonzero(holding > l2)
        self.own_share = (l2 / holding)[self.held].reshape(-1, *[1] * (model.outputs > 1))  # the penalty's
        row_norm = float(np.sum(squares / holding))
        self.looseness = float(np.sum(squares / l2)) / row_norm
        # The intercept has no penalty to hold it, so it is held more loosely: as a twentieth of a row, if need be.
        reach = design.intercept * max(1 / (4 * HOLD * curvature), row_norm / 20)
        X = narrowed(design.rows, self.columns, self.factors, np.float32)
        self.steps = DualSteps(X, y, s, offset, model.loss, b, reach)
        self.center, self.b_center = self.steps.w[self.held], b
        self.gains: list[float] = []

    def run(self, aim: float, limits: Limits, rng: Generator) -> bool:
        """Take epochs until the gap seems to be that share of the objective. False if they end for another reason."""
        rows, gains, arrived = np.flatnonzero(self.steps.s), self.gains, False
        while not (arrived or limits.spent(len(gains)) or self._hopeless()):
            threads.stop_if_abandoned()
            if gains:
                self._recenter()
            rng.shuffle(rows)
            loss, gain = self.steps.visit(rows, LONG)
            gains.append(gain)
            arrived = self._likely_gap(loss, gain) <= aim
        self.steps.visit(rows[: len(rows) // 8], SHORT)
        return arrived

    def _hopeless(self) -> bool:
        gains = self.gains
        slow = len(gains) > 12 and gains[-1] > 0.5 * gains[-9]
        return slow or len(gains) >= MAX_EPOCHS or not sum(gains) < inf

    def _pull(self) -> np.ndarray:
        """Of the proximal term."""
        return (1 - self.own_share) * (self.steps.w[self.held] - self.center)

    def _recenter(self) -> None:
        steps, pull = self.steps, self._pull()
        self.center = steps.w[self.held]
        steps.w[self.held] += pull
        self.b_center, steps.b = steps.b, 2 * steps.b - self.b_center

    def _likely_gap(self, loss: float, gain: float) -> float:
        """A guess at what the proof would give, after an epoch with this loss and gain."""
        w, pull = self.steps.w, self._pull()
        penalty = 0.5 * (dot(w, w) - dot(w[self.held], (1 - self.own_share) * w[self.held]))
        return (5 * self.looseness * gain + 0.5 * dot(pull, pull / self.own_share)) / (loss + max(penalty, 1e-300))

    def x(self) -> np.ndarray:
        x = np.zeros(self.model.shape)
        x[self.columns] = (self.steps.coefficients().T * self.factors).T
        x[self.model.design.d :] = self.steps.b
        return x
