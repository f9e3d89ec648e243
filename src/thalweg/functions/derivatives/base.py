"""What every source of derivatives offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from math import isfinite, prod, sqrt
from typing import Any, TypeAlias

import numpy as np

from thalweg.core.arrays import EPS, Array, clip, copied, detached, dot, is_array, largest, namespace, norm
from thalweg.core.problem import ROUNDINGS, Point

Box: TypeAlias = tuple[Array, Array] | None
Evaluate: TypeAlias = Callable[[Array], Point]

LONG = 1e-3  # a step for a difference that only a large coordinate asks for
# How math and SciPy begin their complaints about what NumPy would answer with NaN.
DOMAIN_ERRORS = ("math domain", "expected a positive input", "expected a nonnegative input", "array must not")


class NotReal(TypeError):
    """f returned a complex number, as Python's power does for a negative base."""


def out_of_domain(error: Exception) -> bool:
    """Whether this error, raised at a trial point, only says that f has no value there."""
    if isinstance(error, ArithmeticError | np.linalg.LinAlgError | NotReal):
        return True
    return isinstance(error, ValueError) and str(error).startswith(DOMAIN_ERRORS)


def scalar(value: Any) -> float:
    """What f returned, as a float."""
    if isinstance(value, float):
        return float(value)
    value = detached(value)
    if value is None or isinstance(value, list | str | dict):
        raise TypeError(f"f must return one real number, or a tuple (value, gradient), not {value!r:.60}.")
    if "complex" in str(value.dtype if is_array(value) else type(value)):
        raise NotReal(f"f must return one real number, not {value!r:.60}.")
    if shape := tuple(np.shape(value)):
        if prod(shape) != 1:
            raise ValueError(f"f must return one number, not an array of shape {shape}. Take its sum or mean.")
        value = namespace(value).reshape(value, ())
    return float(value)


def precision_of(*arrays: Any) -> float:
    """The rounding unit of the coarsest of these."""
    units = [EPS]
    for array in arrays:
        if is_array(array) and array.dtype is not np.dtype(float):
            xp = namespace(array)
            units += [float(xp.finfo(array.dtype).eps)] if xp.isdtype(array.dtype, "real floating") else []
    return max(units)


class Derivatives(ABC):
    """The value and gradient of f(x, *args), and products with its Hessian."""

    source: str
    _sized: tuple[Array, Array] | None = None  # an x, and how far each coordinate moves for a difference
    first: Point  # at the x that `differentiate` was given

    def __init__(self, f: Callable[..., Any], x: Array, precision: float, box: Box) -> None:
        self.f = f
        self.x0 = x
        self.precision = precision
        self.box = box
        self.gradient_precision = precision
        self.suits = (type(x), x.shape)

    @abstractmethod
    def value_and_grad(self, x: Array, *args: Any) -> tuple[float, Array]: ...

    def value(self, x: Array, *args: Any) -> float:
        """f itself, on a plain array."""
        return scalar(self.f(copied(x, x, "x"), *args))

    def begin(self, x: Array, value: float, args: tuple[Any, ...]) -> bool:
        """Set `first`, or return False if this source cannot serve f."""
        self.first = Point(x, *self.value_and_grad(x, *args))
        return True

    def hessp(self, point: Point, v: Array, evaluate: Evaluate) -> Array:
        """The Hessian times v, by default from the gradient that `evaluate` gives a little way along v."""
        if self._sized is None or self._sized[0] is not point.x:
            reach = self._tempered(sqrt(self.gradient_precision) * self.magnitude(point.x), point, evaluate)
            # The power suits both extremes: a v with one entry, and one spread over all of them.
            self._sized = point.x, prod(v.shape) ** (3 / 8) * reach
        if not (size := norm(v / self._sized[1])) > 0:
            return 0 * v
        h = 1 / size
        if self.box is None:
            return _gradient_change(point, v, h, evaluate)
        return _gradient_change_within(self.box, point, v, h, evaluate)

    def _tempered(self, reach: Array, point: Point, evaluate: Evaluate) -> Array:
        """A large coordinate may be an offset, such as a date, whose reach would step over all of f's shape."""
        if not largest(reach) > LONG:
            return reach
        xp = namespace(reach)
        rounding = 1e7 * self.precision * abs(point.value) + ROUNDINGS * self.precision * dot(
            abs(point.grad), abs(point.x)
        )
        for power in range(10):
            move = xp.where(reach > LONG, xp.maximum(reach / 10**power, ROUNDINGS * self.precision * abs(point.x)), 0.0)
            there = evaluate(xp.minimum(point.x + move, self.box[1]) if self.box else point.x + move)
            error, bend = trapezoid_error(point, there)
            if abs(error) <= abs(bend) / 100 + rounding:
                return xp.where(reach > LONG, move, reach)
        return reach

    def magnitude(self, x: Array) -> Array:
        """The size of each coordinate, which for one near zero comes from the start."""
        return namespace(x).maximum(abs(x), self._least)

    @cached_property
    def _least(self) -> Array:
        size = abs(self.x0)
        return 0.01 * namespace(self.x0).where((size > 0) & (size < 1), size, 1.0)


def trapezoid_error(point: Point, there: Point) -> tuple[float, float]:
    """The change of f that the gradients at both ends leave unexplained, and the change of slope."""
    move = there.x - point.x
    before = dot(point.grad, move)
    after = dot(there.grad, move)
    return there.value - point.value - (before + after) / 2, after - before


def _gradient_change(point: Point, v: Array, h: float, evaluate: Evaluate) -> Array:
    beside = evaluate(point.x + h * v)
    if not isfinite(beside.value):
        h = -h
        beside = evaluate(point.x + h * v)
    return (beside.grad - point.grad) / h


def _gradient_change_within(box: tuple[Array, Array], point: Point, v: Array, h: float, evaluate: Evaluate) -> Array:
    """Coordinates with no room ahead are moved backwards instead, in a second evaluation."""
    (low, high) = box
    xp = namespace(v)
    for step in (h, -h):
        if not xp.count_nonzero(((beside := point.x + step * v) < low) | (beside > high)):
            return (evaluate(beside).grad - point.grad) / step
    ahead, behind = (xp.where(sign * v > 0, high - point.x, point.x - low) for sign in (1, -1))
    forward = xp.where((ahead >= h * abs(v)) | (ahead >= behind), v, 0.0)
    room = xp.maximum(ahead, behind)
    h = min(h, 1 / (float(xp.max(abs(v) / xp.where(room > 0, room, xp.inf))) or 1 / h))
    product = 0 * v
    for part, step in ((forward, h), (v - forward, -h)):
        if xp.any(part != 0):
            inside = clip(point.x + step * part, low, high)
            product = product + (evaluate(inside).grad - point.grad) / step
    return product


class Given(Derivatives):
    """The user's own gradient. Each call gets a copy of x, which it is free to change."""

    source = "given"

    def __init__(self, f: Any, grad: Any, paired: bool, x: Array, precision: float, box: Box) -> None:
        super().__init__(f, x, precision, box)
        self.grad = grad
        self.paired = paired
        self._copy: Any = np.ndarray.copy if isinstance(x, np.ndarray) and x.ndim else lambda x: copied(x, x, "x")

    def value_and_grad(self, x: Array, *args: Any) -> tuple[float, Array]:
        answer = self.f(self._copy(x), *args)
        value, gradient = answer if self.paired and isinstance(answer, tuple) else (answer, None)
        if not isfinite(value := float(value) if isinstance(value, float) else scalar(value)):
            return value, x * value
        return value, copied(self.grad(self._copy(x), *args) if self.grad else gradient, x, "grad")
