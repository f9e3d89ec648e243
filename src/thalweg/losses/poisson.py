"""Half the Poisson deviance."""

from dataclasses import dataclass

import numpy as np

from thalweg.core.arrays import Array
from thalweg.losses.base import Derivatives
from thalweg.losses.parts.elementary import exp, log, where
from thalweg.losses.parts.log_link import LogLink

NEAR = 0.125  # the size of t up to which the series is exact


@dataclass(frozen=True)
class Poisson(LogLink):
    parameter: float = 1.0

    name = "poisson"

    @staticmethod
    def formula(z: Array, y: Array, parameter: float, margin: float) -> Derivatives:
        mean = exp(z)
        t = z - log(where(y > 0.0, y, 1.0))
        # Near t = 0 the plain form cancels, badly for large counts. This is the series of e^t - 1 - t.
        tail = 1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t * (1 / 362880 + t * (1 / 3628800))))
        series = t * t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * tail))))
        return where((abs(t) < NEAR) & (y > 0.0), y * series, mean - y - y * t), mean - y, mean

    def log_density(self, z: np.ndarray, y: np.ndarray, precision: np.ndarray) -> np.ndarray:
        from scipy.special import gammaln, xlogy

        return precision * (xlogy(y, y) - y - gammaln(y + 1) - self(z, y)[0])


LOSS = Poisson
