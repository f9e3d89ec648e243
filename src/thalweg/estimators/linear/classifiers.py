"""Linear classifiers."""

from dataclasses import field
from functools import partial
from typing import Any

import numpy as np

from thalweg.core.checks import check_number
from thalweg.data.parts import rowwise
from thalweg.estimators.labels import class_numbers, class_weights, reweighted
from thalweg.estimators.linear import bare
from thalweg.estimators.linear.base import LinearClassifier
from thalweg.estimators.linear.streaming import Streaming
from thalweg.estimators.linear.tasks import Task
from thalweg.estimators.settings import mixed, settings
from thalweg.losses.names import named_loss


@settings
class LogisticRegression(Streaming, LinearClassifier, bare.LogisticRegression):
    """Logistic regression, multinomial for more than two classes.

    Minimises  C·Σ weight·loss + l1_ratio·|w|₁ + (1 - l1_ratio)/2·|w|².  `C=np.inf` is no penalty.
    """


@settings
class LinearSVC(Streaming, LinearClassifier):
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
        loss = named_loss("squared-hinge")
        learned = {"classes_": classes}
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
