"""A plain function as a problem."""

from collections.abc import Callable
from math import nan
from typing import Any

import numpy as np

from thalweg.core.arrays import Array, copied
from thalweg.core.problem import Point
from thalweg.functions.derivatives import scalar
from thalweg.functions.derivatives.base import out_of_domain
from thalweg.functions.general import General
from thalweg.functions.variables import as_start


class Function(General):
    """f(x) for an array x of any shape. f returns a number, or the number and the gradient together.

    With no `grad` the gradient is derived. `hessp(x, v)` is the Hessian times v. `L` and `mu` are bounds
    on the curvature that you vouch for: methods take their steps from them, and a positive `mu` gives `gap`.
    """

    def __init__(
        self,
        f: Callable[[Array], Any],
        grad: Callable[[Array], Array] | bool | None = None,
        hessp: Callable[[Array, Array], Array] | None = None,
        L: float | None = None,
        mu: float | None = None,
        x0: Array | None = None,
    ) -> None:
        if not callable(f):
            raise TypeError(f"Expected a function or a problem to minimise, not {type(f).__name__}.")
        if not (callable(grad) or grad is None or isinstance(grad, bool)):
            raise TypeError(f"grad must be a function that returns the gradient, not {type(grad).__name__}.")
        self._vouch(L, mu)
        self.f = f
        self.x0 = x0
        self._grad = grad if callable(grad) else None
        self._hessp = hessp

    def value(self, x: Array) -> float:
        try:
            answer = self.f(as_start(x, finite=False))
            return scalar(answer[0] if isinstance(answer, tuple) else answer)
        except Exception as error:
            if not (self._in_run and out_of_domain(error)):
                raise
            return nan

    def grad(self, x: Array) -> Array:
        ready = isinstance(x, np.ndarray) and x.dtype == float and self._derivatives
        return self._evaluate(x if ready else as_start(x, finite=False)).grad

    def _evaluate(self, x: Array) -> Point:
        if self._derivatives is None or not (self._in_run or self._derivatives.suits == (type(x), x.shape)):
            return self._differentiate(self.f, x)
        try:
            return Point(x, *self._derivatives.value_and_grad(x))
        except Exception as error:
            if not out_of_domain(error):
                raise
            return Point(x, nan, x * nan)

    def hessp(self, point: Point, v: Array) -> Array:
        if self._hessp:
            return copied(self._hessp(point.x, v), point.x, "hessp")
        if self._derivatives is None:
            self._evaluate(point.x)
        assert self._derivatives is not None
        return self._derivatives.hessp(point, v, self._evaluate)
