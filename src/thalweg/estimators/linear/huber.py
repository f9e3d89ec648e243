"""Regression that outliers cannot drag far."""

from typing import Any, Self

import numpy as np

from thalweg.core.checks import check_number
from thalweg.estimators.labels import one_column
from thalweg.estimators.linear.base import LinearRegressor
from thalweg.estimators.linear.fit import posed
from thalweg.estimators.linear.tasks import Task
from thalweg.estimators.settings import mixed, settings
from thalweg.linear.huber_scale import fit_with_scale
from thalweg.linear.model import LinearModel
from thalweg.linear.residuals import residuals
from thalweg.losses.names import named_loss


@settings
class HuberRegressor(LinearRegressor):
    """The Huber loss, squared up to `epsilon * scale_` and linear beyond.

    `scale_` is the residuals' median absolute deviation, in units of a normal standard deviation. The fit
    and the scale are updated in turn until they agree, and the gap is proven for that final scale.
    """

    epsilon: float = 1.35
    alpha: float = 0.0001
    l1_ratio: float = 0.0

    _kept = ("scale_", "outliers_")

    def _tasks(self, y: Any, weights: Any, n: Any) -> tuple[list[Task], dict[str, Any]]:
        return [Task(one_column(y), weights, named_loss("huber"))], {}

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        return mixed(check_number(self.alpha, "alpha") / total_weight, self.l1_ratio)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        limits = self._limits()
        (unscaled,) = posed(self, X, y, sample_weight, offset)
        scale, (model, result) = fit_with_scale(
            unscaled,
            self._previous(unscaled, 0),
            lambda scale, x: self._solve(self._at_scale(unscaled, scale), x, limits),
        )
        learned: dict[str, Any] = {"scale_": scale}
        if not model.design.rows.remote:
            learned["outliers_"] = np.abs(residuals(model, result.x)) > self.epsilon * scale
        return self._finish(X, [(model, result)], learned)

    def _at_scale(self, model: LinearModel, scale: float) -> LinearModel:
        """scikit-learn divides the loss by the scale, which is the same as multiplying the penalty."""
        loss = named_loss("huber", threshold=check_number(self.epsilon, "epsilon", closed="()") * scale)
        l1, l2 = self._strengths(model.design.total_weight, 0)
        return model.replace(
            penalty=self._penalty(model.design.d, model.design.names, l1 * scale, l2 * scale), loss=loss
        )

    def _as_fitted(self, model: LinearModel) -> LinearModel:
        return self._at_scale(model, self.scale_)
