"""The probit loss, -log Φ(m), where the margin m is the score signed towards the row's class."""

from math import pi, sqrt

import numpy as np
from scipy import fft, special

from thalweg.core.arrays import Array
from thalweg.losses.base import Derivatives
from thalweg.losses.parts.classes import Binary, Probability, all_present
from thalweg.losses.parts.elementary import exp, log, log1p, where

# Kernels and devices lack erfc. But (1 + m)·Φ(-m)·exp(m²/2) is so smooth in t = (m - PIVOT)/(m + PIVOT) that a short
# Chebyshev series gives it to rounding for all m ≥ 0 (after Shepherd and Laframboise, 1981).
PIVOT = 5.0
DEGREE = 26
NODES = 1024  # far more than the degree needs, so that their rounding averages out
SAFE = 1 - 1e-7  # a guarded curvature is lowered by more than the cancellation far on the wrong side can raise it
PEAK = 1 / sqrt(2 * pi)


def _smooth_part(t: Array) -> Array:
    m = PIVOT * (1 + t) / (1 - t)
    return (1 + m) * special.erfcx(m / sqrt(2)) / 2


_TERMS = fft.dct(_smooth_part(np.cos(pi * (np.arange(NODES) + 0.5) / NODES))) / NODES
SERIES = (float(_TERMS[0]) / 2, *_TERMS[1 : DEGREE + 1].tolist())


def _scaled_tail(m: Array) -> Array:
    """Φ(-m)·exp(m²/2) for m ≥ 0, by Clenshaw's recurrence."""
    t = (m - PIVOT) / (m + PIVOT)
    later = 0.0 * t
    last = 0.0 * t
    for k in range(DEGREE, 0, -1):
        later, last = last, SERIES[k] + 2.0 * t * last - later
    return (SERIES[0] + t * last - later) / (1.0 + m)


def _in_margin(m: Array) -> Derivatives:
    """The value, the inverse Mills ratio φ(m)/Φ(m), which is minus the slope, and the curvature."""
    scaled = _scaled_tail(abs(m))
    bell = exp(-0.5 * m * m)
    tail = scaled * bell
    value = where(m < 0.0, 0.5 * m * m - log(scaled), -log1p(-tail))
    ratio = PEAK * where(m < 0.0, 1.0 / scaled, bell / (1.0 - tail))
    bend = ratio * abs(ratio + m)
    return value, ratio, where(bend < 1.0, bend, 1.0)


class Probit(Binary, Probability):
    name = "probit"
    helpers = (_scaled_tail, _in_margin)
    max_curvature = 1.0
    honours_margin = True
    canonical = False
    runaway = 0.1  # a step moves a separated margin by 1/m, and the gain is lost in rounding before m is 10

    @staticmethod
    def formula(z: Array, y: Array, parameter: float, margin: float) -> Derivatives:
        sign = 2.0 * y - 1.0
        value, ratio, bend = _in_margin(sign * z)
        if margin > 0.0:  # the curvature falls as m grows (Sampford, 1953)
            bend = SAFE * _in_margin(sign * z + margin)[2]
        return value, -sign * ratio, bend

    def best_constant(self, sums: np.ndarray) -> np.ndarray:
        return special.ndtri(all_present(sums)[1:] / sums.sum())

    def mean(self, z: Array) -> Array:
        return exp(-self(z, 1.0)[0])


LOSS = Probit
