"""Regression that outliers cannot drag far."""

from math import inf
from typing import Any, Self

import numpy as np

from thalweg.estimators.labels import one_column
from thalweg.estimators.linear.base import LinearRegressor
from thalweg.estimators.linear.tasks import Task
from thalweg.estimators.settings import check_number, mixed, settings
from thalweg.linear.model import LinearModel
from thalweg.linear.residuals import residuals, robust_scale, target_spread
from thalweg.losses.names import named_loss

SCALE_ROUNDS = 60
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
        return [Task(one_column(y), weights, named_loss("huber"))], {}

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        return mixed(check_number(self.alpha, "alpha") / total_weight, self.l1_ratio)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        limits = self._limits()
        (unscaled,), _ = self._models(X, y, sample_weight, offset)
        x = self._previous(unscaled, 0)
        spread, level = target_spread(unscaled)
        # Where most rows are fitted exactly, as all are in wide data, the scale would shrink for ever.
        least = (1e-6 if unscaled.n > unscaled.shape[0] else 1e-3) * spread
        scale = spread if x is None else max(robust_scale(unscaled, x, level), least)
        low, high = 0.0, inf  # the scale at which the two agree lies between these
        for remaining in reversed(range(SCALE_ROUNDS)):
            model, result = self._solve(self._at_scale(unscaled, scale), x, limits)
            x = result.x
            measured = max(robust_scale(model, x, level), least)
            low, high = (scale, high) if measured > scale else (low, scale)
            agreed = min(abs(measured - scale), high - low) <= SCALE_TOLERANCE * scale
            if agreed or not remaining or result.status in ("max_iter", "max_time"):
                break
            # If the plain update is slow, go further each time. If it overshoots, bisect.
            scale = max(scale * (measured / scale) ** max(1, (SCALE_ROUNDS - remaining) / 4), least)
            scale = scale if low < scale < high else (low * high) ** 0.5
        learned: dict[str, Any] = {"scale_": scale}
        if not model.design.rows.remote:
            learned["outliers_"] = np.abs(residuals(model, result.x)) > model.loss.parameter
        return self._finish(X, [(model, result)], learned)

    def _at_scale(self, model: LinearModel, scale: float) -> LinearModel:
        """scikit-learn divides the loss by the scale, which is the same as multiplying the penalty."""
        loss = named_loss("huber", threshold=check_number(self.epsilon, "epsilon", closed="()") * scale)
        l1, l2 = self._strengths(model.design.total_weight, 0)
        return model.replace(penalty=self._penalty(model.design.d, l1 * scale, l2 * scale), loss=loss)

    def _as_fitted(self, model: LinearModel) -> LinearModel:
        return self._at_scale(model, self.scale_)
