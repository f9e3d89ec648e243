"""An array that hands every NumPy call on it to autograd, through NumPy's own dispatch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from autograd.tracer import getval, isbox
from numpy.lib.mixins import NDArrayOperatorsMixin

from thalweg.problems.derivatives import rules


def unwrap(item: Any) -> Any:
    """What autograd works on: its own boxes, in place of traced arrays."""
    if type(item) is Traced:
        return item.box
    if type(item) in (list, tuple):
        return type(item)(map(unwrap, item))
    return np.asarray(item) if isinstance(item, np.ndarray) else item  # it knows no subclasses


def wrap(item: Any) -> Any:
    if not isbox(item):
        return [wrap(part) for part in item] if type(item) is list else item
    if isinstance(plain := getval(item), tuple | list):  # several results, as of slogdet or split
        parts = [wrap(item[i]) for i in range(len(plain))]
        return type(plain)(*parts) if hasattr(plain, "_fields") else parts
    return Traced(item)


def call(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """One of autograd's functions, on traced arrays."""
    options = options and {name: unwrap(value) for name, value in options.items()}
    return wrap(function(*map(unwrap, args), **options))


class Traced(NDArrayOperatorsMixin):
    """What f receives in place of x. Writing to it swaps its box, as autograd's own cannot be changed."""

    __slots__ = ("box",)
    writes = 0  # so far, to any traced array: unlike NumPy's, its views do not see them
    __pandas_priority__ = 5000  # so that a column hands its operators over

    def __init__(self, box: Any) -> None:
        self.box = box

    shape = property(lambda self: np.shape(getval(self.box)))
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: np.size(getval(self.box)))
    dtype = property(lambda self: np.result_type(getval(self.box)))
    T = property(np.transpose)
    real = property(np.real)
    imag = property(np.imag)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        answer = call(rules.for_ufunc(ufunc, method), *inputs, **options)
        if out is None:
            return answer
        if out[0] is not inputs[0]:
            raise TypeError("Only an update in place, such as +=, can be traced.")
        if type(out[0]) is not Traced or not out[0].ndim:
            return answer  # Python binds the name to this
        out[0].box = unwrap(answer)
        Traced.writes += 1
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        answer = call(rules.for_function(function), *args, **options)
        return Traced(answer) if function in rules.BLANKS and answer.dtype == float else answer

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if not isbox(self.box):
            return np.array(self.box, dtype=dtype, copy=copy)
        if dtype not in (None, object):
            raise TypeError("A traced array cannot become a plain one.")
        # One inert object: SciPy's sparse matrices then defer to __rmatmul__, and whatever else would have
        # gone on element by element, thousands of times slower, fails at once.
        return np.array(object())

    def __getitem__(self, index: Any) -> Any:
        return Traced(rules.take(self.box, unwrap(index)))

    def __setitem__(self, index: Any, values: Any) -> None:
        self.box = rules.assign(self.box, rules.as_array(unwrap(values)), unwrap(index))
        Traced.writes += 1

    def __len__(self) -> int:
        return len(getval(self.box))

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(getval(self.box))

    def __format__(self, spec: str) -> str:
        return format(getval(self.box), spec)

    def __repr__(self) -> str:
        return repr(getval(self.box))

    def __getattr__(self, name: str) -> Any:
        """Methods such as `sum` are NumPy's functions."""
        if name.startswith("_") or name in ("sort", "partition", "put", "resize") or not hasattr(np, name):
            raise AttributeError(name)
        return partial(getattr(np, name), self)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: Any = "C") -> Any:
        return np.ravel(self, order)

    def item(self) -> Any:
        return np.reshape(self, ())

    def tolist(self) -> Any:
        return [part.tolist() for part in self] if self.ndim else self
