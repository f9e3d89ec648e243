"""Half the squared residual."""

from math import log, pi

import numpy as np

from thalweg.core.arrays import Array
from thalweg.losses.base import Derivatives, Family


class Squared(Family):
    name = "squared"
    max_curvature = 1.0
    quadratic = True
    estimates_dispersion = True
    student = True

    @staticmethod
    def formula(z: Array, y: Array, parameter: float, margin: float) -> Derivatives:
        residual = z - y
        return 0.5 * residual * residual, residual, 0.0 * y + 1.0

    def information(self, z: np.ndarray) -> np.ndarray:
        return np.ones_like(z)

    def log_density(self, z: np.ndarray, y: np.ndarray, precision: np.ndarray) -> np.ndarray:
        return 0.5 * (np.log(precision) - log(2 * pi) - precision * (z - y) ** 2)

    def likelihood_dispersion(self, pearson: float, deviance_per_row: float) -> float:
        return deviance_per_row


LOSS = Squared
