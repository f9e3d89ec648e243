"""Rules for ufuncs, and for the other functions that treat each entry alone."""

from functools import cache
from importlib import import_module
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive
from autograd.numpy.numpy_vjps import unbroadcast_f
from autograd.tracer import getval

from thalweg.functions.derivatives.rules.basic import Rule, as_array, constant, copy, is_complex, require, select

# The ufuncs for which autograd's own rule is used. SciPy's are for real numbers only.
NUMPY = (
    *("add", "subtract", "multiply", "divide", "remainder", "negative", "reciprocal", "square", "sqrt"),
    *("absolute", "fabs", "conjugate", "maximum", "minimum", "fmax", "fmin", "arctan2"),
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "logaddexp", "logaddexp2"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    *("rad2deg", "degrees", "deg2rad", "radians"),
)
SCIPY = (
    *("expit", "logit", "erf", "erfc", "erfinv", "erfcinv", "gamma", "gammaln", "rgamma", "psi"),
    *("beta", "betaln", "betainc", "gammainc", "gammaincc", "j0", "j1", "y0", "y1", "yn", "i0", "i1", "iv", "ive"),
)
STEPS = (
    *("floor", "ceil", "rint", "trunc", "floor_divide", "signbit", "isfinite", "isinf", "isnan"),
    *("greater", "greater_equal", "less", "less_equal", "equal", "not_equal"),
    *("logical_and", "logical_or", "logical_not", "logical_xor"),
)

# The operator has fast paths that np.power lacks.
_raise_to = primitive(lambda base, exponent: base**exponent)
defvjp(_raise_to, lambda _, x, n: lambda g: g * n * (x if n == 2 else _raise_to(x, n - 1)))


def _power(base: Any, exponent: Any) -> Any:
    fixed = isinstance(exponent, int | float) and exponent != 0
    return _raise_to(base, exponent) if fixed else anp.power(base, exponent)


_hypot = primitive(lambda a, b: np.hypot(a, b))


def _share(side: Any, length: Any) -> Rule:
    return unbroadcast_f(side, lambda g: g * side / select(getval(length) > 0, length, 1.0))  # no slope at zero


defvjp(_hypot, lambda length, a, b: _share(a, length), lambda length, a, b: _share(b, length))


def _sign(x: Any) -> Any:
    require(not is_complex(x))
    return np.sign(getval(x))


def _special(name: str) -> Rule:
    def rule(*inputs: Any) -> Any:
        require(not any(map(is_complex, inputs)))
        return getattr(import_module("autograd.scipy.special"), name)(*inputs)

    return rule


def _xlogy(x: Any, y: Any) -> Any:
    return x * anp.log(select((getval(x) == 0) & (getval(y) <= 0), 1.0, y))


OWN: dict[str, Rule] = {
    "float_power": _power,
    "hypot": _hypot,
    "positive": copy,
    "power": _power,
    "sign": _sign,
}
OWN_SCIPY: dict[str, Rule] = {
    "jv": _special("jn"),
    "log_expit": lambda x: -anp.logaddexp(0.0, -x),
    "ndtr": lambda x: _special("erfc")(-x / np.sqrt(2)) / 2,
    "xlogy": _xlogy,
}


@cache
def for_ufunc(ufunc: np.ufunc) -> Rule:
    name = ufunc.__name__
    if ufunc is not getattr(np, name, None):
        require(name in (*SCIPY, *OWN_SCIPY) and ufunc is getattr(import_module("scipy.special"), name))
        rule = OWN_SCIPY.get(name) or _special(name)
    elif name in STEPS:
        rule = constant(ufunc)
    else:
        require(name in (*NUMPY, *OWN))
        rule = OWN.get(name) or getattr(anp, name)
    return lambda *inputs: rule(*map(as_array, inputs))


def _where(condition: Any, a: Any, b: Any) -> Any:
    return select(getval(as_array(condition)), as_array(a), as_array(b))


def _select_among(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low = as_array(min if a_min is None else a_min)
    high = as_array(max if a_max is None else a_max)
    a = as_array(a)
    a = a if low is None else select(getval(a) < getval(low), low, a)
    return a if high is None else select(getval(a) > getval(high), high, a)


def _polyval(p: Any, x: Any) -> Any:
    x = as_array(x)
    total = 0 * x
    for i in range(len(p)):
        total = total * x + p[i]
    return total


def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    require(not is_complex(x))
    return select(np.isfinite(getval(x)), x, np.nan_to_num(getval(x), nan=nan, posinf=posinf, neginf=neginf))


_cast = primitive(lambda a, dtype: a.astype(dtype))
defvjp(_cast, lambda _, a, dtype: lambda g: g if is_complex(a) else anp.real(g))


def _astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    kind = np.dtype(dtype).kind
    if kind in "biu":
        return getval(x).astype(dtype)
    require(kind == "c" or (kind == "f" and not is_complex(x)))
    return _cast(x, dtype)


def _full_like(a: Any, fill_value: Any) -> Any:
    require(getval(a).dtype == float and not is_complex(fill_value))
    return np.zeros_like(getval(a)) + as_array(fill_value)


def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    start = as_array(start)
    span = as_array(stop) - start
    shares = np.linspace(0.0, 1.0, num, endpoint)
    return start + shares.reshape((num,) + (1,) * anp.ndim(span)) * span


CONSTANTS = (
    *(np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj, np.iscomplex, np.isreal),
    *(np.all, np.any, np.allclose, np.isclose, np.array_equal, np.array_equiv, np.isneginf, np.isposinf),
    *(np.argmax, np.argmin, np.argsort, np.argpartition, np.argwhere, np.nonzero, np.flatnonzero),
    *(np.count_nonzero, np.searchsorted, np.digitize, np.round, np.around, np.fix),
    *(np.zeros_like, np.ones_like, np.empty_like, np.array2string, np.array_str, np.array_repr),
)
RULES: dict[Any, Rule] = {
    **{function: constant(function) for function in CONSTANTS},
    np.angle: lambda z: anp.angle(z),
    np.astype: _astype,
    np.clip: _clip,
    np.copy: lambda a: copy(a),
    np.full_like: _full_like,
    np.imag: lambda val: anp.imag(val),
    np.linspace: _linspace,
    np.nan_to_num: _nan_to_num,
    np.polyval: _polyval,
    np.real: lambda val: anp.real(val),
    np.select: _select_among,
    np.sinc: lambda x: anp.sinc(x),
    np.where: _where,
}
