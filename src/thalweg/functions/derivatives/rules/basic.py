"""The operations from which the other rules are built: recording, and reading, writing and choosing entries."""

from collections.abc import Callable
from typing import Any, TypeAlias

import autograd.numpy as anp
import numpy as np
from autograd.core import VJPNode, backward_pass
from autograd.extend import SparseObject, defvjp, primitive, vspace
from autograd.numpy.numpy_vjps import unbroadcast_f
from autograd.tracer import getval, isbox, new_box

Rule: TypeAlias = Callable[..., Any]

# autograd numbers its traces with a global counter, which threads would share. Ours have fixed levels,
# below those of any trace that f itself begins.
OUTER = -0.5
INNER = -0.25


def record(f: Rule, x: Any, level: float) -> tuple[Any, Rule]:
    """f(x), and the function that multiplies a vector by its Jacobian from the left."""
    end = f(new_box(x, level, VJPNode.new_root()))
    if not (isbox(end) and end._trace == level):
        return end, lambda _: np.zeros(shape_of(x))
    return end._value, lambda seed: backward_pass(seed, end._node)


class NoRule(Exception):
    """This call, with these arguments, cannot be traced."""


def require(known: object) -> None:
    if not known:
        raise NoRule


def is_complex(a: Any) -> bool:
    return np.iscomplexobj(getval(a))


def shape_of(a: Any) -> tuple[int, ...]:
    return np.shape(getval(a))


def as_array(item: Any) -> Any:
    if type(item) not in (list, tuple):
        return item
    return anp.array(item) if _holds_box(item) else np.asarray(item)


def _holds_box(item: Any) -> bool:
    return any(map(_holds_box, item)) if type(item) in (list, tuple) else isbox(item)


def constant(function: Rule) -> Rule:
    """The rule for a function that has no slope wherever it is continuous, such as a comparison."""
    return lambda *args, **options: function(*map(_values, args), **options)


def _values(item: Any) -> Any:
    return type(item)(map(_values, item)) if type(item) in (list, tuple) else getval(item)


def along(axis: int, ndim: int) -> tuple[slice, ...]:
    """What goes before an index, for it to apply to this axis."""
    require(-ndim <= axis < ndim)
    return (slice(None),) * (axis % ndim)


def _is_basic(index: Any) -> bool:
    """Whether the index is of the kind that never names an entry twice."""
    return all(isinstance(part, slice | int) for part in (index if isinstance(index, tuple) else (index,)))


@primitive
def take(array: Any, index: Any) -> Any:
    return array[index]


@primitive
def _scatter(values: Any, index: Any, space: Any) -> Any:
    def add(total: np.ndarray) -> np.ndarray:
        part = values if space.iscomplex else values.real
        if _is_basic(index):
            total[index] += part  # many times faster than the general case
        else:
            np.add.at(total, index, part)
        return total

    return SparseObject(space, add)


defvjp(take, lambda _, array, index: lambda g: _scatter(g, index, vspace(array)))
defvjp(_scatter, lambda _, values, index, space: lambda g: take(g, index))


@primitive
def assign(array: Any, values: Any, index: Any) -> Any:
    require(np.can_cast(np.result_type(values), array.dtype, "same_kind"))
    changed = np.array(array)
    changed[index] = values
    return changed


def _assigned_vjp(changed: Any, array: Any, values: Any, index: Any) -> Rule:
    require(len(shape_of(values)) <= np.ndim(getval(changed)[index]))
    if _is_basic(index):
        return unbroadcast_f(values, lambda g: take(g, index))
    # Of several writes to one entry, only the last counts.
    writer = np.zeros(shape_of(array), int)
    writes = np.arange(writer[index].size).reshape(writer[index].shape)
    writer[index] = writes
    return unbroadcast_f(values, lambda g: select(writer[index] == writes, take(g, index), 0.0))


defvjp(assign, lambda _, array, values, index: lambda g: assign(g, 0.0, index), _assigned_vjp)


def write(array: Any, index: Any, values: Any) -> Any:
    return assign(array, as_array(values), index)


select = primitive(lambda condition, a, b: np.where(condition, a, b))
defvjp(
    select,
    lambda _, condition, a, b: unbroadcast_f(a, lambda g: select(condition, g, 0.0)),
    lambda _, condition, a, b: unbroadcast_f(b, lambda g: select(condition, 0.0, g)),
    argnums=(1, 2),
)

copy = primitive(lambda a: a.copy())
defvjp(copy, lambda _, a: lambda g: g)
