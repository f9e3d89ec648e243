"""autograd's stand-in for each NumPy function, or our own where it has none, or a slow or faulty one."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import SparseObject, defvjp, primitive, vspace
from autograd.numpy.numpy_vjps import unbroadcast_f
from autograd.tracer import getval, isbox, trace_primitives_map

BLANKS = (np.zeros_like, np.ones_like, np.empty_like)  # made to be written to, so they are traced too


def as_array(item: Any) -> Any:
    return anp.array(item) if type(item) in (list, tuple) else item


@primitive
def take(array: Any, index: Any) -> Any:
    return array[index]


@primitive
def _scatter(values: Any, index: Any, space: Any) -> Any:
    def add(total: np.ndarray) -> np.ndarray:
        parts = index if isinstance(index, tuple) else (index,)
        if all(isinstance(part, slice | int) for part in parts):
            total[index] += values  # many times faster than the general case
        else:
            np.add.at(total, index, values)
        return total

    return SparseObject(space, add)


defvjp(take, lambda _, array, index: lambda g: _scatter(g, index, vspace(array)))
defvjp(_scatter, lambda _, values, index, space: lambda g: take(g, index))


@primitive
def assign(array: Any, values: Any, index: Any) -> Any:
    changed = np.array(array)
    changed[index] = values
    return changed


defvjp(
    assign,
    lambda _, array, values, index: lambda g: assign(g, 0.0, index),
    lambda _, array, values, index: unbroadcast_f(values, lambda g: take(g, index)),
)

_select = primitive(lambda condition, a, b: np.where(condition, a, b))
defvjp(
    _select,
    lambda _, condition, a, b: unbroadcast_f(a, lambda g: _select(condition, g, 0.0)),
    lambda _, condition, a, b: unbroadcast_f(b, lambda g: _select(condition, 0.0, g)),
    argnums=(1, 2),
)

# The operator has fast paths that np.power lacks.
_raise_to = primitive(lambda base, exponent: base**exponent)
defvjp(_raise_to, lambda _, x, n: lambda g: g * n * (x if n == 2 else _raise_to(x, n - 1)))

_sparse_product = primitive(lambda matrix, x: matrix @ x)
defvjp(_sparse_product, lambda _, matrix, x: lambda g: _sparse_product(matrix.T, g), argnums=(1,))

_length = primitive(lambda x, axis, keepdims: np.linalg.norm(x, axis=axis, keepdims=keepdims))


def _length_vjp(length: Any, x: Any, axis: Any, keepdims: bool) -> Callable[[Any], Any]:
    def pull(g: Any) -> Any:
        positive = getval(length) > 0  # at zero, there is no slope
        share = g / (length if positive is np.True_ else _select(positive, length, 1.0))
        return x * (share if axis is None or keepdims else anp.expand_dims(share, axis))

    return pull


defvjp(_length, _length_vjp)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    of_vectors = isinstance(axis, int) or (axis is None and np.ndim(getval(x)) == 1)
    if ord in (None, "fro") or (ord == 2 and of_vectors):
        return _length(x, axis, keepdims)
    if not of_vectors:
        return anp.linalg.norm(x, ord, axis)
    if ord == np.inf:
        return anp.max(anp.abs(x), axis=axis, keepdims=keepdims)
    return anp.sum(anp.abs(x) ** ord, axis=axis, keepdims=keepdims) ** (1 / ord)


def _power(base: Any, exponent: Any) -> Any:
    fixed = isinstance(exponent, int | float) and exponent != 0
    return _raise_to(base, exponent) if fixed else anp.power(base, exponent)


def _product(dense: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if hasattr(a, "tocsr"):
        return _sparse_product(a, b)
    if hasattr(b, "tocsr"):
        return anp.transpose(_sparse_product(b.T, anp.transpose(a)))
    return dense(as_array(a), as_array(b))


_inner = primitive(lambda a, b: a @ b)
defvjp(_inner, lambda _, a, b: lambda g: g * b, lambda _, a, b: lambda g: g * a)


_square_length = primitive(lambda a: a.dot(a))
defvjp(_square_length, lambda _, a: lambda g: (2 * g) * a)


def _dot(general: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if a is b and getval(a).ndim == 1:
        return _square_length(a)
    return _inner(a, b) if np.ndim(getval(a)) == np.ndim(getval(b)) == 1 else general(a, b)


@primitive
def _steps(a: Any, before: tuple[slice, ...]) -> Any:
    return a[(*before, slice(1, None))] - a[(*before, slice(-1))]


@primitive
def _unsteps(g: Any, before: tuple[slice, ...]) -> Any:
    """The transpose of `_steps`."""
    total: Any = np.empty([size + (axis == len(before)) for axis, size in enumerate(g.shape)])
    total[(*before, 0)], total[(*before, -1)] = -g[(*before, 0)], g[(*before, -1)]
    np.subtract(g[(*before, slice(-1))], g[(*before, slice(1, None))], out=total[(*before, slice(1, -1))])
    return total


defvjp(_steps, lambda _, a, before: lambda g: _unsteps(g, before))
defvjp(_unsteps, lambda _, g, before: lambda a: _steps(a, before))

# The derivative of a whole sum is one number, seen through a view, where autograd would fill an array.
_total = primitive(lambda a: a.sum())
_everywhere = primitive(lambda g, shape: np.broadcast_to(g, shape))
defvjp(_total, lambda _, a: lambda g: _everywhere(g, a.shape))
defvjp(_everywhere, lambda _, g, shape: _total)


def _sum(a: Any, *args: Any, **options: Any) -> Any:
    return anp.sum(a, *args, **options) if args or options or not anp.ndim(a) else _total(a)


def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    before = (slice(None),) * (axis % anp.ndim(a))
    if prepend is not None or append is not None:
        edge = np.zeros(np.shape(getval(a)[(*before, slice(1))]))
        ends = [[] if end is None else [end if anp.ndim(end) else end + edge] for end in (prepend, append)]
        a = anp.concatenate([*ends[0], a, *ends[1]], axis)
    for _ in range(n):
        a = _steps(a, before)
    return a


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if low is None else _select(getval(a) < getval(low), low, a)
    return a if high is None else _select(getval(a) > getval(high), high, a)


def _polyval(coefficients: Any, x: Any) -> Any:
    total = 0 * as_array(x)
    for i in range(len(coefficients)):
        total = total * x + coefficients[i]
    return total


def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    return anp.mean(a, axis) if weights is None else anp.sum(a * weights, axis) / anp.sum(weights, axis)


def _prod(a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    if np.all(getval(a)):  # autograd divides by each factor
        return anp.prod(a, axis=axis, keepdims=keepdims)
    rows = anp.ravel(a) if axis is None else anp.moveaxis(a, axis, 0)
    while (count := len(rows)) > 1:
        half = count // 2
        rows = anp.concatenate([rows[:half] * rows[half : 2 * half], rows[2 * half :]])
    return anp.reshape(rows, np.shape(np.prod(getval(a), axis=axis, keepdims=keepdims)))


def log_sum_exp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    top = np.max(getval(a := as_array(a)), axis=axis, keepdims=True)
    terms = anp.exp(a - top)
    total = anp.log(anp.sum(terms if b is None else b * terms, axis=axis, keepdims=keepdims))
    return total + top.reshape(anp.shape(total))


def log_softmax(x: Any, axis: Any = None) -> Any:
    return x - log_sum_exp(x, axis, keepdims=True)


def softmax(x: Any, axis: Any = None) -> Any:
    return anp.exp(log_softmax(x, axis))


_BY_NAME: dict[str, Callable[..., Any]] = {
    "average": _average,
    "clip": _clip,
    "copy": lambda a, *_, **__: a,
    "diff": _diff,
    "dot": partial(_product, partial(_dot, anp.dot)),
    "flip": lambda m, axis=None: take(
        m, tuple(slice(None, None, -1 if axis in (None, k, k - m.ndim) else 1) for k in range(m.ndim))
    ),
    "float_power": _power,
    "log_expit": lambda x: -anp.logaddexp(0.0, -x),
    "matmul": partial(_product, partial(_dot, anp.matmul)),
    "ndtr": lambda x: import_module("autograd.scipy.special").erfc(-x / np.sqrt(2)) / 2,
    "norm": _norm,
    "polyval": _polyval,
    "positive": lambda x: x,
    "power": _power,
    "prod": _prod,
    "sum": _sum,
    "take": lambda a, indices, axis=None: (
        take(anp.ravel(a), indices) if axis is None else take(a, (slice(None),) * (axis % a.ndim) + (indices,))
    ),
    "vdot": lambda a, b: _inner(anp.ravel(a), anp.ravel(b)),
    "vecdot": lambda a, b, axis=-1: anp.sum(a * b, axis=axis),
    "where": lambda condition, a, b: _select(getval(condition), a, b),
    "xlogy": lambda x, y: x * anp.log(_select(getval(x) == 0, 1.0, y)),
}
_REDUCTIONS = {"add": anp.sum, "multiply": _prod, "maximum": anp.max, "minimum": anp.min, "logaddexp": log_sum_exp}
_JOINS = {"concatenate", "stack", "hstack", "vstack", "column_stack", "append"}
_AS_GIVEN = _JOINS | {"einsum", "reshape", "transpose", "tile", "roll"}  # a list given to them stays a list


@cache
def for_ufunc(ufunc: np.ufunc, method: str) -> Callable[..., Any]:
    name = ufunc.__name__
    if method == "reduce":
        return lambda a, axis=0, **options: _REDUCTIONS[name](a, axis=axis, **options)
    if method == "outer":
        return lambda a, b: for_ufunc(ufunc, "__call__")(anp.reshape(a, anp.shape(a) + (1,) * anp.ndim(b)), b)
    if method != "__call__":
        raise TypeError(f"{name}.{method} cannot be traced.")
    if name not in _BY_NAME and ufunc not in trace_primitives_map:
        import_module("autograd.scipy.special")  # registers SciPy's ufuncs
    rule = _BY_NAME.get(name) or trace_primitives_map[ufunc]
    return lambda *inputs: rule(*map(_operand, inputs))


def _operand(item: Any) -> Any:
    """Lists become arrays, and so do pandas' columns, which would otherwise take over the operation."""
    if isbox(item):
        return item
    return item.to_numpy() if hasattr(item, "to_numpy") else as_array(item)


@cache
def for_function(function: Callable[..., Any]) -> Callable[..., Any]:
    name = function.__name__
    home = import_module(f"autograd.{function.__module__}")
    rule = _BY_NAME.get(name) or getattr(home, name)
    if name in _AS_GIVEN:
        return rule
    return lambda first, *rest, **options: rule(as_array(first), *rest, **options)
