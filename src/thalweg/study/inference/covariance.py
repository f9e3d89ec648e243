"""The covariance of the coefficients and the measures of fit, under one reading of the weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import nan

import numpy as np

from thalweg.core.arrays import EPS, to_numpy
from thalweg.data.centring import to_centred
from thalweg.data.matrix import Selection
from thalweg.linear import passes
from thalweg.linear.block import Block
from thalweg.linear.identification.limit import Limit
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.proof.certificate import Certifier
from thalweg.losses.base import Curvature, Family, Loss


@dataclass(frozen=True)
class Weights:
    """What is known of the weights that are not zero."""

    total: float
    rows: int
    whole: bool
    all_one: bool

    @classmethod
    def of(cls, model: LinearObjective, total: float) -> "Weights":
        rows, fractional, not_one = model.design.rows.total(_count_weights, total)
        return cls(total if not_one else float(rows), rows, not fractional, not not_one)


def _count_weights(block: Block, total: float) -> tuple[int, int, int]:
    shares = to_numpy(block.s)
    weights = shares[shares > 0] * total
    nearest = np.round(weights)
    fractional = np.abs(weights - nearest) > 16 * EPS * weights  # the rounding of a share, and of its total
    return len(weights), int(fractional.sum()), int(np.sum(fractional | (nearest != 1)))


@dataclass(frozen=True)
class FitAtOptimum:
    """A fit at its optimum. `root` is that of the inverse Hessian, from `Limit.root`."""

    limit: Limit
    point: LinearPoint
    root: np.ndarray
    weights: Weights
    counts: bool  # whether a weight is a number of repeated rows, rather than a precision

    @property
    def observations(self) -> float:
        return self.weights.total if self.counts else float(self.weights.rows)

    @property
    def parameters(self) -> int:
        return self.root.shape[1]

    @property
    def freedom(self) -> float:
        """Of the residuals. A row has one for each class but the first."""
        return self.observations * max(1, self.limit.model.outputs - 1) - self.parameters

    @cached_property
    def has_scatter(self) -> bool:
        """Whether the residuals are more than rounding."""
        return self.freedom > 0 and self.point.objective > Certifier(self.limit.model, self.point).rounding.objective

    def dispersion(self, family: Family) -> float:
        """Pearson's."""
        if not self.has_scatter:
            return nan
        return self._sum(lambda z, y, weights: weights * family.pearson(z, y)) / self.freedom

    def log_likelihood(self, family: Family, pearson: float) -> float:
        deviance = 2 * self.weights.total * self.point.totals.loss
        dispersion = family.likelihood_dispersion(pearson, deviance / self.observations)
        if self.counts:
            return self._sum(lambda z, y, weights: weights * family.log_density(z, y, np.ones(len(y)) / dispersion))
        return self._sum(lambda z, y, weights: family.log_density(z, y, weights / dispersion))

    def covariance_root(self, family: Family, dispersion: float) -> np.ndarray:
        """From the expected information."""
        root = self.root
        model = self.limit.model
        if not family.canonical and root.size:
            expected = model.design.rows.total(_expected_gram, family, *model.split(self.point.x), self._whitened)
            root = root @ np.linalg.inv(np.linalg.cholesky(expected)).T
        return root * np.sqrt(dispersion / self.weights.total)

    def sandwich_variances(self) -> np.ndarray:
        """HC0. Whitened rows keep it accurate however nearly dependent the columns are."""
        model = self.limit.model
        root = self.root
        if not root.size:
            return np.zeros(len(root))
        selection = self._whitened if model.outputs == 1 else model.design.select(self.limit.columns)
        meat = model.design.rows.total(_score_gram, model.loss, *model.split(self.point.x), selection, self.counts)
        if model.outputs > 1:
            shifted = self._whitened.transform.reshape(root.shape)  # type: ignore[union-attr]
            meat = shifted.T @ meat @ shifted
        variances = np.maximum(np.sum(root @ meat * root, axis=1), 0.0)
        return variances / self.weights.total if self.counts else variances

    @cached_property
    def _whitened(self) -> Selection:
        design = self.limit.model.design
        columns = self.limit.columns
        return design.select(
            columns, to_centred(self.root.reshape(len(self.limit.index), -1).copy(), design.shift_of(columns))
        )

    def _sum(self, term: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]) -> float:
        """Of term(scores, targets, weights), over the rows that have weight."""
        w, b = self.limit.model.split(self.point.x)
        return self.limit.model.design.rows.total(_sum_of, term, w, b, self.weights.total)


def _sum_of(block: Block, term: Callable[..., np.ndarray], w: np.ndarray, b: np.ndarray, total: float) -> float:
    z, y, shares = map(to_numpy, (block.scores(w, b), block.y, block.s))
    used = shares > 0
    with np.errstate(all="ignore"):  # a perfect fit has no dispersion
        return float(np.sum(term(z[used], y[used], shares[used] * total)))


def _score_gram(
    block: Block, loss: Loss, w: np.ndarray, b: np.ndarray, selection: Selection, counts: bool
) -> np.ndarray:
    """The outer products of the rows' gradients, each times its weight or, for a precision, its weight's square."""
    slopes = passes.slopes(block, loss, w, b)
    rows = block.matrix.indices(np.arange(len(block)))
    return loss.slope_gram(block.s if counts else block.s**2, slopes, block.matrix, rows, selection, 1.0, False)


def _expected_gram(block: Block, family: Family, w: np.ndarray, b: np.ndarray, selection: Selection) -> np.ndarray:
    z = np.where(to_numpy(block.s) > 0, to_numpy(block.scores(w, b)), 0.0)  # rows of no weight may overflow
    return passes.gram(block.with_curvature(Curvature(block.s * block.matrix.array(family.information(z)))), selection)
