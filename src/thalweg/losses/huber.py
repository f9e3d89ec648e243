"""Huber's loss: squared up to a threshold, and linear beyond."""

from math import inf

from thalweg.core.arrays import Array
from thalweg.losses.base import Derivatives, Loss
from thalweg.losses.parts.elementary import indicator, where


class Huber(Loss):
    name = "huber"
    max_curvature = 1.0
    honours_margin = True
    piecewise = True

    @staticmethod
    def formula(z: Array, y: Array, parameter: float, margin: float) -> Derivatives:
        residual = z - y
        slope = where(residual > parameter, parameter, where(residual < -parameter, -parameter, residual))
        return slope * (residual - 0.5 * slope), slope, indicator(abs(residual) + margin <= parameter, z)

    @classmethod
    def configured(cls, threshold: float = 1.0, **others: float) -> Loss:
        if not 0 < threshold < inf:
            raise ValueError(f"Huber's threshold must be positive and finite, not {threshold}.")
        return cls(float(threshold))

    @property
    def tail_slope(self) -> float:
        return self.parameter


LOSS = Huber
