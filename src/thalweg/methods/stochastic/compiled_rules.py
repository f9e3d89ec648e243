"""Update rules inside kernels, and the kernel that applies one to a whole vector."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from thalweg.core.arrays import Array
from thalweg.core.jit import OPTIONS, by_type, kernel
from thalweg.methods.stochastic import rule as formulas

SOURCES = "methods/stochastic/*.py"  # any of them may hold a rule

INLINED: Any = {**OPTIONS, "forceinline": True}
overload(formulas.sqrt, jit_options=INLINED, strict=False)(lambda x: lambda x: np.sqrt(x))


@by_type
def constants(rule: Any, step: Any, k: Any) -> Any:
    return rule.instance_class.constants


@by_type
def update(rule: Any, c: Any, x: Any, g: Any, m: Any, v: Any, scale: Any) -> Any:
    return rule.instance_class.update


# An array that a run does not need is None, and the code that would use it is compiled away.


@by_type
def get(values: Any, i: Any, default: Any) -> Any:
    """values[i], or `values` itself if it is one number for all, or the default if it is None."""
    if isinstance(values, types.Array):
        return lambda values, i, default: values[i]
    return (lambda values, i, default: default) if values == types.none else lambda values, i, default: values


@by_type
def put(values: Any, i: Any, value: Any) -> Any:
    def store(values: Array, i: int, value: float) -> None:
        values[i] = value

    return (lambda values, i, value: None) if values == types.none else store


@kernel(SOURCES)
def update_all(rule: Any, c: Any, x: Array, g: Array, m: Array, v: Array, one: float, negligible: float) -> None:
    zero = one - one
    for j in range(len(x)):
        x[j], new_m, new_v, _ = update(rule, c, x[j], g[j], get(m, j, zero), get(v, j, zero), one)
        # Where the gradient stays zero the memories decay to subnormal numbers, which are very slow.
        put(m, j, zero if abs(new_m) < negligible else new_m)
        put(v, j, zero if new_v < negligible else new_v)
