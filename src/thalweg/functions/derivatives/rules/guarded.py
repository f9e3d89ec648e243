"""Slower forms of the rules, in which zero times an infinite or NaN slope is zero.

That product arises in the unused branch of `where`, and in the root of a zero distance. These forms have
first derivatives only.
"""

from typing import Any

import numpy as np
from autograd.extend import defvjp_argnum, primitive
from autograd.numpy.numpy_vjps import unbroadcast_f
from autograd.tracer import getval, isbox

from thalweg.functions.derivatives.rules.basic import INNER, Rule, as_array, is_complex, record, select

_linearised = primitive(lambda value, slopes, *inputs: value)


def _linearised_vjp(position: int, value: Any, args: tuple[Any, ...], options: Any) -> Rule:
    slope = args[1][position - 2]
    return unbroadcast_f(args[position], lambda g: np.where((g == 0) | (slope == 0), 0.0, g * slope))


defvjp_argnum(_linearised, _linearised_vjp)


def elementwise(rule: Rule, *inputs: Any) -> Any:
    inputs = tuple(map(as_array, inputs))
    values = list(map(getval, inputs))
    value = rule(*values)
    if np.result_type(value).kind != "f" or any(map(is_complex, values)):
        return rule(*inputs)
    slopes = [_slope(rule, values, i, np.shape(value)) if isbox(each) else None for i, each in enumerate(inputs)]
    return _linearised(value, slopes, *inputs)


def _slope(rule: Rule, values: list[Any], position: int, shape: tuple[int, ...]) -> Any:
    """The derivative of each entry of the result in one input."""
    broadcast = values[position] + np.zeros(shape)
    _, pull = record(lambda x: rule(*values[:position], x, *values[position + 1 :]), broadcast, INNER)
    return pull(np.ones(shape))


def product(rule: Rule, a: Any, b: Any) -> Any:
    """A product of matrices, whose entries that are not finite pass nothing back."""
    a = as_array(a)
    b = as_array(b)
    value = rule(getval(a), getval(b))
    if (finite := np.isfinite(value)).all():
        return rule(a, b)
    return select(finite, rule(*(select(np.isfinite(getval(each)), each, 0.0) for each in (a, b))), value)
