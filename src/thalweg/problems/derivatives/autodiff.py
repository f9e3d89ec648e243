"""Reverse-mode derivatives of plain NumPy code, by autograd."""

from collections.abc import Callable
from functools import cached_property
from math import isfinite
from typing import Any

import numpy as np
from autograd.core import VJPNode, backward_pass
from autograd.tracer import getval, isbox, new_box

from thalweg.arrays import Array, dot
from thalweg.problems.base import Point
from thalweg.problems.derivatives.base import Derivatives, Evaluate, scalar
from thalweg.problems.derivatives.differences import MAX_VARIABLES, Differences
from thalweg.problems.derivatives.rebinding import rebound
from thalweg.problems.derivatives.traced import Traced, unwrap
from thalweg.problems.variables import all_finite

# autograd numbers its traces with a global counter, which threads would share. Ours have fixed levels,
# below those of any trace that f itself begins.
OUTER, INNER = -0.5, -0.25
ONE = np.float64(1)


def _record(f: Callable[[Any], Any], x: Any, level: float) -> tuple[Any, Callable[[Any], Any]]:
    """f(x), and the function that multiplies a vector by its Jacobian from the left."""
    end = f(new_box(x, level, VJPNode.new_root()))
    if not (isbox(end) and end._trace == level):
        return end, lambda _: np.zeros(np.shape(getval(x)))
    return end._value, lambda seed: backward_pass(seed, end._node)


def _writable(gradient: Any) -> np.ndarray:
    array = np.asarray(gradient, float)
    return array if array.flags.writeable else array.copy()  # that of a sum is a view of one number


class Autograd(Derivatives):
    """Traces f. The trace is trusted only once it has matched f's own value and slope at the start."""

    source = "autograd"
    _graph: tuple[Array, Callable[[Array], Array]] | None = None
    _untraced: Array = None  # the latest x at which differences stood in

    def begin(self, x: Array, value: float, args: tuple[Any, ...]) -> bool:
        self._traceable = rebound(self.f)
        try:
            traced, gradient = self._traced(x, args)
            self.first = Point(x, value, gradient)
            return self._agrees(traced, args)
        except Exception:  # f has just run on a plain array, so it is the tracing that failed
            return False

    def value_and_grad(self, x: Array, *args: Any) -> tuple[float, Array]:
        try:
            writes = Traced.writes
            value, gradient = self._traced(x, args)
            usable = x.size > MAX_VARIABLES or not isfinite(value) or all_finite(gradient)
            if usable and (Traced.writes == writes or self._is_value(value, x, gradient, args)):
                return value, gradient
        except Exception:  # a branch that cannot be traced; an error of f's own is raised again below
            pass
        self._untraced = x
        return self._differences(x, args).value_and_grad(x, *args)

    def _is_value(self, traced: float, x: Array, gradient: Array, args: tuple[Any, ...]) -> bool:
        """Whether f agrees with its trace, which loses a write that reaches an array through a view."""
        plain = scalar(self.f(np.array(x), *args))
        return not abs(plain - traced) > 1e4 * self.precision * (abs(plain) + dot(abs(gradient), abs(x)))

    def hessp(self, point: Point, v: Array, evaluate: Evaluate) -> Array:
        if point.x is self._untraced:
            return self._fallback.hessp(point, v, evaluate)
        try:
            if self._graph is None or self._graph[0] is not point.x:
                self._graph = point.x, _record(lambda x: self._reverse(x, ())[1], point.x, OUTER)[1]
            product = np.asarray(self._graph[1](v), dtype=float)
            if product.shape == v.shape and all_finite(product):
                return product
        except Exception:  # an operation with no second derivative
            pass
        return super().hessp(point, v, evaluate)

    def _reverse(self, x: Any, args: tuple[Any, ...]) -> tuple[Any, Any]:
        value, pull = _record(lambda box: unwrap(self._traceable(Traced(box), *args)), x, INNER)
        plain = getval(value)
        return value, pull(ONE if isinstance(plain, float) else np.ones(np.shape(plain)))

    def _traced(self, x: Array, args: tuple[Any, ...]) -> tuple[float, Array]:
        value, gradient = self._reverse(np.asarray(x), args)
        return scalar(value), _writable(gradient).reshape(x.shape)

    def _agrees(self, traced: float, args: tuple[Any, ...]) -> bool:
        """Whether the trace has f's values, and its gradient accounts for the change over a short step."""
        x, value, gradient = self.first.x, self.first.value, self.first.grad
        line = self.magnitude(x) * np.random.default_rng(0).uniform(-1, 1, x.shape)
        for h in (1e-4, -1e-6, 1e-2, -1e-8):
            beside = np.clip(x + h * line, *self.box) if self.box else x + h * line
            plain, (there, slopes) = scalar(self.f(np.array(beside), *args)), self._traced(beside, args)
            before, after = dot(gradient, beside - x), dot(slopes, beside - x)
            if not isfinite(before):  # as for a norm at zero: differences stand in at this one point
                self.first.grad, before = self._differences(x, args).first.grad, after
            terms = abs(value) + (dot(abs(gradient), abs(x)) if before != after else 0.0)
            noise = 100 * self.precision * terms
            if not abs(there - plain) + abs(traced - value) <= noise + 1e-6 * abs(plain - value):
                continue
            if abs(plain - value - (before + after) / 2) <= abs(after - before) + 1e-6 * abs(before) + noise:
                return True
        return False

    def _differences(self, x: Array, args: tuple[Any, ...]) -> Differences:
        if not hasattr(self._fallback, "first"):
            self._fallback.begin(x, scalar(self.f(np.array(x), *args)), args)
        return self._fallback

    @cached_property
    def _fallback(self) -> Differences:
        return Differences(self.f, self.x0, self.precision, self.box)
