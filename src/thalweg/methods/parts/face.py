"""Bounds, for methods that use curvature (Bertsekas's two-metric projection).

Variables that a gradient step would take past a bound are sent to it. The method works on the others.
"""

from dataclasses import dataclass

from thalweg.core.arrays import Array, dot, namespace
from thalweg.core.problem import Point, Problem
from thalweg.methods.parts.line_search import backtrack, wolfe

FAR = 4.0  # steps


@dataclass(slots=True)
class Face:
    free: Array | None = None  # 1 where a variable is free and 0 where it is held; None if all are free
    landing: Array | None = None  # the move that takes the held variables to their bounds

    def restrict(self, v: Array) -> Array:
        return v if self.free is None else self.free * v

    def complete(self, direction: Array) -> Array:
        return direction if self.free is None else self.free * direction + self.landing


OPEN = Face()


def face_at(problem: Problem, point: Point, step: Array | float) -> Face:
    """The variables that `step` times the gradient leaves inside their bounds."""
    if problem.box is None:
        return OPEN
    xp = namespace(point.x)
    g = point.grad
    room = xp.where(g > 0, *problem.box) - point.x  # to the bound that lies downhill
    if not xp.count_nonzero(held := abs(room) <= abs(step * g)):
        return OPEN
    return Face(xp.astype(~held, point.x.dtype), xp.where(held, room, 0.0))


def search(problem: Problem, point: Point, direction: Array, strong: bool = True) -> tuple[Point, float] | None:
    """A Wolfe search that stays within the bounds: if they are near, on the way to the projected step."""
    if problem.box is None:
        return wolfe(problem, point, direction, strong=strong)
    far = point.x + FAR * direction
    if not namespace(far).count_nonzero(problem.prox(far, 0.0) != far):
        return wolfe(problem, point, direction, longest=FAR, strong=strong)
    segment = problem.prox(point.x + direction, 0.0) - point.x
    if dot(point.grad, segment) < 0:  # rounding must not stop the step short of a bound
        return wolfe(problem, point, segment * (1 + 1e-12), longest=1.0, strong=strong)
    return backtrack(problem, point, direction)
