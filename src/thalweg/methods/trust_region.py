"""The trust-region method: minimise a quadratic model within a radius that follows the model's record."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import inf, prod, sqrt

from numpy.random import Generator

from thalweg.core.arrays import Array, dot, norm
from thalweg.core.method import Method, State
from thalweg.core.problem import Point, Problem
from thalweg.linalg.cg import Operator, conjugate_gradients
from thalweg.methods.lbfgs import Progress
from thalweg.methods.parts.face import face_at
from thalweg.methods.parts.line_search import rise
from thalweg.methods.parts.settings import check_step, require_smooth_or_bounds

# The usual bands for the ratio of the decrease of f to the model's (Nocedal and Wright).
ACCEPTED = 0.1
POOR = 1 / 4
GOOD = 3 / 4
MAX_REJECTIONS = 60  # in a row; the radius is then 1e-36 of what it was


@dataclass(frozen=True)
class TrustRegion(Method):
    """Steihaug's conjugate gradients on Hessian products. The first `radius` is |x0|, or 1 if that is zero.

    An iteration is an accepted step, and its state's `step` is the radius that it was taken within.
    """

    radius: float | None = None
    max_radius: float = inf

    def __post_init__(self) -> None:
        check_step(self.radius, "radius")
        check_step(min(self.max_radius, 1.0), "max_radius")

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        require_smooth_or_bounds(self, problem)
        return self._states(problem, problem.evaluate(x))

    def _states(self, problem: Problem, point: Point) -> Iterator[State]:
        radius = min(self.radius or norm(point.x) or 1.0, self.max_radius)
        progress = Progress(point)
        rejected = 0
        while rejected < MAX_REJECTIONS:
            x, promised, on_boundary = _proposal(problem, point, radius)
            if not norm(x - point.x) > 0:
                return
            new = problem.evaluate(x)
            used = radius
            ratio = agreement(problem, point, new, promised)
            if ratio < POOR:
                radius /= 4
            elif ratio > GOOD and on_boundary:
                radius = min(2 * radius, self.max_radius)
            rejected += 1
            if ratio > ACCEPTED:
                point = new
                rejected = 0
                yield State(x, used, point=point)
                if progress.spent(point):
                    return


def agreement(problem: Problem, point: Point, new: Point, promised: float) -> float:
    """The decrease of f, over the decrease that the model promised."""
    move = new.x - point.x
    fall = -rise(point, new, move, dot(point.grad, move), problem.noise(point))
    return fall / promised if 0 < promised < inf else -inf


def _proposal(problem: Problem, point: Point, radius: float) -> tuple[Array, float, bool]:
    face = face_at(problem, point, 0.0)
    move, promised, on_boundary = steihaug(
        lambda v: face.restrict(problem.counted_hessp(point, v)), face.restrict(point.grad), radius
    )
    x = problem.prox(unprojected := point.x + move, 0.0)
    if problem.box and norm(x - unprojected) > 0:
        move = x - point.x
        promised = -dot(move, point.grad + problem.counted_hessp(point, move) / 2)
    return x, promised, on_boundary


def steihaug(hessp: Operator, g: Array, radius: float) -> tuple[Array, float, bool]:
    """A step p within the radius, the decrease -(g·p + p·Hp / 2), and whether p is on the boundary."""
    p = 0 * g
    decrease = 0.0
    error = dot(g, g)
    goal = min(1 / 4, sqrt(error)) * error
    for step in islice(conjugate_gradients(hessp, -g), 10 * prod(g.shape)):
        if not step.length or norm(step.x) >= radius:
            length = norm(step.direction)
            along = dot(p, step.direction) / length
            t = (sqrt(along * along + max(radius * radius - dot(p, p), 0.0)) - along) / length
            curvature = step.curvature if abs(step.curvature) < inf else 0.0
            return p + t * step.direction, decrease + t * (error - t * curvature / 2), True
        p = step.x
        decrease = step.decrease
        error = step.error
        if error <= goal:
            break
    return p, decrease, False
