"""The squared hinge loss of a support vector machine."""

import numpy as np

from thalweg.core.arrays import Array
from thalweg.losses.base import Derivatives
from thalweg.losses.parts.classes import Binary, all_present
from thalweg.losses.parts.elementary import indicator, where


class SquaredHinge(Binary):
    name = "squared-hinge"
    max_curvature = 2.0
    honours_margin = True
    piecewise = True

    @staticmethod
    def formula(z: Array, y: Array, parameter: float, margin: float) -> Derivatives:
        sign = 2.0 * y - 1.0
        shortfall = 1.0 - sign * z
        short = where(shortfall < 0.0, 0.0, shortfall)
        return short * short, -2.0 * sign * short, 2.0 * indicator(shortfall > margin, z)

    def best_constant(self, sums: np.ndarray) -> np.ndarray:
        return np.diff(all_present(sums))


LOSS = SquaredHinge
