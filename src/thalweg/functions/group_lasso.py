"""The group lasso (Yuan and Lin), which sets whole groups of variables to zero."""

from collections.abc import Sequence
from math import inf

import numpy as np

from thalweg.core.arrays import Array, like, to_numpy
from thalweg.core.problem import Problem
from thalweg.functions.penalised import Penalised


class GroupLasso(Penalised):
    """A smooth problem plus  strength · Σ |x in a group|₂.

    `groups` has a whole number for each row of x. Rows with a negative one, such as an intercept, are left free.
    """

    def __init__(self, problem: Problem, groups: Sequence[int], strength: float) -> None:
        super().__init__(problem)
        if not 0 <= strength < inf:
            raise ValueError(f"strength must be finite, and zero or more, not {strength}.")
        if np.ndim(groups) != 1 or np.asarray(groups).dtype.kind not in "iu":
            raise ValueError("groups must hold a whole number for each row of x.")
        numbers, self.groups = np.unique(groups, return_inverse=True)
        self.strengths = np.where(numbers < 0, 0.0, strength)

    def _norms(self, x: Array) -> np.ndarray:
        if x.shape[:1] != self.groups.shape:
            raise ValueError(f"groups has {len(self.groups)} entries, but x has shape {tuple(x.shape)}.")
        return np.sqrt(np.bincount(self.groups, np.sum(to_numpy(x).reshape(len(self.groups), -1) ** 2, axis=1)))

    def nonsmooth(self, x: Array) -> float:
        return float(self.strengths @ self._norms(x))

    def prox(self, x: Array, step: float) -> Array:
        norms = self._norms(x)
        shares = np.maximum(norms - step * self.strengths, 0.0) / np.where(norms > 0, norms, 1.0)
        return x * like(shares[self.groups].reshape(-1, *[1] * (x.ndim - 1)), x)
