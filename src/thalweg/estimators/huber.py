"""Regression that outliers cannot drag far."""

from time import perf_counter
from typing import Any, Self

import numpy as np

from thalweg.estimators.base import LinearRegressor, Task, check_number, mixed, settings
from thalweg.estimators.labels import one_column
from thalweg.problems.linear.model import LinearModel
from thalweg.problems.linear.residuals import residuals, robust_scale
from thalweg.terms.losses import LOSSES, named_loss

SCALE_ROUNDS = 30
SCALE_TOLERANCE = 1e-3  # far below the scale's own statistical error


@settings
class HuberRegressor(LinearRegressor):
    """The Huber loss, squared up to `epsilon * scale_` and linear beyond.

    `scale_` is the residuals' median absolute deviation, in units of a normal standard deviation. The fit
    and the scale are updated in turn until they agree, and the gap is proven for that final scale.
    """

    epsilon: float = 1.35
    alpha: float = 0.0001
    l1_ratio: float = 0.0

    def _tasks(self, y: Any, weights: Any, n: Any) -> tuple[list[Task], dict[str, Any]]:
        return [Task(one_column(y), weights, LOSSES["huber"])], {}

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        return mixed(check_number(self.alpha, "alpha") / total_weight, self.l1_ratio)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        began = perf_counter()
        (unscaled,), _ = self._models(X, y, sample_weight, offset)
        x = self._previous(unscaled, 0)
        spread = robust_scale(unscaled, np.zeros(unscaled.shape)) or 1.0
        least = 1e-6 * spread  # where most rows are fitted exactly, the scale would shrink for ever
        scale = spread if x is None else max(robust_scale(unscaled, x), least)
        for remaining in reversed(range(SCALE_ROUNDS)):
            model, result = self._solve(self._at_scale(unscaled, scale), x, self._time_left(began))
            x = result.x
            measured = max(robust_scale(model, x), least)
            if abs(measured - scale) <= SCALE_TOLERANCE * scale or not (result.converged and remaining):
                break
            scale = measured if remaining > SCALE_ROUNDS / 2 else (scale * measured) ** 0.5  # damps a cycle
        learned: dict[str, Any] = {"scale_": scale}
        if not model.design.rows.remote:
            learned["outliers_"] = np.abs(residuals(model, result.x)) > model.loss.shape
        return self._finish(X, [(model, result)], learned)

    def _at_scale(self, model: LinearModel, scale: float) -> LinearModel:
        """scikit-learn divides the loss by the scale, which is the same as multiplying the penalty."""
        loss = named_loss("huber", threshold=check_number(self.epsilon, "epsilon", closed="()") * scale)
        l1, l2 = self._strengths(model.total_weight, 0)
        return model.with_penalty(self._penalty(model.design.d, l1 * scale, l2 * scale), loss)

    def _as_fitted(self, model: LinearModel) -> LinearModel:
        return self._at_scale(model, self.scale_)
