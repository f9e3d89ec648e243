"""Rules for what runs along an axis: sums, moments, norms and differences."""

from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive
from autograd.tracer import getval

from thalweg.functions.derivatives.rules.basic import Rule, along, as_array, is_complex, require, select, shape_of, take

# The derivative of a whole sum is one number, seen through a view, where autograd would fill an array.
_total = primitive(lambda a: a.sum())
_everywhere = primitive(lambda g, shape: np.broadcast_to(g, shape))
defvjp(_total, lambda _, a: lambda g: _everywhere(g, a.shape))
defvjp(_everywhere, lambda _, g, shape: _total)


def _sum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = None) -> Any:
    require(dtype is None or getval(a).dtype == dtype)
    a = a if where is None else select(where, a, 0.0)
    return _total(a) if axis is None and not keepdims and a.ndim else anp.sum(a, axis=axis, keepdims=keepdims)


def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = None) -> Any:
    total = _sum(a, axis, dtype, keepdims=keepdims, where=where)
    if where is None:
        return total / (a.size // total.size)
    return total / np.sum(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)


def _ignoring_nan(rule: Rule) -> Rule:
    return lambda a, axis=None, *, keepdims=False: rule(a, axis, keepdims=keepdims, where=~np.isnan(getval(a)))


def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    a = as_array(a)
    if weights is None:
        return _mean(a, axis)
    weights = as_array(weights)
    if shape_of(weights) != shape_of(a):  # one weight for each place on the axis
        require(shape_of(weights) == (shape_of(a)[axis],))
        weights = anp.reshape(weights, (-1,) + (1,) * (a.ndim - 1 - axis % a.ndim)) * np.ones(shape_of(a))
    return anp.sum(a * weights, axis=axis) / anp.sum(weights, axis=axis)


def _magnitudes(a: Any) -> Any:
    return anp.abs(a) if is_complex(a) else a


def _var(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False, correction: Any = None) -> Any:
    total = _sum(_magnitudes(a - _mean(a, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    return total / _degrees(a, total, ddof, correction)


def _std(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False, correction: Any = None) -> Any:
    length = _length(_magnitudes(a - _mean(a, axis, keepdims=True)), axis, keepdims)
    return length / _degrees(a, length, ddof, correction) ** 0.5


def _degrees(a: Any, reduced: Any, ddof: float, correction: Any) -> float:
    degrees = a.size // reduced.size - (ddof if correction is None else correction)
    require(degrees > 0)
    return degrees


def _prod(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if np.all(getval(a)):  # autograd divides by each factor
        return anp.prod(a, axis=axis, keepdims=keepdims)
    rows = anp.ravel(a) if axis is None else anp.moveaxis(a, axis, 0)
    while (count := len(rows)) > 1:
        half = count // 2
        rows = anp.concatenate([rows[:half] * rows[half : 2 * half], rows[2 * half :]])
    return anp.reshape(rows, np.shape(np.prod(getval(a), axis=axis, keepdims=keepdims)))


def _max(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return anp.max(a, axis=axis, keepdims=keepdims)


def _min(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return anp.min(a, axis=axis, keepdims=keepdims)


def log_sum_exp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    a = as_array(a)
    require(not is_complex(a))
    if b is not None:
        b = as_array(b)
        a = a + np.zeros(shape_of(b))
    top = np.max(getval(a), axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    terms = anp.exp(a - top)
    total = anp.log(anp.sum(terms if b is None else b * terms, axis=axis, keepdims=keepdims))
    return total + top.reshape(anp.shape(total))


def log_softmax(x: Any, axis: Any = None) -> Any:
    return as_array(x) - log_sum_exp(x, axis, keepdims=True)


def softmax(x: Any, axis: Any = None) -> Any:
    return anp.exp(log_softmax(x, axis))


@primitive
def _length(x: Any, axis: Any, keepdims: bool) -> Any:
    if axis is None:
        return np.linalg.norm(x, None, None, keepdims)
    return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))


def _length_vjp(length: Any, x: Any, axis: Any, keepdims: bool) -> Rule:
    def pull(g: Any) -> Any:
        positive = getval(length) > 0  # at zero, there is no slope
        share = g / (length if positive is np.True_ else select(positive, length, 1.0))
        return x * (share if axis is None or keepdims else anp.expand_dims(share, axis))

    return pull


defvjp(_length, _length_vjp)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    of_vectors = isinstance(axis, int) or (axis is None and x.ndim == 1)
    if ord is None or ord == (2 if of_vectors else "fro"):
        return _length(_magnitudes(x), axis, keepdims)
    if not of_vectors:
        require(ord in ("nuc", 2) and x.ndim == 2 and not (keepdims or is_complex(x)))
        return (_sum if ord == "nuc" else _max)(anp.linalg.svd(x, compute_uv=False))
    if np.isinf(ord):
        return (_max if ord > 0 else _min)(anp.abs(x), axis, keepdims=keepdims)
    return _sum(anp.abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


_running = primitive(lambda a, axis: np.cumsum(a, axis))
_running_back = primitive(lambda g, axis: np.flip(np.cumsum(np.flip(g, axis), axis), axis))
defvjp(_running, lambda _, a, axis: lambda g: _running_back(g, axis))
defvjp(_running_back, lambda _, g, axis: lambda a: _running(a, axis))


def _cumsum(a: Any, axis: Any = None) -> Any:
    return _running(anp.ravel(a), 0) if axis is None else _running(a, axis)


@primitive
def _steps(a: Any, before: tuple[slice, ...]) -> Any:
    return a[(*before, slice(1, None))] - a[(*before, slice(-1))]


@primitive
def _unsteps(g: Any, before: tuple[slice, ...]) -> Any:
    """The transpose of `_steps`."""
    total: Any = np.empty([size + (axis == len(before)) for axis, size in enumerate(g.shape)], g.dtype)
    total[(*before, 0)] = -g[(*before, 0)]
    total[(*before, -1)] = g[(*before, -1)]
    np.subtract(g[(*before, slice(-1))], g[(*before, slice(1, None))], out=total[(*before, slice(1, -1))])
    return total


defvjp(_steps, lambda _, a, before: lambda g: _unsteps(g, before))
defvjp(_unsteps, lambda _, g, before: lambda a: _steps(a, before))


def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = as_array(a)
    before = along(axis, a.ndim)
    if n and (prepend is not None or append is not None):
        edge = np.zeros(np.shape(getval(a)[(*before, slice(1))]))
        ends = map(as_array, (prepend, append))
        first, last = ([] if end is None else [end if anp.ndim(end) else end + edge] for end in ends)
        a = anp.concatenate([*first, a, *last], axis)
    require(0 <= n < a.shape[axis])
    for _ in range(n):
        a = _steps(a, before)
    return a


def _gradient(f: Any, spacing: Any = 1.0, /, *, axis: Any = None) -> Any:
    require(not shape_of(as_array(spacing)))
    axes = range(f.ndim) if axis is None else np.atleast_1d(axis)
    slopes = [_central(f, int(each)) / spacing for each in axes]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _central(f: Any, axis: int) -> Any:
    """Central differences along an axis, and one-sided ones at its ends."""
    steps = _diff(f, axis=axis)
    parts = (slice(1), slice(-1), slice(1, None), slice(-1, None))
    first, left, right, last = (take(steps, (*along(axis, f.ndim), part)) for part in parts)
    return anp.concatenate([first, (left + right) / 2, last], axis)


OF_UFUNCS: dict[Any, Rule] = {
    np.add: _sum,
    np.multiply: _prod,
    np.maximum: _max,
    np.minimum: _min,
    np.logaddexp: lambda a, axis, *, keepdims=False: log_sum_exp(a, axis, keepdims=keepdims),
}
RULES: dict[Any, Rule] = {
    np.amax: _max,
    np.amin: _min,
    np.average: _average,
    np.cumsum: _cumsum,
    np.diff: _diff,
    np.gradient: _gradient,
    np.linalg.norm: _norm,
    np.max: _max,
    np.mean: _mean,
    np.min: _min,
    np.nanmean: _ignoring_nan(_mean),
    np.nansum: _ignoring_nan(_sum),
    np.prod: _prod,
    np.std: _std,
    np.sum: _sum,
    np.var: _var,
}
