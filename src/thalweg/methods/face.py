"""Bounds, for methods that use curvature (Bertsekas's two-metric projection).

Variables that a gradient step would take past a bound are sent to it. The method works on the others.
"""

from dataclasses import dataclass
from math import inf

from thalweg.arrays import Array, namespace
from thalweg.methods.line_search import backtrack, wolfe
from thalweg.problems.base import Point, Problem


@dataclass(slots=True)
class Face:
    free: Array | None = None  # 1 where a variable is free and 0 where it is held; None if all are free
    landing: Array | None = None  # the move that takes the held variables to their bounds

    def restrict(self, v: Array) -> Array:
        return v if self.free is None else self.free * v

    def complete(self, direction: Array) -> Array:
        return direction if self.free is None else self.free * direction + self.landing


OPEN = Face()
FAR = 4.0  # steps


def _inside(box: tuple[Array, Array], x: Array) -> bool:
    return not namespace(x).count_nonzero((x <= box[0]) | (x >= box[1]))


def face_at(problem: Problem, point: Point, step: Array | float) -> Face:
    """The variables that `step` times the gradient leaves inside their bounds."""
    if problem.box is None:
        return OPEN
    (low, high), xp, target = problem.box, namespace(point.x), point.x - step * point.grad
    if _inside(problem.box, target):
        return OPEN
    down, up = (target <= low) & (point.grad > 0), ((target >= high) & (point.grad < 0)) | (low == high)
    if not xp.any(held := down | up):
        return OPEN
    return Face(xp.astype(~held, point.x.dtype), xp.where(down, low, xp.where(up, high, point.x)) - point.x)


def search(problem: Problem, point: Point, direction: Array) -> tuple[Point, float] | None:
    """A Wolfe search if step 1 stays within the bounds, or else backtracking along the projection."""
    if problem.box is None:
        return wolfe(problem, point, direction)
    if _inside(problem.box, point.x + FAR * direction):  # the usual case, which needs no more care
        return wolfe(problem, point, direction, longest=FAR)
    (low, high), xp = problem.box, namespace(direction)
    room, moving = xp.where(direction > 0, high, low) - point.x, direction != 0
    direction = xp.where(room == 0, 0.0, direction)
    longest = float(xp.min(xp.where(moving & (room != 0), room / xp.where(moving, direction, 1.0), inf)))
    if longest > 1.01:
        return wolfe(problem, point, direction, longest=longest)
    return backtrack(problem, point, direction * (1 + 1e-9))  # rounding must not stop short of a bound
