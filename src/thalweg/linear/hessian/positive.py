"""The Hessian for a step under a penalty that is not smooth, which needs only a positive diagonal."""

import numpy as np

from thalweg.core.arrays import TINY
from thalweg.data.rows import Rows
from thalweg.linear.objective import LinearObjective
from thalweg.linear.passes import EXACT, Sampling

FLOOR = 1e-12  # of a column's usual curvature: the least that it is given
BOUNDED_DRIFT = 1e-7  # a row with a bound on one side may need to drift, but not for rounding's sake
PIECEWISE_FLOOR = 1e-9  # added to each, where rows beyond a kink leave too few to hold every direction


def positive_hessian(
    model: LinearObjective,
    curved: Rows,
    mass: float,
    columns: np.ndarray | None,
    l2: np.ndarray,
    sampling: Sampling = EXACT,
) -> np.ndarray:
    """In shifted columns, with the ridge term l2. `mass` is the mean curvature of the rows."""
    design = model.design
    outputs = model.outputs
    H = design.gram(design.select(columns), None if model.quadratic else curved, sampling)
    usual = np.repeat(design.statistic(design.scale, columns) ** 2 * (mass or 1.0), outputs)
    own = H.diagonal() + PIECEWISE_FLOOR * usual if model.loss.piecewise else np.maximum(H.diagonal(), FLOOR * usual)
    H.flat[:: len(H) + 1] = own + np.repeat(l2, outputs) + TINY
    if outputs > 1:  # nothing else would stop all the outputs of an unpenalised row from drifting together
        index = design.index(columns)
        adrift = np.flatnonzero(model.penalty.free[index])
        shares = np.where(model.penalty.nonsmooth_rows[index[adrift]], BOUNDED_DRIFT, 1.0) / outputs
        blocks = H.reshape(len(index), outputs, -1, outputs)
        blocks[adrift, :, adrift, :] += (shares * own.reshape(-1, outputs)[adrift].mean(axis=1))[:, None, None]
    return H
