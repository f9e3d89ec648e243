"""A loss inside a kernel.

Each loss is compiled apart, when it is first used, and kernels call it by its address. So a kernel is compiled once
for all losses, and a new loss costs the others nothing.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.extending import intrinsic

from thalweg.core.arrays import Array
from thalweg.core.jit import formula, kernel
from thalweg.losses.base import Loss
from thalweg.losses.compiled import vector_math  # noqa: F401  (gives Numba the elementary functions)

SOURCES = ("losses/**/*.py",)

Handle = tuple[int, float, float]  # an address, the loss's parameter, and its margin

_NUMBER = types.float64
_VECTOR = types.Array(_NUMBER, 1, "C")
_TARGETS = types.Array(_NUMBER, 1, "C", readonly=True)


def _on_tile(loss: Callable[..., Any]) -> Callable[..., Any]:
    def on_tile(parameter: float, margin: float, z: Array, y: Array, value: Array, bend: Array) -> None:
        for t in range(len(y)):
            value[t], z[t], bend[t] = loss(z[t], y[t], parameter, margin)

    return on_tile


def _on_row(loss: Callable[..., Any]) -> Callable[..., Any]:
    def on_row(parameter: float, margin: float, z: float, y: float) -> tuple[float, float, float]:
        return loss(z, y, parameter, margin)

    return on_row


def _slope(loss: Callable[..., Any]) -> Callable[..., Any]:
    def slope(parameter: float, margin: float, z: float, y: float) -> float:
        return loss(z, y, parameter, margin)[1]

    return slope


class Form:
    """One way to call a loss. `handle(loss)` goes into a kernel, which passes it to `call` with the arguments."""

    def __init__(self, wrap: Callable[..., Any], result: Any, *arguments: Any) -> None:
        self.wrap = wrap
        self.signature = result(_NUMBER, _NUMBER, *arguments)
        self.call = _caller(self.signature)
        self.compiled = cache(self._compile)

    def handle(self, loss: Loss) -> Handle:
        """Softmax needs none, since kernels have their own code for several scores."""
        return 0 if loss.multiclass else self.compiled(type(loss))[0], loss.parameter, loss.margin

    def _compile(self, kind: type[Loss]) -> tuple[int, Any]:
        """The address, and what must stay alive for it to be valid."""
        _register(kind)
        function = self.wrap(kind.formula)
        function.__qualname__ = f"{function.__name__}_{kind.__name__}"
        dispatcher = kernel(*SOURCES, kind.formula.__code__.co_filename)(function)
        dispatcher.compile(self.signature)
        made = dispatcher.overloads[self.signature.args]
        return made.library.get_pointer_to_function(made.fndesc.llvm_func_name), dispatcher


@cache
def _register(kind: type[Loss]) -> None:
    for function in (kind.formula, *kind.helpers):
        formula(function)


def _caller(signature: Any) -> Any:
    """call(handle, arguments), for kernels."""
    result = signature.return_type

    @intrinsic
    def call(typing_context: Any, handle: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, own: Any, values: Any) -> Any:
            address, *settings = (builder.extract_value(values[0], k) for k in range(3))
            given = [
                context.cast(builder, builder.extract_value(values[1], k), actual, wanted)
                for k, (actual, wanted) in enumerate(zip(arguments, signature.args[2:], strict=True))
            ]
            kind = context.call_conv.get_function_type(result, signature.args)
            callee = builder.inttoptr(address, kind.as_pointer())
            return context.call_conv.call_function(builder, callee, result, signature.args, settings + given)[1]

        return result(handle, arguments), generate

    return call


TILE = Form(_on_tile, types.none, _VECTOR, _TARGETS, _VECTOR, _VECTOR)  # (z, y, value, bend): z becomes the slopes
ROW = Form(_on_row, types.UniTuple(_NUMBER, 3), _NUMBER, _NUMBER)  # (z, y): the value and both derivatives
SLOPE = Form(_slope, _NUMBER, _NUMBER, _NUMBER)  # (z, y)

on_tile = TILE.call
on_row = ROW.call
slope = SLOPE.call
