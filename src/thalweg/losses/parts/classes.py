"""What the losses for classes share."""

import numpy as np

from thalweg.core.arrays import Array, dot
from thalweg.losses.base import Family, Loss, refuse


class Binary(Loss):
    """Two classes, with one score that favours the second."""

    categorical = True

    def checked(self, y: np.ndarray) -> np.ndarray:
        if np.count_nonzero(wrong := y != (y != 0)):
            if np.all(np.abs(y) == 1):
                return (y + 1) / 2
            refuse(y, wrong, f"The {self.name} loss needs y as 0/1, ±1 or booleans")
        return y

    def flat_side(self, y: Array) -> Array:
        return 2.0 * y - 1.0

    def target_sums(self, y: Array, s: Array, outputs: int) -> np.ndarray:
        return np.array([dot(s, 1 - y), dot(s, y)])

    def typical_score(self, sums: np.ndarray) -> float:
        return 1.0


class Probability(Family):
    """Minus the logarithm of the probability of the row's own class."""

    separable = True

    def information(self, z: np.ndarray) -> np.ndarray:
        """For two classes: the product of the slopes that each would give."""
        return -self(z, np.zeros(len(z)))[1] * self(z, np.ones(len(z)))[1]

    def pearson(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The odds against the row's own class."""
        return np.expm1(self(z, y)[0])

    def log_density(self, z: np.ndarray, y: np.ndarray, precision: np.ndarray) -> np.ndarray:
        return -precision * self(z, y)[0]


def all_present(shares: np.ndarray) -> np.ndarray:
    """The classes' shares of the weight, if none is zero."""
    if np.count_nonzero(shares) < len(shares):
        lack = "y has only one class" if np.count_nonzero(shares) == 1 else "A class of y is missing"
        raise ValueError(f"{lack} among the rows that have weight. Each class needs at least one such row.")
    return shares
