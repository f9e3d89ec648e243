"""The residuals of a regression, and their spread."""

from statistics import NormalDist

import numpy as np

from thalweg.core.arrays import to_numpy
from thalweg.linear.block import Block
from thalweg.linear.objective import LinearObjective

SKETCH = 8192


def _residuals(block: Block, w: np.ndarray, b: np.ndarray, sketch: bool) -> tuple[np.ndarray, np.ndarray]:
    """With their weights. A sketch is evenly spaced quantiles, which is all that a cluster should send."""
    values = to_numpy(block.y - block.scores(w, b))
    weights = to_numpy(block.s)
    if not sketch or len(values) <= SKETCH:
        return values, weights
    order = np.argsort(values)
    total = weights.sum()
    places = np.searchsorted(np.cumsum(weights[order]), (np.arange(SKETCH) + 0.5) * (total / SKETCH))
    return values[order[places]], np.full(SKETCH, total / SKETCH)


def _gathered(model: LinearObjective, x: np.ndarray) -> tuple[np.ndarray, ...]:
    rows = model.design.rows
    return tuple(map(np.concatenate, zip(*rows.each(_residuals, *model.split(x), rows.remote), strict=True)))


def residuals(model: LinearObjective, x: np.ndarray) -> np.ndarray:
    return _gathered(model, x)[0]


def target_spread(model: LinearObjective) -> tuple[float, float]:
    """The robust scale of y itself, and the quantile of the deviations by which to measure scales.

    That is the median, unless so many rows share one value of y that a constant would leave it at zero.
    """
    values, weights = _gathered(model, np.zeros(model.shape))
    tied = float(weights @ (values == _quantile(values, weights, 0.5)))
    level = float(np.clip(tied + (1 - tied) / 3, 0.5, 1 - 1e-9))
    return _scale(values, weights, level) or float(np.abs(values).max()) or 1.0, level


def robust_scale(model: LinearObjective, x: np.ndarray, level: float) -> float:
    """That quantile of the residuals' absolute deviations, scaled to match a normal standard deviation."""
    values, weights = _gathered(model, x)
    return _scale(values, weights, level)


def centre_and_scale(model: LinearObjective, x: np.ndarray) -> tuple[float, float]:
    """The residuals' median, and their robust scale about it."""
    values, weights = _gathered(model, x)
    return _quantile(values, weights, 0.5), _scale(values, weights, 0.5)


def _scale(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    deviations = np.abs(values - _quantile(values, weights, 0.5))
    return _quantile(deviations, weights, level) / NormalDist().inv_cdf((1 + level) / 2)


def _quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    """The lower one. The slack makes a weight of 2 act exactly as a repeated row."""
    level -= 1e-10
    if weights.min() == weights.max():
        return float(np.partition(values, place := int(level * len(values)))[place])
    order = np.argsort(values)
    return float(values[order[np.searchsorted(np.cumsum(weights[order]), level)]])
