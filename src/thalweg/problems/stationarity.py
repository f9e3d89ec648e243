"""The stopping rule for problems where nothing can be proven.

A small gradient means nothing without units, so the rule asks how far Newton's method would still move.
A point is stationary when that step is within `tol` of the coordinates' own sizes, and the decrease that it
promises is within `tol²` of the decrease so far. Neither changes when f is rescaled or shifted. A distant
start fools the second test alone, and an offset in x fools the first alone.
"""

from math import inf, isfinite, prod

from thalweg.arrays import Array, dot, namespace, norm
from thalweg.problems.base import Point, Problem, StoppingRule
from thalweg.problems.curvature import NewtonStep, newton_step
from thalweg.problems.diagnosis import Surroundings
from thalweg.problems.variables import all_finite, largest
from thalweg.status import Status, Verdict

UNDECIDED = Verdict()
WITHIN_TOL = Verdict(Status.STATIONARY, "x is stationary: a Newton step would change it by less than tol.")
TO_ROUNDING = Verdict(Status.STATIONARY, "x is stationary: what is left to gain is below the rounding of f.")
NO_GRADIENT = Verdict(
    Status.NOT_FINITE, "The gradient is NaN or infinite at the start. Choose an x0 where f is differentiable."
)
SADDLE = Verdict(
    Status.STALLED,
    "x is a saddle point, not a minimum: f is lower close by. Use method='auto', which leaves saddles, "
    "or move the start.",
)
WRONG_GRADIENT = Verdict(
    Status.WRONG_GRADIENT,
    "The gradient does not match the changes of f. Find the wrong entry with check_gradient, or leave "
    "grad out to have it derived.",
)
UNBOUNDED = Verdict(
    Status.UNBOUNDED,
    "f has no minimum this way: it is unbounded below, or levels off only as x runs to infinity. Check "
    "its sign, or add bounds or a penalty.",
)
KINK = Verdict(
    Status.STALLED,
    "f is not smooth at x, so no gradient can show whether this is a minimum. Smooth its abs or max, or "
    "express the kink as bounds.",
)
EDGE = Verdict(
    Status.STALLED,
    "f is NaN or infinite just downhill of x, where its domain ends. State that edge as bounds.",
)
DIVERGED = Verdict(Status.DIVERGED, "f keeps growing: the step is too long. Shorten it, or give none.")
RISEN = Verdict(message="f is higher than at the start, so the step may be too long.")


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

    def _begin(self, point: Point) -> Verdict:
        problem, xp, first = self.problem, namespace(point.x), abs(point.x)
        self._start = self._last = point
        self._start_value = self._last_value = point.value + problem.nonsmooth(point.x)
        self._ceiling, self._mu = inf, problem.mu if problem.derivatives != "finite differences" else None
        self._tol = self.tol and max(self.tol, 10 * problem.precision)
        self._least_scale = xp.where(first < 1, first, 1.0)
        self._has_zero = bool(xp.any(first == 0))
        return UNDECIDED if all_finite(point.grad) else NO_GRADIENT

    def _follow(self, point: Point) -> Verdict:
        value = point.value + self.problem.nonsmooth(point.x)
        last, change = self._last, abs(value - self._last_value)
        self._last, self._last_value = point, value
        if self._count == 2:
            self._ceiling = value + 1e20 * (change + abs(value) or inf)
        if value > self._ceiling:
            return DIVERGED
        if (value < -1e100 or not self._count % 16) and self._ran_away(point):
            return UNBOUNDED
        if change > 100 * self._negligible(value) and change > self.problem.noise(point):
            return UNDECIDED
        scale = self._scale(point)
        step = _typical((point.x - last.x) / scale)
        if step > 5 * self._tol or (step >= self._look_below and self._count < self._look_at):
            return UNDECIDED
        around = Surroundings(self.problem, point, scale)
        verdict, excess = self._look(around, stalled=not step and self.tol > 0)
        self._look_below, self._look_at = step / min(max(2 * excess, 4.0), 100.0), self._count * 5 // 4 + 5
        return verdict

    def conclude(self, point: Point, stalled: bool) -> Verdict:
        if not self._count:
            self.check(point)
        around = Surroundings(self.problem, point, self._scale(point))
        if self._ran_away(point):
            return UNBOUNDED
        verdict = self._look(around, stalled)[0]
        return self._with_gap(verdict if verdict.status else self._explain(around, stalled), point)

    def _negligible(self, value: float) -> float:
        return self._tol * self._tol * max(self._start_value - value, 0.0)

    def _scale(self, point: Point) -> Array:
        """The size of each coordinate. One that ends near zero takes it from the start, but never above 1."""
        xp, least = namespace(point.x), self._least_scale
        if self._has_zero:  # a start of zero says nothing, so the other coordinates speak for it
            others = min(max(largest(point.x), largest(least)), 1.0)
            least = xp.where(least > 0, least, others / 10 or 1.0)
        return xp.maximum(abs(point.x), least)

    def _ran_away(self, point: Point) -> bool:
        far = norm(point.x) > 1e50 * max(norm(self._start.x), 1.0)
        return far and point.value < self._start.value

    def _look(self, around: Surroundings, stalled: bool) -> tuple[Verdict, float]:
        """The verdict from Newton's step, and how many times too long that step is."""
        problem, point = self.problem, around.point
        calls, self.lower = problem.ifo_calls, None
        small = max(self._negligible(around.value), problem.noise(point) if self.tol else 0.0)
        newton = newton_step(problem, point, around.scale, inf if stalled else small)
        problem.ifo_calls = calls
        size = _typical(newton.step / around.scale)
        excess = max(size / (self._tol or 1e-300), (newton.decrease / (small or 1e-300)) ** 0.5)
        verdict = WITHIN_TOL if excess <= 1 else UNDECIDED
        if verdict is UNDECIDED and stalled and self._is_rounding(around, newton, size):
            verdict = UNBOUNDED if around.on_asymptote(newton) else TO_ROUNDING
        self.nearer = problem.prox(point.x + newton.step, 0.0) if verdict.status and size else None
        return self._doubted(verdict, around, newton, stalled), excess

    def _is_rounding(self, around: Surroundings, newton: NewtonStep, size: float) -> bool:
        """Whether the step is too short for x to take, or its gain too small for f to show."""
        if not namespace(newton.step).any(
            ~(abs(newton.step) <= 100 * self.problem.precision * abs(around.point.x))
        ):
            return True
        return newton.decrease <= (100 if size <= self._tol else 1) * around.noise

    def _doubted(self, verdict: Verdict, around: Surroundings, newton: NewtonStep, stalled: bool) -> Verdict:
        """The verdict, unless the values of f nearby refute it."""
        if not (verdict.status or stalled):
            return verdict
        if verdict.status and self.problem.derivatives == "given" and around.gradient_is_wrong():
            return WRONG_GRADIENT
        self.lower = around.off_saddle(newton, self._negligible(around.value))
        if self.lower is not None:
            return SADDLE if verdict.status else UNDECIDED
        if not verdict.status or around.falls_beyond(newton):
            self.lower = around.along(newton, self._negligible(around.value) if not verdict.status else 0.0)
            return UNDECIDED
        if (self.problem.smooth or self.problem.box) and around.at_kink(newton):
            return KINK if stalled else UNDECIDED
        return verdict

    def _explain(self, around: Surroundings, stalled: bool) -> Verdict:
        """Why a run that is ending has not converged, if that can be seen."""
        point, downhill = around.point, around.point.grad * around.scale * around.scale
        if self.problem.derivatives == "given" and (
            around.gradient_is_wrong(downhill) or around.gradient_is_wrong()
        ):
            self.lower = None
            return WRONG_GRADIENT
        if around.value > self._start_value + self.problem.noise(point):
            return RISEN
        if around.falls_for_ever(point.x - self._start.x):
            return UNBOUNDED
        if around.at_edge():
            return EDGE
        return Verdict(message="f may have a kink or noise here.") if stalled else UNDECIDED

    def _with_gap(self, verdict: Verdict, point: Point) -> Verdict:
        """Strong convexity bounds f from below by a parabola, whose least value then proves a gap."""
        problem, mu = self.problem, self._mu
        if not mu or verdict is WRONG_GRADIENT:
            return verdict
        move = (
            problem.prox(point.x - point.grad / mu, 1 / mu) - point.x
            if not problem.smooth
            else -point.grad / mu
        )
        penalty = problem.nonsmooth(point.x) - problem.nonsmooth(point.x + move)
        gap = max(penalty - dot(point.grad, move) - mu / 2 * dot(move, move), 0.0)
        terms = (
            abs(point.value) + (problem.L or mu) * dot(point.x, point.x) + norm(point.grad) * norm(point.x)
        )
        gap += (prod(point.x.shape) + 10) * problem.precision * (terms + gap)
        return Verdict(verdict.status, verdict.message, gap) if isfinite(gap) else verdict


def _typical(entries: Array) -> float:
    """Their root mean square."""
    return norm(entries) / prod(entries.shape) ** 0.5
