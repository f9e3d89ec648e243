"""The group lasso (Yuan and Lin), which sets whole groups of variables to zero."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from thalweg.core.arrays import Array, like, to_numpy
from thalweg.core.problem import Problem
from thalweg.functions.penalised import Penalised
from thalweg.penalties.group_norms import GroupNorms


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
        self.penalty = GroupNorms.of(np.asarray(groups), strength)

    def _table(self, x: Array) -> np.ndarray:
        rows = len(self.penalty.groups)
        if x.shape[:1] != (rows,):
            raise ValueError(f"groups has {rows} entries, but x has shape {tuple(x.shape)}.")
        return to_numpy(x).reshape(rows, -1)

    def nonsmooth(self, x: Array) -> float:
        return self.penalty.nonsmooth(self._table(x))

    def prox(self, x: Array, step: float) -> Array:
        return like(self.penalty.prox(self._table(x), step).reshape(x.shape), x)

    def for_run(self) -> Any:
        """A linear model takes the penalty as its own, and so proves its gap."""
        whole = self.inner.plus(self.penalty)
        return whole.for_run() if whole else super().for_run()
