"""Rules for the functions that only move entries about."""

from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive
from autograd.tracer import getval, isbox

from thalweg.functions.derivatives.rules.basic import Rule, as_array, require, select, shape_of, take


def _moved(function: Rule) -> Rule:
    """NumPy itself shows where each entry goes, whatever the arguments, when it is given their numbers."""

    def rule(a: Any, *args: Any, **options: Any) -> Any:
        require(isbox(a) and "out" not in options)
        numbers = np.arange(1, getval(a).size + 1).reshape(shape_of(a))
        entries = anp.concatenate([np.zeros(1, getval(a).dtype), anp.ravel(a)])  # 0 stands for a filled-in zero
        places = function(numbers, *args, **options)
        return [take(entries, part) for part in places] if isinstance(places, list) else take(entries, places)

    return rule


def _reshaped(function: Rule) -> Rule:
    """For a function that keeps the entries in their order."""

    def rule(a: Any, *args: Any, **options: Any) -> Any:
        return anp.reshape(a, function(getval(a), *args, **options).shape)

    return rule


def _reshape(a: Any, shape: Any, order: str = "C") -> Any:
    require(order in ("C", "F"))  # the others depend on how the array lies in memory
    return anp.reshape(a, shape, order=order)


def _transpose(a: Any, axes: Any = None) -> Any:
    return anp.transpose(a, None if axes is None else [axis % a.ndim for axis in axes])


_roll = primitive(lambda a, shift, axis: np.roll(a, shift, axis))
defvjp(_roll, lambda _, a, shift, axis: lambda g: _roll(g, np.negative(shift), axis))

_flip = primitive(lambda m, axis: np.flip(m, axis))
defvjp(_flip, lambda _, m, axis: lambda g: _flip(g, axis))


def triangle(m: Any, k: int = 0, upper: bool = False) -> Any:
    return select((np.triu if upper else np.tril)(np.ones(shape_of(m)[-2:], bool), k), m, 0.0)


def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Any:
    require(mode in ("constant", "edge", "reflect", "symmetric", "wrap"))
    padded = _moved(np.pad)(array, pad_width, mode)
    if constant_values is None:
        return padded
    require(not isbox(as_array(constant_values)))
    return padded + np.pad(np.zeros_like(getval(array)), pad_width, mode, constant_values=constant_values)  # type: ignore[call-overload]


def _sort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    return _moved(np.take_along_axis)(a if axis is not None else anp.ravel(a), np.argsort(getval(a), axis), axis)


def _partition(a: Any, kth: Any, axis: int = -1) -> Any:
    ranks = np.partition(getval(a), kth, axis).argsort(axis).argsort(axis)
    return _moved(np.take_along_axis)(_sort(a, axis), ranks, axis)


def _broadcast_to(array: Any, shape: Any) -> Any:
    return array + np.zeros_like(np.broadcast_to(getval(array), shape))


def _parts(arrays: Any) -> list[Any]:
    return [as_array(arrays[i]) for i in range(len(arrays))]


def _concatenate(arrays: Any, axis: Any = 0) -> Any:
    parts = _parts(arrays)
    return anp.concatenate(list(map(anp.ravel, parts))) if axis is None else anp.concatenate(parts, axis)


MOVES = (
    *(np.diag, np.diagflat, np.diagonal, np.tile, np.repeat, np.rot90, np.rollaxis, np.delete),
    *(np.take, np.take_along_axis, np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit),
    *(np.fft.fftshift, np.fft.ifftshift),
)
RULES: dict[Any, Rule] = {
    **{function: _moved(function) for function in MOVES},
    np.append: lambda arr, values, axis=None: _concatenate([arr, values], axis),
    np.atleast_1d: lambda a: _reshaped(np.atleast_1d)(a),
    np.atleast_2d: lambda a: _reshaped(np.atleast_2d)(a),
    np.atleast_3d: lambda a: _reshaped(np.atleast_3d)(a),
    np.broadcast_to: _broadcast_to,
    np.column_stack: lambda tup: anp.column_stack(_parts(tup)),
    np.concatenate: _concatenate,
    np.expand_dims: _reshaped(np.expand_dims),
    np.flip: lambda m, axis=None: _flip(m, axis),
    np.fliplr: lambda m: _flip(m, 1),
    np.flipud: lambda m: _flip(m, 0),
    np.hstack: lambda tup: anp.hstack(_parts(tup)),
    np.moveaxis: lambda a, source, destination: anp.moveaxis(a, source, destination),
    np.pad: _pad,
    np.partition: _partition,
    np.ravel: lambda a, order="C": _reshape(a, -1, order),
    np.reshape: _reshape,
    np.roll: lambda a, shift, axis=None: _roll(a, shift, axis),
    np.sort: _sort,
    np.squeeze: _reshaped(np.squeeze),
    np.stack: lambda arrays, axis=0: anp.stack(_parts(arrays), axis),
    np.swapaxes: lambda a, axis1, axis2: anp.swapaxes(a, axis1, axis2),
    np.trace: lambda a, offset=0, axis1=0, axis2=1: anp.sum(_moved(np.diagonal)(a, offset, axis1, axis2), axis=-1),
    np.transpose: _transpose,
    np.tril: lambda m, k=0: triangle(m, k),
    np.triu: lambda m, k=0: triangle(m, k, upper=True),
    np.vstack: lambda tup: anp.vstack(_parts(tup)),
}
