"""The cross-entropy of a softmax over several classes."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from thalweg.core.arrays import Array, like, namespace, to_numpy
from thalweg.losses.base import Curvature, Derivatives
from thalweg.losses.parts.classes import Probability, all_present
from thalweg.losses.parts.elementary import exp, log1p, where


def cross_entropy(own_score: Array, own: Array, others: Array) -> Array:
    """A row's loss, from its class's score less the largest, the exponential of that, and the others' sum."""
    return log1p((own - 1.0) + others) - own_score


def _below_top(z: Array) -> Array:
    """Each row's scores less its largest. Two classes may have one score, that of the second."""
    xp = namespace(z)
    if z.ndim == 1:
        return xp.stack([xp.clip(-z, max=0.0), xp.clip(z, max=0.0)], axis=1)
    return z - xp.max(z, axis=1, keepdims=True)


def probabilities(z: Array) -> Array:
    powers = exp(_below_top(z))
    powers /= (powers @ namespace(z).ones_like(powers[0, :]))[:, None]
    return powers


def log_probabilities(z: Array) -> Array:
    xp = namespace(z)
    z = _below_top(z)
    return z - xp.log(xp.sum(exp(z), axis=1, keepdims=True))


class Softmax(Probability):
    name = "softmax"
    max_curvature = 0.5
    self_concordant = True
    categorical = True
    multiclass = True

    @staticmethod
    def formula(z: Array, y: Array, parameter: float, margin: float) -> Derivatives:
        """For scores (rows, classes). The probabilities q stand for the curvature diag(q) - qqᵀ."""
        xp = namespace(z)
        is_own = y[:, None] == xp.arange(z.shape[1], dtype=y.dtype, device=z.device)
        z = _below_top(z)
        powers = exp(z)
        own_score = xp.sum(where(is_own, z, 0.0), axis=1)
        own = exp(own_score)
        others = xp.sum(where(is_own, 0.0, powers), axis=1)
        total = (own + others)[:, None]
        return cross_entropy(own_score, own, others), where(is_own, -others[:, None], powers) / total, powers / total

    def checked(self, y: np.ndarray) -> np.ndarray:
        return y

    def flat_side(self, y: Array) -> Array:
        """Of the row's own score."""
        return 0.0 * y + 1.0

    def target_sums(self, y: Array, s: Array, outputs: int) -> np.ndarray:
        return np.bincount(to_numpy(y).astype(np.intp), to_numpy(s), outputs)

    def best_constant(self, sums: np.ndarray) -> np.ndarray:
        return np.log(all_present(sums))

    def typical_score(self, sums: np.ndarray) -> float:
        return 1.0

    def mean(self, z: Array) -> Array:
        return probabilities(z)

    def weigh(self, s: Array, slope: Array, bend: Array) -> tuple[Array, Curvature]:
        return s[:, None] * slope, SoftmaxCurvature(s, bend)

    def bend_times(self, bend: Array, change: Array) -> Array:
        own = bend * change
        return own - bend * namespace(own).sum(own, axis=1, keepdims=True)

    def slope_gram(self, s: Array, slope: Array, *where: Any) -> np.ndarray:
        """The slopes sum to zero, and for such "probabilities" the curvature is minus the outer product."""
        return -SoftmaxCurvature(s, slope).gram(*where)

    def curvature(self, s: Array, stored: Array) -> Curvature:
        return SoftmaxCurvature(s, stored)

    def contrasts(self, outputs: int) -> np.ndarray:
        return _helmert(outputs)

    def centred(self, table: np.ndarray) -> np.ndarray:
        classes = table.shape[-1]
        table -= (table @ np.full(classes, 1 / classes, table.dtype))[..., None]
        return table


@cache
def _helmert(classes: int) -> np.ndarray:
    """The scores that sum to zero. A common shift changes no probability."""
    from scipy.linalg import helmert

    return helmert(classes).T


@dataclass(slots=True)
class SoftmaxCurvature(Curvature):
    """Each row has h·(diag(q) - qqᵀ), where h is its weight. In a Hessian the classes are the faster index."""

    q: Array

    def own(self) -> Array:
        return self.h[:, None] * self.q * (1 - self.q)

    def trace(self) -> Array:
        return namespace(self.h).sum(self.own(), axis=1)

    def largest(self) -> Array:
        xp = namespace(self.h)
        top = xp.max(self.q, axis=1)
        return self.h * xp.minimum(top, 2 * top * (1 - top))  # the second by Gershgorin's discs

    def diagonal_less_square(self) -> tuple[np.ndarray, np.ndarray]:
        q = np.ascontiguousarray(self.q.T)
        return self.h * q, np.sqrt(self.h) * q

    def of_output(self, output: int) -> Curvature:
        q = self.q[:, output]
        return Curvature(self.h * q * (1 - q))

    def times(self, z: Array) -> Array:
        return self.h[:, None] * self.q * (z - namespace(z).sum(self.q * z, axis=1, keepdims=True))

    def moves(self, z: Array) -> Array:
        xp = namespace(z)
        return xp.max(z, axis=1) - xp.min(z, axis=1)

    def gram(self, matrix: Any, rows: Array, selection: Any, factors: Array, single: bool) -> np.ndarray:
        xp = namespace(self.h)
        roots = xp.sqrt(xp.take(self.h, rows) * factors)
        size = selection.size * self.q.shape[1]
        total = np.zeros((size, size))
        for part in matrix.gram_tiles(rows.shape[0], size):
            tile = matrix.dense(rows[part], selection, roots[part], single)
            total -= _between(tile, like(xp.take(self.q, rows[part], axis=0), tile))
        return self._completed(total)

    def dense_gram(self, A: np.ndarray) -> np.ndarray:
        weighted = np.ascontiguousarray(self.q.T * np.sqrt(self.h))
        outer = (A.T[:, None, :] * weighted).reshape(-1, len(A))  # rows last, so that every loop is long
        return self._completed(-outer.dot(outer.T))

    def _completed(self, total: np.ndarray) -> np.ndarray:
        """Each class's own block is minus the sum of its blocks with the others, which avoids forming q - q²."""
        classes = self.q.shape[1]
        blocks = total.reshape(-1, classes, len(total) // classes, classes)
        own = np.einsum("ikjk->ikj", blocks)
        own[...] = 0.0
        own[...] = blocks.reshape(-1, classes).dot(np.full(classes, -1.0)).reshape(own.shape)
        return blocks.reshape(total.shape)


def _between(tile: Array, q: Array) -> np.ndarray:
    """The sum over the rows a of (a ⊗ q)(a ⊗ q)ᵀ."""
    outer = namespace(tile).reshape(tile[:, :, None] * q[:, None, :], (tile.shape[0], -1))
    return to_numpy(outer.T @ outer)


LOSS = Softmax
