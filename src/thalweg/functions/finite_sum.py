"""The mean of n terms, of which a stochastic method sees a batch at a time."""

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np

from thalweg.core.arrays import Array, copied, dot, namespace
from thalweg.core.problem import Point
from thalweg.functions.derivatives import Derivatives
from thalweg.functions.derivatives.base import Given, precision_of
from thalweg.functions.general import General, check_curvature_bound
from thalweg.functions.potential import Potential

OverRows = Callable[[Array, Array], Any]


class FiniteSum(General):
    """f(x) = the mean of f_i(x) over n rows.

    `loss(x, rows)` returns the mean of f_i over `rows`, an array of row numbers in x's own library, or that
    and its gradient. `grad(x, rows)` returns the gradient of the same mean; with none it is derived. With
    `grad` alone, values are integrated from it and are measured from the start. `L` and `mu` bound the
    curvature of f, and `L_max` that of every f_i.

    A subclass sets `n` and overrides `batch`, and need not call this constructor.
    """

    remote = False  # the rows are on a cluster, where no stochastic method runs
    exact_variance = False  # all terms together cost only a pass, so `gradient_variance` never samples
    chunk = 2**16  # rows in one call of a full pass, which bounds the memory that it needs
    _loss: OverRows | None = None
    _L_max: float | None = None
    _potential: Potential | None = None
    _values_only = False

    def __init__(
        self,
        n: int,
        loss: OverRows | None = None,
        grad: OverRows | None = None,
        *,
        x0: Array | None = None,
        L: float | None = None,
        mu: float | None = None,
        L_max: float | None = None,
    ) -> None:
        if not (isinstance(n, Integral) and n >= 1):
            raise ValueError(f"n, the number of rows, must be a whole number of at least 1, not {n!r:.60}.")
        given = [each for each in (loss, grad) if each is not None]
        if not (given and all(map(callable, given))):
            raise TypeError("A finite sum needs a function loss(x, rows), or grad(x, rows), or both.")
        check_curvature_bound(L_max, "L_max")
        self._vouch(L_max if L is None else L, mu)
        self.n = int(n)
        self.x0 = x0
        self._loss = loss
        self._grad = grad
        self._L_max = L_max

    @property
    def L_max(self) -> float | None:
        """An upper bound on the curvature of every term, if one is known."""
        return self._L_max

    def as_finite_sum(self) -> Self:
        return self

    def batch(self, x: Array, rows: Array) -> tuple[float, Array]:
        """The mean of the terms in `rows`, and its gradient as a new array."""
        if self._loss is None:
            raise ValueError("This finite sum was given no loss, so a batch has only a gradient.")
        return self._derive(self._loss, x, rows)

    def _derive(self, f: Callable[..., Any], x: Array, *data: Any) -> tuple[float, Array]:
        """f(x, *data) and its gradient in x. How to differentiate f is settled by the first call."""
        if self._derivatives is None or self._derivatives.suits != (type(x), x.shape):
            first = self._differentiate(f, x, *data)
            return first.value, first.grad
        if self._values_only:
            return self._derivatives.value(x, *data), 0 * x
        return self._derivatives.value_and_grad(x, *data)

    def value(self, x: Array) -> float:
        """The objective at x. In a run it comes from plain calls of the loss, by which a trace is judged."""
        if not (self._in_run and self.traced):
            return super().value(x)
        self._values_only = True
        try:
            return super().value(x)
        finally:
            self._values_only = False

    def batch_grad(self, x: Array, rows: Array) -> Array:
        """The mean gradient of the terms in `rows`, as a new array."""
        if self._grad is None:
            return self.batch(x, rows)[1]
        return copied(self._grad(copied(x, x, "x"), rows), x, "grad")

    def favoured(self) -> tuple[Self, np.ndarray | None]:
        """Terms of more even sizes, and the chance with which to draw each so that their mean is still f."""
        return self, None

    def matrix_shapes(self) -> list[tuple[int, int]] | None:
        """Of the matrices that x is made of, if it holds several."""
        return None

    def gradient_variance(self, x: Array, batch_size: int = 1, sample: int | None = None) -> float:
        """The mean squared error of a batch's gradient at x, over all subsets of that size.

        It needs each row's gradient. `sample` allows an estimate from that many rows instead.
        """
        if not (isinstance(batch_size, Integral) and 1 <= batch_size <= self.n):
            raise ValueError(f"batch_size must be a whole number from 1 to n = {self.n}, not {batch_size!r}.")
        if batch_size == self.n:
            return 0.0
        return self._term_variance(self.start(x), sample) * (self.n - batch_size) / (batch_size * (self.n - 1))

    def _term_variance(self, x: Array, sample: int | None) -> float:
        """The mean squared distance of one term's gradient from the whole gradient."""
        mean = self._whole_grad(x)
        count = min(sample or self.n, self.n)
        rows = namespace(x).asarray(np.random.default_rng(0).choice(self.n, count, replace=False), device=x.device)
        errors = (self.batch_grad(x, rows[i : i + 1]) - mean for i in range(count))
        return sum(dot(error, error) for error in errors) / count

    def _evaluate(self, x: Array) -> Point:
        if self._loss is None and self._grad is not None:
            self.precision = max(self.precision, precision_of(x))
            self._potential = self._potential or Potential(self._whole_grad)
            return self._potential.evaluate(x)
        value = 0.0
        grad = 0.0
        for rows in self._chunks(x):
            share = rows.shape[0] / self.n
            (part, slope) = self.batch(x, rows)
            value = value + share * part
            grad = grad + share * slope
        return Point(x, value, grad)

    def _whole_grad(self, x: Array) -> Array:
        return sum(rows.shape[0] / self.n * self.batch_grad(x, rows) for rows in self._chunks(x))

    def _chunks(self, x: Array) -> Iterator[Array]:
        xp = namespace(x)
        length = self.chunk
        return (xp.arange(i, min(i + length, self.n), device=x.device) for i in range(0, self.n, length))

    def hessp(self, point: Point, v: Array) -> Array:
        source = self._derivatives or Given(self.batch, None, True, point.x, self.precision, self.box)
        return Derivatives.hessp(source, point, v, self._evaluate)

    def for_run(self) -> Self:
        run = super().for_run()
        run._potential = None
        return run
