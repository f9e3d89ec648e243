"""A trust region for few variables: the whole Hessian, and the exact minimiser of its model (Moré and Sorensen)."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from thalweg.arrays import Array
from thalweg.methods.base import State
from thalweg.methods.face import face_at
from thalweg.methods.lbfgs import Progress
from thalweg.methods.trust_region import agreement
from thalweg.problems.base import Point, Problem
from thalweg.problems.curvature import flat, hessian, shaped

MODE = "a"
R0 = 1.0


def exact_region(problem: Problem, point: Point, typical: Array) -> Iterator[State]:
    """The radius is measured in each variable's own size, at least `typical`, so units do not matter."""
    radius, progress, reach, floor = R0, Progress(point), 0.0, flat(typical)
    while not progress.spent(point):
        scale = floor if MODE == "a" else np.maximum(np.abs(flat(point.x)), floor * float(MODE))
        H, g = hessian(problem, point, shaped(scale, point.x), reach), flat(point.grad)
        if not np.isfinite(H).all():
            return
        if (free := face_at(problem, point, 0.0).free) is not None:
            scale = scale * flat(free)
        values, vectors = np.linalg.eigh(H * scale * scale[:, None])
        slopes = (scale * g) @ vectors
        for _ in range(40):
            coefficients = within(values, slopes, radius)
            length = sqrt(coefficients @ coefficients)
            x = problem.prox(point.x + shaped(scale * (vectors @ coefficients), point.x), 0.0)
            move = flat(x - point.x)
            if not move.any():
                return
            new = problem.evaluate(x)
            ratio = agreement(problem, point, new, -float(move @ (g + H @ move / 2)))
            # A model that has just been right about an unhindered step will serve for the next.
            reach = 1e-4 if abs(ratio - 1) < 0.05 and length < 0.9 * radius else 0.0
            radius = length / 4 if ratio < 1 / 4 else max(radius, 2 * length) if ratio > 3 / 4 else radius
            if ratio > 0.1:
                break
        else:
            return
        point = new
        yield State(x, length, point=point)


def within(values: np.ndarray, slopes: np.ndarray, radius: float) -> np.ndarray:
    """The minimiser of slopes·p + values·p²/2 over |p| ≤ radius, for ascending values.

    It is -slopes / (values + shift). The shift comes from Newton's method on 1/|p|, which is nearly linear
    in it and is approached from one side.
    """
    tiny = 1e-16 * max(-values[0], values[-1]) + 1e-300
    lifted = values - min(values[0], 0.0) + tiny
    shift = max(float((np.abs(slopes) / radius - lifted).max()), 0.0)
    for _ in range(30):
        p = -slopes / (lifted + shift)
        length = sqrt(p @ p)
        if length <= 1.02 * radius:
            break
        shift += (length / radius - 1) * length**2 / float(p @ (p / (lifted + shift)))
    if values[0] < -1e9 * tiny and length < 0.9 * radius:  # no slope along the most negative curvature
        p[0] += np.copysign(sqrt(radius**2 - length**2), p[0])
    return p
