"""Wild cells, such as a slip of the keyboard or a fill value of -9999, and the fences that keep them apart.

Scaled by a spread that its wild cells set, the rest of a column would look constant. So such a column becomes two: its
values clipped to a fence, and their excess beyond it. Each is scaled by itself. The two add up to the column, so
nothing is lost if the cells were real after all.
"""

from collections.abc import Iterator
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import clip, like, namespace
from thalweg.networks.scaling import ColumnMoments, dense_on_host, stays_sparse

BULK = 0.8  # of a column's distinct values. A fill value counts once, however often it is used.
FAR = 10.0  # times the bulk's radius, from its centre
SWAMPED = 3.0  # far cells are wild if they make the deviation this many times larger
ENOUGH = 20  # rows, other than those of the commonest value, to know the bulk from
UNMISTAKABLE = 1000.0  # in place of FAR, with fewer rows
ROUNDING = 1e-9  # of its centre: a bulk that is no wider is one value
GLANCE = 256  # rows that clear most columns of suspicion
FEW_TARGETS = 20  # more wild targets could be a pattern to learn
RARE_TARGETS = 0.01  # the same, as a share
TARGET_GAP = 50.0  # times further out than any other target. A long tail has no such gap.


class Fences(NamedTuple):
    columns: np.ndarray  # in the order of their excess columns, which follow those of X
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, rows: Any = ()) -> "Fences":
        """From a row (column, low, high) for each."""
        columns, low, high = np.reshape(np.asarray(rows, np.float64), (-1, 3)).T
        return cls(columns.astype(np.intp), low, high)

    def rows(self) -> np.ndarray:
        return np.column_stack(self)

    def split(self, X: Any) -> Any:
        """X with the fenced columns clipped, and then their excess. It keeps X's library."""
        if not len(self.columns):
            return X
        low, high = np.full((2, X.shape[1]), [[-np.inf], [np.inf]])
        low[self.columns] = self.low
        high[self.columns] = self.high
        if sp.issparse(X) and (low <= 0).all() and (high >= 0).all():
            values = np.clip(X.data, low[X.indices], high[X.indices]).astype(X.dtype)
            clipped = sp.csr_array((values, X.indices, X.indptr), shape=X.shape)
            return sp.hstack([clipped, sp.csr_array(X[:, self.columns]) - clipped[:, self.columns]], format="csr")
        X = X.toarray() if sp.issparse(X) else X
        clipped = clip(X, like(low, X), like(high, X))
        return namespace(X).concat([clipped, _columns(X, self.columns) - _columns(clipped, self.columns)], axis=1)

    def widened(self, X: Any) -> "Fences":
        """Values just outside a fence show that it was drawn too close, as on a column that grows with time."""
        low = self.low.copy()
        high = self.high.copy()
        for k, values in enumerate(_values(X, self.columns)):
            radius = (high[k] - low[k]) / 2
            low[k] -= radius if np.any((low[k] - radius < values) & (values < low[k])) else 0.0
            high[k] += radius if np.any((high[k] < values) & (values < high[k] + radius)) else 0.0
        return Fences(self.columns, low, high)

    def extended(self, X: Any, sample: Any, now: ColumnMoments, before: ColumnMoments | None) -> "Fences":
        """With fences for the other columns that need one. `before` describes a stream's earlier rows."""
        d = X.shape[1]
        open_ = np.ones(d, bool)
        open_[self.columns] = False
        found = []
        if before is not None:
            before = before.resized(d)
            known = _known(before, now.weight[0] / X.shape[0])
            reach = np.where(known, FAR, UNMISTAKABLE) * before.radius
            found += _beyond_earlier_rows(X, now, before, np.where(open_ & before.varies, reach, np.inf))
            open_ &= ~known
            open_[[column for column, *_ in found]] = False
        found += _beyond_the_bulk(X, sample, now, open_ & now.varies)
        if stays_sparse(X):
            found = [(column, min(low, 0.0), max(high, 0.0)) for column, low, high in found]
        return Fences.of([*self.rows(), *found])


def _known(before: ColumnMoments, row_weight: float) -> np.ndarray:
    """Whether a stream has shown enough of each column to judge new cells by."""
    return before.varies & (before.weight * before.nonzero >= ENOUGH * row_weight)


def _columns(X: Any, columns: np.ndarray) -> Any:
    if isinstance(X, np.ndarray):
        return X[:, columns]
    xp = namespace(X)
    return xp.take(X, xp.asarray(columns, device=X.device), axis=1)


def _values(X: Any, columns: np.ndarray) -> Iterator[np.ndarray]:
    """Each column's cells or, of a matrix that stays sparse, those that it stores."""
    if not len(columns):
        return
    if not sp.issparse(X):
        yield from (dense_on_host(_columns(X, columns[k : k + 1])).ravel() for k in range(len(columns)))
        return
    picked = X[:, columns].tocsc()
    for values in np.split(picked.data.astype(np.float64), picked.indptr[1:-1]):
        yield values if stays_sparse(X) else np.pad(values, (0, X.shape[0] - len(values)))


def _around(mean: float, deviation: float, low: float, high: float) -> tuple[float, float]:
    """A whole number of deviations from the mean, so that a fence gives no cell away."""
    below = ceil((mean - low) / deviation) + 1
    above = ceil((high - mean) / deviation) + 1
    return mean - below * deviation, mean + above * deviation


def _beyond_the_bulk(X: Any, sample: Any, now: ColumnMoments, open_: np.ndarray) -> list[tuple[int, float, float]]:
    """Three ever closer looks, so that ordinary data cost next to nothing."""
    if not open_.any():
        return []
    suspects = np.flatnonzero(open_ & _uneven(sample, now))
    if sample.shape[0] < X.shape[0]:
        looks = zip(_values(sample, suspects), now.low[suspects], now.high[suspects], strict=True)
        suspects = suspects[[_fence(np.append(values, ends)) is not None for values, *ends in looks]]
    fences = zip(suspects, map(_fence, _values(X, suspects)), strict=True)
    return [(int(column), *fence) for column, fence in fences if fence]


def _uneven(sample: Any, now: ColumnMoments) -> np.ndarray:
    """Whether each column's range is far more than the usual steps between its values would add up to."""
    if stays_sparse(sample):
        stored = sample.data != 0
        places = sample.indices[stored]
        d = sample.shape[1]
        counts = np.bincount(places, minlength=d)
        usual = np.exp(np.bincount(places, np.log(abs(sample.data[stored])), d) / np.maximum(counts, 1))
        return (counts >= ENOUGH) & (np.maximum(now.high, -now.low) > SWAMPED * usual)
    glance = dense_on_host(sample[:: ceil(sample.shape[0] / GLANCE), :])
    steps = np.sort(np.diff(np.sort(glance, axis=0), axis=0), axis=0)
    count = np.count_nonzero(steps, axis=0)
    usual = np.take_along_axis(steps, (len(steps) - 1 - count // 2)[None], axis=0)[0]  # the median of those over 0
    return now.high - now.low > SWAMPED * count * usual


def _fence(values: np.ndarray) -> tuple[float, float] | None:
    """None unless some of these cells are wild."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 3:
        return None
    centre = distinct[(len(distinct) - 1) // 2]
    distances = abs(distinct - centre)
    kept = max(2, min(int(BULK * len(distinct)), len(distinct) - 2))
    radius = np.partition(distances, kept - 1)[kept - 1]
    near = counts[distances <= FAR * radius]
    far = FAR if near.sum() - near.max() >= ENOUGH else UNMISTAKABLE
    tame = distances <= far * radius
    if tame.all() or radius <= ROUNDING * abs(centre):
        return None
    with np.errstate(all="ignore"):  # a deviation that overflows is large enough
        scaled = (values - centre) / radius
        bulk = scaled[abs(scaled) <= far]
        if scaled.std() < SWAMPED * bulk.std():
            return None
    return _around(centre + radius * bulk.mean(), radius * bulk.std(), *distinct[tame][[0, -1]])


def _beyond_earlier_rows(
    X: Any, now: ColumnMoments, before: ColumnMoments, reach: np.ndarray
) -> list[tuple[int, float, float]]:
    """A chunk may be one row, or all alike, so the bulk is what the stream has shown so far."""
    far = np.maximum(now.high - before.mean, before.mean - now.low) > reach
    suspects = np.flatnonzero(far & (before.merged(now).deviation > SWAMPED * before.deviation))
    found = []
    for j, values in zip(suspects, _values(X, suspects), strict=True):
        tame = np.append(values[abs(values - before.mean[j]) <= reach[j]], [before.low[j], before.high[j]])
        deviation = before.deviation[j] or before.radius[j]
        found.append((int(j), *_around(before.mean[j], deviation, tame.min(), tame.max())))
    return found


def wild_targets(y: np.ndarray, row_weight: float, before: ColumnMoments | None, earlier: int) -> np.ndarray:
    """The rows of the few targets that lie so far from all others that the loss would care for nothing else.

    `before` describes a stream's earlier targets, and `earlier` counts its wild ones.
    """
    if before is not None and _known(before, row_weight).all():
        wild = (abs(y - before.mean) > TARGET_GAP * before.radius).any(axis=1)
        n = len(y) + before.weight[0] / row_weight
    else:
        wild = np.any([_beyond_a_gap(column) for column in y.T], axis=0)
        n = len(y)
    few = earlier + wild.sum() <= min(FEW_TARGETS, ceil(RARE_TARGETS * n))
    return np.flatnonzero(wild & few)


def _beyond_a_gap(values: np.ndarray) -> np.ndarray:
    distances = abs(values - np.median(values))
    if np.count_nonzero(distances) < 2 * ENOUGH:
        return np.zeros(len(values), bool)
    furthest = np.sort(np.partition(distances, -FEW_TARGETS - 1)[-FEW_TARGETS - 1 :])
    gaps = np.flatnonzero(furthest[1:] / TARGET_GAP > furthest[:-1])
    return distances > (furthest[gaps[0]] if len(gaps) else np.inf)
