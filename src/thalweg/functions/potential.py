"""The values of a function of which only the gradient is known."""

from collections.abc import Callable
from math import isfinite, nan

from thalweg.core.arrays import Array, dot
from thalweg.core.problem import Point

ACCURACY = 1e-6  # of each change in value, beside the slopes along it
MAX_HALVINGS = 8


class Potential:
    """f(y) = f(x) + the integral of the gradient from x to y, where f is 0 at the first point.

    Each value is integrated from the lowest point so far. Near a minimum that path is short, so values there
    are cheap, and their differences are accurate.
    """

    def __init__(self, grad: Callable[[Array], Array]) -> None:
        self.grad = grad
        self.lowest: Point | None = None

    def evaluate(self, x: Array) -> Point:
        grad = self.grad(x)
        value = 0.0 if self.lowest is None else self.lowest.value + self._rise(self.lowest, x, grad)
        point = Point(x, value if isfinite(dot(grad, grad)) else nan, grad)
        if isfinite(point.value) and (self.lowest is None or value <= self.lowest.value):
            self.lowest = point
        return point

    def _rise(self, base: Point, x: Array, grad: Array) -> float:
        """Romberg's method along the line."""
        move = x - base.x
        first = dot(base.grad, move)
        last = dot(grad, move)
        estimates = [(first + last) / 2]
        for halvings in range(1, MAX_HALVINGS + 1):
            parts = 2**halvings
            inner = sum(dot(self.grad(base.x + i / parts * move), move) for i in range(1, parts, 2))
            coarse = estimates
            estimates = [estimates[0] / 2 + inner / parts]
            for order, previous in enumerate(coarse, 1):
                estimates.append(estimates[-1] + (estimates[-1] - previous) / (4**order - 1))
            if not abs(estimates[-1] - coarse[-1]) > ACCURACY * (abs(first) + abs(last)):
                break
        return estimates[-1]
