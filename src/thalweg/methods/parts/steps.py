"""Step sizes for when no constant is known. They take their units from x and the gradient."""

from math import inf, isfinite

from thalweg.core.arrays import dot, norm
from thalweg.core.problem import Point, Problem

GROWTH = 100  # from one trial of the opening step to the next
TRIALS = 12  # so that no sensible scale is out of reach
CURVED = 10  # a step has met curvature once it is this near to the inverse of that
ABSORBED = 1000  # a move this many times shorter than its step has been stopped by a constraint
LEAST_SHARE = 1e-2  # of Barzilai and Borwein's long step: the short one may be far too short


def opening_step(problem: Problem, point: Point) -> float:
    """A gradient step long enough to meet curvature, for backtracking to shorten."""
    step = (norm(point.x) or 1.0) / (norm(point.grad) or 1.0)
    for _ in range(TRIALS):
        there = problem.evaluate(problem.prox(point.x - step * point.grad, step))
        move = there.x - point.x
        if not (isfinite(there.value) and abs(dot(there.grad - point.grad, move)) < dot(move, move) / step / CURVED):
            break
        if norm(move) < step * norm(point.grad) / ABSORBED:
            break
        step *= GROWTH
    return step


def secant_step(old: Point, new: Point, otherwise: float) -> float:
    """The inverse of the curvature between two points: Barzilai and Borwein's short step."""
    s = new.x - old.x
    y = new.grad - old.grad
    sy = dot(s, y)
    ss = dot(s, s)
    if not 0 < sy < inf:
        return otherwise
    return max(sy / (dot(y, y) or inf), LEAST_SHARE * ss / sy)
