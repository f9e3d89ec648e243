"""The group lasso's penalty (Yuan and Lin, 2006): the sum of the groups' Euclidean norms."""

from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from thalweg.linalg import group_program
from thalweg.penalties.base import Penalty


@dataclass(frozen=True, eq=False)
class GroupNorms(Penalty):
    """Σ l1·|x in a group|₂, with no bounds. A group's rows have the same l1. The methods are described in `Penalty`."""

    groups: np.ndarray  # the number of each row's group, from 0

    entrywise = False

    @classmethod
    def of(cls, labels: np.ndarray, strength: float) -> "GroupNorms":
        """Rows with the same label are a group. Those with a negative one are left free."""
        alone = -1 - np.arange(len(labels))
        groups = np.unique(np.where(labels < 0, alone, labels), return_inverse=True)[1]
        zeros = np.zeros((len(labels), 1))
        return cls(zeros, strength * (labels[:, None] >= 0), zeros - inf, zeros + inf, groups)

    @cached_property
    def smooth(self) -> bool:
        return not self.l1.any()

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum over its group. Rows that are not in the norm count for nothing."""
        return np.bincount(self.groups, values.sum(axis=1) * (self.l1[:, 0] > 0))[self.groups, None]

    def _norms(self, x: np.ndarray) -> np.ndarray:
        return np.sqrt(self._sums(x * x))

    def whole_blocks(self, rows: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.groups, self.groups[rows]))

    def nonsmooth(self, x: np.ndarray) -> float:
        return self.increase(0 * x, x)

    def increase(self, old: np.ndarray, new: np.ndarray) -> float:
        return float(np.sum(_ratio(self.l1, self._norms(new) + self._norms(old)) * (new - old) * (new + old)))

    def prox(self, x: np.ndarray, step: float | np.ndarray) -> np.ndarray:
        return x - self._within(x, step * self.l1)

    def _within(self, x: np.ndarray, radius: np.ndarray) -> np.ndarray:
        """Each group's nearest point in the ball of that radius."""
        return x * np.minimum(_ratio(radius, self._norms(x)), 1.0)

    def newton_point(self, H: np.ndarray, grad: np.ndarray, start: np.ndarray) -> np.ndarray:
        groups, strengths = (each.repeat(start.shape[1]) for each in (self.groups, self.l1))
        return group_program.solve(H, grad.ravel(), start.ravel(), groups, strengths).reshape(start.shape)

    def subgradient(self, x: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        norms = self._norms(x)
        return np.where(norms > 0, x * _ratio(self.l1, norms), self._within(wanted, self.l1))

    def active(self, x: np.ndarray, grad_size: np.ndarray) -> np.ndarray:
        return np.flatnonzero((self._norms(grad_size) >= self.l1) | (self._norms(x) > 0))

    def violation(self, grad: np.ndarray) -> np.ndarray:
        return np.where(self.l1 > 0, self._norms(grad) - self.l1, np.abs(grad).max(axis=1, keepdims=True))[:, 0]

    def conjugate_gap(self, x: np.ndarray, grad: np.ndarray, error: np.ndarray) -> tuple[float, float]:
        """In a group with a ridge term throughout, that pays for all that the norm's subgradient leaves."""
        no_ridge = (self.l2 == 0) | (self._sums(self.l2 == 0) > 0)
        worst = np.abs(self.residual(x, grad)) + error
        by_ridge = 0.5 * worst * worst / np.where(no_ridge, inf, self.l2)
        by_norm = no_ridge * (x * (self.subgradient(x, 0 * x) + grad) + np.abs(x) * error)
        size = np.abs(grad) + error
        reach = no_ridge * np.where(self.l1 > 0, self._norms(size), size.max(axis=1, keepdims=True))
        shares = np.divide(self.l1, reach, out=np.ones(reach.shape), where=reach > self.l1)
        return float(np.sum(by_ridge + by_norm)), float(shares.min(initial=1.0))

    def zero_sum(self, x: np.ndarray, subgradient: np.ndarray) -> tuple[np.ndarray, float]:
        """Taking out each row's mean only shortens the vector, so it stays within the norm's reach."""
        balanced = subgradient - subgradient.mean(axis=1, keepdims=True)
        return balanced, abs(float(np.vdot(x, subgradient - balanced))) + float(self._imbalance(x, balanced).sum())


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Zero where `below` is."""
    return above / np.where(below > 0, below, inf)
