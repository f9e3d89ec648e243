"""Numba's versions of `terms.elementary`.

Calls into the C library keep a loop scalar. These are polynomials and bit operations with no branch,
so the compiler vectorises the loop around them. Each is within two units in the last place.
"""

from math import factorial, inf
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload

from thalweg.core.jit import ORDERED, formula
from thalweg.losses.parts import elementary

LOG2_E = 1.4426950408889634
LN2_HIGH = 0.6931471803691238  # its multiples are exact
LN2_LOW = 1.9082149292705877e-10
ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))
SQRT_HALF_BITS = int(np.float64(np.sqrt(0.5)).view(np.int64))
EXP_SERIES = tuple(1 / factorial(k) for k in range(2, 14))
ATANH_SERIES = tuple(1 / (2 * k + 1) for k in range(1, 13))


def _reinterpret(source: Any, target: Any) -> Any:
    def cast(typing_context: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), emit

    return intrinsic(cast)


_bits = _reinterpret(types.float64, types.int64)
_from_bits = _reinterpret(types.int64, types.float64)


@intrinsic
def _select(typing_context: Any, condition: Any, yes: Any, no: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return types.float64(types.boolean, types.float64, types.float64), emit


@formula
def _polynomial(x: float, c: tuple[float, ...]) -> float:
    """Twelve terms by Estrin's scheme, whose short chains keep the processor's pipelines full."""
    x2 = x * x
    x4 = x2 * x2
    low = (c[0] + c[1] * x) + x2 * (c[2] + c[3] * x)
    middle = (c[4] + c[5] * x) + x2 * (c[6] + c[7] * x)
    high = (c[8] + c[9] * x) + x2 * (c[10] + c[11] * x)
    return low + x4 * (middle + x4 * high)


@formula
def _split_exp(x: float) -> tuple[float, float]:
    """(2^k, e^r - 1) for x = k ln 2 + r, with 2^k flushed to 0 or infinity at the ends of its range."""
    inside = _select(x < -708.0, -708.0, _select(x > 709.0, 709.0, x))
    rounded = inside * LOG2_E + ROUNDER
    k = rounded - ROUNDER
    r = (inside - k * LN2_HIGH) - k * LN2_LOW
    power = _select(x < -708.0, 0.0, _from_bits((_bits(rounded) + 1023) << 52))
    return power, _select(x > 709.0, inf, r + r * r * _polynomial(r, EXP_SERIES))


@formula
def _log(x: float, x_less_one: float) -> float:
    """ln x = k ln 2 + 2 atanh((m - 1) / (m + 1)) for a normal x = m 2^k, with m between √½ and √2."""
    k_bits = (_bits(x) - SQRT_HALF_BITS) >> 52
    k = _from_bits(k_bits + ROUNDER_BITS) - ROUNDER
    f = _select(k == 0.0, x_less_one, _from_bits(_bits(x) - (k_bits << 52)) - 1.0)
    s = f / (2.0 + f)
    return k * LN2_HIGH + (f - s * (f - 2.0 * s * s * _polynomial(s * s, ATANH_SERIES)) + k * LN2_LOW)


def exp(x: float) -> float:
    power, excess = _split_exp(x)
    return power + power * excess


def expm1(x: float) -> float:
    power, excess = _split_exp(x)
    return (power - 1.0) + power * excess


def log(x: float) -> float:
    return _log(x, x - 1.0)


def log1p(x: float) -> float:
    return _log(1.0 + x, x)


def where(condition: bool, yes: float, no: float) -> float:
    return _select(condition, yes, no)


def indicator(condition: bool, model: float) -> float:
    return _select(condition, 1.0, 0.0)


def _register(scalar: Any) -> None:
    options = {**ORDERED, "forceinline": True}
    overload(getattr(elementary, scalar.__name__), jit_options=options, strict=False)(lambda *types: scalar)


for _scalar in (exp, expm1, log, log1p, where, indicator):
    _register(_scalar)
