"""From what a user passes to the design of a linear model, here or on Dask's workers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from thalweg.core.arrays import EPS
from thalweg.data.inputs import as_matrix, as_numbers, as_weights, census, check_some_weight
from thalweg.data.labels import number_classes
from thalweg.data.parts import Parts, rowwise
from thalweg.data.rows import Rows
from thalweg.data.split import is_small, split
from thalweg.linear.block import Block, blocks_of
from thalweg.linear.design import Design
from thalweg.losses.base import Loss


def prepare(
    data: tuple[Any, Any, Any, Any],
    loss: Loss,
    intercept: bool,
    names: Sequence[Any] | None = None,
    precision: Any = EPS,
    compiled: bool | None = None,
) -> Design:
    """`data` are X, y, the weights and the offset. X is `Parts`, with the others aligned to it, or in memory."""
    X, y, weights, offset = data
    X = X if isinstance(X, Parts) else as_matrix(X)
    classes = None
    if loss.multiclass:
        classes, y = number_classes(y, X.shape[0])
    outputs = 1 if classes is None else len(classes)
    if isinstance(X, Parts):
        rows, total = _remote(X, y, weights, offset, loss, outputs)
    else:
        y, weights, offset = _checked(X.shape[0], y, weights, offset, loss, outputs)
        total = float(len(y)) if data[2] is None else check_some_weight(float(weights.sum()))
        rows = blocks_of(split(X, outputs, compiled), y, weights / total, offset)
    return Design(rows, intercept, names, precision, total, classes)


def _checked(n: int, y: Any, weights: Any, offset: Any, loss: Loss, outputs: int) -> tuple[Any, Any, Any]:
    return (
        loss.checked(as_numbers(y, "y", n)),
        np.ones(n) if weights is None else as_weights(weights, n, whole=False),
        None if offset is None else as_numbers(offset, "offset", n, (outputs,) * loss.multiclass),
    )


def _remote(X: Parts, y: Any, weights: Any, offset: Any, loss: Loss, outputs: int) -> tuple[Rows, float]:
    from thalweg.data.remote import RemoteRows

    lengths, totals = census(y, weights)
    if not sum(lengths):
        raise ValueError("X has no rows.")
    total = check_some_weight(sum(totals))
    make = partial(_block, loss, outputs, X.trailing[0], total, is_small(sum(lengths), X.trailing[0], outputs))
    return RemoteRows.of(rowwise(make, X, y, weights, offset), np.flatnonzero(lengths).tolist()), total


def _block(
    loss: Loss, outputs: int, d: int, total: float, small: bool, X: Any, y: Any, weights: Any, offset: Any
) -> Block:
    X = as_matrix(X)
    if X.shape[1] != d:
        raise ValueError(f"X has {X.shape[1]} columns, where {d} were declared.")
    y, weights, offset = _checked(X.shape[0], y, weights, offset, loss, outputs)
    return Block.of(split(X, outputs, compiled=not small, whole=True)[0], y, weights / total, offset)
