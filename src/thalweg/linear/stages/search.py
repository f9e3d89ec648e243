"""Backtracking along a path. On a cluster several steps are tried in one pass."""

from collections.abc import Callable

import numpy as np

from thalweg.core.arrays import dot
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.methods.parts.line_search import SUFFICIENT, UNSEEN, rise

Path = Callable[[float], np.ndarray]

MAX_TRIALS = 60
REMOTE_TRIALS = 4  # each a third of the last
HALVINGS = 5  # after these, or after an overshoot, a step is cut to a tenth
OVERSHOOT = 10  # times the promised fall


def search_path(model: LinearObjective, point: LinearPoint, path: Path) -> tuple[LinearPoint, float] | None:
    """The first step, from 1 down, that lowers the objective by enough of what its slope promises."""
    noise = model.noise(point)
    steps = [1.0]
    for count in range(MAX_TRIALS):
        trials = []
        for step in steps:
            x = path(step)
            move = x - point.x
            if not move.any():
                return None
            slope = dot(point.grad, move)
            added = model.penalty.increase(model.table(point.x), model.table(x))
            if slope + added < 0:
                trials.append((x, step, move, slope, added))
        shrink = 0.1 if count > HALVINGS else 0.5
        points = model.evaluate_all([each[0] for each in trials])
        for new, (_, step, move, slope, added) in zip(points, trials, strict=True):
            change = rise(point, new, move, slope, noise, added)
            promised = -(slope + added)
            if change <= -SUFFICIENT * promised:
                return new, step
            if promised < UNSEEN * noise:
                return None
            shrink = 0.1 if change > OVERSHOOT * promised else shrink
        steps = [steps[-1] * shrink / 3**k for k in range(REMOTE_TRIALS if model.design.rows.remote else 1)]
    return None
