"""A saved `Ridge` or `LogisticRegression`, for rows that are already checked.

The command predicts with these. They need NumPy alone: loading the solver would take longer than most predictions do.
"""

from typing import Any

import numpy as np

from thalweg.estimators.decisions import by_class, labels_of
from thalweg.losses.softmax import probabilities


class Ridge:
    def predict(self, X: Any, offset: Any = 0.0) -> np.ndarray:
        return _scores(self, X, offset)


class LogisticRegression:
    classes_: np.ndarray

    def decision_function(self, X: Any, offset: Any = 0.0) -> np.ndarray:
        return _scores(self, X, offset)

    def predict(self, X: Any, offset: Any = 0.0) -> np.ndarray:
        return labels_of(_scores(self, X, offset), self.classes_)

    def predict_proba(self, X: Any, offset: Any = 0.0) -> np.ndarray:
        return probabilities(_scores(self, X, offset))


def _scores(saved: Any, X: Any, offset: Any) -> np.ndarray:
    return by_class(X @ saved.coef_.T + saved.intercept_) + offset
