"""Experiments on the objective around a point, which tell a minimum from what only looks like one."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from math import inf, isfinite, prod

import numpy as np

from thalweg.arrays import Array, dot, namespace, norm
from thalweg.problems.base import Point, Problem
from thalweg.problems.curvature import ALWAYS_THOROUGH, NewtonStep, random_signs, relative
from thalweg.problems.derivatives.differences import measure_noise
from thalweg.problems.variables import flat, shaped

BEYOND = 32.0  # Newton steps
OUTWARDS = (1e-4, 1e-2, 0.3, 1.0, 10.0, 1e3, 1e6)  # the distances at which a ray is sampled
MAX_AXES = 8  # coordinates in doubt that are also tried one at a time


class Surroundings:
    """Probes near a point. Distances are relative to `scale`, and every probe is feasible."""

    def __init__(self, problem: Problem, point: Point, scale: Array) -> None:
        self.problem, self.point, self.scale = problem, point, scale
        self.value = point.value + problem.nonsmooth(point.x)
        self._line = scale * random_signs(scale, seed=1)
        self._short = problem.precision ** (1 / 3)  # clear of rounding, yet a smooth f is quadratic within it

    @cached_property
    def uphill(self) -> Array:
        """The steepest way up, at a distance of 1."""
        slopes = self.point.grad * self.scale
        return self.scale * (slopes / (relative(slopes, 1.0) or 1.0))

    @cached_property
    def noise(self) -> float:
        """The rounding of f here, measured: cancellation can make it far more than that of its value."""
        own = self.point.x * random_signs(self.scale)  # closer in than `scale`, in case f is singular at zero
        measured = self._scatter(own) or self._scatter(self._line)
        return max(4 * measured, self.problem.noise(self.point))

    @cached_property
    def _beside(self) -> Point:
        """A point a short way along a random line, which several experiments share."""
        return self._at(self._short * self._line)

    def _scatter(self, line: Array) -> float:
        return measure_noise(lambda t: self._rise(t * line)[0], self.problem.precision)

    def _at(self, move: Array) -> Point:
        return self.problem.observe(self.problem.prox(self.point.x + move, 0.0))

    def _rise(self, move: Array) -> tuple[float, Array]:
        """How much higher the objective is after a move, and where the move ends. NaN counts as infinity."""
        x = self.problem.prox(self.point.x + move, 0.0)
        rise = self.problem.value(x) - self.value
        return (rise if rise == rise else inf), x

    def _falls(self, rise: float, by: float) -> bool:
        return -inf < rise < -max(by, self.problem.noise(self.point)) and rise < -4 * self.noise

    def _below_tangent(self, rise: float, x: Array, newton: NewtonStep, negligible: float) -> bool:
        return self._falls(rise, max(2 * abs(dot(newton.residual, x - self.point.x)), negligible))

    def misfits(self, newton: NewtonStep) -> Array | None:
        """1 for each free coordinate whose slope does not change as the Hessian says, or not at all."""
        point, xp = self.point, namespace(self.scale)
        if prod(point.x.shape) > ALWAYS_THOROUGH:
            return None if xp.any(point.grad != 0) else xp.ones_like(point.x)
        move, change = self._beside.x - point.x, self._beside.grad - point.grad
        if newton.hessian is None:
            predicted = self.problem.hessp(point, move)
        else:
            predicted = shaped(newton.hessian.dot(flat(move)), move)
        off = ~(abs(change - predicted) < abs(change) / 10)
        off = off if newton.free is None else off & (newton.free > 0)
        return xp.astype(off, move.dtype) if xp.count_nonzero(off) else None

    def way_down(self, newton: NewtonStep, misfits: Array | None, negligible: float) -> Array | None:
        """A lower point than a stationary one, by way of whatever the Hessian leaves in doubt."""
        lower = self.off_saddle(newton, negligible)
        if lower is not None or self.problem.convex:
            return lower
        if misfits is not None and (lower := self._off_plateau(misfits, negligible)) is not None:
            return lower
        line = newton.doubt if misfits is None else misfits * self._line
        return None if line is None else self._off_curved_saddle(newton, line, negligible)

    def off_saddle(self, newton: NewtonStep, negligible: float) -> Array | None:
        """A point below the tangent plane, which no convex f allows, along the direction in doubt."""
        if newton.doubt is None or not 0 < (size := relative(newton.doubt, self.scale)) < inf:
            return None
        for t in (0.3, -0.3, 1e-2, -1e-2, 1e-4, -1e-4):
            rise, x = self._rise(newton.doubt * (t / size))
            if self._below_tangent(rise, x, newton, negligible):
                return x
        return None

    def _off_curved_saddle(self, newton: NewtonStep, line: Array, negligible: float) -> Array | None:
        """A lower point in a valley that bends away from a flat line: along the line, then down the side."""
        if newton.hessian is None or not np.isfinite(newton.hessian).all():
            return None
        sizes = flat(self.scale if newton.free is None else self.scale * newton.free)
        inverse = np.linalg.pinv(newton.hessian * sizes * sizes[:, None], 1e-6)
        for t in (0.3, -0.3, 1e-2, -1e-2):
            move = line * (t / (relative(line, self.scale) or 1.0))
            down = -sizes * inverse.dot(sizes * flat(self._at(move).grad))
            if 0 < relative(down, flat(self.scale)) < abs(t):
                rise, x = self._rise(move + shaped(down, move))
                if self._below_tangent(rise, x, newton, negligible):
                    return x
        return None

    def _off_plateau(self, misfits: Array, negligible: float) -> Array | None:
        """A lower point that these coordinates reach without a climb, where no derivative shows the way."""
        level = max(negligible, self.problem.noise(self.point))
        for ray in self._rays(misfits):
            for t in OUTWARDS:
                rise, x = self._rise(t * ray)
                if self._falls(rise, max(2 * abs(dot(self.point.grad * misfits, t * ray)), negligible)):
                    return x
                if rise > level:
                    break
        return self._at_rim(-misfits * self.point.x, level)

    def _rays(self, misfits: Array) -> Iterator[Array]:
        lines = [misfits, *(misfits * random_signs(misfits, seed) for seed in range(3))]
        if len(axes := np.flatnonzero(flat(misfits))) <= MAX_AXES:
            lines += [shaped(np.eye(1, prod(misfits.shape), axis), misfits) for axis in axes]
        return (sign * self.scale * line for line in lines for sign in (1, -1))

    def _at_rim(self, move: Array, level: float) -> Array | None:
        """A dip where a plateau ends, by bisection. f saturates far from zero, so `move` goes to zero."""
        flat_at, high_at, t = 0.0, 1.0, 0.5
        for _ in range(40):
            rise, x = self._rise(t * move)
            if self._falls(rise, level):
                return x
            flat_at, high_at = (flat_at, t) if rise > level else (t, high_at)
            if high_at < 0.2:  # no plateau
                break
            t = (flat_at + high_at) / 2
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
            rise, x = self._rise(t * newton.step)
            if self._falls(rise, max(t * newton.decrease / 10, negligible)):
                return x
        return None

    def gradient_is_wrong(self, line: Array | None = None) -> bool:
        """Whether f changes at a steady rate that the gradients at both ends of a short step rule out."""
        h = self._short
        error, slack = self._mismatch(self._beside if line is None else self._at(h * line))
        if abs(error) <= slack + self.problem.noise(self.point):
            return False
        # Rounding would not grow in proportion to the step, nor would a kink or a bend.
        for other in (h * 7, h / 7):
            again, slack = self._mismatch(self._at(other * (self._line if line is None else line)))
            steady = abs(again / other - error / h) < 0.2 * abs(error / h)
            if steady and abs(again) > slack and min(abs(error), abs(again)) > self.noise:
                return True
        return False

    def _mismatch(self, there: Point) -> tuple[float, float]:
        """The change of f that the trapezoid rule leaves unexplained, and what curvature could explain."""
        move = there.x - self.point.x
        before, after = dot(self.point.grad, move), dot(there.grad, move)
        return there.value - self.point.value - (before + after) / 2, abs(after - before) + 1e-4 * abs(before)

    def gradient_is_random(self) -> bool:
        """Whether asking again at x changes the gradient about as much as a short step does."""
        if self.problem.derivatives != "given":
            return False
        again, moved = (there.grad - self.point.grad for there in (self._at(0 * self._line), self._beside))
        return norm(self.scale * again) > norm(self.scale * moved) / 100

    def is_noisy(self, fallen: float) -> bool:
        """Whether f scatters by far more than single precision would, beside every size that it has."""
        sizes = abs(self.value) + abs(fallen) + abs(self._rise(self._line / 10)[0])
        return self.noise > max(1e-5, 100 * self.problem.precision) * sizes

    def is_flat(self) -> bool:
        """Whether f has the very same value wherever x is moved."""
        probes = (self._rise(sign * t * self._line) for t in OUTWARDS for sign in (1, -1))
        return all(rise == 0 for rise, _ in probes) and norm(self._beside.x - self.point.x) > 0

    def at_kink(self, newton: NewtonStep) -> bool:
        """Whether the gradient fails to grow going back uphill: a kink has made the Newton step short."""
        if not 0 < (size := relative(newton.step, self.scale)) < 1e-4:
            return False
        move = newton.step * -max(1e3, 1e-5 / size)
        there = self._at(move)
        if not relative(there.x - self.point.x - move, self.scale) < relative(move, self.scale) / 2:
            return False
        return norm(self.scale * (there.grad - self.point.grad)) < 3 * norm(self.scale * newton.residual)

    def at_pole(self) -> bool:
        """Whether f sinks into a funnel at x that has no bottom, as far as floating point can show."""
        return self._bottomless(self._line) or self._bottomless(self.uphill)

    def _bottomless(self, line: Array) -> bool:
        """Each tenth of the distance takes as much off f as the last, and no bowl ends that."""
        rises = [self._rise(line / 100)[0]]
        while self.problem.noise(self.point) + rises[0] / 1e6 < rises[-1] < inf and len(rises) < 300:
            rises.append(self._rise(line * 0.1 ** (len(rises) + 2))[0])
            if len(rises) > 2 and all(0 < near < 0.03 * far for far, near in pairwise(rises[-3:])):
                return False
        drops = [far - near for far, near in pairwise(rises)]
        steady = [near > 0.9 * far > 0 for far, near in pairwise(drops)]
        return any(all(steady[i : i + 5]) for i in range(len(steady) - 4))

    def on_asymptote(self, newton: NewtonStep) -> bool:
        """Whether f never rises far along the Newton step, though it does the other way."""
        if not 1e-4 < (size := relative(newton.step, self.scale)) < inf:
            return False
        ahead, x = self._rise(newton.step / size)
        unhindered = relative(x - self.point.x, self.scale) > 0.5
        return unhindered and ahead <= self.noise < self._rise(newton.step / -size)[0] / 100

    def levels_off(self, travelled: Array) -> bool:
        """Whether f is no higher a thousand times further on, with nothing to stop x getting there."""
        rise, x = self._rise(1e3 * travelled)
        return rise <= 0 and norm(x - self.point.x) > 500 * norm(travelled)

    def at_edge(self) -> bool:
        """Whether f is NaN or infinite just downhill."""
        return isfinite(norm(self.uphill)) and not isfinite(self._rise(-1e-6 * self.uphill)[0])

    def falls_for_ever(self, travelled: Array) -> bool:
        """Whether f never rises again, however far x goes on the way that it came."""
        if not dot(self.point.grad, travelled) < 0:
            return False
        last = 0.0
        for power in (0, 1, 3, 6, 12, 24):
            rise, x = self._rise(travelled * 10.0**power)
            if rise == -inf:
                return True
            if rise > last or norm(x - self.point.x) < norm(travelled) * 10.0**power / 2:
                return False
            last = rise
        return True
