"""Multilayer perceptrons that train well at their defaults, on raw columns and raw targets."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from thalweg.core.arrays import Array, namespace
from thalweg.data.collecting import in_memory
from thalweg.data.inputs import on_host
from thalweg.estimators.base import judged
from thalweg.estimators.decisions import by_class, labels_of
from thalweg.estimators.labels import class_numbers, places_among
from thalweg.estimators.mlp.base import NetworkEstimator
from thalweg.estimators.settings import settings
from thalweg.losses.base import Loss
from thalweg.losses.names import named_loss
from thalweg.losses.softmax import log_probabilities, probabilities
from thalweg.networks.data import as_targets
from thalweg.networks.units import Units


def _can_stream(estimator: NetworkEstimator) -> bool:
    return estimator.solver != "lbfgs"


@settings
class MLPClassifier(ClassifierMixin, NetworkEstimator):
    """A network trained on the log loss. y holds classes, or a column of 0 and 1 for each label."""

    @available_if(_can_stream)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """One epoch over these rows. The first call needs all the `classes` that y will ever hold."""
        classes = vars(self).get("classes_") if classes is None else np.unique(on_host(classes))
        if classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if len(classes) < 2:
            raise ValueError("classes has only one class. A classifier needs at least two.")
        return self._partial_fit(X, y, sample_weight, classes)

    def _task(self, y: Any, n: int, classes: Any) -> tuple[np.ndarray, Loss, dict[str, Any]]:
        y = y.toarray() if sp.issparse(y) else on_host(y)
        loss = named_loss("logistic")
        if y.ndim == 2 and y.shape[1] > 1:
            classes = np.arange(y.shape[1])
            y = as_targets(y, loss, n)[0]
        elif classes is None:
            classes, y = class_numbers(y, n)
        else:
            y = places_among(classes, y, n).astype(np.float64)
        if y.ndim == 1 and len(classes) == 2:
            y = y[:, None]
        if y.ndim == 1:
            loss = named_loss("softmax")
        outputs = len(classes) if y.ndim == 1 else y.shape[1]
        return y, loss, {"classes_": classes, "n_outputs_": outputs, "out_activation_": loss.name}

    def _assess(self, outputs: np.ndarray, y: np.ndarray, shares: np.ndarray, units: Units) -> tuple[float, np.ndarray]:
        """The error is Brier's: the log loss would stop training while accuracy is still rising."""
        right = outputs.argmax(axis=1) == y if y.ndim == 1 else ((outputs > 0) == y).all(axis=1)
        misses = units.loss(outputs, y)[1]  # probability less truth
        return float(shares @ right), shares * (misses**2).sum(axis=1)

    @property
    def _multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def predict(self, X: Any) -> Array:
        z = self._outputs(X)
        xp = namespace(z)
        return xp.astype(z > 0, xp.asarray(0).dtype) if self._multilabel else labels_of(by_class(z), self.classes_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        X, y, sample_weight = in_memory(X, y, sample_weight)
        return judged(accuracy_score, y.toarray() if sp.issparse(y) else y, self.predict(X), sample_weight)

    def predict_proba(self, X: Any) -> Array:
        return self._linked(probabilities, self._outputs(X))

    def predict_log_proba(self, X: Any) -> Array:
        return self._linked(log_probabilities, self._outputs(X))

    def _linked(self, link: Any, z: Array) -> Array:
        xp = namespace(z)
        if self._multilabel:
            return xp.reshape(link(xp.reshape(z, (-1,)))[:, 1], z.shape)
        return link(by_class(z))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@settings
class MLPRegressor(MultiOutputMixin, RegressorMixin, NetworkEstimator):
    """A network trained on the squared error or the Poisson deviance. y may have several columns."""

    loss: str = "squared_error"

    @available_if(_can_stream)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch over these rows."""
        return self._partial_fit(X, y, sample_weight, None)

    def _task(self, y: Any, n: int, classes: Any) -> tuple[np.ndarray, Loss, dict[str, Any]]:
        if self.loss not in ("squared_error", "poisson"):
            raise ValueError(f"loss must be 'squared_error' or 'poisson', not {self.loss!r}.")
        loss = named_loss("poisson" if self.loss == "poisson" else "squared")
        y = as_targets(y.toarray() if sp.issparse(y) else y, loss, n)[0]
        return y, loss, {"n_outputs_": y.shape[1], "out_activation_": "exp" if self.loss == "poisson" else "identity"}

    def _assess(self, outputs: np.ndarray, y: np.ndarray, shares: np.ndarray, units: Units) -> tuple[float, np.ndarray]:
        values, residuals, _ = units.loss(outputs, y)
        variance = shares @ (y - shares @ y) ** 2
        explained = np.where(variance > 0, 1 - shares @ residuals**2 / variance, 0.0)
        return float(explained.mean()), shares * values.sum(axis=1)

    def predict(self, X: Any) -> Array:
        z = self._outputs(X)
        z = namespace(z).exp(z) if self.out_activation_ == "exp" else z
        return z[:, 0] if z.shape[1] == 1 else z

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²."""
        X, y, sample_weight = in_memory(X, y, sample_weight)
        return judged(r2_score, y, self.predict(X), sample_weight)
