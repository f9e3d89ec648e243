"""A start for wide sparse data under an L2 penalty, by dual coordinate ascent (Shalev-Shwartz and Zhang, 2013).

Where rows overlap little, an epoch gains as much as two or three steps of L-BFGS, with none of its work on vectors as
long as the model. But the method needs every coefficient held by a penalty, and is slow if a few columns make most of
each row's norm. So the intercept and such columns are also held to their values of the epoch before: a proximal step,
which their own large curvature makes nearly exact.
"""

from collections.abc import Iterator
from math import inf, sqrt

import numpy as np
from numpy.random import Generator

from thalweg.core import threads
from thalweg.core.arrays import dot
from thalweg.core.limits import Limits
from thalweg.core.method import State
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.proof.certificate import Certifier
from thalweg.linear.proof.schedule import Schedule
from thalweg.linear.stages.base import Stage

ROUNDS = 3  # of epochs, each followed by a look at the gap
MAX_EPOCHS = 150
STUCK = 12, 8  # after so many epochs, the gain must halve in so many
HOLD = 0.004  # the least that holds a coefficient, as a share of its curvature at the start
INTERCEPT_SHARE = 1 / 20  # of a row's norm. The intercept has no penalty, so it is held as loosely as this, if need be
NEAR = 1e-2  # a gap from which L-BFGS is quicker than starting again
MAX_FEEDBACK = 30  # a classifier's mean curvature times a row's pull on its own score, as it ends on text
LEAST_CURVATURE = 1e-6
FINEST = 1e-9  # the share of the objective that steps in float32 can resolve
LONG = 1.4  # the relaxation that hastens the epochs
SHORT = 0.1  # and the one that settles the noise that they leave,
SETTLING = 8  # on one row in this many
GAP_PER_GAIN = 5  # the gap that is usually left, in units of the last epoch's gain


class Dual(Stage):
    name = "dual"

    def states(self, start: State) -> Iterator[State]:
        """Dual steps cannot use a given start, so they are taken only if it is far off, and kept if they beat it."""
        model = self.model
        tol = self.limits.tol
        if self.warm and self._rough_gap(self.point_of(start)) < NEAR:
            return
        ascent = _HeldAscent(model)
        rng = self.rng or np.random.default_rng(0)
        aim = tol
        for _ in range(ROUNDS):
            arrived = ascent.run(max(aim, FINEST), self.limits, rng)
            point = model.evaluate(ascent.x())
            gap = self._rough_gap(point)
            if not (gap < NEAR or point.value < model.value(start.x)):
                return
            yield State(point.x, point=point, estimate=None if gap <= tol else inf)
            if gap <= tol or not arrived or aim <= FINEST:
                return
            aim *= 0.5 * tol / gap

    def _rough_gap(self, point: LinearPoint) -> float:
        """As a share of the objective."""
        if not 0 < point.value < inf:
            return inf
        solved = Schedule(self.model, sqrt(point.totals.slope_squares), self.limits.tol).lean
        return Certifier(self.model, point).unsolved_part(solved) / point.value


def _holding(l2: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    return np.maximum(l2, HOLD * curvature)


def _final_curvature(model: LinearObjective, l2: np.ndarray, squares: np.ndarray) -> float:
    """A guess at the rows' mean curvature at the optimum."""
    block = model.design.whole
    curvature = 1 / model.outputs
    if model.outputs == 1:
        curvature = max(block.s @ model.loss(model.targets.best_constant + 0 * block.y, block.y)[2], LEAST_CURVATURE)
    if model.loss.categorical:  # under a weak penalty wide data are nearly separated, and lose most of it
        for _ in range(2):
            curvature = min(curvature, MAX_FEEDBACK * model.n / np.sum(squares / _holding(l2, curvature * squares)))
    return curvature


class _HeldAscent:
    """Works in columns scaled so that what holds each, penalty and proximal term together, is 1."""

    def __init__(self, model: LinearObjective) -> None:
        from thalweg.data.kernels.narrowing import common_first, narrowed
        from thalweg.linear.stages.dual_steps import DualSteps

        design = model.design
        self.model = model
        self.columns = common_first(design.whole.matrix.X, np.flatnonzero(design.variance))
        l2 = model.penalty.l2[self.columns, 0]
        squares = design.rms[self.columns] ** 2
        curvature = _final_curvature(model, l2, squares)
        holding = _holding(l2, curvature * squares)
        self.factors = holding**-0.5
        self.held = np.flatnonzero(holding > l2)
        self.own_share = (l2 / holding)[self.held].reshape(-1, *[1] * model.loss.multiclass)  # the penalty's
        row_norm = float(np.sum(squares / holding))
        self.looseness = float(np.sum(squares / l2)) / row_norm
        reach = design.intercept * max(1 / (4 * HOLD * curvature), INTERCEPT_SHARE * row_norm)
        X = narrowed([block.matrix for block in design.rows.blocks], self.columns, self.factors, np.float32)
        self.steps = DualSteps(X, design.whole, model.loss, model.targets.best_constant, reach)
        self.center = self.steps.w[self.held]
        self.b_center = model.targets.best_constant
        self.gains: list[float] = []

    def run(self, aim: float, limits: Limits, rng: Generator) -> bool:
        """Take epochs until the gap seems to be that share of the objective. False if they end for another reason."""
        rows = np.flatnonzero(self.model.design.whole.s)
        arrived = False
        while not (arrived or limits.spent(len(self.gains)) or self._hopeless()):
            threads.stop_if_abandoned()
            if self.gains:
                self._recenter()
            rng.shuffle(rows)
            loss, gain = self._visit(rows, LONG)
            self.gains.append(gain)
            arrived = self._likely_gap(loss, gain) <= aim
        self._visit(rows[: len(rows) // SETTLING], SHORT)
        return arrived

    def _visit(self, rows: np.ndarray, relaxation: float) -> tuple[float, float]:
        self.model.ifo_calls += len(rows)
        return self.steps.visit(rows, relaxation)

    def _hopeless(self) -> bool:
        gains = self.gains
        slow = len(gains) > STUCK[0] and gains[-1] > 0.5 * gains[-1 - STUCK[1]]
        return slow or len(gains) >= MAX_EPOCHS or not sum(gains) < inf

    def _proximal_gradient(self) -> np.ndarray:
        return (1 - self.own_share) * (self.steps.w[self.held] - self.center)

    def _recenter(self) -> None:
        steps = self.steps
        pull = self._proximal_gradient()
        self.center = steps.w[self.held]
        steps.w[self.held] += pull
        moved = steps.b - self.b_center
        self.b_center = steps.b
        steps.b = steps.b + moved

    def _likely_gap(self, loss: float, gain: float) -> float:
        """A guess at what the proof would give, after an epoch with this loss and gain."""
        w = self.steps.w
        pull = self._proximal_gradient()
        penalty = 0.5 * (dot(w, w) - dot(w[self.held], (1 - self.own_share) * w[self.held]))
        gap = GAP_PER_GAIN * self.looseness * gain + 0.5 * dot(pull, pull / self.own_share)
        return gap / (loss + max(penalty, 1e-300))

    def x(self) -> np.ndarray:
        x = np.zeros(self.model.shape)
        x[self.columns] = (self.steps.coefficients().T * self.factors).T
        x[self.model.design.d :] = self.steps.b
        return x
