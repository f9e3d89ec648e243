"""Rules for `numpy.fft`, all from the complex transform along one axis, whose matrix is its own transpose."""

from functools import partial
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive
from autograd.numpy.numpy_vjps import match_complex

from thalweg.functions.derivatives.rules.basic import Rule, along, is_complex, require, take

_transform = primitive(lambda a, function, axis, norm: function(a, axis=axis, norm=norm))
defvjp(_transform, lambda _, a, *how: lambda g: match_complex(a, _transform(g, *how)))


def _resized(a: Any, n: int | None, axis: int) -> Any:
    """Cut, or padded with zeros, to the length n."""
    if n is None or n == a.shape[axis]:
        return a
    require(n > 0)
    if n < a.shape[axis]:
        return take(a, (*along(axis, a.ndim), slice(n)))
    shape = list(a.shape)
    shape[axis] = n - shape[axis]
    return anp.concatenate([a, np.zeros(shape)], axis)


def _fft(a: Any, n: int | None = None, axis: int = -1, norm: Any = None) -> Any:
    return _transform(_resized(a, n, axis), np.fft.fft, axis, norm)


def _ifft(a: Any, n: int | None = None, axis: int = -1, norm: Any = None) -> Any:
    return _transform(_resized(a, n, axis), np.fft.ifft, axis, norm)


def _rfft(a: Any, n: int | None = None, axis: int = -1, norm: Any = None) -> Any:
    require(not is_complex(a))
    whole = _fft(a, n, axis, norm)
    return _resized(whole, whole.shape[axis] // 2 + 1, axis)


def _irfft(a: Any, n: int | None = None, axis: int = -1, norm: Any = None) -> Any:
    n = 2 * (a.shape[axis] - 1) if n is None else n
    frequencies = np.arange(n // 2 + 1)
    copies = np.where((frequencies == 0) | (2 * frequencies == n), 1.0, 2.0)  # the others have a mirror image
    half = _resized(a, len(copies), axis) * copies.reshape((-1,) + (1,) * (a.ndim - 1 - axis % a.ndim))
    return anp.real(_ifft(half, n, axis, norm))


def _over_axes(last: Rule, others: Rule, a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    require(s is None or axes is not None)
    axes = range(a.ndim) if axes is None else axes
    lengths = [None] * len(axes) if s is None else s
    steps = list(zip([others] * (len(axes) - 1) + [last], lengths, axes, strict=True))
    for rule, n, axis in steps if last is _irfft else reversed(steps):
        a = rule(a, n, axis, norm)
    return a


def _over_two(last: Rule, others: Rule, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _over_axes(last, others, a, s, axes, norm)


RULES: dict[Any, Rule] = {
    np.fft.fft: _fft,
    np.fft.fft2: partial(_over_two, _fft, _fft),
    np.fft.fftn: partial(_over_axes, _fft, _fft),
    np.fft.ifft: _ifft,
    np.fft.ifft2: partial(_over_two, _ifft, _ifft),
    np.fft.ifftn: partial(_over_axes, _ifft, _ifft),
    np.fft.irfft: _irfft,
    np.fft.irfft2: partial(_over_two, _irfft, _ifft),
    np.fft.irfftn: partial(_over_axes, _irfft, _ifft),
    np.fft.rfft: _rfft,
    np.fft.rfft2: partial(_over_two, _rfft, _fft),
    np.fft.rfftn: partial(_over_axes, _rfft, _fft),
}
