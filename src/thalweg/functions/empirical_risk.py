"""The mean loss of any model over rows of data."""

from collections.abc import Callable
from math import inf
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import Array, dot, is_array, like, namespace
from thalweg.data.collecting import in_memory
from thalweg.data.devices import is_foreign
from thalweg.data.inputs import as_numbers, as_weights, check_length, on_host
from thalweg.data.labels import number_classes
from thalweg.functions.finite_sum import FiniteSum
from thalweg.losses.base import Loss
from thalweg.losses.names import named_loss


class EmpiricalRisk(FiniteSum):
    """Minimise  weighted mean of loss(y, model(X, x)) + l2/2·|x|²,  with the gradient derived.

    `model(rows, x)` takes some rows of X and returns a score for each: for "softmax", one for each class.
    `loss` is one of `LinearModel`'s, or a function (scores, y) that returns each row's loss.
    """

    classes: np.ndarray | None = None

    def __init__(
        self,
        model: Callable[[Array, Array], Array],
        X: Any,
        y: Any,
        loss: str | Loss | Callable[[Array, Array], Array] = "squared",
        l2: float = 0.0,
        weights: Any = None,
        *,
        x0: Array | None = None,
    ) -> None:
        if not callable(model):
            raise TypeError(f"model must be a function model(rows, x), not {type(model).__name__}.")
        if not 0 <= l2 < inf:
            raise ValueError(f"The penalty l2 must be finite, and zero or more, not {l2}.")
        X, y, weights = in_memory(X, y, weights)
        self.model = model
        self.l2 = float(l2)
        self.x0 = x0
        self.X = X.tocsr() if sp.issparse(X) else X if is_array(X) else np.asarray(X)
        self.n = self.X.shape[0] if self.X.ndim else 0
        if not self.n:
            raise ValueError("X has no rows.")
        self.loss = named_loss(loss) if isinstance(loss, str) else loss
        self.y = self._targets(on_host(y))
        s = np.ones(self.n) if weights is None else as_weights(weights, self.n)
        self.factors = s / s.max() / np.mean(s / s.max())
        self._placed: tuple[Array, Array] | None = None

    def _targets(self, y: np.ndarray) -> np.ndarray:
        if not isinstance(self.loss, Loss):
            check_length(y, "y", self.n, y.shape[1:])
            return y
        if self.loss.multiclass:
            self.classes, numbers = number_classes(y, self.n)
            return numbers
        return self.loss.checked(as_numbers(y, "y", self.n))

    def batch(self, x: Array, rows: Array) -> tuple[float, Array]:
        xp = namespace(x)
        if self._placed is None or type(self._placed[1]) is not type(x):
            y = like(self.y, x) if self.y.dtype.kind == "f" else xp.asarray(self.y, device=x.device)
            self._placed = y, like(self.factors, x)
        X = self.X[rows] if xp is np else xp.take(xp.asarray(self.X, device=x.device), rows, axis=0)
        y, s = (xp.take(each, rows, axis=0) for each in self._placed)
        s = s / rows.shape[0]
        if isinstance(self.loss, Loss):
            # The losses know their slopes, so only the model is differentiated, along those.
            losses, slopes, _ = self.loss(self._scores(x, X), y)
            value = dot(s, losses)
            along = slopes * (s if slopes.ndim == 1 else s[:, None])
            grad = self._derive(lambda x, X, r: _total(r * self.model(X, x)), x, X, along)[1]
        else:
            loss = self.loss
            value, grad = self._derive(lambda x, X, y, s: _weighed(s, loss(self.model(X, x), y)), x, X, y, s)
        return value + self.l2 / 2 * dot(x, x), grad + self.l2 * x

    def _scores(self, x: Array, X: Array) -> Array:
        scores = self.model(X, x)
        shape = (X.shape[0], *(() if self.classes is None else self.classes.shape))
        if (got := tuple(np.shape(scores))) != shape:
            raise ValueError(f"model must return scores of shape {shape} for these rows, not {got}.")
        return scores

    def favoured(self) -> tuple[Self, np.ndarray | None]:
        if self.factors.min() == self.factors.max():
            return self, None
        terms = self.for_run()
        rates = (self.factors + 1) / 2
        terms.factors = self.factors / rates
        return terms, rates / self.n

    def for_run(self) -> Self:
        run = super().for_run()
        run._placed = None
        return run


def _weighed(s: Array, losses: Array) -> Array:
    if (shape := tuple(np.shape(losses))) != tuple(s.shape):
        raise ValueError(
            f"loss must return one number for each row, so shape {tuple(s.shape)}, not {shape}. "
            "Check that the scores and y have the same shape, and take no mean."
        )
    return _total(s * losses)


def _total(values: Array) -> Array:
    return namespace(values).sum(values) if is_foreign(values) else values.sum()
