"""BFGS with the whole inverse Hessian, which for few variables takes half the operations of L-BFGS."""

from collections.abc import Callable
from math import inf

import numpy as np

ASYMMETRY = 1e-2  # how far two pairs may be from fitting one Hessian, and still be taken to
TOO_SMALL = 4.0  # a shortfall of the matrix that is worth the loss of conjugacy
NOVELTY = 1e-4  # the least share of a pair's curvature that must be left once it is made conjugate


class DenseSecant:
    """Stands in for `SecantMemory` on NumPy vectors.

    BFGS soon corrects an inverse Hessian that is too large, but one that is too small only slowly. So it is
    scaled up, and never down, to fit each new pair (Al-Baali). But where f is as good as quadratic, each pair
    is instead made conjugate to the last (Vlček and Lukšan). The update then keeps what earlier pairs have
    taught, as it would after exact line searches.
    """

    def __init__(self) -> None:
        self._pushed = 0
        self._initial: Callable[[np.ndarray], np.ndarray] = np.array
        self._last: tuple[np.ndarray, np.ndarray, float]  # s, y and their product

    def __len__(self) -> int:
        return self._pushed

    def clear(self) -> None:
        self._pushed = 0

    def push(self, s: np.ndarray, y: np.ndarray) -> bool:
        if not 0 < (sy := float(s.dot(y))) < inf:
            return False
        if not self._pushed:
            self._matrix = np.diag(self._initial(np.ones(s.size)))
            self._factor = 0.0
            self._rows = np.empty((3, s.size))
        conjugate = self._conjugate(s, y, sy) if self._pushed else None
        s, y, sy = pair = conjugate or (s, y, sy)
        My = self._matrix.dot(y)
        if not (0 < (yMy := float(y.dot(My))) < inf and (fit := sy / yMy) > 0):
            return False
        if fit > self._factor * (TOO_SMALL if conjugate else 1):
            self._factor = fit
        self._pushed = self._pushed + 1
        self._last = pair
        # The inverse Hessian is factor * M, and the update of M is s uᵀ + u sᵀ: one product of these rows.
        rows = self._rows
        rows[::2] = s
        rows[1] = (s * ((1 / fit + 1 / self._factor) / 2) - My) / sy
        self._matrix += rows[:2].T.dot(rows[1:])
        return True

    def _conjugate(self, s: np.ndarray, y: np.ndarray, sy: float) -> tuple[np.ndarray, np.ndarray, float] | None:
        last_s, last_y, last_sy = self._last
        a = float(s.dot(last_y)) / last_sy  # equal to b, on a quadratic
        b = float(y.dot(last_s)) / last_sy
        left = sy - a * b * last_sy
        if (a - b) * (a - b) * last_sy < ASYMMETRY**2 * sy and left > NOVELTY * sy:
            return s - a * last_s, y - b * last_y, left
        return None

    def apply(self, v: np.ndarray, initial: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        if self._pushed:
            return self._factor * self._matrix.dot(v)
        self._initial = initial
        return initial(v)
