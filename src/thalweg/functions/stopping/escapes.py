"""Searches for a lower point, from one at which a method has stopped."""

from collections.abc import Iterator
from itertools import product
from math import inf, prod

import numpy as np

from thalweg.core.arrays import Array, dot, flat, shaped
from thalweg.functions.stopping.surroundings import OUTWARDS, SCATTERS, Surroundings
from thalweg.methods.parts.curvature import NewtonStep, by_eigenvalues, random_signs, relative, stiff_inverse

BEYOND = 32.0  # Newton steps
MAX_AXES = 8  # coordinates in doubt that are also tried one at a time
MAX_SUSPECTS = 3  # directions
SADDLE_DISTANCES = (0.3, -0.3, 1e-2, -1e-2, 1e-4, -1e-4)  # the longest first, as it leaves a saddle soonest
VALLEY_DISTANCES = (0.3, -0.3, 0.05, -0.05, 1e-2, -1e-2, 1e-3, -1e-3)  # closer spaced: a valley soon bends away
SETTLING_STEPS = 6  # Newton's converge within these, if at all
SETTLED = 1e-13  # a step this short is rounding
RANDOM_RAYS = 3
BISECTIONS = 40  # to about twelve digits
LEAST_PLATEAU = 0.2  # of the way to zero: if f rises sooner, x is on no plateau
FINE_DECADES = range(5, 16)  # from the step of differences down to rounding
STEP_LENGTHS = (BEYOND, *(8.0**-power for power in range(12)))  # in Newton steps
MARGIN = 10  # between the fall that a model promises and one that counts


def way_down(around: Surroundings, newton: NewtonStep, mismatched: Array | None) -> Array | None:
    """A lower point than a stationary one, by way of whatever the Hessian leaves in doubt."""
    return next((lower for lower in _searches(around, newton, mismatched) if lower is not None), None)


def _searches(around: Surroundings, newton: NewtonStep, mismatched: Array | None) -> Iterator[Array | None]:
    yield _off_saddle(around, newton)
    if around.problem.convex:
        return
    if mismatched is not None:
        yield _off_plateau(around, mismatched)
    if newton.hessian is None or not np.isfinite(newton.hessian).all():
        return
    free = np.ones(len(newton.hessian)) if newton.free is None else flat(newton.free)
    if mismatched is not None:
        free = free * (1 - flat(mismatched))
        yield _off_curved_saddle(around, newton, mismatched * around.line, free)
    # A coordinate that f all but ignores, as the weight of two equal components, hides the doubts about the
    # others. So the one that leads each direction is then held.
    for _ in range(MAX_SUSPECTS):
        if newton.suspect is None or newton.hessian is None:
            return
        free = free * (np.arange(len(free)) != np.abs(flat(newton.suspect / around.scale)).argmax())
        yield _off_curved_saddle(around, newton, newton.suspect, free)
        newton = by_eigenvalues(newton.hessian, newton.residual, around.scale, shaped(free, around.scale))
        yield _off_saddle(around, newton)


def off_stall(around: Surroundings, newton: NewtonStep) -> Array | None:
    """A lower point than one that is not stationary, where a method has found none."""
    lower = _off_saddle(around, newton)
    lower = along(around, newton, around.negligible) if lower is None else lower
    return way_down(around, newton, None) if lower is None else lower


def _off_saddle(around: Surroundings, newton: NewtonStep) -> Array | None:
    """A point below the tangent plane, which no convex f allows, along the direction in doubt."""
    if newton.suspect is None or not 0 < (size := relative(newton.suspect, around.scale)) < inf:
        return None
    for t in SADDLE_DISTANCES:
        rise, x = around.rise(newton.suspect * (t / size))
        if around.falls(rise, max(2 * abs(dot(newton.residual, x - around.point.x)), around.negligible)):
            return x
    return None


def _off_curved_saddle(around: Surroundings, newton: NewtonStep, line: Array, free: np.ndarray) -> Array | None:
    """A lower point in a valley that bends away from a flat line: along the line, then down the `free` side."""
    inverse = stiff_inverse(newton, around.scale, free)
    for t in VALLEY_DISTANCES:
        move = line * (t / (relative(line, around.scale) or 1.0))
        if (settled := _settled(around, move, inverse)) is not move:
            rise, x = around.rise(settled)
            if around.falls(rise, max(around.negligible, MARGIN * newton.decrease)):
                return x
    return None


def _settled(around: Surroundings, move: Array, inverse: np.ndarray) -> Array:
    """The move, corrected by Newton steps with this inverse Hessian for as long as they shrink."""
    longest = relative(move, around.scale)
    for _ in range(SETTLING_STEPS):
        down = shaped(-inverse.dot(flat(around.at(move).grad)), move)
        if not SETTLED < (length := relative(down, around.scale)) < longest:
            break
        move = move + down
        longest = length / 2
    return move


def _off_plateau(around: Surroundings, mismatched: Array) -> Array | None:
    """A lower point that these coordinates reach without a climb, where no derivative shows the way."""
    level = max(around.negligible, around.problem.noise(around.point))
    for ray in _rays(around, mismatched):
        for t in OUTWARDS:
            rise, x = around.rise(t * ray)
            if around.falls(rise, max(2 * abs(dot(around.point.grad * mismatched, t * ray)), around.negligible)):
                if t <= 1 or rise < -SCATTERS * around.noise_at(x):  # far out, terms may cancel that do not here
                    return x
                break
            if rise > level:
                break
    return _at_rim(around, -mismatched * around.point.x, level)


def _rays(around: Surroundings, mismatched: Array) -> Iterator[Array]:
    lines = [mismatched, *(mismatched * random_signs(mismatched, seed) for seed in range(RANDOM_RAYS))]
    if len(axes := np.flatnonzero(flat(mismatched))) <= MAX_AXES:
        lines += [shaped(np.eye(1, prod(mismatched.shape), int(axis)), mismatched) for axis in axes]
    return (sign * around.scale * line for line in lines for sign in (1, -1))


def _at_rim(around: Surroundings, move: Array, level: float) -> Array | None:
    """A dip where a plateau ends, by bisection. f saturates far from zero, so `move` goes to zero."""
    flat_at = 0.0
    high_at = 1.0
    for _ in range(BISECTIONS):
        t = (flat_at + high_at) / 2
        rise, x = around.rise(t * move)
        if around.falls(rise, level):
            return x
        flat_at, high_at = (flat_at, t) if rise > level else (t, high_at)
        if high_at < LEAST_PLATEAU:
            break
    return None


def close_by(around: Surroundings, mismatched: Array) -> Array | None:
    """A lower point very near, in coordinates whose differences are too coarse to have shown it."""
    for power, line in product(FINE_DECADES, (-around.uphill, around.line, -around.line)):
        rise, x = around.rise(mismatched * line / 10**power)
        if around.falls(rise, MARGIN * around.negligible):
            return x
    return None


def falls_beyond(around: Surroundings, newton: NewtonStep) -> bool:
    """Whether f still falls steeply far past the Newton step, as at an inflection: the model is wrong."""
    if not 0 < newton.decrease < inf:
        return False
    return around.falls(around.rise(BEYOND * newton.step)[0], BEYOND * newton.decrease)


def along(around: Surroundings, newton: NewtonStep, negligible: float) -> Array | None:
    """A lower point along the Newton step."""
    if not 0 < newton.decrease < inf:
        return None
    for t in STEP_LENGTHS:
        rise, x = around.rise(t * newton.step)
        if around.falls(rise, max(t * newton.decrease / MARGIN, negligible)):
            return x
    return None
