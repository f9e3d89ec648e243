"""The stopping rule for problems where nothing can be proven.

A small gradient means nothing without units, so the rule asks how far Newton's method would still move.
A point is stationary when that step is within `tol` of the coordinates' own sizes, and the decrease that it
promises is within `tol²` of the decrease so far. Neither changes when f is rescaled or shifted. A distant
start fools the second test alone, and an offset in x fools the first alone.
"""

from math import inf, isfinite, prod, sqrt

from thalweg.arrays import Array, dot, namespace, norm
from thalweg.problems import diagnosis, escapes, verdicts
from thalweg.problems.base import Point, Problem, StoppingRule
from thalweg.problems.curvature import NewtonStep, newton_step
from thalweg.problems.surroundings import Surroundings
from thalweg.problems.variables import all_finite, largest
from thalweg.problems.verdicts import UNDECIDED
from thalweg.status import Verdict

OVERFLOWING = -1e290  # a value of f with no room left below it


class Stationarity(StoppingRule):
    """Cheap tests of each iteration's progress say when to look; only the look at Newton's step decides."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, self.tol = problem, tol
        self._count = 0
        self._look_below, self._look_at = inf, 0  # after a look that failed: a step size, or an iteration

    def check(self, point: Point) -> Verdict:
        self._count += 1
        verdict = self._begin(point) if self._count == 1 else self._follow(point)
        return self._with_gap(verdict, point) if self._mu else verdict

    def conclude(self, point: Point, stalled: bool) -> Verdict:
        if not self._count:
            self.check(point)
        if self._ran_away(point):
            return verdicts.UNBOUNDED
        around = Surroundings(self.problem, point, self._scale(point))
        verdict = self._look(around, stalled)[0]
        return self._with_gap(verdict if verdict.status else self._explain(around, stalled), point)

    def _begin(self, point: Point) -> Verdict:
        problem, xp, first = self.problem, namespace(point.x), abs(point.x)
        self._start = self._last = point
        self._start_value = self._last_value = point.value + problem.nonsmooth(point.x)
        self._ceiling, self._last_change, self._underflowed = inf, 0.0, False
        self._mu = problem.mu if problem.derivatives != "finite differences" else None
        self._tol = self.tol and max(self.tol, 10 * problem.precision)
        self._least_scale = xp.where(first < 1, first, 1.0)
        self._has_zero = bool(xp.count_nonzero(first) < prod(first.shape))
        return UNDECIDED if all_finite(point.grad) else verdicts.NO_GRADIENT

    def _follow(self, point: Point) -> Verdict:
        value = point.value + self.problem.nonsmooth(point.x)
        last, change = self._last, abs(value - self._last_value)
        # The share of this change that the next one would be, if the run kept its pace.
        pace = change / self._last_change if change < self._last_change else 1.0
        self._last, self._last_value, self._last_change = point, value, change
        if self._count == 2:
            self._ceiling = value + 1e20 * (change + abs(value) or inf)
        if 0 < change < 1e-60 * (self._start_value - value) and self.tol:
            self._underflowed = True
        if value > self._ceiling:
            return verdicts.DIVERGED
        if (value < -1e100 or not self._count % 16) and self._ran_away(point):
            return verdicts.UNBOUNDED
        if pace * change > 10 * self._negligible(value) and change > self.problem.noise(point):
            return UNDECIDED
        scale = self._scale(point)
        step = _typical((point.x - last.x) / scale)
        if step * min(5 * sqrt(pace) or 1.0, 1.0) > 5 * self._tol:
            return UNDECIDED
        if step >= self._look_below and self._count < self._look_at:
            return UNDECIDED
        around = Surroundings(self.problem, point, scale)
        verdict, excess = self._look(around, stalled=not step and self.tol > 0)
        self._look_below, self._look_at = step / min(max(2 * excess, 4.0), 100.0), self._count * 5 // 4 + 5
        return verdict

    def _negligible(self, value: float) -> float:
        return self._tol * self._tol * (self._start_value - value) if value < self._start_value else 0.0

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
        if point.value < OVERFLOWING < 1e20 * self._start.value:
            return True
        return point.value < self._start.value and norm(point.x) > 1e50 * max(norm(self._start.x), 1.0)

    def _look(self, around: Surroundings, stalled: bool) -> tuple[Verdict, float]:
        """The verdict from Newton's step, and how many times too long that step is."""
        problem, point = self.problem, around.point
        calls, self.lower = problem.ifo_calls, None
        small = max(self._negligible(around.value), problem.noise(point) if self.tol else 0.0)
        newton = newton_step(problem, point, around.scale, inf if stalled else small)
        problem.ifo_calls = calls
        size = _typical(newton.step / around.scale)
        excess = max(size / (self._tol or 1e-300), (newton.decrease / (small or 1e-300)) ** 0.5)
        verdict = verdicts.WITHIN_TOL if excess <= 1 else UNDECIDED
        if verdict is UNDECIDED and stalled and self._is_rounding(around, newton, size):
            verdict = verdicts.UNBOUNDED if diagnosis.on_asymptote(around, newton) else verdicts.TO_ROUNDING
        self.nearer = problem.prox(point.x + newton.step, 0.0) if verdict.status and size else None
        if verdict.status:
            return self._doubted(verdict, around, newton, stalled), excess
        if stalled:
            negligible = self._negligible(around.value)
            self.lower = escapes.off_saddle(around, newton, negligible)
            if self.lower is None:
                self.lower = escapes.along(around, newton, negligible)
        return UNDECIDED, excess

    def _is_rounding(self, around: Surroundings, newton: NewtonStep, size: float) -> bool:
        """Whether the step is too short for x to take, or its gain too small for f to show."""
        too_short = abs(newton.step) <= 100 * self.problem.precision * abs(around.point.x)
        if namespace(too_short).all(too_short):
            return True
        return newton.decrease <= (100 if size <= self._tol else 1) * around.noise

    def _doubted(self, verdict: Verdict, around: Surroundings, newton: NewtonStep, stalled: bool) -> Verdict:
        """The verdict, unless experiments on f nearby refute it."""
        problem, negligible = self.problem, self._negligible(around.value)
        if problem.derivatives == "given" and diagnosis.gradient_is_wrong(around):
            return verdicts.WRONG_GRADIENT
        misfits = around.misfits(newton)
        if verdict is verdicts.WITHIN_TOL and newton.firm and misfits is None:
            return verdict  # the model is a steep bowl, and f has just followed it
        if misfits is not None and diagnosis.gradient_is_random(around):
            return verdicts.NOISY
        if (misfits is not None or stalled) and diagnosis.at_pole(around):
            return verdicts.POLE
        self.lower = escapes.way_down(around, newton, misfits, negligible)
        if self.lower is not None:
            return verdicts.SADDLE
        travelled = around.point.x - self._start.x
        if self._underflowed and misfits is not None and diagnosis.levels_off(around, misfits * travelled):
            return verdicts.UNBOUNDED
        if escapes.falls_beyond(around, newton):
            self.lower = escapes.along(around, newton, 0.0)
            return UNDECIDED
        if (problem.smooth or problem.box) and diagnosis.at_kink(around, newton):
            return verdicts.KINK if stalled else UNDECIDED
        if stalled and diagnosis.is_noisy(around, self._start_value - around.value):
            return verdicts.NOISY
        return verdicts.FLAT if stalled and not problem.convex and diagnosis.is_flat(around) else verdict

    def _explain(self, around: Surroundings, stalled: bool) -> Verdict:
        """Why a run that is ending has not converged, if that can be seen."""
        point = around.point
        if self.problem.derivatives == "given" and (
            diagnosis.gradient_is_wrong(around, around.uphill) or diagnosis.gradient_is_wrong(around)
        ):
            self.lower = None
            return verdicts.WRONG_GRADIENT
        if around.value > self._start_value + self.problem.noise(point):
            return verdicts.RISEN
        if diagnosis.falls_for_ever(around, point.x - self._start.x):
            return verdicts.UNBOUNDED
        if stalled and diagnosis.at_pole(around):
            return verdicts.POLE
        if diagnosis.at_edge(around):
            return verdicts.EDGE
        if not stalled:
            return UNDECIDED
        noisy = diagnosis.is_noisy(around, self._start_value - around.value) or diagnosis.gradient_is_random(around)
        return verdicts.NOISY if noisy else verdicts.ROUGH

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


def _typical(entries: Array) -> float:
    """Their root mean square."""
    return norm(entries) / sqrt(prod(entries.shape))
