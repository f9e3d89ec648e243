"""Experiments on the objective around a point, which tell a minimum from what only looks like one."""

from functools import cached_property
from math import inf, isfinite

from thalweg.arrays import Array, dot, namespace, norm
from thalweg.problems.base import Point, Problem
from thalweg.problems.curvature import NewtonStep, random_signs, relative
from thalweg.problems.derivatives.differences import measure_noise

BEYOND = 32.0  # Newton steps


class Surroundings:
    """Probes near a point. Distances are relative to `scale`, and every probe is feasible."""

    def __init__(self, problem: Problem, point: Point, scale: Array) -> None:
        self.problem, self.point, self.scale = problem, point, scale
        self.value = point.value + problem.nonsmooth(point.x)

    @cached_property
    def _line(self) -> Array:
        return self.scale * random_signs(self.scale, seed=1)

    @cached_property
    def noise(self) -> float:
        """The rounding of f here, measured: cancellation can make it far more than that of its value."""
        own = self.point.x * random_signs(self.scale)  # closer in than `scale`, in case f is singular at zero
        measured = self._scatter(own) or self._scatter(self._line)
        return max(4 * measured, self.problem.noise(self.point))

    def _scatter(self, line: Array) -> float:
        return measure_noise(lambda t: self._at(t * line).value, self.problem.precision)

    def _at(self, move: Array) -> Point:
        return self.problem.observe(self.problem.prox(self.point.x + move, 0.0))

    def _rise(self, move: Array) -> tuple[float, Point]:
        there = self._at(move)
        rise = there.value + self.problem.nonsmooth(there.x) - self.value
        return (rise if rise == rise else inf), there

    def _falls(self, rise: float, by: float) -> bool:
        return -inf < rise < -max(by, self.problem.noise(self.point)) and rise < -4 * self.noise

    def off_saddle(self, newton: NewtonStep, negligible: float) -> Array | None:
        """A point below the tangent plane, which no convex f allows, along the direction in doubt."""
        if newton.doubt is None or not 0 < (size := relative(newton.doubt, self.scale)) < inf:
            return None
        for t in (0.3, -0.3, 1e-2, -1e-2, 1e-4, -1e-4):
            rise, there = self._rise(newton.doubt * (t / size))
            if self._falls(rise, max(2 * abs(dot(newton.residual, there.x - self.point.x)), negligible)):
                return there.x
        return None

    def falls_beyond(self, newton: NewtonStep) -> bool:
        """Whether f still falls steeply far past the Newton step, as at an inflection: the model is wrong."""
        if not 0 < newton.decrease < inf:
            return False
        return self._falls(self._rise(BEYOND * newton.step)[0], BEYOND * newton.decrease)

    def along(self, newton: NewtonStep, negligible: float) -> Array | None:
        """A lower point along the Newton step, where a method has found none."""
        if not 0 < newton.decrease < inf:
            return None
        for t in (BEYOND, *(8.0**-power for power in range(12))):
            rise, there = self._rise(t * newton.step)
            if self._falls(rise, max(t * newton.decrease / 10, negligible)):
                return there.x
        return None

    def gradient_is_wrong(self, direction: Array | None = None) -> bool:
        """Whether f changes at a steady rate that the gradients at both ends of a short step rule out."""
        line = self._line if direction is None else direction / (relative(direction, self.scale) or 1.0)
        h = self.problem.precision ** (1 / 3)
        error, slack = self._mismatch(h * line)
        if abs(error) <= slack + self.problem.noise(self.point):
            return False
        # Rounding would not grow in proportion to the step, nor would a kink or a bend.
        for other in (h * 7, h / 7):
            again, slack = self._mismatch(other * line)
            steady = abs(again / other - error / h) < 0.2 * abs(error / h)
            if steady and abs(again) > slack and min(abs(error), abs(again)) > self.noise:
                return True
        return False

    def _mismatch(self, move: Array) -> tuple[float, float]:
        """The change of f that the trapezoid rule leaves unexplained, and what curvature could explain."""
        there = self._at(move)
        move = there.x - self.point.x
        before, after = dot(self.point.grad, move), dot(there.grad, move)
        return there.value - self.point.value - (before + after) / 2, abs(after - before) + 1e-4 * abs(before)

    def at_kink(self, newton: NewtonStep) -> bool:
        """Whether the gradient fails to grow going back uphill: a kink has made the Newton step short."""
        if not 0 < (size := relative(newton.step, self.scale)) < 1e-4:
            return False
        move = newton.step * -max(1e3, 1e-5 / size)
        there = self._at(move)
        if not relative(there.x - self.point.x - move, self.scale) < relative(move, self.scale) / 2:
            return False
        return norm(self.scale * (there.grad - self.point.grad)) < 3 * norm(self.scale * newton.residual)

    def on_asymptote(self, newton: NewtonStep) -> bool:
        """Whether f never rises far along the Newton step, though it does the other way."""
        if not 1e-4 < (size := relative(newton.step, self.scale)) < inf:
            return False
        ahead, there = self._rise(newton.step / size)
        unhindered = relative(there.x - self.point.x, self.scale) > 0.5
        return unhindered and ahead <= self.noise < self._rise(newton.step / -size)[0] / 100

    def at_edge(self) -> bool:
        """Whether f is NaN or infinite just downhill."""
        downhill = -self.point.grad * self.scale * self.scale
        size = relative(downhill, self.scale)
        return 0 < size < inf and not isfinite(self._at(downhill * (1e-6 / size)).value)

    def falls_for_ever(self, travelled: Array) -> bool:
        """Whether f never rises again, however far x goes on the way that it came."""
        last, xp = 0.0, namespace(travelled)
        if not (dot(self.point.grad, travelled) < 0 and xp.any(travelled != 0)):
            return False
        for power in (0, 1, 3, 6, 12, 24):
            rise, there = self._rise(travelled * 10.0**power)
            if rise == -inf:
                return True
            if rise > last or norm(there.x - self.point.x) < norm(travelled) * 10.0**power / 2:
                return False
            last = rise
        return True
