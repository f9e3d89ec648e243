"""Linear classifiers."""

from dataclasses import field
from functools import partial
from math import inf
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from thalweg.core.arrays import Array, namespace, to_numpy
from thalweg.data.parts import rowwise
from thalweg.estimators.labels import class_numbers, class_weights, reweighted
from thalweg.estimators.lazy import by_blocks
from thalweg.estimators.linear.base import LinearEstimator, judged
from thalweg.estimators.linear.tasks import Task
from thalweg.estimators.settings import check_number, mixed, settings
from thalweg.losses.names import named_loss
from thalweg.losses.softmax import log_probabilities, probabilities


@settings
class LinearClassifier(ClassifierMixin, LinearEstimator):
    classes_: ClassVar[np.ndarray]

    class_weight: Any = None
    # These concern only scikit-learn's solvers. They are accepted, and change nothing.
    dual: Any = False
    intercept_scaling: float = 1

    __metadata_request__decision_function: ClassVar = {"offset": True}

    def _row_weights(self, classes: np.ndarray, numbers: Any, weights: Any) -> Any:
        if self.class_weight is None:
            return weights
        return reweighted(numbers, weights, class_weights(self.class_weight, classes, numbers, weights))

    @by_blocks
    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The score of each class; with two classes, that of the second alone."""
        z = self._scores(X, offset)
        return z[:, 0] if z.shape[1] == 1 else z

    @by_blocks
    def predict(self, X: Any, offset: Any = None) -> Array:
        z = self.decision_function(X, offset)
        xp = namespace(z)
        numbers = xp.astype(z > 0, xp.int64) if z.ndim == 1 else xp.argmax(z, axis=1)
        if xp is np or self.classes_.dtype.kind not in "biuf":
            return self.classes_.take(to_numpy(numbers))
        return xp.take(xp.asarray(self.classes_, device=z.device), numbers)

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


@settings
class Logistic(LinearClassifier):
    """What `LogisticRegression` shares with its cross-validated form."""

    solver: str = "auto"
    n_jobs: int | None = None

    __metadata_request__predict_proba: ClassVar = {"offset": True}
    __metadata_request__predict_log_proba: ClassVar = {"offset": True}

    def _tasks(self, y: Any, weights: Any, n: Any) -> tuple[list[Task], dict[str, Any]]:
        classes, numbers = class_numbers(y, n)
        loss = named_loss("logistic" if len(classes) == 2 else "softmax")
        return [Task(numbers, self._row_weights(classes, numbers, weights), loss)], {"classes_": classes}

    def _store(self, coef: np.ndarray, intercept: np.ndarray) -> None:
        # A shift of all the classes' intercepts changes nothing. As in scikit-learn, they sum to zero.
        super()._store(coef, intercept - intercept.mean() if len(intercept) > 1 else intercept)

    def _iterations(self, count: int) -> Any:
        return np.array([count])

    @by_blocks
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        return probabilities(self.decision_function(X, offset))

    @by_blocks
    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        return log_probabilities(self.decision_function(X, offset))


def ratio_of(penalty: str | None, l1_ratio: Any) -> Any:
    """The share of L1 that scikit-learn's `penalty` asks for."""
    if penalty == "elasticnet" and l1_ratio is None:
        raise ValueError("l1_ratio must be given when penalty is 'elasticnet'.")
    ratios = {
        "deprecated": 0.0 if l1_ratio is None else l1_ratio,
        "elasticnet": l1_ratio,
        "l1": 1.0,
        "l2": 0.0,
        None: 0.0,
    }
    if penalty not in ratios:
        raise ValueError(f"penalty must be 'l1', 'l2', 'elasticnet' or None, not {penalty!r}.")
    return ratios[penalty]


@settings
class LogisticRegression(Logistic):
    """Logistic regression, multinomial for more than two classes.

    Minimises  C·Σ weight·loss + l1_ratio·|w|₁ + (1 - l1_ratio)/2·|w|².  `C=np.inf` is no penalty.
    """

    penalty: str | None = field(default="deprecated", kw_only=False)
    C: float = 1.0
    l1_ratio: float | None = 0.0

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        C = inf if self.penalty is None else check_number(self.C, "C", closed="(]")
        return mixed(1 / (C * total_weight), ratio_of(self.penalty, self.l1_ratio))


@settings
class LinearSVC(LinearClassifier):
    """A linear support vector machine with the squared hinge loss, one class against the rest.

    Minimises  C·Σ weight·max(0, 1 - y·score)² + |w|²/2, or with `penalty="l1"` + |w|₁.
    """

    penalty: str = field(default="l2", kw_only=False)
    loss: str = field(default="squared_hinge", kw_only=False)
    C: float = 1.0
    l1_ratio: float = 0.0
    multi_class: str = "ovr"
    dual: Any = "auto"

    def _tasks(self, y: Any, weights: Any, n: Any) -> tuple[list[Task], dict[str, Any]]:
        if self.loss != "squared_hinge" or self.multi_class != "ovr":
            raise ValueError("LinearSVC supports only loss='squared_hinge' and multi_class='ovr'.")
        classes, numbers = class_numbers(y, n)
        loss, learned = named_loss("squared-hinge"), {"classes_": classes}
        if len(classes) == 2:
            return [Task(numbers, self._row_weights(classes, numbers, weights), loss)], learned
        tasks = [Task(rowwise(partial(np.equal, k), numbers), weights, loss) for k in range(len(classes))]
        if self.class_weight is not None:
            # As in scikit-learn, a class's weight counts only where it is the one against the rest.
            factors = class_weights(self.class_weight, classes, numbers, weights)
            tasks = [
                task._replace(weights=reweighted(task.y, weights, np.array([1, own])))
                for task, own in zip(tasks, factors, strict=True)
            ]
        return tasks, learned

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        if self.penalty not in ("l1", "l2", "elasticnet"):
            raise ValueError(f"penalty must be 'l1', 'l2' or 'elasticnet', not {self.penalty!r}.")
        strength = 1 / (check_number(self.C, "C", closed="()") * total_weight)
        return mixed(strength, 1.0 if self.penalty == "l1" else self.l1_ratio)
