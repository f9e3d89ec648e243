"""Wide data in the span of their rows.

Under an L2 penalty, or at the least norm with none, the coefficients are a combination of the rows. So n columns, a
square root of the n × n matrix of the rows' inner products, give the same fit as all of X.
"""

from functools import cached_property

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from thalweg.core.arrays import EPS
from thalweg.data.centring import centred_gradient, to_centred, to_raw
from thalweg.data.row_products import row_products
from thalweg.data.split import split
from thalweg.linalg.factor import split_by_pivots
from thalweg.linear.block import blocks_of
from thalweg.linear.design import Design

DEPENDENT = 1e-13  # a pivot that is this share of the largest may be only rounding
TRUSTED = 1e-10  # and one of this share has digits enough. Below it, dense rows are factored without squaring them
NEAR_ZERO = 1000  # a mean square up to this many times the variance loses few digits if it is centred afterwards


class RowSpace:
    """The span, where column j counts in the norm with weight `metric[j]`. Those of no weight stand beside it.

    X is on the host.
    """

    def __init__(self, design: Design, metric: np.ndarray) -> None:
        self.design = design
        self.metric = metric
        self.weighted = design.whole.s > 0
        self.free = np.flatnonzero(metric == 0)
        self.scale = np.where(metric > 0, metric, np.inf) ** -0.5 * (design.variance > 0)
        self._reduced: Design | None = None

    @cached_property
    def products(self) -> np.ndarray:
        """The inner products of the centred rows."""
        design = self.design
        sizes = self.scale * design.rms
        near_zero = sizes @ sizes <= NEAR_ZERO * (self.scale**2 @ design.variance)
        products = row_products(design.whole.matrix, None if near_zero else design.shift, self.scale)
        for _ in range(2 * design.intercept):
            products -= design.whole.s @ products
            products = products.T
        return products

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        """Combinations of the rows that are orthonormal, and each row in those."""
        design = self.design
        used = self.products * np.outer(self.weighted, self.weighted)
        largest = used.diagonal().max()
        _, combinations, _ = split_by_pivots(used, (DEPENDENT if design.sparse else TRUSTED) * largest)
        if design.sparse or combinations.shape[1] == np.count_nonzero(self.weighted) - design.intercept:
            return combinations, self.products @ combinations
        rows = (design.whole.matrix.X - design.center) * self.scale * self.weighted[:, None]
        square = np.linalg.qr(rows.T, mode="r")
        upper, order = scipy.linalg.qr(square, mode="r", pivoting=True, check_finite=False)
        noise = max(rows.shape) ** 0.5 * EPS * max(largest**0.5, np.linalg.norm(self.scale * design.rms))
        rank = int(np.count_nonzero(np.abs(upper.diagonal()) > noise))
        combinations = np.zeros((design.n, rank))
        combinations[order[:rank]] = lapack.dtrtri(upper[:rank, :rank])[0] if rank else 0.0
        return combinations, upper[:rank, np.argsort(order)].T

    @property
    def rank(self) -> int:
        return self._factors[0].shape[1]

    @property
    def full(self) -> bool:
        return self.rank == np.count_nonzero(self.weighted) - self.design.intercept

    def reduced(self, design: Design, outputs: int) -> Design:
        """This design, or one with other targets, in the span."""
        block = design.whole
        if self._reduced is None:
            free = block.matrix.X[:, self.free]
            columns = np.hstack(
                [self._factors[1], (free.toarray() if design.sparse else free) - design.center[self.free]]
            )
            rows = blocks_of(split(columns, outputs), block.y, block.s, block.offset)
            self._reduced = Design(rows, design.intercept, total_weight=design.total_weight)
        return self._reduced.with_targets(block.y)

    def amounts_for(self, scores: np.ndarray) -> np.ndarray:
        """Of each row, in the coefficients that have these centred scores."""
        return self._factors[0] @ (self._factors[0].T @ scores)

    def combined(self, amounts: np.ndarray) -> np.ndarray:
        """The coefficients that are these amounts of the centred rows."""
        design = self.design
        sums = np.concatenate([design.multiply_transposed(amounts), amounts.sum(axis=0, keepdims=True)])
        return (centred_gradient(sums, design.center)[:-1].T * self.scale**2).T

    def project(self, x: np.ndarray) -> np.ndarray:
        design = self.design
        w = x[: design.d].copy()
        w[self.free] = 0.0
        scores = design.multiply(w) - design.center @ w
        intercept = to_centred(x.copy(), design.center)[design.d :]
        return np.concatenate([self._factors[0].T @ scores, x[self.free], intercept])

    def lift(self, x: np.ndarray) -> np.ndarray:
        in_span, free, intercept = np.split(x, [self.rank, self.rank + len(self.free)])
        w = self.combined(self._factors[0] @ in_span)
        w[self.free] = free
        return to_raw(np.concatenate([w, intercept]), self.design.center)


def span_of_rows(design: Design, l2: np.ndarray) -> RowSpace:
    """Under any multiple of this penalty. The design keeps it for the next."""
    metric = l2 / l2.max() if l2.any() else np.ones(design.d)
    space = design.known.get("row space")
    if space is None or not np.allclose(space.metric, metric, rtol=DEPENDENT, atol=0):
        space = design.known["row space"] = RowSpace(design, metric)
    return space
