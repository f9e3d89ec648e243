"""`summary()` for the linear estimators."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from thalweg.estimators.settings import check_number


class Summarising:
    def summary(
        self: Any, X: Any = None, y: Any = None, sample_weight: Any = None, offset: Any = None, level: float = 0.95
    ) -> Any:
        """Each coefficient with a proven bound on its numerical error and, without a penalty, its statistics.

        A fit without a penalty remembers its data until it is pickled or saved. Otherwise pass them again.
        """
        from thalweg.study.inference import summarise

        check_is_fitted(self, "coef_")
        models = self.__dict__.get("_training") if X is None else list(self._models(X, y, sample_weight, offset)[0])
        if not models:
            raise ValueError("This fit does not hold its training data. Pass them: summary(X, y).")
        if len(models) > 1:
            raise ValueError("A summary describes one target. Fit each target on its own.")
        model, x = self._as_fitted(models[0]), self._solution(models[0], 0)
        if x is None or abs(model.value(x) - self.objective_) > self.gap_ + 1e-9 * self.objective_:
            raise ValueError("These are not the data that the model was fitted to, or they have changed since.")
        names = getattr(self, "feature_names_in_", None)
        return summarise(
            model, x, self.gap_, names, getattr(self, "classes_", None), check_number(level, "level", 0, 1, "()")
        )
