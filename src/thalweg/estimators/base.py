"""What every public estimator adds to scikit-learn's own base."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from thalweg.core.arrays import Array
from thalweg.data.inputs import column_names, on_host
from thalweg.data.parts import is_lazy


class Estimator(BaseEstimator):
    """scikit-learn's checks of the columns are slow beside a small fit, so they run only if there is a doubt."""

    def _learn_columns(self, X: Any, d: int) -> None:
        self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = d
        if column_names(X):
            validate_data(self, _header(X, d), skip_check_array=True)

    def _check_columns(self, X: Any, d: int) -> None:
        if column_names(X) or "feature_names_in_" in vars(self) or d != vars(self).get("n_features_in_"):
            check_is_fitted(self)
            validate_data(self, _header(X, d), reset=False, skip_check_array=True)

    def _warn(self, message: str) -> None:
        warnings.warn(f"{type(self).__name__} did not converge. {message}", ConvergenceWarning, stacklevel=5)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _header(X: Any, d: int) -> Any:
    """Something in memory that has the columns of X."""
    if not column_names(X):
        return np.empty((0, d))
    return X._meta if is_lazy(X) else X


def judged(metric: Callable[..., float], y: Any, predictions: Array, weights: Any) -> float:
    return metric(on_host(y), on_host(predictions), sample_weight=None if weights is None else on_host(weights))
