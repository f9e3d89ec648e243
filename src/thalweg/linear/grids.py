"""Where a grid of strengths that the user did not list must go on."""

from math import ceil, inf, log, log10

import numpy as np

from thalweg.core.limits import Limits
from thalweg.data.centring import centred_gradient
from thalweg.linear.model import LinearModel
from thalweg.linear.path import strongest_l1

LEVEL = 1e-3  # the change in the held-out loss over a decade, as a share of it, below which it has levelled off
NEAR = 1e-2  # the share by which a loss may exceed the best and still be on the same plateau
OVERWHELMING = 1e2  # an L2 strength this many times a column's variance leaves a hundredth of its coefficient
MOST_DECADES = 3  # that are added at one end at once
MOST_ROUNDS = 20
# Held-out losses, as shares of the grid's worst, that count as a perfect fit. Separable classes only approach zero.
PERFECT_FIT = 1e-20
PERFECT_CLASSES = 1e-4
LOSS_PER_VARIANCE = 3.0  # log-loss is about this many times the variance of its slope, or more


def beyond(strengths: np.ndarray, decades: int, weaker: bool) -> np.ndarray:
    """The strengths that continue each of these paths, strongest first, at the same ratio."""
    ratio = strengths[0, 0] / strengths[0, 1]
    steps = np.arange(1, ceil(decades / log10(ratio)) + 1)
    return strengths[:, -1:] / ratio**steps if weaker else strengths[:, :1] * ratio ** steps[::-1]


def still_changing(strengths: np.ndarray, losses: np.ndarray) -> bool:
    """Whether one path's held-out loss has yet to level off at its weakest end."""
    earlier = losses[max(0, int(np.sum(strengths >= 9.99 * strengths[-1])) - 1)]
    return bool(abs(earlier - losses[-1]) > LEVEL * losses[-1])


def flat_at_the_top(losses: np.ndarray) -> bool:
    return bool(losses[0] <= (1 + NEAR) * losses.min())


def column_strengths(model: LinearModel) -> np.ndarray:
    """For each penalised column that varies, the L2 strength that would halve its coefficient in least squares."""
    factors = model.penalty.l2[: model.design.d, 0]
    variance = model.design.variance
    used = (factors > 0) & (variance > 0)
    return variance[used] / factors[used]


def ceiling(model: LinearModel, l1_ratio: float, limits: Limits) -> float:
    """The strength beyond which a fit hardly changes, since its penalised coefficients are as good as zero."""
    if not len(halving := column_strengths(model)):
        return 0.0
    by_l1 = strongest_l1(model, limits) / l1_ratio if l1_ratio > 0 else inf
    by_l2 = OVERWHELMING * halving.sum() / (1 - l1_ratio) if l1_ratio < 1 else inf
    return min(by_l1, by_l2)


def holds_back_signal(model: LinearModel, x: np.ndarray, l1: float, l2: float, classifies: bool) -> bool:
    """Whether, at the fit x, the penalty keeps a column from explaining more than chance would: a score test.

    The held-out loss cannot show this. It is level all the way from where large columns are free to where
    much smaller ones start to be.
    """
    d = model.design.d
    penalty = model.penalty
    unpenalised = penalty.scaled(0.0, 0.0)
    point = model.replace(penalty=unpenalised).evaluate(x)
    table = model.table(x)
    slopes = centred_gradient(model.table(point.grad), model.design.center)
    # x is only near the fit, and whatever of the slope the penalty cannot account for is due to that. Beside a
    # sum of losses, the penalty was up to twice as strong on the folds' fewer rows.
    accounted = 2 * (l1 * penalty.l1 + l2 * penalty.l2 * np.abs(table))
    pull = np.minimum(np.abs(unpenalised.residual(table, slopes)), accounted)
    noise = point.value / LOSS_PER_VARIANCE if classifies else 2 * point.value
    # The largest of d chi-squared statistics is seldom much over 2·log(d).
    least_share = max((2 * log(d) + 4) / model.n, LEVEL)
    return bool(np.any(pull[:d].max(axis=1) ** 2 > least_share * noise * model.design.variance))


def ridge_alphas(model: LinearModel) -> np.ndarray:
    """Powers of ten, weakest first: 0.1 to 10, and on until the smallest column is free and the largest is gone."""
    halving = column_strengths(model) * model.design.total_weight
    low = min(0.1, halving.min(initial=inf) / OVERWHELMING)
    high = max(10.0, halving.sum() * OVERWHELMING)
    return 10.0 ** np.arange(np.floor(log10(low)), ceil(log10(high)) + 1)
