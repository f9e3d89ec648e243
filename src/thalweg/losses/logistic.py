"""The logistic loss."""

import numpy as np

from thalweg.core.arrays import Array
from thalweg.losses.base import Derivatives
from thalweg.losses.parts.classes import Binary, Probability, all_present
from thalweg.losses.parts.elementary import exp, log1p, where


class Logistic(Binary, Probability):
    name = "logistic"
    max_curvature = 0.25
    self_concordant = True

    @staticmethod
    def formula(z: Array, y: Array, parameter: float, margin: float) -> Derivatives:
        sign = 1.0 - 2.0 * y
        error = sign * z  # positive on the wrong side
        size = abs(z)
        odds = exp(-size)
        larger = 1.0 / (1.0 + odds)
        smaller = odds * larger
        return 0.5 * (error + size) + log1p(odds), sign * where(error > 0.0, larger, smaller), larger * smaller

    def best_constant(self, sums: np.ndarray) -> np.ndarray:
        return np.log(all_present(sums)[1:] / sums[0])

    def mean(self, z: Array) -> Array:
        return self(z, 0.0)[1]


LOSS = Logistic
