"""What can be traced: for each NumPy function, the same calculation on autograd's boxes.

A rule's signature lists the arguments that it knows. Given any other it raises, and the call is not traced.
autograd's own rules are never reached by name, as several accept keywords that their derivatives ignore.
"""

from functools import partial
from typing import Any

import numpy as np

from thalweg.functions.derivatives.rules import algebra, elementwise, fourier, guarded, rearranging, reductions
from thalweg.functions.derivatives.rules.basic import Rule, as_array, require, shape_of, take

FUNCTIONS: dict[Any, Rule] = {
    **algebra.RULES,
    **elementwise.RULES,
    **fourier.RULES,
    **rearranging.RULES,
    **reductions.RULES,
}


def by_function(function: Rule, guard: bool, /, *args: Any, **options: Any) -> Any:
    """`guard` asks for the form of the rule that is in `guarded`, if it has one."""
    rule = FUNCTIONS[function]
    return guarded.product(rule, *args, **options) if guard and function is np.dot else rule(*args, **options)


def by_ufunc(ufunc: np.ufunc, guard: bool, *inputs: Any, **options: Any) -> Any:
    if ufunc.signature:
        rule: Rule = partial(algebra.OF_UFUNCS[ufunc], **options)
        return guarded.product(rule, *inputs) if guard else rule(*inputs)
    rule = elementwise.for_ufunc(ufunc)
    return guarded.elementwise(rule, *inputs, **options) if guard else rule(*inputs, **options)


def by_method(ufunc: np.ufunc, method: str, guard: bool, a: Any, *others: Any, **options: Any) -> Any:
    if method == "reduce":
        return reductions.OF_UFUNCS[ufunc](a, *others, **({"axis": 0} | options))
    require(method == "outer")
    b = as_array(*others)
    return by_ufunc(ufunc, guard, take(as_array(a), (..., *[None] * len(shape_of(b)))), b, **options)
