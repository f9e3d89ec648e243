"""The change of units in which a network is easy to train, and the way back to the user's.

Each column is centred and scaled, and then the columns are partly whitened: an axis of variance λ is divided
by about λ^0.2. Full whitening would magnify the faint axes, which are mostly noise, and so overfit.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from thalweg.core import threads
from thalweg.core.arrays import Array, like, namespace, to_numpy
from thalweg.data.inputs import take_rows
from thalweg.data.moments import merge_moments
from thalweg.networks.data import MAX_DENSIFIED, blocks, specimen

POWER = 0.2
DAMPING = 0.3  # times the mean variance is added to each, so no axis is magnified much
LEADING_AXES = 128
CONSTANT = 1e-12  # of the mean: a smaller range is rounding
FAINT = 1e-5  # of the range: a deviation below it says nothing of the column
LIKELY_RADIUS = 3.0  # deviations from the mean to an extreme that has been forgotten
SAMPLE_ROWS = 6000  # estimate the columns' moments well enough
SAMPLE_ENTRIES = 2**21  # so few cost little, so a narrow X gives more rows


def stays_sparse(X: Any) -> bool:
    return sp.issparse(X) and (X.shape[1] > MAX_DENSIFIED or X.shape[0] * X.shape[1] > max(2**28, 8 * X.nnz))


def _dense(X: Any) -> Array:
    return X.toarray() if sp.issparse(X) else X


def dense_on_host(array: Any) -> np.ndarray:
    return np.asarray(to_numpy(_dense(array)), dtype=np.float64)


def sample_of(X: Any, weights: np.ndarray | None, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """Enough of the rows to measure, and their shares of the weight."""
    n, d = X.shape
    count = max(SAMPLE_ROWS, SAMPLE_ENTRIES // d)
    weights = np.ones(n) if weights is None else weights
    if count < n and not stays_sparse(X):
        rows = np.sort(rng.choice(n, count, replace=False))
        X = take_rows(X, rows)
        weights = weights[rows]
    return X, weights / weights.sum()


class ColumnMoments(NamedTuple):
    """What is known of each column. Those of two sets of rows can be merged, so they can follow a stream."""

    weight: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    nonzero: np.ndarray  # the share of the weight on entries other than zero
    low: np.ndarray
    high: np.ndarray
    least_unit: np.ndarray  # 0, unless the true extremes have been forgotten

    @classmethod
    def of(cls, X: Any, sample: Any, shares: np.ndarray, weight: float) -> "ColumnMoments":
        """The extremes come from all of X. If it holds NaN or infinity, so do they."""
        xp = np if sp.issparse(X) else namespace(X)
        low = dense_on_host(xp.min(X, axis=0)).ravel()
        high = dense_on_host(xp.max(X, axis=0)).ravel()
        # Measured between the extremes, no square overflows and no offset cancels.
        width = np.where(high > low, high - low, 1.0)
        if stays_sparse(X):
            origin = 0 * low
            width = np.where(np.maximum(high, -low) > 0, np.maximum(high, -low), 1.0)
            unit = _columns_divided(sample, width)
            mean = shares @ unit
            nonzero = shares @ (unit != 0)
            variance = np.maximum(shares @ unit.power(2) - mean**2, 0.0)
        else:
            sample = _dense(sample)
            origin = low
            s = like(shares, sample)
            nonzero = dense_on_host(s @ xp.astype(sample != 0, sample.dtype))
            unit = sample - like(low, sample)
            unit /= like(width, sample)
            mean = dense_on_host(s @ unit)
            unit -= like(mean, sample)
            unit *= unit
            variance = dense_on_host(s @ unit)
        weights = np.full(len(low), weight)
        deviation = width * np.sqrt(variance)
        return cls(weights, origin + width * mean, deviation, nonzero, low, high, np.zeros(len(low)))

    def summary(self, centred: bool = True) -> np.ndarray:
        """What a model keeps. The extremes are cells of the data, so only a rough range stays, where it is the unit."""
        rough = np.ldexp(0.5**0.5, np.frexp(self.high - self.low)[1])
        least_unit = np.maximum(self.least_unit, np.where(self.varies & self.scaled_by_range(centred), rough, 0.0))
        deviation = np.where(self.varies, self.deviation, 0.0)
        return np.array([self.weight, self.mean, deviation, self.nonzero, least_unit])

    @classmethod
    def from_summary(cls, summary: np.ndarray) -> "ColumnMoments":
        weight, mean, deviation, nonzero, least_unit = summary
        radius = np.where(deviation > FAINT * least_unit, LIKELY_RADIUS * deviation, least_unit / 2)
        return cls(weight, mean, deviation, nonzero, mean - radius, mean + radius, least_unit)

    def resized(self, d: int) -> "ColumnMoments":
        """Of the first d columns. Any that are new have held only zeros."""
        rest = (np.pad(each[:d], (0, max(0, d - len(each)))) for each in self[1:])
        return ColumnMoments(np.full(d, self.weight[0]), *rest)

    def merged(self, other: "ColumnMoments") -> "ColumnMoments":
        weight, mean, deviation = merge_moments(self[:3], other[:3])
        nonzero = self.weight / weight * self.nonzero + other.weight / weight * other.nonzero
        low = np.minimum(self.low, other.low)
        high = np.maximum(self.high, other.high)
        return ColumnMoments(weight, mean, deviation, nonzero, low, high, np.maximum(self.least_unit, other.least_unit))

    @property
    def varies(self) -> np.ndarray:
        """By more than rounding, which the way back to the user's units would magnify into the result."""
        return self.high - self.low > CONSTANT * abs(self.mean)

    @property
    def width(self) -> np.ndarray:
        return np.where(self.varies, self.high - self.low, np.inf)

    @property
    def radius(self) -> np.ndarray:
        return np.maximum.reduce([self.high - self.mean, self.mean - self.low, self.least_unit])

    def scaled_by_range(self, centred: bool) -> np.ndarray:
        """Whether a column has two values, or departures so rare that the sample missed them."""
        above = (self.mean - self.low) / self.width
        scatter = self.deviation / self.width
        two_valued = centred & (scatter**2 >= 0.999 * above * (1 - above))  # no other column varies as much
        return two_valued | (scatter < FAINT) | (self.nonzero == 0)


def _columns_divided(X: Any, divisors: np.ndarray) -> Any:
    return sp.csr_array((X.data / divisors[X.indices], X.indices, X.indptr), shape=X.shape)


@dataclass(frozen=True)
class Scaling:
    """The map X ↦ (X - centre) / unit, which then multiplies each of the orthonormal `axes` by its gain.

    A column that never varies has an infinite unit.
    """

    centre: np.ndarray
    unit: np.ndarray
    centred: bool  # if not, a sparse matrix stays sparse
    axes: np.ndarray | None = None
    gains: Array = 1.0

    @classmethod
    def by_columns(cls, moments: ColumnMoments, centred: bool, length: float) -> "Scaling":
        """A column's unit is the usual size of its departures, where it has any.

        The standard deviation would make a rare category or word hundreds of times louder than the rest.
        `length` is the root mean square length of a scaled row.
        """
        _, mean, deviation, nonzero, *_ = moments
        size = deviation if centred else np.hypot(deviation, mean)
        unit = size / np.sqrt(np.where(nonzero > 0, nonzero, 1.0))
        unit = np.where(moments.scaled_by_range(centred), np.maximum(moments.width, size), unit)
        unit = np.maximum(unit, moments.least_unit)
        found = np.linalg.norm(size / unit) or 1.0
        return cls(mean if centred else 0 * mean, unit * max(found, 0.1) / length, centred)

    def whitened(self, sample: Any, shares: np.ndarray, dtype: str) -> "Scaling":
        Z = self.apply(sample, dtype)
        Z *= like(np.sqrt(shares)[:, None], Z)
        variances, axes = np.linalg.eigh(dense_on_host(Z.T @ Z))
        if not variances[-1] > 0:
            return self
        # Beyond the leading axes the gains hardly differ, and to leave them equal saves most of the work.
        leading = min(len(variances), max(LEADING_AXES, len(variances) // 8))
        gains = (np.maximum(variances, variances[-leading]) + DAMPING * variances.mean()) ** -POWER
        gains *= np.sqrt(variances.sum() / (variances @ gains**2))
        return Scaling(self.centre, self.unit / gains[0], True, axes[:, -leading:], gains[-leading:] / gains[0])

    def apply(self, X: Any, dtype: str) -> Any:
        """The scaled rows, in a floating-point type of X's library."""
        if sp.issparse(X) and not self.centred:
            return _columns_divided(X, self.unit).astype(dtype)
        given = specimen(X)
        model = specimen(X, dtype)
        xp = namespace(model)
        runs = list(blocks(X, 4 * X.shape[1]))
        wide = given if given.dtype == xp.float64 else model  # an offset must go before any digits do
        centre = like(self.centre, wide)
        factor = like(1 / self.unit, wide)
        rounding = (dense_on_host(centre) - self.centre) / self.unit
        mixer = [like(each, model) for each in self._mixer(1)]

        def scaled(run: slice) -> Array:
            Z = _dense(X[run, :]) - centre
            Z *= factor
            if abs(rounding).max() > 1e-6:
                Z += like(rounding, wide)
            return _mixed(xp.astype(Z, model.dtype, copy=False), mixer)

        if xp is not np:
            return xp.concat([scaled(run) for run in runs])
        whole = np.empty(X.shape, dtype)
        with threads.serial_blas():
            threads.spread(lambda run: np.copyto(whole[run], scaled(run)), runs)
        return whole

    def _mixer(self, power: int) -> list[np.ndarray]:
        """A and B, such that I + AB is the whitening or, with a power of -1, its inverse."""
        return [] if self.axes is None else [self.axes, (self.axes * (self.gains**power - 1)).T]

    def to_raw(self, W: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first layer that does to raw rows what (W, b) does to scaled ones."""
        W = _mixed(W.T, self._mixer(1)).T / self.unit[:, None]
        return np.ascontiguousarray(W), b - self.centre @ W

    def from_raw(self, W: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scaled = W * np.where(np.isfinite(self.unit), self.unit, 0.0)[:, None]
        return _mixed(scaled.T, self._mixer(-1)).T, b + self.centre @ W


def _mixed(rows: Array, mixer: list[Array]) -> Array:
    return rows + rows @ mixer[0] @ mixer[1] if mixer else rows
