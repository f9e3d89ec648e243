"""Learning from one chunk of rows at a time, and which kind of stream does it."""

from copy import copy, deepcopy
from math import prod
from typing import Any, NamedTuple

import numpy as np

from thalweg.data import inputs
from thalweg.data.devices import is_foreign
from thalweg.data.split import split
from thalweg.linear.block import blocks_of
from thalweg.linear.design import Design
from thalweg.linear.model import LinearModel
from thalweg.linear.online.recursive_newton import MOST_COEFFICIENTS, RecursiveNewton
from thalweg.linear.targets import summarise
from thalweg.losses.base import Loss
from thalweg.penalties.base import Penalty
from thalweg.penalties.elastic_net import elastic_net

ROWS_FOR_MIDDLE = 101  # enough for a rough median of each column


class Chunk(NamedTuple):
    """The checked rows of one call, for one task."""

    X: Any
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None
    loss: Loss
    outputs: int
    intercept: bool
    names: Any

    @classmethod
    def checked(
        cls, X: Any, y: Any, weights: np.ndarray, loss: Loss, offset: Any, outputs: int, intercept: bool, names: Any
    ) -> "Chunk":
        n = X.shape[0]
        y = loss.checked(inputs.as_numbers(y, "y", n))
        inputs.check_some_weight(weights.sum())
        offset = None if offset is None else inputs.as_numbers(offset, "offset", n, (outputs,) if outputs > 1 else ())
        return cls(X, y, weights, offset, loss, outputs, intercept, names)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of x."""
        size = self.X.shape[1] + self.intercept
        return (size, self.outputs) if self.outputs > 1 else (size,)

    def model(self) -> LinearModel:
        """A chunk may lack a class, so it has no best constant."""
        rows = blocks_of(split(self.X, self.outputs), self.y, self.weights / self.weights.sum(), self.offset)
        design = Design(rows, self.intercept, self.names)
        targets = summarise(design, self.loss, self.outputs, with_constant=False)
        return LinearModel.of(design, self.loss, elastic_net(design.d, self.intercept), self.outputs, targets=targets)


def advanced(stream: Any, chunk: Chunk, penalty: Penalty) -> Any:
    """The stream after this chunk. It is a copy, so that a chunk that is refused changes nothing."""
    if isinstance(stream, RecursiveNewton):
        return _by_newton(copy(stream), chunk, penalty)
    stream = deepcopy(stream)
    stream.learn(chunk.model().replace(penalty=penalty), float(chunk.weights.sum()))
    return stream


def _by_newton(stream: RecursiveNewton, chunk: Chunk, penalty: Penalty) -> RecursiveNewton:
    X = inputs.on_host(chunk.X) if is_foreign(chunk.X) else chunk.X
    try:
        stream.learn(X, chunk.y, chunk.weights, chunk.offset, chunk.loss, penalty)
    except FloatingPointError:
        chunk.model()  # it names the cell, if one is at fault
        raise ValueError("The loss overflows on this chunk: its rows are far beyond all earlier ones.") from None
    return stream


def new_stream(chunk: Chunk, seed: Any) -> Any:
    if prod(chunk.shape) > MOST_COEFFICIENTS or is_foreign(chunk.X):
        return resumed_stream(chunk, None, seed, 0, 0.0)
    first = chunk.X[np.flatnonzero(chunk.weights)[:ROWS_FOR_MIDDLE]]
    middle = np.median(first if isinstance(first, np.ndarray) else first.toarray(), axis=0)
    return RecursiveNewton(chunk.shape, middle.astype(np.float64) * chunk.intercept, seed)


def resumed_stream(chunk: Chunk, x: np.ndarray | None, seed: Any, rows: int, weight: float) -> Any:
    """By SGD: Newton's needs the curvature of every earlier row, which neither a fit nor a model file keeps."""
    from thalweg.linear.online.stream import AveragedSGD

    if x is None:
        return AveragedSGD(_level(chunk.model()), seed)
    return AveragedSGD(np.array(x, dtype=np.float64), seed, rows, weight)


def _level(model: LinearModel) -> np.ndarray:
    """No coefficients, and a regression's intercept at the level of y, which steps would be slow to reach."""
    x = np.zeros(model.shape)
    rows = model.all_rows
    if model.intercept and not model.loss.categorical and rows.s @ rows.y:
        x[-1:] = summarise(model.design, model.loss, 1).best_constant
    return x
