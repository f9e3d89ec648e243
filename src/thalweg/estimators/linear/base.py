"""What the public linear estimators add to the fit: scikit-learn's protocol, the scores and the summary."""

from typing import Any, ClassVar, Self

import scipy.sparse as sp
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

from thalweg.core.checks import check_number
from thalweg.core.status import Status
from thalweg.estimators.base import Estimator, judged
from thalweg.estimators.lazy import beside_targets
from thalweg.estimators.linear.bare import Classifier
from thalweg.estimators.linear.fit import LinearFit, posed
from thalweg.linear.model import LinearModel

SAME_DATA = 1e-9  # the share by which rounding may move the objective of the same rows


class LinearEstimator(Estimator, LinearFit):
    # With metadata routing on, an offset reaches every method that needs it unasked.
    __metadata_request__fit: ClassVar = {"offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"offset": True}

    def summary(
        self,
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
        from thalweg.study.inference.summary import FitRecord, summarise

        check_is_fitted(self, "coef_")
        state = vars(self)
        level = check_number(level, "level", 0, 1, "()")
        if not (weights is None or (isinstance(weights, str) and weights in ("counts", "precision"))):
            raise ValueError('weights must be "counts" or "precision". Pass the numbers themselves as sample_weight.')
        if "objective_" not in state:
            raise ValueError("partial_fit reaches no optimum, so it has no summary. Use fit.")
        models = state.get("_training") if X is None else posed(self, X, y, sample_weight, offset)
        if not models:
            raise ValueError("This fit does not hold its training data. Pass them: summary(X, y).")
        if len(models) > 1:
            raise ValueError("A summary describes one target. Fit each target on its own.")
        model = self._as_fitted(models[0])
        x = self._solution(model, 0)
        if x is None or abs(model.value(x) - self.objective_) > self.gap_ + SAME_DATA * self.objective_:
            raise ValueError("These are not the data that the model was fitted to, or they have changed since.")
        reweighted = state.get("class_weight") is not None
        fit = FitRecord(
            x, self.gap_, Status(self.status_), state.get("feature_names_in_"), state.get("classes_"), reweighted
        )
        return summarise(model, fit, level, weights)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_training"}

    def _as_fitted(self, model: LinearModel) -> LinearModel:
        """The model with whatever the fit chose for itself."""
        return model

    def _to_score(self, method: str, X: Any, y: Any, weights: Any, offset: Any) -> tuple[Any, ...]:
        self._check_offset(offset)  # before any block is computed
        return beside_targets(self, method, X, y, weights, offset)


class LinearRegressor(RegressorMixin, LinearEstimator):
    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R²."""
        predictions, y, weights, _ = self._to_score("predict", X, y, sample_weight, offset)
        return judged(r2_score, y, predictions, weights)


class LinearClassifier(ClassifierMixin, LinearEstimator, Classifier):
    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy."""
        predictions, y, weights, _ = self._to_score("predict", X, y, sample_weight, offset)
        return judged(accuracy_score, y, predictions, weights)

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which is smaller if most of it is zero."""
        check_is_fitted(self, "coef_")
        self.coef_ = sp.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        check_is_fitted(self, "coef_")
        self.coef_ = self._dense_coef()
        return self
