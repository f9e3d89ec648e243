"""Finite differences, the last resort: about two values of f for each variable."""

from collections.abc import Callable
from math import inf, isfinite, nan, sqrt
from typing import Any

import numpy as np

from thalweg.core.arrays import Array, like, to_numpy
from thalweg.core.problem import Point
from thalweg.functions.derivatives.base import Derivatives, Evaluate, scalar

MAX_VARIABLES = 20_000  # past this one gradient takes minutes, as each value of f reads every variable
DISTINCT = 4  # a cubic fits this many values exactly, so a scatter needs more
MAX_NOISE = 1e-3  # relative. With more, no difference would mean anything
ADAPTATIONS = 6  # of one coordinate's step in one gradient
MAX_GROWTH = 30.0  # of a step in one adaptation
NEAR_ENOUGH = 20  # a step within this factor of the best is kept
PLACES = (0.0, 1.0, 2.3, 3.1, 4.7, 5.4, 6.6, 7.9)  # uneven, so as not to fall into step with rounding


def measure_noise(value_at: Callable[[float], float], precision: float) -> float:
    """The scatter of f along a line, on which `value_at` takes a relative distance (Moré and Wild)."""
    spacing = sqrt(precision) / 100
    for _ in range(5):
        values = _sampled(value_at, spacing)
        if not np.isfinite(values).all():
            return 0.0
        if len(set(values)) > DISTINCT:
            break
        spacing *= MAX_GROWTH  # so close together that rounding gave them one value
    scatter = _off_cubic(values)
    while (spacing := spacing / 100) > 10 * precision:  # it may be only a sharp bend, which fades at a finer spacing
        finer = _sampled(value_at, spacing)
        if not (len(set(finer)) > DISTINCT and (closer := _off_cubic(finer)) < scatter / 100):
            break
        scatter = closer
    return scatter


def _follows_every_digit(value_at: Callable[[float], float], precision: float) -> bool:
    """Whether f is smooth at the last digits of x. Any scatter is then the rounding of x, and not its own."""
    values = _sampled(value_at, 50 * precision)
    return bool(np.isfinite(values).all() and len(set(values)) > DISTINCT and _off_cubic(values) < np.ptp(values) / 50)


def _sampled(value_at: Callable[[float], float], spacing: float) -> np.ndarray:
    values = np.array([value_at(spacing * place) for place in PLACES])
    return values - values[0]


def _off_cubic(values: np.ndarray) -> float:
    smooth = np.linalg.qr(np.vander(PLACES, 4))[0]
    return float(np.abs(values - smooth @ (smooth.T @ values)).max())


class Differences(Derivatives):
    """Central differences. Each coordinate's step adapts until the bend of f over it stands
    clear of rounding, and no further, so the units of x do not matter."""

    source = "finite differences"

    def begin(self, x: Array, value: float, args: tuple[Any, ...]) -> bool:
        flat = to_numpy(x).astype(float).ravel()
        if flat.size > MAX_VARIABLES and isfinite(value):
            raise ValueError(
                f"f cannot be differentiated automatically, and {flat.size} variables are too many for "
                "finite differences. Pass grad, or write f with NumPy's, PyTorch's or JAX's own functions."
            )
        ends = self.box or (-inf, inf)
        self._low, self._high = (np.broadcast_to(to_numpy(end), x.shape).ravel() for end in ends)
        self._typical = np.where(flat != 0, np.abs(flat), 1.0)
        if isfinite(value):
            line = self._typical * np.where(self._high - flat >= flat - self._low, 1, -1)
            line *= np.random.default_rng(0).uniform(0.5, 1, flat.size)
            inside = lambda t: self._value(np.clip(flat + t * line, self._low, self._high), args)  # noqa: E731
            size = abs(value) + 1e3 * abs(inside(1e-3) - value)
            if size > 0 and not _follows_every_digit(inside, self.precision):
                self.precision = min(max(self.precision, measure_noise(inside, self.precision) / size), MAX_NOISE)
        self._steps = self.precision ** (1 / 3) * self._typical
        self.gradient_precision = self.precision ** (2 / 3)
        return super().begin(x, value, args)

    def value_and_grad(self, x: Array, *args: Any) -> tuple[float, Array]:
        flat = to_numpy(x).astype(float).ravel()
        if not isfinite(value := self._value(flat, args)):
            return value, x * value
        slopes = np.array([self._slope(flat, i, value, args) for i in range(flat.size)])
        return value, like(slopes.reshape(x.shape), x)

    def hessp(self, point: Point, v: Array, evaluate: Evaluate) -> Array:
        """Central too: the error of a one-sided difference would swamp the small curvatures."""
        return (super().hessp(point, v, evaluate) - super().hessp(point, -v, evaluate)) / 2

    def _value(self, flat: np.ndarray, args: tuple[Any, ...]) -> float:
        return scalar(self.f(like(flat.reshape(self.x0.shape).copy(), self.x0), *args))

    def _slope(self, flat: np.ndarray, i: int, value: float, args: tuple[Any, ...]) -> float:
        x = float(flat[i])
        root = sqrt(self.precision)
        third = self.precision ** (1 / 3)
        if self._low[i] == self._high[i]:
            return 0.0
        shortest = max(min(root, 1e3 * self.precision) * abs(x), root * third * min(self._typical[i], 1.0))
        longest = sqrt(third) * max(abs(x), self._typical[i], 1.0)
        h = min(max(self._steps[i], shortest), longest)
        slope = nan
        for _ in range(ADAPTATIONS):
            slope, bend = self._parabola(flat, i, h, value, args)
            size = abs(value) + abs(slope * x)
            if not isfinite(slope):
                better = h / 100
            else:  # the step over which f bends by size * precision^(2/3)
                better = h * min(third * sqrt(size / bend), MAX_GROWTH) if bend > 0 else MAX_GROWTH * h
                # Where f is straight, as at an inflection, the slope alone is enough to stand clear.
                better = min(better, 10 * third * size / abs(slope)) if slope else better
            self._steps[i] = better = min(max(better, shortest), longest)
            if h / NEAR_ENOUGH < better < h * NEAR_ENOUGH:
                break
            h = better
        return slope

    def _parabola(self, flat: np.ndarray, i: int, h: float, value: float, args: Any) -> tuple[float, float]:
        """Slope and second difference through x and two points on axis i, one-sided at an edge."""
        x = float(flat[i])
        low = float(self._low[i])
        high = float(self._high[i])

        def sample(offset: float) -> tuple[float, float]:
            moved = flat.copy()
            moved[i] = min(max(x + offset, low), high)
            return float(moved[i]) - x, self._value(moved, args) - value

        if low <= x - h and x + h <= high:
            (a, rise_a) = sample(h)
            (b, rise_b) = sample(-h)
            if isfinite(rise_a) != isfinite(rise_b):
                a, rise_a = (a, rise_a) if isfinite(rise_a) else (b, rise_b)
                b, rise_b = sample(2 * a)
        else:
            side = min(h, (high - x) / 2) if high - x >= x - low else -min(h, (x - low) / 2)
            (a, rise_a) = sample(side)
            (b, rise_b) = sample(2 * side)
        if a == b or not a * b:
            return 0.0, 0.0
        curve = (rise_a / a - rise_b / b) / (a - b)
        return rise_a / a - curve * a, abs(2 * curve) * h * h
