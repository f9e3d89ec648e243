"""Newton's method, with a line search that makes it safe far from the minimum."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import isfinite, prod

from numpy.random import Generator

from thalweg.core.arrays import Array, dot, namespace, norm
from thalweg.core.method import Method, State
from thalweg.core.problem import Point, Problem
from thalweg.linalg.cg import conjugate_gradients
from thalweg.methods.lbfgs import Progress
from thalweg.methods.parts.curvature import by_eigenvalues, hessian
from thalweg.methods.parts.face import Face, face_at, search
from thalweg.methods.parts.settings import require_smooth_or_bounds

MAX_FACTORED = 100  # variables
MOST_FORCING = 0.1  # the relative residual at which conjugate gradients stop, far from the minimum,
LEAST_FORCING = 1e-8  # and near it, where differences allow no more
MAX_CG_STEPS = 1000


@dataclass(frozen=True)
class Newton(Method):
    """x ← x - step * H⁻¹ gradient, with step 1 wherever the Wolfe conditions allow it.

    Up to 100 variables H is formed, and negative eigenvalues change sign. Beyond, the system is solved by
    conjugate gradients, ever more exactly as the gradient falls.
    """

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        require_smooth_or_bounds(self, problem)
        return self._states(problem, problem.evaluate(x))

    def _states(self, problem: Problem, point: Point) -> Iterator[State]:
        first = norm(point.grad) or 1.0
        progress = Progress(point)
        reach = 0.0
        while not progress.spent(point):
            face = face_at(problem, point, reach)
            g = face.restrict(point.grad)
            if prod(g.shape) <= MAX_FACTORED:
                ones = namespace(g).ones_like(g)
                direction = by_eigenvalues(hessian(problem, point, ones), g, ones, face.free).step
            else:
                direction = _truncated(problem, point, face, min(MOST_FORCING, norm(g) / first))
            found = isfinite(norm(direction)) and search(problem, point, face.complete(direction))
            downhill = face.complete(g * -((norm(point.x) or 1.0) / (norm(g) or 1.0)))
            if not (found := found or search(problem, point, downhill)):
                return
            reach = norm(found[0].x - point.x) / (norm(found[0].grad - point.grad) or first) / 100
            point, step = found
            yield State(point.x, step, point=point)


def _truncated(problem: Problem, point: Point, face: Face, forcing: float) -> Array:
    g = face.restrict(point.grad)
    direction = 0 * g
    goal = max(forcing, LEAST_FORCING) ** 2 * dot(g, g)
    steps = conjugate_gradients(lambda v: face.restrict(problem.counted_hessp(point, v)), -g)
    for step in islice(steps, min(2 * prod(g.shape), MAX_CG_STEPS)):
        direction = step.x
        if step.error <= goal:
            break
    return direction
