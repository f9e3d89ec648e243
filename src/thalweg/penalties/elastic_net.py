"""The penalty l1·|x| + l2/2·x² with bounds, one setting for each row of x."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Penalty:
    """Each field has shape (rows, 1), and acts on every column of a (rows, outputs) array."""

    l1: np.ndarray
    l2: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Penalty":
        fields = self.l1, self.l2, self.lower, self.upper
        return Penalty(*(each[rows] if isinstance(rows, slice) else each.take(rows, axis=0) for each in fields))

    @cached_property
    def kinked(self) -> np.ndarray:
        """The rows with an L1 term or a bound."""
        return ((self.l1 > 0) | (self.lower > -np.inf) | (self.upper < np.inf))[:, 0]

    @cached_property
    def smooth(self) -> bool:
        return not self.kinked.any()

    @cached_property
    def free(self) -> np.ndarray:
        """The rows that no penalty holds back, in one direction at least."""
        return ((self.l1 == 0) & (self.l2 == 0) & np.isinf(self.upper - self.lower))[:, 0]

    def without(self, rows: np.ndarray) -> "Penalty":
        """With no penalty and no bounds on these rows."""
        kept = np.ones(self.l1.shape, dtype=bool)
        kept[rows] = False
        return Penalty(
            self.l1 * kept, self.l2 * kept, np.where(kept, self.lower, -np.inf), np.where(kept, self.upper, np.inf)
        )

    def value(self, x: np.ndarray) -> float:
        return self.nonsmooth(x) + 0.5 * float(np.sum(self.l2 * x * x))

    def excess(self, x: np.ndarray) -> float:
        """How far the penalty is above its least value."""
        return self.value(x) - self.value(_clip(0 * x, self.lower, self.upper))

    def nonsmooth(self, x: np.ndarray) -> float:
        return 0.0 if self.smooth else float(self.l1[:, 0].dot(np.abs(x)).sum())

    def increase(self, old: np.ndarray, new: np.ndarray) -> float:
        """nonsmooth(new) - nonsmooth(old), without the cancellation."""
        return float(self.l1[:, 0].dot(np.abs(new) - np.abs(old)).sum())

    def live(self, x: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """The rows that are not zero, or that a gradient of size `pull` could move from zero."""
        entries = (pull >= self.l1) | (x != 0)
        return np.flatnonzero(entries if x.shape[1] == 1 else entries.any(axis=1))

    def pull_at_zero(self, grad: np.ndarray) -> np.ndarray:
        """For each row, if it were zero: the most that the gradient outweighs L1, in a direction that is open."""
        pull = np.maximum(-grad * (self.upper > 0), grad * (self.lower < 0)) - self.l1
        return pull[:, 0] if pull.shape[1] == 1 else pull.max(axis=1)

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

    def prox(self, x: np.ndarray, step: float | np.ndarray) -> np.ndarray:
        """The proximal step of the L1 term and the bounds."""
        if self.smooth:
            return x
        return _clip(x - _clip(x, -step * self.l1, step * self.l1), self.lower, self.upper)

    def subgradient(self, x: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The subgradient of the L1 term and the bounds at x that is nearest to `wanted`."""
        low = np.where(x <= self.lower, -np.inf, np.where(x > 0, self.l1, -self.l1))
        high = np.where(x >= self.upper, np.inf, np.where(x < 0, -self.l1, self.l1))
        return _clip(wanted, low, high)

    def residual(self, x: np.ndarray, grad: np.ndarray) -> np.ndarray:
        """The objective's smallest subgradient, given the gradient of its smooth part. Zero at the optimum."""
        return grad + self.subgradient(x, -grad)

    def gain(self, x: np.ndarray, grad: np.ndarray) -> np.ndarray:
        """How far each entry of x could lower the objective, were the loss linear: the Fenchel-Young gap.

        `grad` includes the L2 term. An entry that could gain without end counts as moving to zero, and
        `worst_gains` accounts for the rest.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            pull = self.l2 * x - grad
            excess = pull - _clip(pull, -self.l1, self.l1)
            best = _clip(np.where(excess == 0, 0.0, excess / self.l2), self.lower, self.upper)
        best = np.where(np.isinf(best), _clip(0.0, self.lower, self.upper), best)
        move = best - x
        return self.l1 * (np.abs(x) - np.abs(best)) - move * (grad + 0.5 * self.l2 * move)

    def worst_gains(self, x: np.ndarray, grad: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each column of x, if its gradient is `grad` give or take `error`: the most that it could gain, and
        the largest factor up to 1 that brings the gradient within the L1 term wherever nothing else holds."""
        least, most = grad - error, grad + error
        gains = self.gain(x, np.stack([least, most])).max(axis=0).sum(axis=0)
        rising, falling = (np.where(self.upper == np.inf, -least, 0.0), np.where(self.lower == -np.inf, most, 0.0))
        pull = np.where(self.l2 == 0, np.maximum(rising, falling), 0.0)
        shares = np.divide(self.l1, pull, out=np.ones(pull.shape), where=pull > self.l1)
        return gains, shares.min(axis=0, initial=1.0)


def _clip(x: np.ndarray | float, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """np.clip, which is several times slower on small arrays."""
    return np.minimum(np.maximum(x, low), high)
