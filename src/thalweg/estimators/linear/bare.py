"""`Ridge` and `LogisticRegression` without scikit-learn's protocol, which the public classes of these names add.

The command fits these, because importing scikit-learn takes longer than most fits do.
"""

from dataclasses import field
from math import inf
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import Array
from thalweg.core.checks import check_number
from thalweg.data.inputs import as_numbers, on_host
from thalweg.data.parts import Parts
from thalweg.estimators.decisions import by_class, labels_of
from thalweg.estimators.labels import class_numbers, class_weights, column_of, reweighted
from thalweg.estimators.lazy import by_blocks
from thalweg.estimators.linear.fit import LinearFit
from thalweg.estimators.linear.tasks import Task
from thalweg.estimators.settings import mixed, settings
from thalweg.losses.names import named_loss
from thalweg.losses.softmax import log_probabilities, probabilities


@settings
class Squares(LinearFit):
    """The squared loss, for one target or several."""

    copy_X: bool = True  # only scikit-learn's solvers need this; X is never modified

    def _tasks(self, y: Any, weights: Any, n: Any) -> tuple[list[Task], dict[str, Any]]:
        if not isinstance(y, Parts):
            y = y.toarray() if sp.issparse(y) else on_host(y)
            y = as_numbers(y, "y", n, y.shape[1:2])
        if y.shape[1:] == (0,):
            raise ValueError("y has no columns.")
        targets = [y] if y.ndim == 1 else [column_of(y, j) for j in range(y.shape[1])]
        return [Task(target, weights, named_loss("squared")) for target in targets], {"_y_ndim": y.ndim}

    def _store(self, coef: np.ndarray, intercept: np.ndarray) -> None:
        self.coef_ = coef[0] if len(coef) == 1 else coef
        self.intercept_ = intercept if vars(self).pop("_y_ndim") == 2 else intercept[0]


@settings
class Ridge(Squares):
    alpha: Any = field(default=1.0, kw_only=False)
    solver: str = "auto"

    def _tasks(self, y: Any, weights: Any, n: Any) -> tuple[list[Task], dict[str, Any]]:
        tasks, learned = super()._tasks(y, weights, n)
        if not isinstance(self.alpha, float) and np.size(self.alpha) not in (1, len(tasks)):
            raise ValueError(f"alpha has {np.size(self.alpha)} entries, but y has {len(tasks)} targets.")
        return tasks, learned

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        alphas = (self.alpha,) if isinstance(self.alpha, float) else np.ravel(self.alpha)
        return 0.0, check_number(alphas[task % len(alphas)], "alpha") / total_weight


@settings
class Classifier(LinearFit):
    classes_: ClassVar[np.ndarray]
    _kept: ClassVar[tuple[str, ...]] = ("classes_",)

    class_weight: Any = None
    # These concern only scikit-learn's solvers. They are accepted, and change nothing.
    dual: Any = False
    intercept_scaling: float = 1

    __metadata_request__decision_function: ClassVar = {"offset": True}

    def _row_weights(self, classes: np.ndarray, numbers: Any, weights: Any) -> Any:
        if self.class_weight is None:
            return weights
        return reweighted(numbers, weights, class_weights(self.class_weight, classes, numbers, weights))

    def _store(self, coef: np.ndarray, intercept: np.ndarray) -> None:
        self.coef_ = coef
        self.intercept_ = intercept

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The score of each class; with two classes, that of the second alone."""
        return by_class(self._scores(X, offset))

    @by_blocks
    def predict(self, X: Any, offset: Any = None) -> Array:
        return labels_of(self.decision_function(X, offset), self.classes_)


@settings
class Logistic(Classifier):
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


@settings
class LogisticRegression(Logistic):
    penalty: str | None = field(default="deprecated", kw_only=False)
    C: float = 1.0
    l1_ratio: float | None = 0.0

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        C = inf if self.penalty is None else check_number(self.C, "C", closed="(]")
        return mixed(1 / (C * total_weight), ratio_of(self.penalty, self.l1_ratio))


def ratio_of(penalty: str | None, l1_ratio: Any) -> Any:
    """The share of L1 that scikit-learn's `penalty` asks for."""
    if penalty == "elasticnet" and l1_ratio is None:
        raise ValueError("l1_ratio must be given when penalty is 'elasticnet'.")
    if penalty not in ("deprecated", "elasticnet", "l1", "l2", None):
        raise ValueError(f"penalty must be 'l1', 'l2', 'elasticnet' or None, not {penalty!r}.")
    if penalty in ("deprecated", "elasticnet") and l1_ratio is not None:
        return l1_ratio
    return 1.0 if penalty == "l1" else 0.0
