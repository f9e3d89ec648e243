"""Half the gamma deviance."""

from dataclasses import dataclass

import numpy as np

from thalweg.core.arrays import Array
from thalweg.losses.base import Derivatives, refuse
from thalweg.losses.parts.elementary import exp, expm1, log
from thalweg.losses.parts.log_link import LogLink


@dataclass(frozen=True)
class Gamma(LogLink):
    parameter: float = 2.0

    name = "gamma"
    separable = False
    estimates_dispersion = True
    canonical = False

    @staticmethod
    def formula(z: Array, y: Array, parameter: float, margin: float) -> Derivatives:
        t = z - log(y)
        excess = expm1(-t)
        return t + excess, -excess, exp(-t)

    def checked(self, y: np.ndarray) -> np.ndarray:
        refuse(y, y <= 0, "The gamma loss needs y above zero")
        return super().checked(y)

    def log_density(self, z: np.ndarray, y: np.ndarray, precision: np.ndarray) -> np.ndarray:
        from scipy.special import gammaln

        return precision * (np.log(precision) - 1 - self(z, y)[0]) - gammaln(precision) - np.log(y)


LOSS = Gamma
