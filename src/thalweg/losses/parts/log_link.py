"""What the losses for counts and amounts share."""

from math import nan

import numpy as np

from thalweg.core.arrays import Array
from thalweg.losses.base import Family, refuse
from thalweg.losses.parts.elementary import exp, indicator


class LogLink(Family):
    """Half a Tweedie deviance of the mean exp(z). `parameter` is the power of the mean that gives the variance."""

    self_concordant = True
    separable = True
    log_link = True

    def checked(self, y: np.ndarray) -> np.ndarray:
        refuse(y, y < 0, f"Negative values in y: the {self.name} loss needs counts or amounts of zero or more")
        return super().checked(y)

    def flat_side(self, y: Array) -> Array:
        return -indicator(y == 0, y)

    def best_constant(self, sums: np.ndarray) -> np.ndarray:
        if not sums[0]:
            raise ValueError("y is zero in every row that has weight, so the intercept has no finite optimum.")
        return np.log(sums[:1])

    def null_scores(self, y: np.ndarray, s: np.ndarray, offset: np.ndarray) -> np.ndarray:
        observed = s @ (y * np.exp((1 - self.parameter) * offset))
        return offset + np.log(observed / (s @ self.information(offset)))

    def typical_score(self, sums: np.ndarray) -> float:
        return 1.0

    def typical_curvature(self, mean_target: float) -> float:
        return (mean_target or 1.0) ** (2 - self.parameter)

    def mean(self, z: Array) -> Array:
        return exp(z)

    def information(self, z: np.ndarray) -> np.ndarray:
        return np.exp((2 - self.parameter) * z)

    def log_density(self, z: np.ndarray, y: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """Between Poisson and gamma it has no closed form."""
        return np.full(len(y), nan)
