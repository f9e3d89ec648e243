"""Is a derived gradient that of the user's own f? Plain calls of f decide."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, nan

from thalweg.core.arrays import Array, all_finite, dot, largest, namespace
from thalweg.core.problem import ROUNDINGS, VALUE_ROUNDINGS, Point
from thalweg.functions.derivatives.base import Evaluate
from thalweg.functions.derivatives.differences import measure_noise
from thalweg.methods.parts.curvature import random_signs

RESOLVED = 1e-5  # of the bend of f over a step: with less doubt than this, f is smooth over the step
REPEAT = 7.0  # a mismatch must show again over a step this much longer or shorter, which an accident would not
LEAST_MOVE = 1e3  # roundings of a coordinate


@dataclass
class Confirmation:
    """Compares the changes of the plain f near a point with the integral of the derived gradient."""

    point: Point  # from the trace, as `evaluate` is
    plain: Callable[[Array], float]
    evaluate: Evaluate
    project: Callable[[Array], Array] | None  # keeps each probe feasible
    precision: float

    def holds(self, value: float, scale: Array, penalty: float = 0.0) -> bool | None:
        """Whether the trace has this plain value, and f's slope. None if f has no value beside the point.

        `penalty` is a term that `plain` adds and takes off again, which leaves its rounding behind.
        """
        self.penalty = penalty
        self.value = value
        self.line = scale * random_signs(scale, seed=2)
        error = abs(value - self.point.value)
        if not (error <= self._rounding(self.point) or error <= self._noise):
            return False
        if not all_finite(self.point.grad):
            return None
        # A constraint blocks some coordinates on each side.
        sides = [self._holds_along(sign * self.line) for sign in ((1, -1) if self.project else (1,))]
        if sides == [None]:
            return self._holds_along(-self.line)
        return False if False in sides else True if True in sides else None

    def _holds_along(self, line: Array) -> bool | None:
        holds = None
        for move in self._moves(line):
            error, doubt, resolved = self._mismatch(move)
            if not isfinite(error):
                continue
            if self._is_clear(error, doubt):
                if any(self._is_clear(*self._mismatch(times * move)[:2]) for times in (REPEAT, 1 / REPEAT)):
                    return False
            elif resolved:
                return True
            holds = True
        return holds

    def _is_clear(self, error: float, doubt: float) -> bool:
        return abs(error) > doubt and abs(error) > doubt + self._noise

    def _moves(self, line: Array) -> Iterator[Array]:
        """A short step, and then others, in case that one passes over some of f's shape or leaves its domain."""
        xp = namespace(line)
        short = self.precision ** (1 / 3)
        own = abs(self.point.x)
        yield short * line
        if largest(line) > 1:  # a large coordinate may be an offset, such as a date
            yield xp.where(abs(line) > 1, xp.sign(line) * (short + LEAST_MOVE * self.precision * own), short * line)
        yield short * xp.sign(line) * xp.minimum(abs(line), own)
        yield short**1.5 * line

    def _mismatch(self, move: Array) -> tuple[float, float, bool]:
        """The change of f that the gradients leave unexplained, its uncertainty, and whether that is slight."""
        point = self.point
        x = self._feasible(move)
        rise = self._plain(x) - self.value
        if not isfinite(rise):
            return nan, nan, False
        move = x - point.x
        end = self.evaluate(x)
        first = dot(point.grad, move)
        last = dot(end.grad, move)
        trapezoid = (first + last) / 2
        rounding = self._rounding(end) + self._rounding(point)
        if not abs(rise - trapezoid) > rounding:
            return rise - trapezoid, rounding, True
        # Simpson's rule is nearer to the integral than to the trapezoid rule, even across a kink.
        simpson = (first + 4 * dot(self.evaluate(point.x + move / 2).grad, move) + last) / 6
        doubt = 2 * abs(simpson - trapezoid)
        return rise - simpson, doubt + rounding, doubt <= ROUNDINGS * rounding + RESOLVED * abs(last - first)

    def _rounding(self, point: Point) -> float:
        terms = dot(abs(point.grad), abs(point.x))
        return (
            VALUE_ROUNDINGS
            * self.precision
            * (abs(point.value) + abs(self.penalty) + (terms if isfinite(terms) else 0.0))
        )

    @cached_property
    def _noise(self) -> float:
        """The scatter of the plain f, which cancellation can make far more than its rounding."""
        return 10 * measure_noise(lambda t: self._plain(self._feasible(t * self.line)), self.precision)

    def _feasible(self, move: Array) -> Array:
        return self.project(self.point.x + move) if self.project else self.point.x + move

    def _plain(self, x: Array) -> float:
        try:
            return self.plain(x)
        except Exception:  # no method has asked for this x, so an error here is not the user's to see
            return nan
