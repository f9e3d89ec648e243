"""What the sources that trace f share: none is trusted until the plain f confirms it."""

from abc import abstractmethod
from functools import cached_property
from math import isfinite, prod
from typing import Any

from thalweg.core.arrays import Array, all_finite, clip
from thalweg.core.problem import Point
from thalweg.functions.derivatives.base import Derivatives, Evaluate
from thalweg.functions.derivatives.confirmation import Confirmation
from thalweg.functions.derivatives.differences import MAX_VARIABLES, Differences

FIRST_REACH = 20  # times the usual step of a confirmation: at a start of zero, many terms have no slope yet


class Derived(Derivatives):
    """Differences stand in at any point where the trace fails, or gives no finite gradient."""

    _untraced: Array = None  # the latest such point
    _fallback_begun = False
    _connected = True  # whether the value in the latest trace was computed from x

    @abstractmethod
    def _trace(self, x: Array, args: tuple[Any, ...]) -> tuple[float, Array]:
        """The value and gradient. It raises if f cannot be traced here."""

    @abstractmethod
    def _trace_product(self, x: Array, v: Array) -> Array:
        """The Hessian times v. It raises if an operation has no second derivative."""

    def begin(self, x: Array, value: float, args: tuple[Any, ...]) -> bool:
        try:
            traced, gradient = self._trace(x, args)
            if not self._connected and prod(x.shape) <= MAX_VARIABLES:  # as when f remembers its last answer
                return False
            if self._lacks_gradient(traced, gradient):
                gradient = self._by_differences(x, args)[1]
            self.first = Point(x, value, gradient)
            return not isfinite(value) or self._confirmed(Point(x, traced, gradient), args)
        except Exception:  # f has just run on a plain array, so it is the tracing that failed
            return False

    def _confirmed(self, point: Point, args: tuple[Any, ...]) -> bool:
        confirmation = Confirmation(
            point,
            lambda x: self.value(x, *args),
            lambda x: Point(x, *self.value_and_grad(x, *args)),
            (lambda x: clip(x, *box)) if (box := self.box) else None,
            self.precision,
        )
        return confirmation.holds(self.first.value, FIRST_REACH * self.magnitude(point.x)) is not False

    def value_and_grad(self, x: Array, *args: Any) -> tuple[float, Array]:
        try:
            value, gradient = self._trace(x, args)
        except Exception:  # a branch that cannot be traced; an error of f's own is raised again here
            return self._by_differences(x, args)
        return self._by_differences(x, args) if self._lacks_gradient(value, gradient) else (value, gradient)

    def hessp(self, point: Point, v: Array, evaluate: Evaluate) -> Array:
        if point.x is self._untraced:
            return self._fallback.hessp(point, v, evaluate)
        try:
            product = self._trace_product(point.x, v)
        except Exception:
            return super().hessp(point, v, evaluate)
        return product if all_finite(product) else super().hessp(point, v, evaluate)

    def _lacks_gradient(self, value: float, gradient: Array) -> bool:
        return isfinite(value) and prod(gradient.shape) <= MAX_VARIABLES and not all_finite(gradient)

    def _by_differences(self, x: Array, args: tuple[Any, ...]) -> tuple[float, Array]:
        self._untraced = x
        if self._fallback_begun:
            return self._fallback.value_and_grad(x, *args)
        self._fallback.begin(x, self.value(x, *args), args)
        self._fallback_begun = True
        return self._fallback.first.value, self._fallback.first.grad

    @cached_property
    def _fallback(self) -> Differences:
        return Differences(self.f, self.x0, self.precision, self.box)
