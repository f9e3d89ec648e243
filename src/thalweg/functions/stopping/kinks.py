"""The way down from a kink, where the gradient is that of one side and says nothing of the others."""

from math import isfinite

import numpy as np

from thalweg.core.arrays import Array, dot, flat, namespace, norm, shaped
from thalweg.core.problem import Point
from thalweg.functions.stopping.surroundings import MISMATCH, Surroundings
from thalweg.methods.parts.curvature import relative

LENGTHS = tuple(10.0**power for power in range(6))  # multiples of a short move, up to about the size of x
RADIUS = 1e-4  # within which gradients are sampled: beyond the step of differences, which blur a kink
MAX_SAMPLES = 12  # gradients on each side
JUMP = 30.0  # a gradient that changes this many times more on one side than on the other has met a kink


def way_down(around: Surroundings, irregular: bool) -> Array | None:
    """A lower point, from the gradients on both sides. `irregular`: they do not change as the Hessian says."""
    sides = around.beside, around.behind
    for side, opposite in (sides, sides[::-1]):
        if (lower := _onwards(around, side, opposite)) is not None:
            return lower
    ahead, behind = (norm(around.scale * (side.grad - around.point.grad)) for side in sides)
    if not (irregular or behind > JUMP * ahead):
        return None
    lower = _along_ridge(around, RADIUS * around.line)
    return _along_ridge(around, -RADIUS * around.line) if lower is None else lower


def _onwards(around: Surroundings, side: Point, opposite: Point) -> Array | None:
    """A lower point towards this side, or by only those coordinates in which f still falls there."""
    point = around.point
    move = side.x - point.x
    if side.value < point.value and (lower := _lower(around, move)) is not None:
        return lower
    xp = namespace(move)
    falling = side.grad * move < 0
    if not xp.count_nonzero(falling):
        return None
    # A smooth slope changes by as much on one side as on the other. Such coordinates might hide a slight kink.
    lopsided = falling & (abs(side.grad + opposite.grad - 2 * point.grad) > abs(side.grad - opposite.grad) / MISMATCH)
    lower = _lower(around, xp.where(lopsided, move, 0.0)) if xp.count_nonzero(lopsided) else None
    return _lower(around, xp.where(falling, move, 0.0)) if lower is None else lower


def _lower(around: Surroundings, move: Array) -> Array | None:
    """A point that is lower than the gradient at x can account for, as far along the move as f keeps falling."""
    least = 0.0
    lowest = None
    for length in LENGTHS:
        rise, x = around.rise(length * move)
        if not rise < least:
            break
        least = rise
        promised = -dot(around.point.grad, x - around.point.x)
        if around.falls(rise, max(2 * promised, around.negligible)):
            lowest = x
    return lowest


def _along_ridge(around: Surroundings, start: Array) -> Array | None:
    """Gradient sampling (Burke, Lewis and Overton): the shortest mean of nearby gradients points along a ridge."""
    from scipy.optimize import nnls

    slopes = np.empty((0, flat(start).size))
    move = 0 * start
    for _ in range(MAX_SAMPLES):
        slope = flat(around.scale * around.at(start + move).grad)
        if not (isfinite(slope @ slope) and slope.any()):
            return None
        slopes = np.vstack([slopes, slope])
        units = slopes / np.abs(slopes).max()
        weights = nnls(np.vstack([units.T, np.ones(len(units))]), np.append(0 * slope, 1.0))[0]
        shortest = weights @ units
        if np.abs(shortest).max() < RADIUS:  # f rises whichever way x goes
            return None
        move = -around.scale * shaped(shortest, start)
        move = move * (RADIUS / relative(move, around.scale))
        if (lower := _lower(around, move)) is not None:
            return lower
        move = 2 * move
    return None
