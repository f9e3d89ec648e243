"""Generalised linear models of counts and amounts."""

from typing import Any

import numpy as np
from sklearn.utils import Tags

from thalweg.core.arrays import Array
from thalweg.core.checks import check_number
from thalweg.data.inputs import as_numbers, as_weights, on_host
from thalweg.estimators.labels import one_column
from thalweg.estimators.lazy import by_blocks
from thalweg.estimators.linear.base import LinearRegressor
from thalweg.estimators.linear.streaming import Streaming
from thalweg.estimators.linear.tasks import Task
from thalweg.estimators.settings import mixed, settings
from thalweg.losses.base import Loss
from thalweg.losses.names import named_loss


@settings
class GeneralisedLinear(Streaming, LinearRegressor):
    """Minimises  weighted mean of deviance/2 + alpha·(l1_ratio·|w|₁ + (1 - l1_ratio)/2·|w|²)."""

    alpha: float = 1.0
    l1_ratio: float = 0.0
    solver: str = "auto"  # scikit-learn's; it changes nothing

    def _loss(self) -> Loss:
        return named_loss("tweedie", power=self.power)

    def _tasks(self, y: Any, weights: Any, n: Any) -> tuple[list[Task], dict[str, Any]]:
        return [Task(one_column(y), weights, self._loss())], {}

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        return mixed(check_number(self.alpha, "alpha"), self.l1_ratio)

    @by_blocks
    def predict(self, X: Any, offset: Any = None) -> Array:
        """The expected y."""
        return self._loss().mean(self._scores(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """D²: the share of the deviance that the model explains, beside the best constant."""
        z, y, sample_weight, offset = self._to_score("_scores", X, y, sample_weight, offset)
        z = on_host(z)
        loss = self._loss()
        y = loss.checked(as_numbers(y, "y", len(z)))
        weights = np.ones(len(z)) if sample_weight is None else as_weights(sample_weight, len(z), "sample_weight")
        base = np.zeros(len(z)) if offset is None else as_numbers(offset, "offset", len(z))
        with np.errstate(all="ignore"):
            return float(1 - (weights @ loss(z, y)[0]) / (weights @ loss(loss.null_scores(y, weights, base), y)[0]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.power != 0
        return tags


@settings
class PoissonRegressor(GeneralisedLinear):
    """Regression of counts, with a log link."""

    power = 1.0


@settings
class GammaRegressor(GeneralisedLinear):
    """Regression of positive amounts, with a log link."""

    power = 2.0


@settings
class TweedieRegressor(GeneralisedLinear):
    """`power` from 1 (Poisson) to 2 (gamma) with a log link, or 0 (normal) with none."""

    power: float = 0.0
    link: str = "auto"

    def _loss(self) -> Loss:
        if self.power == 0 and self.link in ("auto", "identity"):
            return named_loss("squared")
        if self.link not in ("auto", "log") or not 1 <= self.power <= 2:
            raise ValueError(
                "TweedieRegressor takes a power from 1 to 2 with the log link, or 0 with the identity link, not "
                f"power={self.power!r} with link={self.link!r}. The others are not convex, so nothing could be proven."
            )
        return super()._loss()
