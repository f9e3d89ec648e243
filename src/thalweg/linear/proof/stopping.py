"""When a linear model's run tries a proof."""

from math import inf, sqrt

from thalweg.core.problem import Point, StoppingRule
from thalweg.core.status import Status, Verdict
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.proof.bounds import MAX_CHANGE, publishable_excess
from thalweg.linear.proof.judge import Judge
from thalweg.linear.tuning import OVERHEAD, POLISH_SECANT

NEW_LOW = 0.9  # the factor by which an estimate must fall to count as falling. Slow falls add up
# Checks near the end with no new low, after which:
WAVERED = 3  # a quasi-Newton method has stopped polishing. Newton's own estimate falls at every step
WAVERING = 10  # only rounding can be keeping the estimate from a standard error's share
PATIENCE = 100  # the run has stalled
RETRY = 4  # a proof is tried again, whatever the estimate

CREEP = 0.01  # an estimate that falls by less than this factor a step may be following a separated row
LEAST_FALL = 0.01  # the most that the estimate is asked to fall between proofs
OPTIMISM = 5  # times the estimate at which a failed proof would have passed: when the next is tried
WORST_MOVE = 5  # times the typical move of a score
VANISHED = 1e-20  # the share of the first objective, or the square of
EXACT_SCORES = 1e-14  # this share of a score, at which the fit may be exact
LOST = 1e-40  # an estimate that is this share of the objective is only rounding
LAST_LOOK = 10, 1e8  # the iterations' worth, and the fixed price, that a proof at a limit may cost


class GapRule(StoppingRule):
    """Converged means that a proven gap is within `tol` of the objective, or down to its rounding allowance.

    A method that estimates its excess is first let go on as far as the model's `polish`, and the standard errors, ask.
    """

    def __init__(self, model: LinearObjective, tol: float) -> None:
        self.model = model
        self.tol = tol
        self.judge: Judge | None = None
        self.estimate: float | None = None
        self.least_estimate = inf
        self.waited = 0  # checks since the estimate last reached a new low
        self.due = inf  # the estimate at which to try the next proof

    def _judge_for(self, point: LinearPoint) -> Judge:
        self.judge = self.judge or Judge(self.model, point, self.tol)
        return self.judge

    def check(self, point: Point, estimate: float | None = None) -> Verdict:
        assert isinstance(point, LinearPoint)
        first = self.judge is None
        judge = self._judge_for(point)
        self.estimate = estimate
        if separated := judge.completely_separated(point.objective):
            return separated
        if estimate is not None and not (first and self._vanishes(point, judge)):
            return self._check_estimated(point, estimate, judge)
        judge.schedule.earn(self.model.costs.iteration * (3 if first else 1 / 3))
        if not first and judge.schedule.budget < 2 * OVERHEAD:
            return Verdict()
        verdict = judge.verdict(point, None)
        judge.schedule.earn(-2 * OVERHEAD)
        return verdict

    def _check_estimated(self, point: LinearPoint, estimate: float, judge: Judge) -> Verdict:
        """The plan's methods know roughly how near they are, so no proof is tried in vain."""
        objective = point.objective
        flat = judge.flat(objective)
        if estimate > max(self.tol * objective, flat) and not self._vanishes(point, judge):
            return Verdict()
        creeping = judge.may_separate and CREEP * self.least_estimate < estimate <= flat
        self.waited += 1
        if estimate < NEW_LOW * self.least_estimate:
            self.least_estimate = estimate
            self.waited = 0
        polish = self.model.polish or inf
        if estimate > polish * objective and self.waited < (WAVERED if polish >= POLISH_SECANT else 1) and not creeping:
            return Verdict()
        judge.schedule.earn(self.model.costs.iteration)
        dispersion = point.totals.slope_squares / point.mass if point.mass and self.waited <= WAVERING else 0.0
        wanted = publishable_excess(self.model, dispersion, self.tol)
        if estimate > wanted and not creeping:
            return Verdict()
        if self.waited > PATIENCE or estimate < LOST * objective:
            verdict = self.conclude(point, stalled=True)
            return verdict if verdict.status else Verdict(Status.STALLED, verdict.message, verdict.gap)
        if estimate > self.due and self.waited % RETRY < RETRY - 1:
            return Verdict()
        verdict = judge.verdict(point, estimate, wanted)
        self.due = estimate * min(1.0, max(OPTIMISM * judge.shortfall, LEAST_FALL))
        return verdict

    def conclude(self, point: Point, stalled: bool) -> Verdict:
        assert isinstance(point, LinearPoint)
        judge = self._judge_for(point)
        iterations, fixed = (1, 10 * OVERHEAD) if self._too_far(point) else LAST_LOOK
        judge.schedule.earn(-inf if judge.schedule.budget < inf else 0.0)
        judge.schedule.earn(inf if stalled else iterations * self.model.costs.iteration + fixed)
        return judge.verdict(point, self.estimate, last=True, stalled=stalled)

    def _too_far(self, point: LinearPoint) -> bool:
        """Whether a Newton step would move some score further than a proof allows, so that its Hessian is wasted."""
        design = self.model.design
        if not (self.model.loss.self_concordant and self.tol * point.objective < (self.estimate or 0.0) < inf):
            return False
        typical = sqrt(2 * (self.estimate or 0.0) / (point.mass or 1.0))
        return typical * max(WORST_MOVE, design.radius / sqrt(design.d + 1)) > MAX_CHANGE

    def _vanishes(self, point: LinearPoint, judge: Judge) -> bool:
        exact = point.mass * (EXACT_SCORES * self.model.targets.size) ** 2
        return point.objective <= max(VANISHED * judge.first_objective, exact)


class EstimateRule(StoppingRule):
    """Takes the method's word for how near it is, and proves nothing."""

    def __init__(self, tol: float) -> None:
        self.tol = tol

    def check(self, point: Point, estimate: float | None = None) -> Verdict:
        return Verdict(Status.UNPROVEN if estimate is not None and estimate <= self.tol * point.value else None)

    def conclude(self, point: Point, stalled: bool) -> Verdict:
        return Verdict()
