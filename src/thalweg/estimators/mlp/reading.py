"""How a network estimator reads its data, and which rows it validates on."""

from math import ceil
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from thalweg.data.collecting import in_memory
from thalweg.data.devices import is_foreign
from thalweg.data.inputs import as_weights, check_finite, column_names
from thalweg.estimators.mlp.data import Samples
from thalweg.estimators.mlp.settings import NetworkSettings
from thalweg.estimators.settings import check_number, settings
from thalweg.losses.base import Loss
from thalweg.networks.backpropagation import Architecture
from thalweg.networks.data import as_inputs, as_sizes

LENT_ROWS = 50, 5000  # the fewest that can judge, and the most that are needed


@settings
class NetworkReader(NetworkSettings):
    def _task(self, y: Any, n: int, classes: Any) -> tuple[np.ndarray, Loss, dict[str, Any]]:
        """y as the loss takes it, the loss, and the fitted attributes that follow from y."""
        raise NotImplementedError

    def _read(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, going_on: bool
    ) -> tuple[Samples, Architecture, dict[str, Any]]:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X, y, sample_weight = in_memory(X, y, sample_weight)
        inputs = as_inputs(X)
        if going_on:
            self._check_columns(X, inputs)
        n, d = inputs.shape
        weights = None if sample_weight is None else as_weights(sample_weight, n, "sample_weight")
        y, loss, learned = self._task(y, n, classes)
        sizes = (d, *as_sizes(self.hidden_layer_sizes, "hidden_layer_sizes"), learned["n_outputs_"])
        if going_on:
            if not np.array_equal(learned.get("classes_", ()), vars(self).get("classes_", ())):
                raise ValueError(
                    f"Training can go on only with the same classes: they were {self.classes_}, and are now "
                    f"{learned['classes_']}."
                )
            if (fitted := (d, *map(len, self.intercepts_))) != sizes:
                raise ValueError(f"Training can go on only with the same layers: {fitted}, not {sizes}.")
        samples = Samples(inputs, y, weights).weighty().on(self.device)
        return samples, Architecture.of(sizes, self.activation, loss), learned

    def _read_validation(
        self, X: Any, y: Any, sample_weight: Any, given: Any, training: Samples, learned: dict[str, Any]
    ) -> Samples:
        if X is None or y is None:
            raise ValueError("Pass both X_val and y_val, or neither.")
        X, y, sample_weight = in_memory(X, y, sample_weight)
        inputs, names = as_inputs(X), (column_names(X), column_names(given))
        if inputs.shape[1] != training.X.shape[1] or (all(names) and names[0] != names[1]):
            raise ValueError("X_val must have the same columns as X, in the same order.")
        if (is_foreign(X) or is_foreign(given)) and (type(X) is not type(given) or X.device != given.device):
            raise ValueError("X_val must be an array of the same library as X, on the same device.")
        check_finite(inputs, names[0])
        n = inputs.shape[0]
        weights = None if sample_weight is None else as_weights(sample_weight, n, "sample_weight_val")
        y = self._task(y, n, learned.get("classes_"))[0]
        if y.shape[1:] != training.y.shape[1:]:
            raise ValueError("y_val must have the same columns as y.")
        return Samples(inputs, y, weights).on(self.device)

    def _check_columns(self, X: Any, inputs: Any) -> None:
        named = hasattr(X, "columns")
        if named or "feature_names_in_" in vars(self) or inputs.shape[1] != self.n_features_in_:
            validate_data(self, X if named else np.empty((0, inputs.shape[1])), reset=False, skip_check_array=True)

    def _split(
        self, samples: Samples, loss: Loss, strict: bool, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows to train on, and those to validate on, which take their share of each class."""
        n = samples.n
        count = ceil(n * check_number(self.validation_fraction, "validation_fraction", 0, 1, "()"))
        count = count if strict else min(max(count, LENT_ROWS[0]), LENT_ROWS[1], n // 2)
        if not 2 <= count < n:
            raise ValueError(
                f"The validation set is too small, or leaves no rows to train on: {count} of {n} sample(s). "
                "Change validation_fraction, or turn early_stopping off."
            )
        order = rng.permutation(n)
        if loss.categorical:
            order = order[np.argsort(samples.y.reshape(n, -1)[order, 0], kind="stable")]
        aside = np.zeros(n, bool)
        aside[order[((np.arange(count) + 0.5) * n / count).astype(np.intp)]] = True
        return np.flatnonzero(~aside), np.flatnonzero(aside)
