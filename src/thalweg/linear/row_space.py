"""Wide data in the span of their rows.

Under an L2 penalty, or at the least norm with none, the coefficients are a combination of the rows. So n columns, a
square root of the n × n matrix of the rows' inner products, give the same fit as all of X.
"""

import numpy as np

from thalweg.core import threads
from thalweg.data.centring import centred_gradient, to_centred, to_raw
from thalweg.data.split import split
from thalweg.linalg.factor import split_by_pivots
from thalweg.linear.block import blocks_of
from thalweg.linear.design import Design

CHUNK_ENTRIES = 2**16
LEAST_CHUNK = 512  # columns, so that adding up the chunks' products is cheap
DEPENDENT = 1e-13  # a pivot that is this share of the largest may be only rounding


class RowSpace:
    """The span, where column j counts in the norm with weight `metric[j]`. X is on the host."""

    def __init__(self, design: Design, metric: np.ndarray) -> None:
        self.design = design
        self.metric = metric
        weighted = design.whole.s > 0
        products = self._inner_products()
        used = products * np.outer(weighted, weighted)
        # Each combination of the rows has length 1.
        _, self.combinations, _ = split_by_pivots(used, DEPENDENT * used.diagonal().max())
        self.rank = self.combinations.shape[1]
        self.full = self.rank == np.count_nonzero(weighted) - design.intercept
        self.columns = products @ self.combinations
        self._reduced: Design | None = None

    def reduced(self, design: Design, outputs: int) -> Design:
        """This design, or one with other targets, in the span."""
        block = design.whole
        if self._reduced is None:
            rows = blocks_of(split(self.columns, outputs), block.y, block.s, block.offset)
            self._reduced = Design(rows, design.intercept, total_weight=design.total_weight)
        return self._reduced.with_targets(block.y)

    def _inner_products(self) -> np.ndarray:
        """Of the centred rows."""
        X = self.design.whole.matrix.X
        center = self.design.center
        scale = self.metric**-0.5
        if self.design.sparse:
            scaled = X.multiply(scale).tocsr()
            with_center = scaled @ (center * scale)
            return (scaled @ scaled.T).toarray() - with_center - with_center[:, None] + np.sum((center * scale) ** 2)
        step = max(LEAST_CHUNK, CHUNK_ENTRIES // len(X))
        starts = range(0, X.shape[1], step)
        uniform = bool(np.all(scale == 1))

        def add_up(own: range) -> np.ndarray:
            total = np.zeros((len(X), len(X)))
            for start in own:
                chunk = X[:, start : start + step] - center[start : start + step]
                if not uniform:
                    chunk *= scale[start : start + step]
                total += chunk @ chunk.T
            return total

        return np.sum(threads.spread(add_up, [starts[k :: threads.count()] for k in range(threads.count())]), axis=0)

    def project(self, x: np.ndarray) -> np.ndarray:
        design = self.design
        w = x[: design.d]
        scores = design.for_each_row(lambda block: block.matrix.multiply(w)) - design.center @ w
        return np.concatenate([self.combinations.T @ scores, to_centred(x.copy(), design.center)[design.d :]])

    def lift(self, x: np.ndarray) -> np.ndarray:
        design = self.design
        amounts = self.combinations @ x[: self.rank]
        sums = np.concatenate([design.multiply_transposed(amounts), amounts.sum(axis=0, keepdims=True)])
        w = (centred_gradient(sums, design.center)[:-1].T / self.metric).T
        return to_raw(np.concatenate([w, x[self.rank :]]), design.center)


def span_of_rows(design: Design, l2: np.ndarray) -> RowSpace:
    """Under any multiple of this penalty. The design keeps it for the next."""
    metric = l2 / l2.max() if l2.any() else np.ones(design.d)
    space = design.known.get("row space")
    if space is None or not np.allclose(space.metric, metric, rtol=DEPENDENT, atol=0):
        space = design.known["row space"] = RowSpace(design, metric)
    return space
