"""BFGS with the whole inverse Hessian, which for few variables takes half the operations of L-BFGS."""

from collections.abc import Callable
from math import inf

import numpy as np


class DenseSecant:
    """Stands in for `SecantMemory` on NumPy vectors.

    BFGS soon corrects an inverse Hessian that is too large, but one that is too small only slowly. So it is
    scaled up, and never down, to fit each new pair (Al-Baali).
    """

    def __init__(self) -> None:
        self._pushed = 0
        self._initial: Callable[[np.ndarray], np.ndarray] = np.array

    def __len__(self) -> int:
        return self._pushed

    def clear(self) -> None:
        self._pushed = 0

    def push(self, s: np.ndarray, y: np.ndarray) -> bool:
        if not self._pushed:
            self._matrix, self._factor = np.diag(self._initial(np.ones(s.size))), 0.0
            self._rows = np.empty((3, s.size))
        My = self._matrix.dot(y)
        sy, yMy = float(s.dot(y)), float(y.dot(My))
        if not (0 < sy < inf and 0 < yMy < inf and (fit := sy / yMy) > 0):
            return False
        self._pushed += 1
        self._factor = factor = max(self._factor, fit)
        # The inverse Hessian is factor * M, and the update of M is s uᵀ + u sᵀ: one product of these rows.
        rows = self._rows
        rows[0] = rows[2] = s
        rows[1] = (s * ((1 / fit + 1 / factor) / 2) - My) / sy
        self._matrix += rows[:2].T.dot(rows[1:])
        return True

    def apply(self, v: np.ndarray, initial: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        if self._pushed:
            return self._factor * self._matrix.dot(v)
        self._initial = initial
        return initial(v)
