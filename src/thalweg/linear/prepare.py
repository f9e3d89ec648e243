"""From what a user passes to checked blocks of rows, here or on Dask's workers."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from thalweg.data.inputs import as_matrix, as_numbers, as_weights, census, check_some_weight
from thalweg.data.matrix import Block
from thalweg.data.parts import Parts, rowwise
from thalweg.data.rows import Rows
from thalweg.data.split import is_small, one_block, split
from thalweg.linear.targets import check_range, number_classes
from thalweg.losses.base import Loss


class Prepared(NamedTuple):
    rows: Rows
    total_weight: float
    classes: np.ndarray | None


def prepare(X: Any, y: Any, weights: Any, offset: Any, loss: Loss, compiled: bool | None) -> Prepared:
    """X is `Parts`, with the others aligned to it, or in memory."""
    X, classes = X if isinstance(X, Parts) else as_matrix(X), None
    if loss.targets == "classes":
        classes, y = number_classes(y, X.shape[0])
    outputs = 1 if classes is None else len(classes)
    if isinstance(X, Parts):
        return Prepared(*_remote(X, y, weights, offset, loss, outputs), classes)
    y, weights, offset = _checked(X.shape[0], y, weights, offset, loss, outputs)
    total = check_some_weight(float(len(y) if weights is None else weights.sum()))
    return Prepared(split(X, y, _shares(weights, len(y), total), offset, outputs, compiled), total, classes)


def _checked(n: int, y: Any, weights: Any, offset: Any, loss: Loss, outputs: int) -> tuple[Any, Any, Any]:
    return (
        y if loss.targets == "classes" and len(y) == n else check_range(as_numbers(y, "y", n), loss),
        None if weights is None else as_weights(weights, n, whole=False),
        None if offset is None else as_numbers(offset, "offset", n, (outputs,) * (outputs > 1)),
    )


def _shares(weights: np.ndarray | None, n: int, total: float) -> np.ndarray:
    return np.full(n, 1 / total) if weights is None else weights / total


def _remote(X: Parts, y: Any, weights: Any, offset: Any, loss: Loss, outputs: int) -> tuple[Rows, float]:
    from thalweg.data.remote import RemoteRows

    lengths, totals = census(y, weights)
    if not sum(lengths):
        raise ValueError("X has no rows.")
    total = check_some_weight(sum(totals))
    make = partial(_block, loss, outputs, X.trailing[0], total, is_small(sum(lengths), X.trailing[0], outputs))
    numbers = np.flatnonzero(lengths).tolist()
    return RemoteRows.of(rowwise(make, X, y, weights, offset), numbers), total


def _block(
    loss: Loss, outputs: int, d: int, total: float, small: bool, X: Any, y: Any, weights: Any, offset: Any
) -> Block:
    X = as_matrix(X)
    if X.shape[1] != d:
        raise ValueError(f"X has {X.shape[1]} columns, where {d} were declared.")
    y, weights, offset = _checked(X.shape[0], y, weights, offset, loss, outputs)
    return one_block(X, y, _shares(weights, len(y), total), offset, compiled=not small)
