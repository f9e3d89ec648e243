"""L-BFGS on top of an approximate Hessian: the method behind "auto" for smooth linear models.

With a Hessian from all rows at every step it is Newton's method, as on small problems. With a sampled,
stale or diagonal one, the secant pairs make up for what that misses, at one pass over the data a step.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.random import Generator

from thalweg.core.arrays import Array, dot
from thalweg.core.method import Method, State
from thalweg.core.problem import Problem
from thalweg.linear.hessian.preconditioner import Operator, Preconditioner, direction_type
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.stages.search import search_path
from thalweg.methods.parts.line_search import wolfe
from thalweg.methods.parts.secant import SecantMemory

FIRST_SCALE = 0.05  # of a step by the diagonal: correlated columns all pull the same way at first


@dataclass(frozen=True)
class PreconditionedLBFGS(Method):
    first: Operator | None = None  # an inverse Hessian to begin with

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        assert isinstance(problem, LinearObjective)
        point = problem.evaluate(x)
        hessian = Preconditioner(problem, point, self.first)
        curvature = Curvature(problem, point)

        def descent(point: LinearPoint) -> Array:
            direction = curvature.descent(point.grad, hessian.apply)
            point.estimate = -0.5 * dot(point.grad, direction)
            return direction

        if hessian.diagonal:
            curvature.scale = FIRST_SCALE
        direction = descent(point)
        while True:
            if found := _search(problem, point, direction):
                previous, (point, step) = point, found
                if not hessian.always_new:
                    curvature.learn(*curvature.step_between(previous, point), None if hessian.exact else hessian.apply)
                direction = descent(point)  # before the yield, since the stopping rule reads the estimate
                yield State(point.x, step, point=point)
                if not hessian.renew(previous, point, step):
                    continue
            elif not (hessian.strengthen(point) or len(curvature.memory)):
                return
            if hessian.whole or not found:
                curvature.forget()
            direction = descent(point)


class Curvature:
    """The preconditioner, scaled and corrected by the latest steps."""

    def __init__(self, model: LinearObjective, point: LinearPoint) -> None:
        self.memory, self.scale = SecantMemory(model.costs.memory), 1.0
        self.dtype = direction_type(model, point)

    def forget(self) -> None:
        self.memory.clear()
        self.scale = 1.0

    def step_between(self, old: LinearPoint, new: LinearPoint) -> tuple[Array, Array]:
        """The move, and the change of the gradient."""
        move, change = np.empty(new.x.shape, self.dtype), np.empty(new.x.shape, self.dtype)
        return np.subtract(new.x, old.x, out=move), np.subtract(new.grad, old.grad, out=change)

    def learn(self, move: Array, change: Array, inverse: Operator | None) -> None:
        """Remember a step. With an `inverse`, also fit its scale to that step."""
        if self.memory.push(move, change) and inverse:
            bend = dot(change, inverse(change))
            self.scale = dot(move, change) / bend if bend > 0 else 1.0

    def descent(self, grad: Array, inverse: Operator) -> Array:
        def scaled(v: Array) -> Array:
            step: Array = inverse(v).astype(self.dtype, copy=False)
            step *= self.scale
            return step

        return self.memory.apply(np.negative(grad, dtype=self.dtype), scaled).astype(np.float64, copy=False)


def _search(model: LinearObjective, point: LinearPoint, direction: Array) -> tuple[LinearPoint, float] | None:
    if model.design.rows.remote:
        return search_path(model, point, lambda step: point.x + step * direction)
    return cast(tuple[LinearPoint, float] | None, wolfe(model, point, direction))
