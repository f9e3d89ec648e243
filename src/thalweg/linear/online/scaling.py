"""Default steps on a linear model: a scale for each column, a chance for each row, and a stable length."""

from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from thalweg.core.arrays import TINY, to_numpy
from thalweg.data.centring import centred_operator
from thalweg.data.split import can_compile
from thalweg.linear.finite_sum import LinearSum
from thalweg.linear.objective import LinearPoint

SAMPLED_ROWS = 256
POWER_STEPS = 12
ROUNDING = 1e-13  # of a column's mean: a smaller deviation is none
DRIFT = 3  # the factor by which the curvature may change before the columns are scaled again


class ColumnSizes(NamedTuple):
    """What steps need to know of the columns. The last two have an entry for the intercept too."""

    shift: np.ndarray
    sizes: np.ndarray  # the mean square of each shifted column
    presence: np.ndarray | None  # if X is sparse, the weight of the rows that store each column

    @classmethod
    def of(cls, model: LinearSum) -> Self:
        design = model.design
        presence = None
        if design.sparse and design.on_host and can_compile():  # only kernels skip columns
            from thalweg.linear.online.epochs import presence_in

            presence = design.statistic(design.rows.total(presence_in))
        return cls(design.shift, design.statistic(sizes_of(design.center, design.variance, design.shift)), presence)


def sizes_of(mean: np.ndarray, variance: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Mean squares of the shifted columns. Mere rounding counts as zero, or it would be scaled up."""
    sizes = variance + (mean - shift) ** 2
    return np.where(sizes > (ROUNDING * mean) ** 2, sizes, 0.0)


def typical_curvature(model: LinearSum, point: LinearPoint, curvatures: np.ndarray) -> float:
    """The loss's mean curvature here, or what it will be on the way to the optimum if that is more.

    A straight loss is given that of a parabola with its height and slope. An exponential one has its slope
    as its curvature when it gets there.
    """
    totals = point.totals
    parabola = totals.slope_squares / (2 * point.grad.ndim * totals.loss or 1.0)
    exponential = float(np.abs(totals.g_b).max()) if model.loss.max_curvature == np.inf else 0.0
    return max(float(curvatures.sum()), parabola, exponential, 1e-100)


class StepScaling:
    """Divides each column's step by its curvature, and draws rows in proportion to theirs.

    Nearly dependent columns leave directions where only the penalty curves the objective. StepScaling
    slows those down, so a column is scaled only where its curvature is `collinearity` times the penalty's.
    """

    def __init__(self, model: LinearSum, survey: ColumnSizes, collinearity: float, rng: Generator) -> None:
        self.model = model
        self.survey = survey
        self.collinearity = collinearity
        self.rng = rng
        self.weights = np.asarray(to_numpy(model.all_rows.s), dtype=np.float64)
        self.rarity = None if survey.presence is None else _inverse(survey.presence)
        # No row is drawn much less often than its weight or a uniform draw would have it. That bounds each
        # row's factor, and keeps SAGA's table fresh.
        counts = self.weights > 0
        self._least = (self.weights + counts / np.count_nonzero(counts)) / 2
        self._curvature = 0.0

    def measure(self, curvatures: np.ndarray, typical: float, batch_size: int) -> tuple[np.ndarray, float]:
        """Each row's chance, and the curvature that a batch so drawn has in the scaled columns."""
        if not 1 / DRIFT < self._curvature / typical < DRIFT:
            self._rescale(typical)
            self._top = self._largest_eigenvalue() if batch_size > 1 else 0.0
        # A row's curvature changes as the epoch goes on, so some of the typical one is mixed in.
        common = max(typical / 4, typical - 3 * float(curvatures.sum()))
        smoothness = (0.75 * curvatures + common * self.weights) * self._leverages
        mean = float(smoothness.sum()) or 1.0
        chances = np.maximum(smoothness / (1.5 * mean), self._least)
        chances /= chances.sum()
        return chances, mean / batch_size + (1 - 1 / batch_size) * typical * self._top + self._ridge

    def _rescale(self, curvature: float) -> None:
        l2 = self.model.penalty.l2[:, 0]
        data = curvature * self.survey.sizes
        self.units = _inverse(own := data + self._affordable(data, l2) * l2)
        for _ in range(0 if self.rarity is None else 3):
            # A rare column gets many steps' worth of its penalty at once, which must not overshoot.
            self.units = _inverse(own + l2 * self.rarity / (data @ self.units or 1.0))
        self._curvature = curvature
        self._ridge = float(np.max(l2 * self.units))
        self._leverages = self.model.row_squares(self.survey.shift, self.units)

    def _affordable(self, data: np.ndarray, l2: np.ndarray) -> float:
        """The collinearity, lowered until a column that the penalty dominates settles in a few epochs."""

        def steps(collinearity: float) -> float:
            return float(data @ _inverse(data / collinearity + l2))

        collinearity = self.collinearity
        limit = max(2 * len(self.weights), 3 * steps(1.0))
        while steps(collinearity) > limit:
            collinearity /= 3
        return collinearity

    def _largest_eigenvalue(self) -> float:
        """Of the scaled columns' Gram matrix, by power iteration on a sample, which overstates it."""
        mass = self.weights * self._leverages
        if not mass.any():
            return 0.0
        rows = np.sort(self.rng.choice(len(mass), SAMPLED_ROWS, p=mass / mass.sum()))
        A = centred_operator(self.model.all_rows.take(rows)[0], self.survey.shift, self.model.intercept)
        roots = np.sqrt(self.units)
        weights = mass.sum() / SAMPLED_ROWS / self._leverages[rows]
        v = self.rng.standard_normal(len(roots))
        for _ in range(POWER_STEPS):
            u = roots * v / (np.linalg.norm(v) or 1.0)
            v = roots * A.rmatvec(weights * A.matvec(u))
        return float(np.linalg.norm(v))

    def gradient_sizes(self, point: LinearPoint, mean: np.ndarray, batch_size: int) -> np.ndarray:
        """The root mean square of each column's gradient in a batch, whose mean is `mean`."""
        rarity = 1.0 if self.rarity is None else np.maximum(self.rarity / batch_size, 1.0)
        noise = point.totals.slope_squares / self.model.outputs * self.survey.sizes * rarity
        steady = np.mean(self.model.table(mean) ** 2, axis=1)
        return np.sqrt(noise / batch_size + steady * (1 - 1 / batch_size))


def _inverse(values: np.ndarray) -> np.ndarray:
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > TINY)
