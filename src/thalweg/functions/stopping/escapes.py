"""Searches for a lower point, from one at which a method has stopped."""

from collections.abc import Iterator
from itertools import product
from math import inf, prod

import numpy as np

from thalweg.core.arrays import Array, dot, flat, shaped
from thalweg.functions.stopping.surroundings import OUTWARDS, Surroundings
from thalweg.methods.parts.curvature import NewtonStep, by_eigenvalues, random_signs, relative, stiff_inverse

BEYOND = 32.0  # Newton steps
MAX_AXES = 8  # coordinates in doubt that are also tried one at a time
MAX_DOUBTS = 3  # directions


def way_down(around: Surroundings, newton: NewtonStep, misfits: Array | None) -> Array | None:
    """A lower point than a stationary one, by way of whatever the Hessian leaves in doubt."""
    return next((lower for lower in _searches(around, newton, misfits) if lower is not None), None)


def _searches(around: Surroundings, newton: NewtonStep, misfits: Array | None) -> Iterator[Array | None]:
    yield _off_saddle(around, newton)
    if around.problem.convex:
        return
    if misfits is not None:
        yield _off_plateau(around, misfits)
    if newton.hessian is None or not np.isfinite(newton.hessian).all():
        return
    free = np.ones(len(newton.hessian)) if newton.free is None else flat(newton.free)
    if misfits is not None:
        free = free * (1 - flat(misfits))
        yield _off_curved_saddle(around, newton, misfits * around.line, free)
    # A coordinate that f all but ignores, as the weight of two equal components, hides the doubts about the
    # others. So the one that leads each direction is then held.
    for _ in range(MAX_DOUBTS):
        if newton.doubt is None or newton.hessian is None:
            return
        free = free * (np.arange(len(free)) != np.abs(flat(newton.doubt / around.scale)).argmax())
        yield _off_curved_saddle(around, newton, newton.doubt, free)
        newton = by_eigenvalues(newton.hessian, newton.residual, around.scale, shaped(free, around.scale))
        yield _off_saddle(around, newton)


def off_stall(around: Surroundings, newton: NewtonStep) -> Array | None:
    """A lower point than one that is not stationary, where a method has found none."""
    lower = _off_saddle(around, newton)
    lower = along(around, newton, around.negligible) if lower is None else lower
    return way_down(around, newton, None) if lower is None else lower


def _off_saddle(around: Surroundings, newton: NewtonStep) -> Array | None:
    """A point below the tangent plane, which no convex f allows, along the direction in doubt."""
    if newton.doubt is None or not 0 < (size := relative(newton.doubt, around.scale)) < inf:
        return None
    for t in (0.3, -0.3, 1e-2, -1e-2, 1e-4, -1e-4):
        rise, x = around.rise(newton.doubt * (t / size))
        if around.falls(rise, max(2 * abs(dot(newton.residual, x - around.point.x)), around.negligible)):
            return x
    return None


def _off_curved_saddle(around: Surroundings, newton: NewtonStep, line: Array, free: np.ndarray) -> Array | None:
    """A lower point in a valley that bends away from a flat line: along the line, then down the `free` side."""
    inverse = stiff_inverse(newton, around.scale, free)
    for t in (0.3, -0.3, 0.05, -0.05, 1e-2, -1e-2, 1e-3, -1e-3):
        move = line * (t / (relative(line, around.scale) or 1.0))
        if (settled := _settled(around, move, inverse)) is not move:
            rise, x = around.rise(settled)
            if around.falls(rise, max(around.negligible, 10 * newton.decrease)):
                return x
    return None


def _settled(around: Surroundings, move: Array, inverse: np.ndarray) -> Array:
    """The move, corrected by Newton steps with this inverse Hessian for as long as they shrink."""
    longest = relative(move, around.scale)
    for _ in range(6):
        down = shaped(-inverse.dot(flat(around.at(move).grad)), move)
        if not 1e-13 < (length := relative(down, around.scale)) < longest:
            break
        move, longest = move + down, length / 2
    return move


def _off_plateau(around: Surroundings, misfits: Array) -> Array | None:
    """A lower point that these coordinates reach without a climb, where no derivative shows the way."""
    level = max(around.negligible, around.problem.noise(around.point))
    for ray in _rays(around, misfits):
        for t in OUTWARDS:
            rise, x = around.rise(t * ray)
            if around.falls(rise, max(2 * abs(dot(around.point.grad * misfits, t * ray)), around.negligible)):
                if t <= 1 or rise < -4 * around.noise_at(x):  # far out, terms may cancel that do not here
                    return x
                break
            if rise > level:
                break
    return _at_rim(around, -misfits * around.point.x, level)


def _rays(around: Surroundings, misfits: Array) -> Iterator[Array]:
    lines = [misfits, *(misfits * random_signs(misfits, seed) for seed in range(3))]
    if len(axes := np.flatnonzero(flat(misfits))) <= MAX_AXES:
        lines += [shaped(np.eye(1, prod(misfits.shape), int(axis)), misfits) for axis in axes]
    return (sign * around.scale * line for line in lines for sign in (1, -1))


def _at_rim(around: Surroundings, move: Array, level: float) -> Array | None:
    """A dip where a plateau ends, by bisection. f saturates far from zero, so `move` goes to zero."""
    flat_at, high_at, t = 0.0, 1.0, 0.5
    for _ in range(40):
        rise, x = around.rise(t * move)
        if around.falls(rise, level):
            return x
        flat_at, high_at = (flat_at, t) if rise > level else (t, high_at)
        if high_at < 0.2:  # no plateau
            break
        t = (flat_at + high_at) / 2
    return None


def close_by(around: Surroundings, misfits: Array) -> Array | None:
    """A lower point very near, in coordinates whose differences are too coarse to have shown it."""
    for power, line in product(range(5, 16), (-around.uphill, around.line, -around.line)):
        rise, x = around.rise(misfits * line / 10**power)
        if around.falls(rise, 10 * around.negligible):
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
    for t in (BEYOND, *(8.0**-power for power in range(12))):
        rise, x = around.rise(t * newton.step)
        if around.falls(rise, max(t * newton.decrease / 10, negligible)):
            return x
    return None
