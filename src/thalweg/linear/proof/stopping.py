"""When a linear model's run ends, and what it says."""

from math import inf, log, sqrt
from typing import Any

import numpy as np

from thalweg.core.arrays import dot
from thalweg.core.problem import Point, StoppingRule
from thalweg.core.status import Status, Verdict
from thalweg.linear import passes
from thalweg.linear.hessian.factor import exact_factor
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.proof.certificate import MAX_CHANGE, Bound, Certifier
from thalweg.linear.proof.schedule import Schedule
from thalweg.linear.tuning import MAX_UNKNOWNS, OVERHEAD

FLAT = 1e-12  # a Newton step that gains this share of the objective, yet moves a score by 1, signals separation
PATIENCE = 100  # checks near the end in which the estimate reaches no new low
WAVERING = 10  # such checks, after which only rounding can be keeping it up

SEPARATED = (
    "The data are separated: some coefficients can grow without end, fitting certain rows ever better, so no "
    "finite optimum exists. Add a penalty, or drop the columns that predict a class or a zero count perfectly."
)
TOO_LARGE = (
    f"No gap is proven: that needs a Hessian of the unpenalised coefficients, and there are over {MAX_UNKNOWNS}. "
    "Any L2 penalty restores the proof."
)
NO_PROOF = "No gap is proven, because this loss does not say how far its curvature can fall."
UNRESOLVED = (
    "The objective no longer falls, but rounding keeps the gap from being proven. Strengthen the penalty, or look for "
    "columns that are nearly dependent, or that hold huge fill values, and combine or clean them."
)


def certified(gap: float, objective: float) -> str:
    return f"Proven within {gap / objective:.1e} of the optimum, relatively."


def publishable_excess(model: LinearObjective, dispersion: Any, tol: float) -> Any:
    """The excess at which every unpenalised coefficient is within √tol of its standard error: a thousandth by default.

    A coefficient is off by at most √(2·excess·H⁻¹ⱼⱼ), and its standard error is √(dispersion·H⁻¹ⱼⱼ / rows). Half of the
    distance is left for rounding, and for the other ways to estimate a dispersion.
    """
    if model.penalty.l1.any() or model.penalty.l2.any():
        return inf
    if model.loss.exponential:  # the family may fix it at 1
        dispersion = min(dispersion, 1.0)
    return max(tol, 1e-6) * dispersion / (8 * max(model.n, model.total_weight))


class GapRule(StoppingRule):
    """Converged means that a proven gap is within `tol` of the objective, or down to its rounding allowance.

    If the model has a `polish`, the run first goes on until the estimated excess is that share of the objective.
    """

    schedule: Schedule

    def __init__(self, model: LinearObjective, tol: float) -> None:
        self.model, self.tol, self.polish = model, tol, model.polish
        self.may_separate = model.loss.separable and len(model.free_columns) > 0
        self.first_objective = inf
        self.best_estimate, self.waited = inf, 0
        self.due = inf  # the estimate at which the last proof would have passed
        self.runaway = False  # the last Newton step moved a score by about 1, for next to no gain

    def check(self, point: Point) -> Verdict:
        assert isinstance(point, LinearPoint)
        first = self.first_objective == inf
        if first:
            self.first_objective = point.objective
            self.schedule = Schedule(self.model, sqrt(point.totals.slope_squares), self.tol)
        if self._completely_separated(point.objective):
            return Verdict(Status.SEPARATED, SEPARATED, 2 * point.objective + 1e-300)
        if point.estimate is not None:
            return self._check_estimated(point, point.estimate)
        self.schedule.budget += self.model.costs.iteration * (3 if first else 1 / 3)
        worth_trying = self.model.start_may_do or self._vanishes(point)
        if not (worth_trying if first else self.schedule.budget >= 2 * OVERHEAD):
            return Verdict()
        verdict = self._judge(point)
        self.schedule.budget = max(0.0, self.schedule.budget - 2 * OVERHEAD)
        return verdict

    def _check_estimated(self, point: LinearPoint, estimate: float) -> Verdict:
        """The tuned methods know roughly how near they are, so no proof is tried in vain."""
        objective = point.objective
        vanishing = objective <= 1e-20 * self.first_objective or self._vanishes(point)
        if estimate > max(self.tol * objective, self._flat(objective)) and not vanishing:
            return Verdict()
        creeping = self.may_separate and 0.01 * self.best_estimate < estimate <= self._flat(objective)
        self.waited = 0 if estimate < 0.9 * self.best_estimate else self.waited + 1
        self.best_estimate = self.best_estimate if self.waited else estimate  # so that slow falls add up
        # Newton's estimate falls at every step until rounding stops it. A quasi-Newton one wavers.
        falling = self.polish and self.waited < (3 if self.polish > 1e-18 else 1)
        if falling and not creeping and estimate > (self.polish or 0.0) * objective:
            return Verdict()
        if estimate > self._publishable(point) and not creeping:
            self.schedule.budget += self.model.costs.iteration
            return Verdict()
        if self.waited > PATIENCE or estimate < 1e-40 * objective:
            verdict = self.conclude(point, stalled=True)
            return verdict if verdict.status else Verdict(Status.STALLED, verdict.message, verdict.gap)
        self.schedule.budget += self.model.costs.iteration
        return self._judge(point) if estimate <= self.due or self.waited % 4 == 3 else Verdict()

    def conclude(self, point: Point, stalled: bool) -> Verdict:
        assert isinstance(point, LinearPoint)
        rounds, overhead = (1, 10 * OVERHEAD) if self._too_far(point) else (10, 1e8)
        self.schedule.budget = inf if stalled else rounds * self.model.costs.iteration + overhead
        return self._judge(point, last=True, stalled=stalled)

    def _too_far(self, point: LinearPoint) -> bool:
        """Whether a Newton step would move some score further than a proof allows, so its Hessian is wasted.

        The largest move is some five times the typical one, and more if a row stands out from the others.
        """
        design, estimate = self.model.design, point.estimate or 0.0
        if not (self.model.loss.exponential and estimate > self.tol * point.objective):
            return False
        typical = sqrt(2 * estimate / (point.mass or 1.0))
        return 5 * typical > MAX_CHANGE or typical * design.radius / sqrt(design.d + 1) > MAX_CHANGE

    def _publishable(self, point: LinearPoint) -> float:
        """The excess to go on to for the sake of the standard errors, so long as steps still help."""
        if point.estimate is None or self.waited > WAVERING or not (point.mass and point.totals.slope_squares):
            return inf
        return publishable_excess(self.model, point.totals.slope_squares / point.mass, self.tol)

    def _vanishes(self, point: LinearPoint) -> bool:
        return point.objective <= 1e-28 * point.mass * self.model.targets.size**2

    def _flat(self, objective: float) -> float:
        return FLAT * max(objective, min(self.first_objective, 1.0)) if self.may_separate else 1e-16 * objective

    def _completely_separated(self, objective: float) -> bool:
        """A loss this small puts every row on its right side, so doubling the coefficients would lower it."""
        model = self.model
        if not (self.may_separate and objective < 0.5 * log(2) * model.design.least_weight):
            return False
        unpenalised = model.smooth and len(model.free_columns) == model.design.d
        return unpenalised and model.loss.targets != "nonnegative" and not model.offset_size

    def _judge(self, point: LinearPoint, last: bool = False, stalled: bool = False) -> Verdict:
        certifier = Certifier(self.model, point)
        objective, gap = certifier.objective, certifier.trivial()
        if self._fits_every_row(certifier, stalled):
            if self.may_separate and self.model.loss.targets != "nonnegative":
                return Verdict(Status.SEPARATED, SEPARATED, gap)
            return Verdict(Status.ROUNDING, "The model fits every row, to rounding.", gap)
        if not (self.schedule.possible and self.model.loss.provable):
            return self._unproven(point, objective, stalled)
        target, flat = self.tol * objective, self._flat(objective)
        wanted = inf if last else self._publishable(point)
        aim = inf if last else min(max(target, flat, certifier.allowance), wanted)
        for bound, tightest in self.schedule.bounds(certifier, aim):
            gap = min(gap, bound.gap)
            if bound.gap <= target and bound.nominal <= wanted:
                return Verdict(Status.CERTIFIED, certified(gap, objective), gap)
            if tightest and self._at_rounding(bound, certifier, stalled):
                return Verdict(Status.ROUNDING, "The proven gap is down to its allowance for rounding.", gap)
            if self.may_separate and (bound.nominal <= max(1e-6 * objective, flat) or (stalled and tightest)):
                self.runaway = bound.change >= 0.9
                if self.runaway and bound.nominal <= flat and tightest:
                    return Verdict(Status.SEPARATED, SEPARATED, gap)
            if point.estimate is not None:
                shortfall = 0.02 if self.runaway else 5 * aim / (bound.nominal or aim)
                self.due = point.estimate * min(1.0, max(shortfall, 0.01))
        if stalled and self.runaway:
            return Verdict(Status.SEPARATED, SEPARATED, gap)
        return Verdict(Status.STALLED, UNRESOLVED, gap) if stalled and point.estimate is not None else Verdict(gap=gap)

    def _rounding_is_ordinary(self, certifier: Certifier) -> bool:
        """Huge coefficients that cancel make a huge allowance, which says nothing about being near the optimum."""
        return certifier.score_error <= 1e-8 * self.model.targets.size

    def _fits_every_row(self, certifier: Certifier, stalled: bool) -> bool:
        floor = max(certifier.allowance, stalled * (1e-11 * self.model.targets.size) ** 2)
        return certifier.objective <= floor and self._rounding_is_ordinary(certifier) and not self.runaway

    def _at_rounding(self, bound: Bound, certifier: Certifier, stalled: bool) -> bool:
        """Allowances are worst cases, so a large one is no reason to stop while steps still help."""
        objective = certifier.objective
        out_of_reach = bound.gap - 2 * bound.nominal > self.tol * objective
        settled = bound.nominal <= bound.gap / 4 and (stalled or bound.nominal <= max(self.tol, FLAT) * objective)
        telling = 10 * certifier.allowance if self._rounding_is_ordinary(certifier) else 0.0
        return out_of_reach and settled and bound.gap <= max(1e-3 * objective, telling)

    def _unproven(self, point: LinearPoint, objective: float, stalled: bool) -> Verdict:
        """End once no coefficient, moved alone, could gain tol² of the objective. Together they may gain far more."""
        model, design = self.model, self.model.design
        reason = TOO_LARGE if model.loss.provable else NO_PROOF
        _, _, squares = point.curved.total(passes.curvature_moments, design.shift)
        grad = model.penalty.residual(model.table(point.x), model.table(point.grad))
        centered = grad[: design.d] - design.shift[:, None] * grad[-1]
        curvature = squares.reshape(design.d, -1) + model.penalty.l2[: design.d]
        step = np.divide(centered, curvature, out=np.zeros_like(centered), where=curvature > 0)
        gain = 0.5 * float(np.sum(step * centered))
        if len(stiff := design.stiff):  # raw columns, such as two clocks, may be nearly dependent, so move together
            together = exact_factor(model, point, stiff)
            gain += 0.5 * dot(grad[together.index], together.solve(grad[together.index]))
        if gain > max(self.tol**2, FLAT if stalled else 1e-26) * objective:
            self.due = (point.estimate or inf) * max(0.01, self.tol**2 * objective / gain)
            return Verdict(message=reason)
        # No entry of a column is larger than this, so a smaller product rules out a runaway score.
        if self.may_separate and np.max(np.abs(step) * design.scale[:, None]) >= 0.9 * sqrt(design.least_weight):
            return Verdict(Status.SEPARATED, SEPARATED)
        return Verdict(Status.UNPROVEN, f"The gradient has vanished, but that does not make this the optimum. {reason}")


class EstimateRule(StoppingRule):
    """Takes the method's word for how near it is."""

    def __init__(self, tol: float) -> None:
        self.tol = tol

    def check(self, point: Point) -> Verdict:
        assert isinstance(point, LinearPoint)
        near = point.estimate is not None and point.estimate <= self.tol * point.value
        return Verdict(Status.UNPROVEN if near else None)

    def conclude(self, point: Point, stalled: bool) -> Verdict:
        return Verdict()
