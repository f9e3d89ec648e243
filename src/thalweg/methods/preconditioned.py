"""L-BFGS on top of an approximate Hessian: the method behind "auto" for smooth linear models.

With a Hessian from all rows at every step it is Newton's method, as on small problems. With a sampled,
stale or diagonal one, the secant pairs make up for what that misses, at one pass over the data a step.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from numpy.random import Generator

from thalweg.arrays import Array, dot
from thalweg.methods.base import Method, State
from thalweg.methods.line_search import wolfe
from thalweg.methods.secant import SecantMemory
from thalweg.methods.trial_steps import search_path
from thalweg.problems.base import Problem
from thalweg.problems.linear.objective import LinearObjective, LinearPoint
from thalweg.problems.linear.preconditioner import Operator, Preconditioner


@dataclass(frozen=True)
class PreconditionedLBFGS(Method):
    first: Operator | None = None  # an inverse Hessian to begin with

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        assert isinstance(problem, LinearObjective)
        point = problem.evaluate(x)
        hessian = Preconditioner(problem, point, self.first)
        curvature = _Curvature(problem, hessian)
        direction = curvature.descent(point)
        while True:
            if found := _search(problem, point, direction):
                previous, (point, step) = point, found
                curvature.learn(point.x - previous.x, point.grad - previous.grad)
                direction = curvature.descent(
                    point
                )  # before the yield, since the stopping rule reads its estimate
                yield State(point.x, step, point=point)
                if not hessian.renew(previous, point):
                    continue
            elif not (hessian.strengthen(point) or len(curvature.memory)):
                return
            if hessian.whole or not found:
                curvature.forget()
            direction = curvature.descent(point)


class _Curvature:
    """The preconditioner, scaled and corrected by the latest steps."""

    def __init__(self, model: LinearObjective, hessian: Preconditioner) -> None:
        # Where the model is nearly as large as the data, a long memory would cost more than the pass.
        self.memory = SecantMemory(10 if 150 * model.shape[0] * model.outputs < model.costs.iteration else 4)
        self.hessian, self.scale = hessian, 1.0

    def forget(self) -> None:
        self.memory.clear()
        self.scale = 1.0

    def learn(self, move: Array, change: Array) -> None:
        if not self.hessian.always_new and self.memory.push(move, change) and not self.hessian.exact:
            self.scale = dot(move, change) / (dot(change, self.hessian.apply(change)) or 1.0)

    def descent(self, point: LinearPoint) -> Array:
        direction = self.memory.apply(-point.grad, self._initial)
        point.estimate = -0.5 * dot(point.grad, direction)
        return direction

    def _initial(self, v: Array) -> Array:
        step = self.hessian.apply(v)
        step *= self.scale
        return step


def _search(model: LinearObjective, point: LinearPoint, direction: Array) -> tuple[LinearPoint, float] | None:
    if model.design.rows.remote:
        return search_path(model, point, lambda step: point.x + step * direction)
    return cast(tuple[LinearPoint, float] | None, wolfe(model, point, direction))
