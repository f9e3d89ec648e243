"""The elastic net, l1·|x| + l2/2·x², with bounds."""

from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from thalweg.linalg import quadratic_program
from thalweg.penalties.base import Penalty


class ElasticNet(Penalty):
    """Each entry is a block. The methods are described in `Penalty`."""

    @cached_property
    def smooth(self) -> bool:
        return not (np.count_nonzero(self.l1) or self.bounded)

    def nonsmooth(self, x: np.ndarray) -> float:
        return float(self.l1[:, 0].dot(np.abs(x)).sum())

    def increase(self, old: np.ndarray, new: np.ndarray) -> float:
        return float(self.l1[:, 0].dot(np.abs(new) - np.abs(old)).sum())

    def prox(self, x: np.ndarray, step: float | np.ndarray) -> np.ndarray:
        return _clip(_soft_threshold(x, step * self.l1), self.lower, self.upper)

    def newton_point(self, H: np.ndarray, grad: np.ndarray, start: np.ndarray) -> np.ndarray:
        l1, lower, upper = (each.repeat(start.shape[1]) for each in (self.l1, self.lower, self.upper))
        return quadratic_program.solve(H, grad.ravel(), start.ravel(), l1, (lower, upper)).reshape(start.shape)

    def subgradient(self, x: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        low = np.where(x <= self.lower, -inf, np.where(x > 0, self.l1, -self.l1))
        high = np.where(x >= self.upper, inf, np.where(x < 0, -self.l1, self.l1))
        return _clip(wanted, low, high)

    def active(self, x: np.ndarray, grad_size: np.ndarray) -> np.ndarray:
        entries = (grad_size >= self.l1) | (x != 0)
        return np.flatnonzero(entries if x.shape[1] == 1 else entries.any(axis=1))

    def violation(self, grad: np.ndarray) -> np.ndarray:
        excess = np.maximum(-grad * (self.upper > 0), grad * (self.lower < 0)) - self.l1
        return excess[:, 0] if excess.shape[1] == 1 else excess.max(axis=1)

    def conjugate_gap(self, x: np.ndarray, grad: np.ndarray, error: np.ndarray) -> tuple[float, float]:
        gaps, shares = self.gaps_by_column(x, grad, error)
        return float(gaps.sum()), float(shares.min())

    def values_by_column(self, x: np.ndarray) -> np.ndarray:
        sizes = np.abs(x)
        return np.einsum("ij,ij->j", sizes, self.l1 + 0.5 * self.l2 * sizes)

    def gaps_by_column(self, x: np.ndarray, grad: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`conjugate_gap` for each column of x. The fields may have a column for each too, as on a path."""
        least = grad - error
        most = grad + error
        gaps = self._gains(x, np.stack([least, most])).max(axis=0).sum(axis=0)
        rising = np.where(self.upper == inf, -least, 0.0)
        falling = np.where(self.lower == -inf, most, 0.0)
        unheld = np.where(self.l2 == 0, np.maximum(rising, falling), 0.0)
        shares = np.divide(self.l1, unheld, out=np.ones(unheld.shape), where=unheld > self.l1)
        return gaps, shares.min(axis=0, initial=1.0)

    def _gains(self, x: np.ndarray, grad: np.ndarray) -> np.ndarray:
        """How far each entry could lower the objective, were the loss linear. One that could for ever goes to 0."""
        excess = _soft_threshold(self.l2 * x - grad, self.l1)
        with np.errstate(divide="ignore", invalid="ignore"):
            best = _clip(np.where(excess == 0, 0.0, excess / self.l2), self.lower, self.upper)
        best = np.where(np.isinf(best), _clip(0.0, self.lower, self.upper), best)
        move = best - x
        return self.l1 * (np.abs(x) - np.abs(best)) - move * (grad + 0.5 * self.l2 * move)

    def zero_sum(self, x: np.ndarray, subgradient: np.ndarray) -> tuple[np.ndarray, float]:
        """First use the freedom of the entries at a kink. Then shrink the heavier side, unless paying is cheaper."""
        kinks = np.sum((x == 0) | (x == self.lower) | (x == self.upper), axis=1, keepdims=True)
        excess = np.sum(self.l2 * x + subgradient, axis=1, keepdims=True)
        near = self.subgradient(x, subgradient - excess / np.maximum(kinks, 1))
        up = np.sum(np.maximum(near, 0.0), axis=1, keepdims=True)
        down = np.sum(np.maximum(-near, 0.0), axis=1, keepdims=True)
        shrunk = np.divide(near * np.minimum(up, down), np.where(near > 0, up, down), out=0 * x, where=near != 0)
        shrinking = self._imbalance(x, shrunk) + self.scaled(1.0, 0.0)._gains(x, -shrunk).sum(axis=1)
        paying = np.where(self.l2[:, 0] > 0, self._imbalance(x, near), inf)
        return np.where((paying < shrinking)[:, None], near, shrunk), float(np.minimum(paying, shrinking).sum())

    def orthant(self, x: np.ndarray, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The limits within which the penalty is smooth, on the side to which each entry is heading."""
        held = (residual == 0) & (((x == 0) & (self.l1 > 0)) | (x == self.lower) | (x == self.upper))
        side = np.where(x == 0, -residual, x) * (self.l1 > 0)
        low = np.where(side > 0, np.maximum(self.lower, 0.0), self.lower)
        high = np.where(side < 0, np.minimum(self.upper, 0.0), self.upper)
        return np.where(held, x, low), np.where(held, x, high)

    def least_shift(self, x: np.ndarray) -> np.ndarray:
        """x with each row that has only an L1 term shifted to make that least. Softmax's loss does not notice."""
        only_l1 = (self.l1 > 0) & (self.l2 == 0) & np.isinf(self.lower) & np.isinf(self.upper)
        middle = np.sort(x, axis=1)[:, [(x.shape[1] - 1) // 2, x.shape[1] // 2]]
        return x - only_l1 * _clip(0.0, middle[:, :1], middle[:, 1:])


def elastic_net(d: int, intercept: bool, l1: Any = 0.0, l2: Any = 0.0, bounds: Any = None) -> Penalty:
    """The penalty on d columns, and none on an intercept after them. Each setting is a number, or one for each."""
    fields = np.empty((4, d + intercept, 1))
    if bounds is None and isinstance(l1, float) and isinstance(l2, float) and 0 <= l1 < inf and 0 <= l2 < inf:
        fields.T[...] = l2, l1, -inf, inf
        fields[:2, d:] = 0.0
        penalty = (ElasticNet if l1 else Penalty)(*fields)
        unpenalised = fields[0 if l2 else 1, :, 0] == 0
        # A small fit would notice the time to work these out.
        vars(penalty).update(smooth=not l1, bounded=False, unpenalised=unpenalised, free=unpenalised)
        return penalty
    if bounds is not None and len(bounds) != 2:
        raise ValueError("bounds must be a pair (lower, upper), each a number, one for each column, or None.")
    lower, upper = bounds or (None, None)
    fields.T[...] = 0.0, 0.0, -inf, inf
    for row, name, value in zip(
        fields, ("l2", "l1", "A lower bound", "An upper bound"), (l2, l1, lower, upper), strict=True
    ):
        if value is None:
            continue
        if not isinstance(value, float) and np.shape(value) not in ((), (d,)):
            raise ValueError(
                f"{name} must be a number, or one for each of the {d} columns, not shape {np.shape(value)}."
            )
        row[:d, 0] = value
    if not 0 <= fields[:2].min() <= fields[:2].max() < inf:
        name = "l1" if 0 <= fields[0].min() <= fields[0].max() < inf else "l2"
        raise ValueError(f"The penalty {name} must be finite, and zero or more.")
    if bounds is None and not fields[1].any():
        return Penalty(*fields)
    if bounds is not None and not np.all((fields[2] <= fields[3]) & (fields[2] < inf) & (fields[3] > -inf)):
        raise ValueError("Each lower bound must be at most its upper bound, and neither may be NaN.")
    return ElasticNet(*fields)


def _soft_threshold(x: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    return x - _clip(x, -threshold, threshold)


def _clip(x: np.ndarray | float, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """np.clip, which is several times slower on small arrays."""
    return np.minimum(np.maximum(x, low), high)
