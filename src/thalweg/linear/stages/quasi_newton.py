"""L-BFGS on top of an approximate Hessian, for a smooth objective.

With a Hessian from all rows at every step it is Newton's method. With a sampled, stale or diagonal one, the secant
pairs make up for what that misses, at one pass over the data a step.
"""

from collections.abc import Iterator
from typing import cast

import numpy as np

from thalweg.core.arrays import Array, dot
from thalweg.core.method import State
from thalweg.linear.hessian.diagonal import FIRST_SCALE, direction_type
from thalweg.linear.hessian.operators import Operator
from thalweg.linear.hessian.preconditioner import SLOW, Preconditioner
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.stages.base import Handover, Stage
from thalweg.linear.stages.search import search_path
from thalweg.linear.tuning import MAX_UNKNOWNS
from thalweg.methods.parts.line_search import wolfe
from thalweg.methods.parts.secant import SecantMemory


class QuasiNewton(Stage):
    name = "quasi-newton"
    needs_gradient = True

    def states(self, start: State) -> Iterator[State]:
        model = self.model
        start = self._of_least_norm(start)
        point = self.point_of(start)
        hessian = Preconditioner(model, point, start.inverse if isinstance(start, Handover) else None)
        secants = Secants(model, point, FIRST_SCALE if hessian.diagonal else 1.0)
        direction = secants.descent(point.grad, hessian.apply)
        while True:
            if found := _search(model, point, direction):
                before = point
                earlier = -0.5 * dot(point.grad, direction)
                point, step = found
                if not hessian.always_new:
                    secants.learn(*secants.step_between(before, point), None if hessian.exact else hessian.apply)
                direction = secants.descent(point.grad, hessian.apply)
                estimate = -0.5 * dot(point.grad, direction)
                yield State(point.x, step, point=point, estimate=estimate)
                if not hessian.renew(point, step, slow=estimate > SLOW * earlier):
                    continue
            elif not (hessian.strengthen(point) or len(secants.memory)):
                return
            if hessian.whole or not found:
                secants.forget()
            direction = secants.descent(point.grad, hessian.apply)

    def _of_least_norm(self, start: State) -> State:
        """Steps never change the part of x along a dependence, so the start must have none."""
        model = self.model
        if not (len(model.free_columns) and model.design.d < MAX_UNKNOWNS and start.x[: model.design.d].any()):
            return start
        basis = model.basis(None)
        return State(basis.shortest(start.x)) if basis.dependences else start


class Secants:
    """The latest steps, which scale and correct a preconditioner."""

    def __init__(self, model: LinearObjective, point: LinearPoint, scale: float) -> None:
        self.memory = SecantMemory(model.costs.pairs)
        self.scale = scale
        self.dtype = direction_type(model, point)

    def forget(self, scale: float = 1.0) -> None:
        self.memory.clear()
        self.scale = scale

    def step_between(self, old: LinearPoint, new: LinearPoint) -> tuple[Array, Array]:
        """The move, and the change of the gradient."""
        move = np.subtract(new.x, old.x, out=np.empty(new.x.shape, self.dtype))
        return move, np.subtract(new.grad, old.grad, out=np.empty(new.x.shape, self.dtype))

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
