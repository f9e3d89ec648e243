"""A proven bound on each coefficient's distance from the exact minimiser."""

from math import inf, sqrt

import numpy as np

from thalweg.linear.hessian.factor import factor
from thalweg.linear.model import LinearModel
from thalweg.linear.objective import LinearPoint
from thalweg.linear.proof.certificate import Certifier
from thalweg.linear.tuning import MAX_UNKNOWNS


def numerical_errors(model: LinearModel, point: LinearPoint, gap: float) -> np.ndarray:
    """The objective grows at least quadratically away from its minimum, by the L2 penalty or by the Hessian."""
    l2 = np.repeat(model.penalty.l2, model.outputs)
    bound = np.sqrt(np.divide(2 * gap, l2, out=np.full(len(l2), inf), where=l2 > 0))
    hessian = factor(model, point, None) if point.x.size <= MAX_UNKNOWNS else None
    if hessian is None or hessian.error > 0.5 or model.loss.piecewise:
        return bound
    flat = hessian.basis.dependences and (model.penalty.l2.any() or not model.smooth)
    if flat or (model.outputs > 1 and not model.smooth):
        return bound
    radius = sqrt(2 * gap / (1 - hessian.error))
    # Within that radius a score moves by at most this, and the curvature changes by at most its exponential.
    change = 0.0 if model.loss.quadratic else radius * Certifier(model, point).largest_leverage(point, hessian)
    if change >= 1:
        return bound
    by_hessian = radius / (1 - change) * hessian.deviations.ravel()
    constant = np.repeat(np.isin(np.arange(model.shape[0]), model.design.constant), model.outputs)
    return np.where(constant & (l2 > 0), bound, np.minimum(bound, by_hessian))
