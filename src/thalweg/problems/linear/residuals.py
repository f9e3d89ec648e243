"""The residuals of a regression, and their spread."""

import numpy as np

from thalweg.arrays import to_numpy
from thalweg.matrices.block import Block
from thalweg.problems.linear.objective import LinearObjective

SKETCH = 8192
NORMAL_MAD = 0.6744897501960817  # the median of |z| for a standard normal z


def _residuals(block: Block, w: np.ndarray, b: np.ndarray, sketch: bool) -> tuple[np.ndarray, np.ndarray]:
    """With their weights. A sketch is evenly spaced quantiles, which is all that a cluster should send."""
    values, weights = to_numpy(block.y - block.scores(w, b)), to_numpy(block.s)
    if not sketch or len(values) <= SKETCH:
        return values, weights
    order, total = np.argsort(values), weights.sum()
    places = np.searchsorted(np.cumsum(weights[order]), (np.arange(SKETCH) + 0.5) * (total / SKETCH))
    return values[order[places]], np.full(SKETCH, total / SKETCH)


def _gathered(model: LinearObjective, x: np.ndarray) -> tuple[np.ndarray, ...]:
    rows = model.design.rows
    return tuple(map(np.concatenate, zip(*rows.each(_residuals, *model.split(x), rows.remote), strict=True)))


def residuals(model: LinearObjective, x: np.ndarray) -> np.ndarray:
    return _gathered(model, x)[0]


def robust_scale(model: LinearObjective, x: np.ndarray) -> float:
    """The residuals' weighted median absolute deviation, scaled to match a normal standard deviation."""
    values, weights = _gathered(model, x)
    deviations = np.abs(values - _median(values, weights))
    scale = _median(deviations, weights) / NORMAL_MAD
    return scale if scale or x.any() else float(weights @ deviations)  # y itself may be mostly one value


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    """The lower median. The slack makes a weight of 2 act exactly as a repeated row."""
    if weights.min() == weights.max():
        return float(np.partition(values, middle := (len(values) - 1) // 2)[middle])
    order = np.argsort(values)
    return float(values[order[np.searchsorted(np.cumsum(weights[order]), 0.5 - 1e-12)]])
