"""What every source of derivatives offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from math import isfinite, prod, sqrt
from typing import Any, TypeAlias

import numpy as np

from thalweg.arrays import EPS, Array, dot, namespace
from thalweg.problems.base import Point
from thalweg.problems.variables import copied

Box: TypeAlias = tuple[Array, Array] | None
Evaluate: TypeAlias = Callable[[Array], Point]


def scalar(value: Any) -> float:
    """What f returned, as a float."""
    if isinstance(value, float):
        return float(value)
    value = value.detach() if hasattr(value, "detach") else value
    if (
        value is None
        or isinstance(value, list | str)
        or "complex" in str(getattr(value, "dtype", type(value)))
    ):
        raise TypeError(f"f must return one real number, not {value!r:.60}.")
    if shape := tuple(getattr(value, "shape", ())):
        if prod(shape) != 1:
            raise ValueError(
                f"f must return one number, not an array of shape {shape}. Sum it, or its squares."
            )
        value = namespace(value).reshape(value, ())
    return float(value)


def precision_of(*arrays: Any) -> float:
    """The rounding unit of the coarsest of these."""
    units = [EPS]
    for array in arrays:
        if hasattr(array, "dtype") and array.dtype is not np.dtype(float):
            xp = namespace(array)
            units += [float(xp.finfo(array.dtype).eps)] if xp.isdtype(array.dtype, "real floating") else []
    return max(units)


class Derivatives(ABC):
    """The value and gradient of f(x, *args), and products with its Hessian."""

    source: str
    first: Point  # at the x that `differentiate` was given

    def __init__(self, f: Callable[..., Any], x: Array, precision: float, box: Box) -> None:
        self.f, self.x0, self.precision, self.box = f, x, precision, box
        self.suits = (type(x), x.shape)

    @abstractmethod
    def value_and_grad(self, x: Array, *args: Any) -> tuple[float, Array]: ...

    def begin(self, x: Array, value: float, args: tuple[Any, ...]) -> bool:
        """Set `first`, or return False if this source cannot serve f."""
        self.first = Point(x, *self.value_and_grad(x, *args))
        return True

    def hessp(self, point: Point, v: Array, evaluate: Evaluate) -> Array:
        """The Hessian times v, by default from the gradient that `evaluate` gives a little way along v."""
        xp, size = namespace(v), abs(v)
        if not (weighted := dot(size, size / self.magnitude(point.x))) > 0:
            return xp.zeros_like(v)
        h = sqrt(self.gradient_precision) * float(xp.sum(size)) / weighted
        if self.box is None:
            return _gradient_change(point, v, h, evaluate)
        # Each coordinate is moved towards the bound that leaves it more room.
        low, high = self.box
        ahead, behind = (xp.where(sign * v > 0, high - point.x, point.x - low) for sign in (1, -1))
        forward = xp.where((ahead >= h * size) | (ahead >= behind), v, 0.0)
        room = xp.maximum(ahead, behind)
        h = min(
            h, float(xp.min(xp.where((size > 0) & (room > 0), room, xp.inf) / xp.where(size > 0, size, 1.0)))
        )
        product = xp.zeros_like(v)
        for part, step in ((forward, h), (v - forward, -h)):
            if xp.any(part != 0):
                product = (
                    product + (evaluate(xp.clip(point.x + step * part, low, high)).grad - point.grad) / step
                )
        return product

    @property
    def gradient_precision(self) -> float:
        return self.precision

    def magnitude(self, x: Array) -> Array:
        """The size of each coordinate, which for one near zero comes from the start."""
        return namespace(x).maximum(abs(x), self._least)

    @cached_property
    def _least(self) -> Array:
        xp, size = namespace(self.x0), abs(self.x0)
        return 0.01 * xp.where((size > 0) & (size < 1), size, 1.0)


def _gradient_change(point: Point, v: Array, h: float, evaluate: Evaluate) -> Array:
    beside = evaluate(point.x + h * v)
    if not isfinite(beside.value):
        h = -h
        beside = evaluate(point.x + h * v)
    return (beside.grad - point.grad) / h


class Given(Derivatives):
    """The user's own gradient. Each call gets a copy of x, which it is free to change."""

    source = "given"

    def __init__(self, f: Any, grad: Any, paired: bool, x: Array, precision: float, box: Box) -> None:
        super().__init__(f, x, precision, box)
        self.grad, self.paired = grad, paired
        self._copy = np.array if isinstance(x, np.ndarray) else lambda x: copied(x, x, "x")

    def value_and_grad(self, x: Array, *args: Any) -> tuple[float, Array]:
        answer = self.f(self._copy(x), *args)
        value, gradient = answer if self.paired and isinstance(answer, tuple) else (answer, None)
        if not isfinite(value := scalar(value)):
            return value, x * value
        return value, copied(self.grad(self._copy(x), *args) if self.grad else gradient, x, "grad")
