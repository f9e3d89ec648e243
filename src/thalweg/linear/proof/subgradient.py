"""The penalty's side of a proof, in the columns that are solved for.

The Newton step makes the loss's gradient cancel a subgradient of the penalty. But the loss's gradient cannot be just
anything: it sums to zero over several outputs, and over dependent columns. Where the penalty's own subgradient does
not, a nearby vector stands in, and the proof pays the Fenchel-Young gap of that.
"""

import numpy as np

from thalweg.linear.dependence.basis import Basis
from thalweg.linear.hessian.factor import Factor
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.penalties.base import Penalty

NULL_ROUNDING = 1e-10  # the relative error of a dependence, with much to spare


def solved_residual(model: LinearObjective, point: LinearPoint, factor: Factor) -> tuple[np.ndarray, float]:
    """The vector that the Newton step must cancel, and the price of what it cannot."""
    x = model.table(point.x)[factor.index]
    grad = model.table(point.grad)[factor.index]
    constant = model.design.constant_among(factor.columns)
    dependent = factor.basis.involved
    if model.smooth and model.outputs == 1 and not (len(dependent) or len(constant)):
        return grad, 0.0
    # Dropping a part of the penalty can only lower the optimum, by at most what that part costs here.
    penalty = model.penalty[factor.index]
    paid = 0.0
    if len(constant):
        least = penalty[constant].value(penalty[constant].prox(0 * x[constant], 0.0))
        paid = max(penalty.value(x) - penalty.without(constant).value(x) - least, 0.0)
        penalty = penalty.without(constant)
    if len(dependent) and model.smooth:  # the step keeps to the shortest coefficients, which x may not quite be
        paid += 0.5 * float(np.sum(penalty.l2 * (x - factor.basis.shortest(x)) ** 2))
    elif len(dependent):  # any L2 term that they have is negligible
        ridge = penalty.l2[dependent] * x[dependent]
        paid += 0.5 * float(np.vdot(ridge, x[dependent]))
        grad[dependent] -= ridge
        penalty = penalty.with_ridge(penalty.without(dependent).l2)
    subgradient = penalty.subgradient(x, -grad)
    if model.outputs > 1:
        subgradient, price = penalty.zero_sum(x, subgradient)
        paid += price
    if len(dependent) and not penalty.smooth:
        paid += _make_consistent(subgradient, factor.basis, penalty, x, point.objective)
    return grad + subgradient, paid


def _make_consistent(subgradient: np.ndarray, basis: Basis, penalty: Penalty, x: np.ndarray, objective: float) -> float:
    """In place: the cheaper of the nearest consistent vector, or dropping these columns' norm. Returns the price."""
    assert basis.null is not None
    rows = penalty.whole_blocks(basis.involved)
    own = penalty[rows].scaled(1.0, 0.0)
    at_zero = basis.involved[~x[basis.involved].any(axis=1)]
    if len(at_zero) and x.shape[1] == 1:  # their subgradients are free to change, within limits
        subgradient[at_zero] -= np.linalg.lstsq(basis.null[at_zero].T, basis.null.T @ subgradient)[0]
        subgradient[rows] = own.subgradient(x[rows], subgradient[rows])
    consistent = basis.consistent(subgradient)[rows]
    error = NULL_ROUNDING * (np.abs(subgradient[rows]) + np.abs(consistent))
    gap, share = own.conjugate_gap(x[rows], -consistent, error)
    price = max(gap, 0.0) + (1 - share) * objective
    dropping = own.value(x[rows])
    subgradient[rows] = consistent if price < dropping else 0.0
    return min(price, dropping)
