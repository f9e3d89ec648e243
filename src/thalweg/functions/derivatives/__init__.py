"""Where gradients come from: the user, the arrays' own library, tracing NumPy, or finite differences."""

from collections.abc import Callable
from math import isfinite, prod
from typing import Any

import numpy as np

from thalweg.core.arrays import Array, copied, keep_freed_memory, namespace
from thalweg.core.problem import Point
from thalweg.functions.derivatives.base import Box, Derivatives, Given, precision_of, scalar
from thalweg.functions.derivatives.differences import Differences

__all__ = ["Derivatives", "differentiate", "scalar"]


def differentiate(
    f: Callable[..., Any],
    x: Array,
    *args: Any,
    grad: Callable[..., Array] | None = None,
    box: Box = None,
    trace: bool = True,
) -> Derivatives:
    """The best derivatives to be had of f(x, *args) in x, judged at this x and these args.

    `value_and_grad(x, *args)` then serves any others. f is not evaluated outside `box`, and is traced only
    if `trace` allows.
    """
    if prod(x.shape) > 10_000:
        keep_freed_memory()
    try:
        answer = f(copied(x, x, "x0"), *args)
    except (TypeError, IndexError) as error:
        error.add_note(f"f was called with all the variables in one array, shaped like x0: {tuple(x.shape)}.")
        raise
    paired = isinstance(answer, tuple)
    if paired and len(answer) != 2:
        raise ValueError(f"f must return a number, or a number and a gradient, not {len(answer)} things.")
    raw = answer[0] if paired else answer
    value = scalar(raw)
    precision = precision_of(raw, x)
    if paired or grad:
        found: Derivatives = Given(f, grad, paired, x, precision, box)
        gradient = grad(copied(x, x, "x0"), *args) if grad else answer[1]
        found.first = Point(x, value, copied(gradient, x, "grad"))
        if isinstance(gradient, np.ndarray):
            found.gradient_precision = max(precision, precision_of(gradient))
        return found
    traced = _tracer(f, x, raw, precision, box) if trace else None
    if traced and traced.begin(x, value, args):
        return traced
    found = Differences(f, x, precision, box)
    found.begin(x, value, args)
    return found


def _tracer(f: Any, x: Array, answer: Any, precision: float, box: Box) -> Derivatives | None:
    # JAX's functions accept NumPy's arrays, so it may be only the answer that shows whose they are.
    library = "jax" if type(answer).__module__.startswith("jax") else namespace(x).__name__
    if "torch" in library or "jax" in library:
        from thalweg.functions.derivatives.native import Jax, Torch

        return (Torch if "torch" in library else Jax)(f, x, precision, box)
    if library == "numpy" and isfinite(scalar(answer)):
        from thalweg.functions.derivatives.autodiff import Autograd

        return Autograd(f, x, precision, box)
    return None
