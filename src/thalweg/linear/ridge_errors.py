"""Ridge regression's exact leave-one-out errors, by the way that suits the shape of X."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from thalweg.linear.leave_one_out import host_matrix, leave_one_out
from thalweg.linear.leave_one_out_wide import wide_leave_one_out
from thalweg.linear.model import LinearModel
from thalweg.linear.tuning import MAX_UNKNOWNS


def ridge_errors(
    models: Sequence[LinearModel],
    X: Any,
    Y: np.ndarray,
    weights: np.ndarray,
    alphas: np.ndarray,
    reweighted: Callable[[int, np.ndarray], LinearModel],
) -> np.ndarray:
    """(rows, targets, alphas): each row's residual under the fit to all the others.

    Each target has a model, whose penalty holds the columns' factors, and a column of Y, less any offset.
    `reweighted` gives a target's model under other weights.
    """
    n, d = X.shape
    design = models[0].design
    penalty = models[0].penalty.scaled(0.0, 1.0)
    if min(n, d) > MAX_UNKNOWNS or (d > MAX_UNKNOWNS and not design.on_host):
        raise ValueError(f"Leave-one-out needs at most {MAX_UNKNOWNS} rows or columns. Pass cv=5 for folds instead.")
    if n <= d + design.intercept:
        return wide_leave_one_out(host_matrix(X), design, penalty.l2[:d, 0], weights, Y, alphas)

    def without(target: int, rows: np.ndarray) -> LinearModel:
        left = weights.copy()
        left[rows] = 0.0
        return reweighted(target, left).replace(penalty=penalty)

    errors = [
        leave_one_out(model.replace(penalty=penalty), alphas / design.total_weight, X, y, partial(without, target))
        for target, (model, y) in enumerate(zip(models, Y.T, strict=True))
    ]
    return np.stack(errors, axis=1)
