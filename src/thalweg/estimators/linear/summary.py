"""`summary()` for the linear estimators."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from thalweg.core.status import Status
from thalweg.estimators.settings import check_number


class Summarising:
    def summary(
        self: Any,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        level: float = 0.95,
        *,
        weights: str | None = None,
    ) -> Any:
        """Each coefficient with a proven bound on its numerical error and, without a penalty, its statistics.

        A fit without a penalty remembers its data until it is pickled or saved. Otherwise pass them again.
        `weights` says what the fit's weights are: "counts" of repeated rows, or each row's "precision".
        """
        from thalweg.study.inference.summary import Fit, summarise

        check_is_fitted(self, "coef_")
        level = check_number(level, "level", 0, 1, "()")
        if not (weights is None or (isinstance(weights, str) and weights in ("counts", "precision"))):
            raise ValueError('weights must be "counts" or "precision". Pass the numbers themselves as sample_weight.')
        if "objective_" not in self.__dict__:
            raise ValueError("partial_fit reaches no optimum, so it has no summary. Use fit.")
        models = self.__dict__.get("_training") if X is None else list(self._models(X, y, sample_weight, offset)[0])
        if not models:
            raise ValueError("This fit does not hold its training data. Pass them: summary(X, y).")
        if len(models) > 1:
            raise ValueError("A summary describes one target. Fit each target on its own.")
        model, x = self._as_fitted(models[0]), self._solution(models[0], 0)
        if x is None or abs(model.value(x) - self.objective_) > self.gap_ + 1e-9 * self.objective_:
            raise ValueError("These are not the data that the model was fitted to, or they have changed since.")
        fit = Fit(
            x,
            self.gap_,
            Status(self.status_),
            getattr(self, "feature_names_in_", None),
            getattr(self, "classes_", None),
            getattr(self, "class_weight", None) is not None,
        )
        return summarise(model, fit, level, weights)
