"""A smooth problem plus a convex term that methods meet through its proximal step."""

import copy
from abc import abstractmethod
from contextlib import AbstractContextManager
from typing import Any, Self

from thalweg.core.arrays import Array
from thalweg.core.problem import Point, Problem
from thalweg.functions.general import General


class Penalised(General):
    """Subclass this, and give the penalty's value as `nonsmooth` and its proximal step as `prox`."""

    def __init__(self, problem: Problem) -> None:
        if not isinstance(problem, Problem):
            raise TypeError("A penalty is added to a problem. Wrap a plain function as Function(f).")
        if not problem.smooth:
            raise ValueError("This problem already has a constraint or an L1 term, so it cannot take another.")
        self.inner = copy.copy(problem)
        self.n = problem.n
        self.quadratic = problem.quadratic

    @abstractmethod
    def prox(self, x: Array, step: float) -> Array: ...

    @property
    def L(self) -> float | None:
        return self.inner.L

    @property
    def mu(self) -> float | None:
        return self.inner.mu

    @property
    def convex(self) -> bool:
        return self.inner.convex

    @property
    def smooth(self) -> bool:
        return False

    def as_finite_sum(self) -> Any:
        return self.inner.as_finite_sum()

    def start(self, x0: Array | None) -> Array:
        return self.prox(self.inner.start(x0), 0.0)

    def _evaluate(self, x: Array) -> Point:
        point = self.inner._evaluate(x)
        self.precision = self.inner.precision
        self.derivatives = self.inner.derivatives
        return point

    def value(self, x: Array) -> float:
        return self.inner.value(x) + self.nonsmooth(x)

    def hessp(self, point: Point, v: Array) -> Array:
        return self.inner.hessp(point, v)

    def rederive(self) -> None:
        super().rederive()
        self.inner.rederive()

    def stop_tracing(self) -> None:
        self.inner.stop_tracing()
        super().stop_tracing()

    def for_run(self) -> Self:
        run = super().for_run()
        run.inner = self.inner.for_run()
        return run

    def resources(self) -> AbstractContextManager[None]:
        return self.inner.resources()
