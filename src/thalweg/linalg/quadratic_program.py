"""The minimum of a convex quadratic plus an L1 term, within bounds.

Coordinate descent finds which variables sit at a kink, which it does quickly. Newton steps solve for the
others exactly, however ill-conditioned they are.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from thalweg.linalg import descent
from thalweg.linalg.factor import damped_solve

INTERPRETED_UP_TO = 40  # variables: a small fit need not wait for Numba
ROUNDS = 30


@cache
def _compiled_sweep() -> Callable[..., None]:
    from numba.extending import overload

    from thalweg.core.jit import OPTIONS, kernel

    def add_multiple(total: np.ndarray, factor: float, row: np.ndarray) -> None:
        for i in range(len(total)):
            total[i] += factor * row[i]

    overload(descent.add_multiple, jit_options=OPTIONS, strict=False)(lambda *types: add_multiple)
    return kernel("linalg/quadratic_program.py")(descent.sweep)


def solve(
    H: np.ndarray,
    grad: np.ndarray,
    start: np.ndarray,
    l1: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    rough: bool = False,
) -> np.ndarray:
    """The x that minimises grad·(x - start) + (x - start)·H(x - start)/2 + l1·|x|.

    H has a positive diagonal. With `rough`, one round of each kind of step will do.
    """
    size = len(start)
    sweep = descent.sweep if size <= INTERPRETED_UP_TO else _compiled_sweep()
    x = start.copy()
    first_grad = grad
    grad = grad.copy()
    fall = 0.0
    for _ in range(ROUNDS):
        sweep(H, grad, x, l1, lower, upper, 3 + size // 8)
        for _ in range(1 if rough else 2 + size // 50):
            if inside := _newton_step(H, grad, x, l1, lower, upper):
                break
        rising = (x < upper) & (grad < np.where(x < 0, l1, -l1))
        falling = (x > lower) & (grad > np.where(x > 0, -l1, l1))
        at_kink = ((x == 0) & (l1 > 0)) | (x == lower) | (x == upper)
        wants_out = at_kink & (rising | falling) & (np.abs(np.abs(grad) - l1) > 1e-12 * l1)
        before = fall
        fall = (start - x) @ (first_grad + grad) / 2 + l1 @ (np.abs(start) - np.abs(x))
        if rough or (inside and not wants_out.any()) or fall <= before * (1 + 1e-9):
            break
    return x


def _newton_step(
    H: np.ndarray, grad: np.ndarray, x: np.ndarray, l1: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> bool:
    """Move the variables that are off their kinks, in place. True if none reached one."""
    free = np.flatnonzero(((x != 0) | (l1 == 0)) & (lower < x) & (x < upper))
    if not len(free):
        return True
    rows = H.take(free, axis=0)
    old = x[free]
    sign = np.sign(x[free]) * (l1[free] > 0)
    block = rows.take(free, axis=1)
    slope = grad[free] + l1[free] * sign
    step = damped_solve(block, -slope)  # along a dependence, it runs to the nearest kink
    low = np.where(sign > 0, np.maximum(lower[free], 0), lower[free])
    high = np.where(sign < 0, np.minimum(upper[free], 0), upper[free])
    new = np.minimum(np.maximum(old + step, low), high)
    stopped = np.flatnonzero(new != old + step)
    if len(stopped):
        # Try stopping at the first kink, at the second, the fourth, ... and at the full step.
        reaches = np.sort((new[stopped] - old[stopped]) / step[stopped]) * (1 + 1e-12)
        lengths = np.append(reaches[2 ** np.arange(len(stopped).bit_length()) - 1], 1.0)
        trials = np.minimum(np.maximum(old + lengths[:, None] * step, low), high)
        moves = trials - old
        new = trials[np.argmin(np.sum(moves * (slope + 0.5 * moves @ block), axis=1))]
    grad += (new - old) @ rows
    x[free] = new
    return not len(stopped)
