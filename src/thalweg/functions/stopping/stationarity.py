"""The stopping rule for problems where nothing can be proven.

A small gradient means nothing without units, so the rule asks how far Newton's method would still move.
A point is stationary when that step is within `tol` of the coordinates' own sizes, and the decrease that it
promises is within `tol²` of the decrease so far. Neither changes when f is rescaled or shifted. A distant
start fools the second test alone, and an offset in x fools the first alone.
"""

from math import inf, isfinite, prod, sqrt

from thalweg.core.arrays import Array, all_finite, dot, largest, namespace, norm, typical
from thalweg.core.problem import Point, Problem, StoppingRule
from thalweg.core.status import Verdict
from thalweg.functions.derivatives.confirmation import Confirmation
from thalweg.functions.derivatives.differences import MAX_VARIABLES
from thalweg.functions.stopping import diagnosis, verdicts
from thalweg.functions.stopping.examination import Finding, examine, explained
from thalweg.functions.stopping.surroundings import Course, Surroundings
from thalweg.functions.stopping.verdicts import UNDECIDED

OVERFLOWING = -1e290  # a value of f with no room left below it
AUDITS = frozenset(4**power for power in range(3, 16))  # iterations, lest a wrong trace use up the whole run
# What a smooth f looks like to probes that are much coarser than its features.
IRREGULAR = (verdicts.POLE, verdicts.EDGE, verdicts.NOISY, verdicts.KINK, verdicts.ROUGH)


class Stationarity(StoppingRule):
    """Cheap tests of each iteration's progress say when to examine a point; only the examination decides."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, self.tol = problem, tol
        self._count = 0
        self._look_below, self._look_at = inf, 0  # after a look that failed: a step size, or an iteration

    def check(self, point: Point, estimate: float | None = None) -> Verdict:
        self._count += 1
        if self._count in AUDITS and self.problem.traced and not self.confirms(point, UNDECIDED):
            return verdicts.WRONG_TRACE
        verdict = self._begin(point) if self._count == 1 else self._follow(point)
        return self._with_gap(verdict, point) if self._mu else verdict

    def conclude(self, point: Point, stalled: bool) -> Verdict:
        if not self._count:
            self.check(point)
        if self._ran_away(point):
            return verdicts.UNBOUNDED
        around = Surroundings(self.problem, point, self._scale(point), self._course)
        found = explained(examine(around, stalled), around, stalled)
        return self._with_gap(self._adopt(found, around, stalled), point)

    def confirms(self, point: Point, verdict: Verdict) -> bool:
        problem = self.problem
        if verdict is verdicts.WRONG_TRACE:
            return False
        if not self._count:  # f has no finite value at the start
            return True

        def plain(x: Array) -> float:
            return problem.value(x) - problem.nonsmooth(x)

        project = None if problem.smooth else lambda x: problem.prox(x, 0.0)
        confirmation = Confirmation(point, plain, problem.observe, project, problem.precision)
        holds = confirmation.holds(plain(point.x), self._scale(point), problem.nonsmooth(point.x))
        return not (verdict.status and verdict.status.converged) if holds is None else holds

    def needs_trace(self, x: Array) -> Verdict | None:
        return verdicts.WRONG_TRACE if prod(x.shape) > MAX_VARIABLES else None

    def _begin(self, point: Point) -> Verdict:
        problem, xp, first = self.problem, namespace(point.x), abs(point.x)
        value = point.value + problem.nonsmooth(point.x)
        self._course = Course(point.x, value, self.tol and max(self.tol, 10 * problem.precision))
        self._last, self._last_value, self._last_change, self._ceiling = point, value, 0.0, inf
        self._mu = problem.mu if problem.derivatives != "finite differences" else None
        self._least_scale = xp.where(first < 1, first, 1.0)
        self._has_zero = bool(xp.count_nonzero(first) < prod(first.shape))
        return UNDECIDED if all_finite(point.grad) else verdicts.NO_GRADIENT

    def _follow(self, point: Point) -> Verdict:
        course, value = self._course, point.value + self.problem.nonsmooth(point.x)
        last, change = self._last, abs(value - self._last_value)
        # The share of this change that the next one would be, if the run kept its pace.
        pace = change / self._last_change if change < self._last_change else 1.0
        self._last, self._last_value, self._last_change = point, value, change
        if self._count == 2:
            self._ceiling = value + 1e20 * (change + abs(value) or inf)
        if 0 < change < 1e-60 * (course.value - value) and self.tol:
            course.underflowed = True
        if value > self._ceiling:
            return verdicts.DIVERGED
        if (value < -1e100 or not self._count % 16) and self._ran_away(point):
            return verdicts.UNBOUNDED
        if pace * change > 10 * course.negligible(value) and change > self.problem.noise(point):
            return UNDECIDED
        return self._look_if_due(point, last, pace)

    def _look_if_due(self, point: Point, last: Point, pace: float) -> Verdict:
        scale = self._scale(point)
        step = typical((point.x - last.x) / scale)
        if step * min(5 * sqrt(pace) or 1.0, 1.0) > 5 * self._course.tol:
            return UNDECIDED
        if step >= self._look_below and self._count < self._look_at:
            return UNDECIDED
        around, stalled = Surroundings(self.problem, point, scale, self._course), not step and self.tol > 0
        found = examine(around, stalled)
        self._look_below, self._look_at = step / min(max(2 * found.excess, 4.0), 100.0), self._count * 5 // 4 + 5
        return self._adopt(found, around, stalled)

    def _adopt(self, found: Finding, around: Surroundings, stalled: bool) -> Verdict:
        if found.verdict in IRREGULAR and (sizes := diagnosis.finer_sizes(around)) is not None:
            found = self._magnified(around.point.x, sizes, stalled)
        self.lower, self.nearer = found.lower, found.nearer
        return found.verdict

    def _magnified(self, x: Array, sizes: Array, stalled: bool) -> Finding:
        """The start has misled about the sizes of the variables. With these, x is a minimum or a fresh start."""
        self._least_scale = namespace(x).where(sizes < 1, sizes, 1.0)
        self.problem.rederive()
        found = examine(Surroundings(self.problem, self.problem.observe(x), sizes, self._course), stalled)
        return found if found.verdict.status and found.verdict.status.converged else Finding(UNDECIDED, lower=x)

    def _scale(self, point: Point) -> Array:
        """The size of each coordinate. One that ends near zero takes it from the start, but never above 1."""
        xp = namespace(point.x)
        sizes = xp.maximum(abs(point.x), self._least_scale)
        if not self._has_zero:
            return sizes
        # A start of zero says nothing, so the other coordinates speak for it.
        others = min(largest(sizes), 1.0) / 10 or 1.0
        return xp.where(self._least_scale > 0, sizes, xp.maximum(sizes, others))

    def _ran_away(self, point: Point) -> bool:
        start = self._course
        if point.value < OVERFLOWING < 1e20 * start.value:
            return True
        return point.value < start.value and norm(point.x) > 1e50 * max(norm(start.x), 1.0)

    def _with_gap(self, verdict: Verdict, point: Point) -> Verdict:
        if not self._mu or verdict is verdicts.WRONG_GRADIENT:
            return verdict
        gap = _proven_gap(self.problem, point, self._mu)
        return Verdict(verdict.status, verdict.message, gap) if isfinite(gap) else verdict


def _proven_gap(problem: Problem, point: Point, mu: float) -> float:
    """Strong convexity bounds f from below by a parabola, whose least value then proves a gap."""
    x, g = point.x, point.grad
    move = -g / mu if problem.smooth else problem.prox(x - g / mu, 1 / mu) - x
    penalty = problem.nonsmooth(x) - problem.nonsmooth(x + move)
    gap = max(penalty - dot(g, move) - mu / 2 * dot(move, move), 0.0)
    terms = abs(point.value) + (problem.L or mu) * dot(x, x) + norm(g) * norm(x)
    return gap + (prod(x.shape) + 10) * problem.precision * (terms + gap)
