"""Backtracking along a path, for linear models. On a cluster several steps are tried in one pass."""

from collections.abc import Callable

import numpy as np

from thalweg.core.arrays import dot
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.methods.parts.line_search import SUFFICIENT, rise

Path = Callable[[float], np.ndarray]
MAX_TRIALS = 60
REMOTE_TRIALS = 4


def search_path(model: LinearObjective, point: LinearPoint, path: Path) -> tuple[LinearPoint, float] | None:
    """The first step, from 1 down, that lowers the objective by enough of what its slope promises."""
    noise, steps = model.noise(point), [1.0]
    for count in range(MAX_TRIALS):
        trials = []
        for step in steps:
            x = path(step)
            move = x - point.x
            if not move.any():
                return None
            slope = dot(point.grad, move)
            added = 0.0 if model.smooth else model.penalty.increase(model.table(point.x), model.table(x))
            if slope + added < 0:
                trials.append((x, step, move, slope, added))
        shrink = 0.1 if count > 5 else 0.5
        for new, (_, step, move, slope, added) in zip(
            model.evaluate_all([each[0] for each in trials]), trials, strict=True
        ):
            change, promised = rise(point, new, move, slope, noise, added), -(slope + added)
            if change <= -SUFFICIENT * promised:
                return new, step
            if promised < noise / 1000:
                return None
            shrink = 0.1 if change > 10 * promised else shrink
        steps = [steps[-1] * shrink / 3**k for k in range(REMOTE_TRIALS if model.design.rows.remote else 1)]
    return None
