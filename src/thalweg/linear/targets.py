"""Checking and encoding the targets of each loss, and the best constant score for them."""

from typing import Any, NamedTuple

import numpy as np

from thalweg.core.arrays import namespace, to_numpy
from thalweg.data.inputs import as_numbers, check_length, on_host
from thalweg.data.matrix import Block
from thalweg.data.parts import Parts, gathered, rowwise
from thalweg.data.rows import Rows
from thalweg.losses.base import Loss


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
    check_length(labels, "y", n)
    if labels.dtype.kind in "fc":
        as_numbers(labels, "y", n)
    return _number_objects(labels) if labels.dtype.kind == "O" else _number_values(labels)


def _number_values(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if labels.dtype.kind in "biuf":
        low, high = labels.min(), labels.max()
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


def check_range(y: np.ndarray, loss: Loss) -> np.ndarray:
    """y, if the loss is defined there; labels of ±1 become 0 and 1."""
    if loss.targets == "binary":
        if y.min() == -1 and np.all(np.abs(y) == 1):
            return (y + 1) / 2
        _refuse(y, (y != 0) & (y != 1), f"The {loss.name} loss needs y as 0/1, ±1 or booleans")
    elif loss.targets == "nonnegative":
        _refuse(y, y < 0, f"Negative values in y: the {loss.name} loss needs counts or amounts of zero or more")
    elif loss.targets == "positive":
        _refuse(y, y <= 0, f"The {loss.name} loss needs y above zero")
    if loss.targets in ("real", "nonnegative", "positive") and max(y.max(), -y.min()) > 1e150:
        raise ValueError("y has values so large that their squares overflow. Rescale it.")
    return y


def _refuse(y: np.ndarray, wrong: np.ndarray, rule: str) -> None:
    if wrong.any():
        row = int(np.argmax(wrong))
        raise ValueError(f"{rule}, but row {row} has {y[row]:g}.")


class Summary(NamedTuple):
    best_constant: np.ndarray  # a good intercept for zero coefficients
    size: float  # of a score that would fit
    offset_size: float


def _totals(block: Block, loss: Loss, outputs: int) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each class, or the mean of y; then the mean square of y, and both for the offsets."""
    xp, s, y, offset = namespace(block.s), block.s, block.y, block.offset
    if loss.targets == "classes":
        targets = np.bincount(to_numpy(y).astype(np.intp), to_numpy(s), outputs)
    else:
        targets = np.array([float(s @ y), float(s @ (1 - y)) if loss.targets == "binary" else float(xp.sum(s))])
    offsets = (0.0, 0.0) if offset is None else (float(xp.mean(s @ offset)), float(xp.sum(s @ offset**2)))
    return targets, np.array([float(s @ (y * y)) if loss.targets == "real" else 0.0, *offsets])


def summarise(rows: Rows, loss: Loss, outputs: int, intercept: bool) -> Summary:
    """Raises if the intercept has no finite optimum."""
    targets, (squares, mean_offset, offset_squares) = rows.total(_totals, loss, outputs)
    if intercept and loss.targets != "real" and targets.min() == 0:
        if loss.targets == "nonnegative":
            raise ValueError("y is zero in every row that has weight, so the intercept has no finite optimum.")
        lack = "y has only one class" if np.count_nonzero(targets) == 1 else "A class of y is missing"
        raise ValueError(f"{lack} among the rows that have weight. Each class needs at least one such row.")
    if not intercept:
        best = np.zeros(outputs)
    elif loss.targets == "classes":
        best = np.log(targets) - np.log(targets).mean()
    elif loss.exponential:
        best = np.log(targets[:1] / targets[1]) - mean_offset
    else:
        best = targets[:1] - (targets[1] if loss.targets == "binary" else 0.0) - mean_offset
    return Summary(best, squares**0.5 + offset_squares**0.5 + (loss.targets != "real"), offset_squares**0.5)
