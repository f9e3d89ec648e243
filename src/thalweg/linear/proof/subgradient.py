"""The penalty's side of a proof, in the columns that are solved for.

The Newton step makes the loss's gradient cancel a subgradient of the penalty. But the loss's gradient cannot
be just anything: it sums to zero over softmax's classes, and over dependent columns. Where the penalty's own
subgradient does not, a nearby vector stands in, and the proof pays the Fenchel-Young gap of that.
"""

from dataclasses import replace
from math import inf

import numpy as np

from thalweg.linear.hessian.basis import Basis
from thalweg.linear.hessian.factor import Factor
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.penalties.elastic_net import Penalty

NULL_ROUNDING = 1e-10  # the relative error of a dependence, with much to spare


def solved_residual(model: LinearObjective, point: LinearPoint, factor: Factor) -> tuple[np.ndarray, float]:
    """The vector that the Newton step must cancel, and the price of what it cannot."""
    x, grad = model.table(point.x)[factor.index], model.table(point.grad)[factor.index]
    constant, dependent = model.design.constant_among(factor.columns), factor.basis.involved
    if model.smooth and model.outputs == 1 and not (len(dependent) or len(constant)):
        return grad, 0.0
    penalty, paid = model.penalty[factor.index], 0.0
    if len(constant):
        paid, penalty = penalty[constant].excess(x[constant]), penalty.without(constant)
    if len(dependent):  # any L2 term that they have is negligible, and dropping it can only lower the optimum
        ridge = penalty.l2[dependent] * x[dependent]
        paid, grad[dependent] = paid + 0.5 * float(np.sum(ridge * x[dependent])), grad[dependent] - ridge
        penalty = replace(penalty, l2=penalty.without(dependent).l2)
    pull = penalty.subgradient(x, -grad)
    if model.outputs > 1:
        pull, price = _across_classes(penalty, x, pull)
        paid += price
    if len(dependent) and not penalty.smooth:
        pull[dependent], price = _across_columns(
            factor.basis, penalty[dependent], x[dependent], pull[dependent], point.objective
        )
        paid += price
    return grad + pull, paid


def _across_columns(
    basis: Basis, penalty: Penalty, x: np.ndarray, pull: np.ndarray, objective: float
) -> tuple[np.ndarray, float]:
    """The cheaper of the nearest consistent vector, and of dropping these columns' penalty altogether."""
    assert basis.null is not None
    null, at_zero = basis.null[basis.involved], ~x.any(axis=1)
    if at_zero.any() and x.shape[1] == 1:  # their subgradients are free to change, within limits
        pull = pull.copy()
        pull[at_zero] -= np.linalg.lstsq(null[at_zero].T, null.T @ pull)[0]
        pull = penalty.subgradient(x, pull)
    consistent = basis.consistent(pull)
    gains, shares = penalty.worst_gains(x, -consistent, NULL_ROUNDING * (np.abs(pull) + np.abs(consistent)))
    price = max(float(gains.sum()), 0.0) + (1 - float(shares.min())) * objective
    return (consistent, price) if price < penalty.value(x) else (0 * pull, penalty.value(x))


def _across_classes(penalty: Penalty, x: np.ndarray, pull: np.ndarray) -> tuple[np.ndarray, float]:
    def price(pull: np.ndarray) -> np.ndarray:
        l2, mean = penalty.l2[:, 0], np.mean(penalty.l2 * x + pull, axis=1)
        return np.divide(x.shape[1] / 2 * mean**2, l2, out=np.zeros(len(x)), where=l2 > 0)

    if penalty.smooth:
        return pull, float(price(pull).sum())
    # First use the freedom of the entries at a kink. Then shrink the heavier side, unless paying is cheaper.
    at_kink = (x == 0) | (x == penalty.lower) | (x == penalty.upper)
    excess = np.sum(penalty.l2 * x + pull, axis=1, keepdims=True)
    pull = penalty.subgradient(x, pull - excess / np.maximum(at_kink.sum(axis=1, keepdims=True), 1))
    up, down = (np.sum(np.maximum(side, 0.0), axis=1, keepdims=True) for side in (pull, -pull))
    shrunk = np.divide(pull * np.minimum(up, down), np.where(pull > 0, up, down), out=0 * x, where=pull != 0)
    shrinking = price(shrunk) + replace(penalty, l2=0 * penalty.l2).gain(x, -shrunk).sum(axis=1)
    paying = np.where(penalty.l2[:, 0] > 0, price(pull), inf)
    return np.where((paying < shrinking)[:, None], pull, shrunk), float(np.minimum(paying, shrinking).sum())
