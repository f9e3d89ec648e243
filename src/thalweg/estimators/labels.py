"""Targets as scikit-learn's users pass them."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_class_weight

from thalweg.matrices.inputs import as_numbers, on_host
from thalweg.problems.linear.targets import number_classes


def one_column(y: Any) -> np.ndarray:
    if sp.issparse(y):
        raise ValueError("y is a sparse matrix. Pass it as a dense array.")
    y = on_host(y)
    if y.ndim == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. Give y the shape (n_samples,)."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        return y[:, 0]
    return y


def class_numbers(y: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's place among them."""
    labels = one_column(y)
    if labels.dtype.kind == "f" and np.any(as_numbers(labels, "y", n) != np.round(labels)):
        raise ValueError("Unknown label type: continuous. y has fractions, so it needs a regressor.")
    return number_classes(labels, n)


def class_weights(
    class_weight: Any, classes: np.ndarray, numbers: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """The weight of each class."""
    labels = classes[numbers.astype(np.intp)]
    factors = compute_class_weight(class_weight, classes=classes, y=labels, sample_weight=weights)
    if not np.all((factors >= 0) & np.isfinite(factors)):
        raise ValueError("class_weight must give each class a finite weight, zero or more.")
    return factors
