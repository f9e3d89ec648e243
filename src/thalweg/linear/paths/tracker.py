"""The minimiser as the penalty weakens, by proximal Newton steps that keep their Hessian and its factor.

What an old Hessian misses is a linear term, which each pass measures. Along a path that term changes smoothly, even
where coefficients join or leave, so it is extrapolated. The quadratic program then places the kinks exactly.
"""

from itertools import starmap, takewhile
from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np

from thalweg.core.arrays import TINY
from thalweg.core.limits import Limits
from thalweg.data.centring import centred_gradient, to_centred, to_raw
from thalweg.linalg.anderson import Anderson
from thalweg.linalg.quadratic_program import Program
from thalweg.linear import passes
from thalweg.linear.block import Block
from thalweg.linear.hessian.positive import FLOOR, positive_hessian
from thalweg.linear.objective import LinearObjective
from thalweg.linear.proof.bounds import MAX_CHANGE
from thalweg.linear.proof.lean import Sums, pearson_sums

MOST_STEPS = 20  # at one strength
OVERSHOOT = 2  # times the objective before the first step: a loss at which a fit with a line search takes over
SPARE = 0.85  # of the tolerance, since the estimate of the gap is rough
SLOW = 0.4  # the ratio of successive misfits at which a Hessian is renewed whatever it costs
EVEN = 0.05  # the share by which the strengths' logarithms may be unevenly spaced, to be extrapolated along
LONGEST = 0.3  # and the longest such step
EXTRAPOLATIONS = (), (1,), (2, -1), (3, -3, 1)  # the next difference from the latest ones, by polynomials
ORDER = len(EXTRAPOLATIONS) - 1
USUAL_STEPS = 2  # at one strength. Any more are put down to the Hessian's age,
RENEWAL = 2  # and it is renewed once they have cost this many times its price
MEMORY = 8  # of Anderson's acceleration
REFACTORED_UP_TO = 250  # coefficients in use, for each change of the ridge term
STALE_RIDGE = 0.3  # the share by which that term may otherwise be off


class Solution(NamedTuple):
    x: np.ndarray
    g_w: np.ndarray
    sums: Sums
    slopes: list[np.ndarray]  # of each block
    n_iter: int


class Tracker:
    """The model has one score, and its entrywise penalty holds the factor on the strengths for each column."""

    program: Program
    drifts: list[np.ndarray]

    def __init__(
        self, model: LinearObjective, x: np.ndarray, l1: float, l2: float, limits: Limits, whole: bool
    ) -> None:
        """`whole`: the model has all the columns, so that no others need the slopes for their proof."""
        self.model = model
        self.design = model.design
        self.limits = limits
        # It spares a pass at the cost of digits in the coefficients, so small data go without.
        self.corrects = whole and model.loss.self_concordant and model.design.compiled
        self.l1_factors = model.penalty.l1[:, 0]
        self.l2_factors = model.penalty.l2[:, 0]
        self.deviations = self.design.statistic(np.sqrt(self.design.variance), ones=0.0)
        self.l1 = l1
        self.l2 = l2
        self.stride = inf  # of the last change of strength
        self.u = to_centred(x.copy(), self.design.shift)
        self._evaluate()
        self.secants: list[tuple[np.ndarray, np.ndarray]] = []  # of the loss, between solutions. The latest is first
        self.last = self.u, self.grad - l2 * self.l2_factors * self.u
        self._renew()
        self.pearson = self.curved.total(pearson_sums)

    def run(self, l1s: np.ndarray, l2s: np.ndarray) -> list[Solution]:
        """It ends early if the steps do not settle, or a limit comes. The tracker is then spent."""
        strengths = zip(l1s.tolist(), l2s.tolist(), strict=True)
        if self.model.quadratic and not (l2s.any() and len(self.u) > 2 * REFACTORED_UP_TO):
            return [] if self.limits.spent(0) else self._evaluated([self._exact(*each) for each in strengths])
        return list(takewhile(bool, starmap(self._solve, strengths)))  # type: ignore[arg-type]

    def _exact(self, l1: float, l2: float) -> np.ndarray:
        """The Hessian of a quadratic misses nothing."""
        if l2 != self.l2:
            self.program.set_ridge(l2 * self.l2_factors)
            self.l2 = l2
        np.multiply(self.l1_factors, l1, out=self.program.l1)
        return self.program.solve()

    def _evaluated(self, points: list[np.ndarray]) -> list[Solution]:
        """For a quadratic loss, all in two matrix products."""
        design = self.design
        block = design.whole
        x = to_raw(np.array(points).T, design.shift)
        z = design.multiply(x[: design.d]).T + x[design.d :].sum(axis=0)[:, None]
        values, slopes, _ = self.model.loss(z if block.offset is None else z + block.offset, block.y)
        weighted = slopes * block.s
        squares = np.einsum("ki,ki->k", weighted, slopes)
        ones = np.ones(len(points))
        sums = zip(values @ block.s, squares, ones, weighted.sum(axis=1), ones, squares, 0 * ones, strict=True)
        parts = zip(x.T, design.multiply_transposed(weighted.T).T, sums, weighted, strict=True)
        return [Solution(own, g_w, Sums(*totals), [r], 1) for own, g_w, totals, r in parts]

    @np.errstate(over="ignore", invalid="ignore")
    def _solve(self, l1: float, l2: float) -> Solution | None:
        drift = self._move_to(l1, l2)
        program = self.program
        ceiling = OVERSHOOT * (self.totals.loss + program.l1.dot(np.abs(self.u)) + l2 * self.l2_factors.dot(self.u**2))
        last = inf
        for steps in range(MOST_STEPS):
            if self.limits.spent(steps):
                break
            target = self.program.solve()
            if steps == 1 and self.corrects and (solution := self._corrected(target - self.u)):
                self._remember(drift if self.program is program else None)
                return solution
            self.u = target
            self._evaluate()
            if not self.totals.loss <= ceiling:
                break
            misfit = self.grad - self.program.grad
            excess, size = self._estimate(misfit)
            if not excess < inf:
                break
            arrived = excess <= SPARE * self.limits.tol
            correction = misfit if arrived else self.mixing.correction(misfit, steps > 0, self.corrects and not steps)
            self.program.grad += correction
            drift += correction
            if arrived:
                self._remember(drift if self.program is program else None)
                return self._solution(steps + 1)
            self.wasted += self.model.costs.iteration * (steps >= USUAL_STEPS - 1)
            if size > SLOW * last:
                self._renew()
            last = size
        return None

    def _remember(self, drift: np.ndarray | None) -> None:
        """At a solution. The drift is None if the Hessian was renewed on the way."""
        ridge = self.l2 * self.l2_factors
        grad = self.grad - ridge * self.u
        move = self.u - self.last[0]
        change = grad - self.last[1]
        self.last = self.u, grad
        if drift is None:
            drift = change - self.program.H.dot(move) + ridge * move
        self.secants = [(move, change), *self.secants[: ORDER - 1]]
        self.drifts = [drift, *self.drifts[: ORDER - 1]]

    def _evaluate(self) -> None:
        design = self.design
        self.x = to_raw(self.u.copy(), design.shift)
        self.totals, self.curved = design.rows.advance(Block.evaluate, self.model.loss, *self.model.split(self.x), True)
        grad = np.concatenate((self.totals.g_w, self.totals.g_b))[: len(self.x)]
        self.grad = centred_gradient(grad, design.shift)
        self.grad[design.constant] = 0.0
        if self.l2:
            self.grad += self.l2 * self.l2_factors * self.u

    def _renew(self) -> None:
        model = self.model
        ridge = self.l2 * self.l2_factors
        H = positive_hessian(model, self.curved, self.totals.curvature, None, 0 * ridge)
        penalty = model.penalty
        bounds = penalty.lower, penalty.upper
        self.program = Program(
            H, self.grad - ridge * self.u, self.u, self.l1 * self.l1_factors, bounds, self.design.compiled
        )
        self.program.set_ridge(ridge)
        # The missing term's change from each strength to the next. The latest is first.
        self.drifts = [change - H.dot(move) + ridge * move for move, change in self.secants]
        self.mixing = Anderson(H.diagonal() ** -0.5, MEMORY)
        self.factored_l2 = self.l2
        self.made_at = self.curved
        self.wasted = 0.0  # on steps that a new Hessian might have spared
        self.curvature = self._largest_curvature()

    def _largest_curvature(self) -> float:
        bound = self.model.loss.max_curvature
        return bound if bound < inf else max(self.curved.each(passes.largest_curvature))

    def _move_to(self, l1: float, l2: float) -> np.ndarray:
        """Returns the drift that it expects."""
        model = self.model
        if self.wasted >= RENEWAL * model.costs.whole_hessian and not model.quadratic:
            self._renew()
        program = self.program
        stride = log(self.l1 / l1)
        if not (stride <= LONGEST and abs(stride - self.stride) <= EVEN * stride):
            self.drifts = []
            self.secants = []
        if l2 != self.l2:
            self._change_ridge(l2)
        drift = np.zeros(len(self.u))
        for factor, earlier in zip(EXTRAPOLATIONS[len(self.drifts)], self.drifts, strict=True):
            drift += factor * earlier
        program.grad += drift
        np.multiply(self.l1_factors, l1, out=program.l1)
        self.stride = stride
        self.l1 = l1
        self.l2 = l2
        return drift

    def _change_ridge(self, l2: float) -> None:
        """A large factor is kept while its ridge term is nearly right. The rest is one more thing that it misses."""
        program = self.program
        if program.size > REFACTORED_UP_TO and abs(l2 - self.factored_l2) < STALE_RIDGE * self.factored_l2:
            program.grad += (l2 - self.l2) * self.l2_factors * program.x
            return
        program.grad += (self.factored_l2 - self.l2) * self.l2_factors * program.x
        program.set_ridge(l2 * self.l2_factors)
        self.drifts = self.drifts if self.factored_l2 == self.l2 else []
        self.secants = self.secants[: len(self.drifts)]
        self.factored_l2 = l2

    def _estimate(self, misfit: np.ndarray) -> tuple[float, float]:
        """A guess at the lean proof's gap, as a share of the objective; and the size of the gradient's misfit."""
        program = self.program
        sizes = np.abs(self.u)
        norm = float(program.l1.dot(sizes))
        objective = self.totals.loss + norm
        errors = np.abs(misfit)
        mass = self.totals.curvature + TINY
        intercept = float(errors[-1]) if self.design.intercept else 0.0
        errors += self.deviations * (intercept * (self.curvature / mass) ** 0.5)
        errors = np.maximum(errors - np.abs(program.l1 - np.abs(program.grad)), 0.0) * (self.l1_factors > 0)
        worst = float(np.max(errors / (program.l1 + TINY)))
        gap = intercept * intercept / mass
        if self.l2:
            ridge = self.l2 * self.l2_factors
            objective += 0.5 * float(ridge.dot(sizes * sizes))
            gap += 0.5 * float(errors.dot(errors / (ridge + TINY)))
        else:
            pearson, ratio = self.pearson
            shrinking = worst * (norm + worst * pearson) if worst * ratio < MAX_CHANGE / 2 else inf
            gap += float(errors.dot(sizes)) + min(shrinking, worst * objective)
        return gap / (objective + TINY), worst

    def _corrected(self, step: np.ndarray) -> Solution | None:
        """The last point, with its slopes corrected by the next step as in (16), if that should prove it."""
        design = self.design
        program = self.program
        sizes = design.statistic(design.scale) * np.abs(step)
        reach = design.radius * sqrt(sizes.dot(sizes))
        if not reach < MAX_CHANGE / 2:
            return None
        pairs = zip(self.made_at.blocks, self.curved.blocks, strict=True)
        fall = max(float(np.max(old.curvature.h / (new.curvature.h + TINY))) for old, new in pairs)
        bend = program.H.dot(step)
        noise = (design.column_rounding + design.row_rounding + FLOOR) * self.curvature * float(sizes.sum())
        squared = fall * (float(bend.dot(step)) + noise * float(sizes.sum()))
        leaving = float(program.l1.dot(np.abs(self.u) * (self.u * program.x <= 0)))
        if not (fall * reach < MAX_CHANGE / 2 and squared + 2 * leaving <= SPARE * self.limits.tol * self.totals.loss):
            return None
        solution = self._solution(1)
        change = centred_gradient(bend - program.l2 * step, -design.shift)  # in the user's columns
        g_b = solution.sums.g_b + change[design.d :].sum()
        sums = solution.sums._replace(g_b=g_b, decrement=sqrt(abs(squared)), change=fall * reach, noise=noise)
        return solution._replace(g_w=solution.g_w + change[: design.d], sums=sums)

    def _solution(self, n_iter: int) -> Solution:
        totals = self.totals
        pearson = self.pearson = self.curved.total(pearson_sums)
        sums = Sums(
            totals.loss, totals.slope_squares, totals.curvature, totals.g_b[0], self._largest_curvature(), *pearson
        )
        return Solution(self.x, totals.g_w, sums, [block.slopes for block in self.curved.blocks], n_iter)
