"""Is a stationary point a minimum, or a saddle?"""

from dataclasses import dataclass
from itertools import islice
from math import isfinite, prod
from typing import Any

import numpy as np

from thalweg.core.arrays import Array, norm, shaped
from thalweg.core.display import Tabular, TextTable
from thalweg.core.problem import ROUNDINGS, Point, Problem
from thalweg.functions.minimize import Objective, pose
from thalweg.linalg.cg import Operator, conjugate_gradients
from thalweg.linalg.eigen import extreme_eigenvalues
from thalweg.methods.parts.curvature import matrix_of, random_signs

MAX_WHOLE = 200  # variables up to which all eigenvalues are found
MAX_PRODUCTS = 1000  # with the Hessian, beyond that
MESSAGES = {
    "minimum": "f curves upwards in every direction, so x is a strict local minimum.",
    "saddle": "f curves downwards along `direction`, so x is not a minimum.",
    "maximum": "f curves downwards in every direction, so x is a strict local maximum.",
    "flat": "No direction curves downwards, but some are flat, so curvature cannot tell if x is a minimum.",
    "not stationary": "The gradient at x is not near zero, so x is neither a minimum nor a saddle.",
}


@dataclass(frozen=True, repr=False)
class CurvatureCheck(Tabular):
    kind: str  # "minimum", "saddle", "maximum", "flat" or "not stationary"
    least: float  # eigenvalue of the Hessian
    greatest: float
    gradient_norm: float
    direction: Array | None  # a unit vector along which f curves downwards, if there is one

    def tables(self) -> list[TextTable]:
        rows = [(name, getattr(self, name)) for name in ("kind", "least", "greatest", "gradient_norm")]
        return [TextTable([*rows, ("message", MESSAGES[self.kind])])]


def check_curvature(problem: Objective, x: Any, *, grad: Any = None, tol: float = 1e-4) -> CurvatureCheck:
    """The extreme eigenvalues of the Hessian at x, and what they make of x.

    x counts as stationary if the gradient is what a move of `tol`·max(|x|, 1) could cause, and a curvature as
    zero if it is within tol² of the largest, or within its own error, unless f itself shows it to be
    negative. Beyond 200 variables the eigenvalues
    are approached from inside by Lanczos's method: a saddle is then certain, and a minimum very likely.
    """
    posed, x, layout = pose(problem, x, grad)
    if not posed.smooth:
        raise ValueError("Curvature cannot judge a point under constraints or an L1 term. Use check_optimality.")
    run = posed.for_run()
    with run.resources():
        point = run.observe(run.start(x))
        slope = norm(point.grad)
        if not isfinite(point.value + slope):
            raise ValueError("f or its gradient is NaN or infinite at x.")
        least, greatest, direction = _spectrum(lambda v: run.hessp(point, v), point.x)
        largest = max(-least, greatest)
        reach = tol * max(norm(point.x), 1.0)
        zero = largest * max(tol * tol, 10 * run.precision**0.5)
        if -zero <= least < 0 and direction is not None and _curves_down(run, point, direction, least):
            zero = -least / 2
    if slope > reach * (least if least > zero else largest):
        kind = "not stationary"
    elif least < -zero:
        kind = "maximum" if greatest < -zero else "saddle"
    else:
        kind = "minimum" if least > zero else "flat"
    direction = direction if least < -zero else None
    if layout and direction is not None:
        direction = layout.unflatten(direction)
    return CurvatureCheck(kind, least, greatest, slope, direction)


def _curves_down(problem: Problem, point: Point, direction: Array, curvature: float) -> bool:
    """Whether f's own values bear out a curvature that is too slight to trust beside the largest."""

    def bends(t: float) -> bool:
        bend = problem.value(point.x + t * direction) + problem.value(point.x - t * direction) - 2 * point.value
        return 2 * curvature * t * t < bend < min(curvature * t * t / 2, -ROUNDINGS * problem.noise(point))

    return any(bends(t) and bends(t / 3) for t in max(norm(point.x), 1.0) * np.geomspace(1e-4, 1, 5))


def _spectrum(hessian: Operator, x: Array) -> tuple[float, float, Array | None]:
    if prod(x.shape) <= MAX_WHOLE:
        values, vectors = np.linalg.eigh(matrix_of(hessian, x))
        return float(values[0]), float(values[-1]), shaped(vectors[:, 0], x)
    least, greatest = extreme_eigenvalues(hessian, random_signs(x), max_steps=MAX_PRODUCTS)
    if least >= 0:
        return least, greatest, None
    # Conjugate gradients break down on a direction of negative curvature: here, one below half the least.
    steps = conjugate_gradients(lambda v: hessian(v) - least / 2 * v, random_signs(x))
    down = next((step.direction for step in islice(steps, MAX_PRODUCTS) if not step.length), None)
    return least, greatest, None if down is None else down / norm(down)
