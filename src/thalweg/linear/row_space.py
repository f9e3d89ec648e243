"""Wide data in the span of their rows.

Under an L2 penalty, or at the least norm with none, the coefficients are a combination of the rows. So n
columns, a square root of the n × n matrix of the rows' inner products, give the same fit as all of X.
"""

from copy import copy
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from thalweg.core import threads
from thalweg.data.split import split
from thalweg.linalg.factor import split_by_pivots
from thalweg.linear.design import Design
from thalweg.linear.objective import LinearObjective
from thalweg.linear.tuning import MAX_UNKNOWNS

CHUNK_ENTRIES = 2**16


class RowSpace:
    """The design in that span, where column j counts in the norm with weight `metric[j]`."""

    def __init__(self, design: Design, metric: np.ndarray, outputs: int) -> None:
        self.whole, self.metric, self.X = design, metric, design.rows.matrix()
        s = design.rows.columns()[1]
        products = self._inner_products()
        used = products * np.outer(s > 0, s > 0)
        # Each combination of the rows has length 1.
        _, self.combinations, _ = split_by_pivots(used, 1e-13 * used.diagonal().max())
        self.rank, self.full = (
            self.combinations.shape[1],
            self.combinations.shape[1] == np.count_nonzero(s) - design.intercept,
        )
        self.columns, self.outputs = products @ self.combinations, outputs

    def on(self, design: Design) -> "RowSpace":
        """The same span, for the same rows with other targets."""
        space = copy(self)
        space.whole = design
        vars(space).pop("design", None)
        return space

    @cached_property
    def design(self) -> Design:
        return Design(split(self.columns, *self.whole.rows.columns(), self.outputs), self.whole.intercept)

    def _inner_products(self) -> np.ndarray:
        """Of the centred rows."""
        X, center, scale = self.X, self.whole.center, self.metric**-0.5
        if sp.issparse(X):
            scaled = X.multiply(scale).tocsr()
            with_center = scaled @ (center * scale)
            return (scaled @ scaled.T).toarray() - with_center - with_center[:, None] + np.sum((center * scale) ** 2)
        step = max(512, CHUNK_ENTRIES // len(X))
        starts, uniform = range(0, X.shape[1], step), bool(np.all(scale == 1))

        def add_up(own: range) -> np.ndarray:
            total = np.zeros((len(X), len(X)))
            for start in own:
                chunk = X[:, start : start + step] - center[start : start + step]
                if not uniform:
                    chunk *= scale[start : start + step]
                total += chunk @ chunk.T
            return total

        count = threads.count()
        return np.sum(threads.spread(add_up, [starts[k::count] for k in range(count)]), axis=0)

    def project(self, x: np.ndarray) -> np.ndarray:
        w, b = x[: self.whole.d], x[self.whole.d :]
        at_center = self.whole.center @ w
        scores = np.concatenate(self.whole.rows.each(lambda block: block.multiply(w))) - at_center
        return np.concatenate([self.combinations.T @ scores, b + at_center])

    def lift(self, x: np.ndarray) -> np.ndarray:
        amounts, b = self.combinations @ x[: self.rank], x[self.rank :]
        # Targets are the one thing of each row's own that rows can be given.
        w = self.whole.rows.with_targets(amounts).total(lambda block: block.multiply_transposed(block.y))
        w = ((w - np.multiply.outer(self.whole.center, amounts.sum(axis=0))).T / self.metric).T
        return np.concatenate([w, b - self.whole.center @ w])


def row_space(model: LinearObjective) -> RowSpace | None:
    """The model's row space, if the penalty allows it and it is the cheaper place to work."""
    design, l2, n = model.design, model.penalty.l2[: model.design.d, 0], model.n
    if n > min(design.d - 1, MAX_UNKNOWNS) or not model.smooth or design.rows.matrix() is None:
        return None
    if l2.any():
        forming = (
            4 * n * design.entries * min(1.0, 30 * design.entries / (n * design.d))
            if design.sparse
            else 0.03 * n * n * design.d
        )
        if not l2.all() or 1.5 * n > design.d or forming + 0.3 * n**3 > 60 * model.costs.iteration:
            return None
    space = span_of_rows(design, l2, model.outputs)
    return space if space.rank else None


def span_of_rows(design: Design, l2: np.ndarray, outputs: int) -> RowSpace:
    """Under any multiple of this penalty. The design keeps it for the next."""
    metric = l2 / l2.max() if l2.any() else np.ones(design.d)
    if design.row_space is None or not np.allclose(design.row_space.metric, metric, rtol=1e-13, atol=0):
        design.row_space = RowSpace(design, metric, outputs)
    return design.row_space
