"""Class labels as numbers."""

from typing import Any

import numpy as np

from thalweg.data.inputs import as_numbers, check_length, on_host
from thalweg.data.parts import Parts, gathered, rowwise


def number_classes(y: Any, n: int | None) -> tuple[np.ndarray, Any]:
    """The sorted distinct labels, and each row's place among them as a float. y may be `Parts`."""
    if isinstance(y, Parts):
        present = [
            each for each in gathered(lambda part: _number(part, len(part))[0] if len(part) else (), y) if len(each)
        ]
        classes = np.unique(np.concatenate(present)) if present else np.empty(0)
        numbers = rowwise(lambda part: np.searchsorted(classes, on_host(part)).astype(np.float64), y)
    else:
        classes, numbers = _number(y, n)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes}. A classifier needs at least two.")
    return classes, numbers


def _number(y: Any, n: Any) -> tuple[np.ndarray, np.ndarray]:
    labels = on_host(y)
    if labels.shape != (n,):
        check_length(labels, "y", n)
    if labels.dtype.kind in "fc":
        as_numbers(labels, "y", n)
    return _number_objects(labels) if labels.dtype.kind == "O" else _number_values(labels)


def _number_values(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if labels.dtype.kind in "biuf":
        low = labels[labels.argmin()]
        high = labels[labels.argmax()]
        is_high = labels == high
        if low < high and np.count_nonzero(is_high) + np.count_nonzero(labels == low) == len(labels):
            return np.array([low, high]), is_high.astype(np.float64)  # two classes need no sort
    classes = np.unique(labels)
    return classes, np.searchsorted(classes, labels).astype(np.float64)


def _number_objects(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct = set(labels)
    if odd := [label for label in distinct if not isinstance(label, str)]:
        raise ValueError(
            f"Unknown label type: y holds Python objects, and {odd[0]!r} is not a string. Fill in any missing "
            "labels, and give y a numeric type if its labels are numbers."
        )
    places = {label: place for place, label in enumerate(sorted(distinct))}
    return np.array(list(places), dtype=object), np.fromiter(map(places.get, labels), np.float64, len(labels))
