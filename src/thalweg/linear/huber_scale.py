"""The scale of a Huber regression: the fit and the residuals' robust scale are updated in turn until they agree."""

from collections.abc import Callable
from math import inf, sqrt

import numpy as np

from thalweg.core.status import Status
from thalweg.linear.model import LinearModel
from thalweg.linear.residuals import robust_scale, target_spread
from thalweg.linear.several import Solved

ROUNDS = 60
PLAIN_ROUNDS = 4  # after these the update has proved slow, so each goes further than the last
TOLERANCE = 1e-3  # far below the scale's own statistical error
# Where most rows are fitted exactly, the scale would shrink for ever. These are its least shares of y's own.
LEAST_SHARE = 1e-6
LEAST_SHARE_IF_WIDE = 1e-3


def fit_with_scale(
    unscaled: LinearModel, x: np.ndarray | None, solve: Callable[[float, np.ndarray | None], Solved]
) -> tuple[float, Solved]:
    """The scale, and the fit at it. `solve` fits at a given scale, from a given start."""
    spread, level = target_spread(unscaled)
    least = (LEAST_SHARE if unscaled.n > unscaled.shape[0] else LEAST_SHARE_IF_WIDE) * spread
    scale = spread if x is None else max(robust_scale(unscaled, x, level), least)
    low = 0.0  # the scale at which the two agree lies between these
    high = inf
    for done in range(1, ROUNDS + 1):
        model, result = solve(scale, x)
        x = result.x
        measured = max(robust_scale(model, x, level), least)
        if measured > scale:
            low = scale
        else:
            high = scale
        agreed = min(abs(measured - scale), high - low) <= TOLERANCE * scale
        if agreed or done == ROUNDS or result.status in (Status.MAX_ITER, Status.MAX_TIME):
            break
        scale = max(scale * (measured / scale) ** max(1, done / PLAIN_ROUNDS), least)
        if not low < scale < high:  # it overshot
            scale = sqrt(low * high)
    return scale, (model, result)
