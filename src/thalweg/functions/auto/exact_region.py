"""A trust region for few variables: the whole Hessian, and its model solved exactly (Moré and Sorensen)."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from thalweg.core.arrays import TINY, Array, flat, shaped
from thalweg.core.method import State
from thalweg.core.problem import ROUNDINGS, Point, Problem
from thalweg.methods.lbfgs import PATIENCE
from thalweg.methods.parts.curvature import NEARBY, free_of, hessian
from thalweg.methods.trust_region import ACCEPTED, GOOD, MAX_REJECTIONS, POOR, agreement

FIRST_RADIUS = 0.3  # of each variable's size: far enough to matter, and short of changing a sign
EXACT_MODEL = 0.05  # how near to 1 the ratio is when the model has been right
INSIDE = 0.9  # of the radius: a shorter step was not held back by it
FLAT_CURVATURE = 1e-10  # of the largest
FLAT_SLOPE = 1e-14  # likewise: the rounding of a gradient
MAX_REACH = 1e6  # Newton steps. A scale beyond this is an offset
SHIFT_STEPS = 30  # Newton's method needs far fewer
ON_BOUNDARY = 1.02  # times the radius: near enough
UNDERFLOWING = 1e-290  # a gain so small is no progress


def exact_region(problem: Problem, point: Point, start: Array) -> Iterator[State]:
    """The radius is relative to each variable's own size, so units do not matter."""
    radius = FIRST_RADIUS
    reach = 0.0
    idle = 0
    floor = np.where(flat(start) != 0, np.abs(flat(start)), 1.0) / 10
    while idle < PATIENCE:
        scale = np.maximum(np.abs(flat(point.x)), floor)
        g = flat(point.grad)
        free = free_of(problem, point) if problem.box else None
        H = hessian(problem, point, shaped(scale, point.x), reach, free)
        if not np.isfinite(H).all():
            return
        axes, curvatures, slopes = _model(H, g, scale if free is None else scale * flat(free))
        for _ in range(MAX_REJECTIONS):
            coefficients = within(curvatures, slopes, radius)
            length = sqrt(coefficients @ coefficients)
            x = problem.prox(point.x + shaped(axes @ coefficients, point.x), 0.0)
            if not np.abs(move := flat(x - point.x)).max() > 0:
                return
            new = problem.evaluate(x)
            ratio = agreement(problem, point, new, -float(move @ (g + H @ move / 2)))
            # A model that has just been right about an unhindered step will serve for the next.
            reach = NEARBY if abs(ratio - 1) < EXACT_MODEL and length < INSIDE * radius else 0.0
            radius = length / 4 if ratio < POOR else max(radius, 2 * length) if ratio > GOOD else radius
            if ratio > ACCEPTED:
                break
        else:
            return
        gained = new.value < point.value - UNDERFLOWING and length > ROUNDINGS * problem.precision
        point = new
        idle = 0 if gained else idle + 1
        yield State(x, length, point=point)


def _model(H: np.ndarray, g: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The model's principal axes, as moves of relative length 1, and its curvature and slope along each.

    Negative curvature counts as positive. Following it to the edge of the region, as the plain model would,
    tends to end where parameters merge or vanish; this way a step stays close to the path of descent.
    """
    scale = _tempered(scale, g, H)
    values, vectors = np.linalg.eigh(H * scale * scale[:, None])
    curvatures = np.abs(values)
    slopes = (scale * g) @ vectors
    # Where f is flat, the gradient's rounding alone would carry x across the whole region.
    slopes[curvatures + FLAT_CURVATURE / FLAT_SLOPE * np.abs(slopes) < FLAT_CURVATURE * curvatures.max()] = 0.0
    return scale[:, None] * vectors, curvatures, slopes


def _tempered(scale: np.ndarray, g: np.ndarray, H: np.ndarray) -> np.ndarray:
    """A variable with a large offset, such as a date, would drown the others' curvature in its rounding."""
    roots = np.sqrt(np.abs(H.diagonal()))
    moving = (g != 0) & (scale > 0)
    pull = np.max(np.abs(g[moving]) / roots[moving], initial=0.0)
    return np.fmin(scale, MAX_REACH * pull / roots)


def within(values: np.ndarray, slopes: np.ndarray, radius: float) -> np.ndarray:
    """The minimiser of slopes·p + values·p²/2 over |p| ≤ radius, for values that are not negative.

    It is -slopes / (values + shift). The shift comes from Newton's method on 1/|p|, which is nearly linear
    in it and is approached from one side.
    """
    shift = max(float((np.abs(slopes) / radius - values).max()), 1e-16 * float(values.max()), TINY)
    for _ in range(SHIFT_STEPS):
        p = -slopes / (values + shift)
        if not (length := sqrt(p @ p)) > ON_BOUNDARY * radius:
            break
        shift += (length / radius - 1) * length * length / (p @ (p / (values + shift)))
    return p
