"""Targets as scikit-learn's users pass them. They are in memory, or `Parts`. scikit-learn loads only if needed."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.data.inputs import check_length, on_host
from thalweg.data.labels import number_classes
from thalweg.data.parts import Parts, gathered, rowwise


def check_given(estimator: Any, y: Any) -> None:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")


def one_column(y: Any) -> Any:
    if sp.issparse(y):
        raise ValueError("y is a sparse matrix. Pass it as a dense array.")
    y = y if isinstance(y, Parts) else on_host(y)
    if y.shape[1:] == (1,):
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Give y the shape (n_samples,)."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        return column_of(y, 0)
    return y


def column_of(table: Any, j: int) -> Any:
    return rowwise(lambda part: on_host(part)[:, j], table)


def class_numbers(y: Any, n: int | None) -> tuple[np.ndarray, Any]:
    """The sorted classes, and each row's place among them."""
    classes, numbers = number_classes(one_column(y), n)
    if classes.dtype.kind == "f" and np.any(classes != np.round(classes)):
        raise ValueError("Unknown label type: continuous. y has fractions, so it needs a regressor.")
    return classes, numbers


def places_among(classes: np.ndarray, y: Any, n: int) -> np.ndarray:
    """Each row's place among sorted classes that are already known."""
    labels = one_column(y)
    check_length(labels, "y", n)
    if not (known := np.isin(labels, classes)).all():
        raise ValueError(f"y holds {labels[~known].tolist()[0]!r}, which is not among the classes {classes.tolist()}.")
    return np.searchsorted(classes, labels)


def class_weights(class_weight: Any, classes: np.ndarray, numbers: Any, weights: Any) -> np.ndarray:
    """The weight of each class."""
    from sklearn.utils.class_weight import compute_class_weight

    def totals(numbers: np.ndarray, weights: Any) -> np.ndarray:
        return np.bincount(
            numbers.astype(np.intp), None if weights is None else np.broadcast_to(weights, len(numbers)), len(classes)
        )

    with np.errstate(divide="ignore"):
        factors = compute_class_weight(
            class_weight, classes=classes, y=classes, sample_weight=np.sum(gathered(totals, numbers, weights), axis=0)
        )
    if not np.all((factors >= 0) & np.isfinite(factors)):
        raise ValueError("class_weight must give each class a finite weight, zero or more.")
    return factors


def reweighted(numbers: Any, weights: Any, factors: np.ndarray) -> Any:
    """Each row's weight times the factor of its class."""
    return rowwise(
        lambda part, own: factors[part.astype(np.intp)] * (1.0 if own is None else on_host(own)), numbers, weights
    )
