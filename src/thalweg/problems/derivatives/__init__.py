"""Where gradients come from: the user, the arrays' own library, tracing NumPy, or finite differences."""

from collections.abc import Callable
from math import isfinite
from typing import Any

from thalweg.arrays import Array, namespace
from thalweg.problems.base import Point
from thalweg.problems.derivatives.base import Box, Derivatives, Given, precision_of, scalar
from thalweg.problems.variables import copied

__all__ = ["Derivatives", "differentiate", "scalar"]


def differentiate(
    f: Callable[..., Any], x: Array, *args: Any, grad: Callable[..., Array] | None = None, box: Box = None
) -> Derivatives:
    """The best derivatives to be had of f(x, *args) in x, judged at this x and these args.

    `value_and_grad(x, *args)` then serves any others. f is not evaluated outside `box`.
    """
    answer = f(copied(x, x, "x0"), *args)
    paired = isinstance(answer, tuple)
    if paired and len(answer) != 2:
        raise ValueError(f"f must return a number, or a number and a gradient, not {len(answer)} things.")
    raw = answer[0] if paired else answer
    value, precision = scalar(raw), precision_of(raw, x)
    if paired or grad:
        found: Derivatives = Given(f, grad, paired, x, precision, box)
        gradient = copied(grad(copied(x, x, "x0"), *args) if grad else answer[1], x, "grad")
        found.first = Point(x, value, gradient)
        return found
    for found in _candidates(f, x, args, value, precision, box):
        if found.begin(x, value, args):
            break
    return found


def _candidates(f: Any, x: Array, args: Any, value: float, precision: float, box: Box) -> Any:
    from thalweg.problems.derivatives.differences import Differences

    library = namespace(x).__name__
    if "torch" in library or "jax" in library:
        from thalweg.problems.derivatives.native import Jax, Torch

        yield (Torch if "torch" in library else Jax)(f, x, precision, box)
    elif library == "numpy" and isfinite(value):
        from thalweg.problems.derivatives.autodiff import Autograd

        yield Autograd(f, x, precision, box)
    yield Differences(f, x, precision, box)
