"""An array that hands every NumPy call on it to a rule, through NumPy's own dispatch."""

import math
import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from autograd.tracer import isbox

from thalweg.functions.derivatives.rules import algebra, by_function, by_method, by_ufunc, columns
from thalweg.functions.derivatives.rules.basic import Rule, take, write
from thalweg.functions.derivatives.tape import Recorded, Tape, same, untraced

BLANKS = (np.zeros_like, np.ones_like, np.empty_like, np.full_like)  # made to be written to, so they are traced too
# The methods of an array that take the same arguments as NumPy's function of that name.
METHODS = (
    *("all", "any", "argmax", "argmin", "argsort", "astype", "clip", "conj", "conjugate", "copy", "cumsum", "diagonal"),
    *("dot", "max", "mean", "min", "nonzero", "prod", "ravel", "repeat", "round", "searchsorted", "squeeze", "std"),
    *("sum", "swapaxes", "take", "trace", "var"),
)


def _is_sparse(item: Any) -> bool:
    return (sparse := sys.modules.get("scipy.sparse")) is not None and sparse.issparse(item)


def _operator(function: Rule, ufunc: np.ufunc, reflected: bool = False) -> Rule:
    """An operand with no rule gets the operator, and not the ufunc: to `np.matrix` they differ."""
    rules = partial(by_ufunc, ufunc, False), partial(by_ufunc, ufunc, True)

    def method(self: "Traced", *other: Any) -> Any:
        operands = (*other, self) if reflected else (self, *other)
        return self.tape.call(function, rules[self.tape.guard], operands)

    return method


def _operators(function: Rule, ufunc: np.ufunc, in_place: Rule) -> tuple[Rule, Rule, Rule]:
    forward = _operator(function, ufunc)

    def update(self: "Traced", other: Any) -> Any:
        if not isinstance(self.value, np.ndarray):
            return forward(self, other)  # a number is replaced, not changed
        if self.tape.recording:
            return self.overwritten(forward(self, other))
        untraced(in_place, self, other)
        return self

    return forward, _operator(function, ufunc, reflected=True), update


def _of_value(function: Callable[..., Any]) -> Rule:
    """A method whose answer has no slope."""
    return lambda self, *args: function(self.value, *args)


def _cutting(function: Callable[..., Any]) -> Rule:
    """A method whose answer carries the value out of the trace."""
    return lambda self, *args: untraced(function, self, *args)


class Traced(Recorded):
    """What f receives in place of x. Writing to it swaps its box, as autograd's own cannot be changed."""

    __slots__ = ()
    __pandas_priority__ = 5000  # so that a column hands its operators over

    shape = property(lambda self: self.value.shape)
    ndim = property(lambda self: self.value.ndim)
    size = property(lambda self: self.value.size)
    dtype = property(lambda self: self.value.dtype)
    T = property(np.transpose)
    real = property(np.real)
    imag = property(np.imag)

    __add__, __radd__, __iadd__ = _operators(operator.add, np.add, operator.iadd)
    __sub__, __rsub__, __isub__ = _operators(operator.sub, np.subtract, operator.isub)
    __mul__, __rmul__, __imul__ = _operators(operator.mul, np.multiply, operator.imul)
    __truediv__, __rtruediv__, __itruediv__ = _operators(operator.truediv, np.divide, operator.itruediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(operator.floordiv, np.floor_divide, operator.ifloordiv)
    __mod__, __rmod__, __imod__ = _operators(operator.mod, np.remainder, operator.imod)
    __pow__, __rpow__, __ipow__ = _operators(operator.pow, np.power, operator.ipow)
    _times, _rtimes, __imatmul__ = _operators(operator.matmul, np.matmul, operator.imatmul)
    __neg__ = _operator(operator.neg, np.negative)
    __pos__ = _operator(operator.pos, np.positive)
    __abs__ = _operator(operator.abs, np.absolute)
    __lt__ = _operator(operator.lt, np.less)
    __le__ = _operator(operator.le, np.less_equal)
    __gt__ = _operator(operator.gt, np.greater)
    __ge__ = _operator(operator.ge, np.greater_equal)
    __eq__ = _operator(operator.eq, np.equal)
    __ne__ = _operator(operator.ne, np.not_equal)

    __len__ = _of_value(len)
    __bool__ = _of_value(bool)
    __int__ = _of_value(int)
    __floor__ = _of_value(math.floor)
    __ceil__ = _of_value(math.ceil)
    __format__ = _of_value(format)
    __repr__ = _of_value(repr)
    __str__ = _of_value(str)
    __float__ = _cutting(float)
    __complex__ = _cutting(complex)
    __round__ = _cutting(round)
    __divmod__ = _cutting(divmod)
    __hash__ = _cutting(hash)

    def __matmul__(self, other: Any) -> Any:
        return (other.T @ self.T).T if _is_sparse(other) else self._times(other)

    def __rmatmul__(self, other: Any) -> Any:
        if _is_sparse(other):
            return self.tape.call(other.__matmul__, partial(algebra.sparse_product, other), (self,))
        return self._rtimes(other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        tape = self.tape
        if method != "__call__":
            return tape.call(getattr(ufunc, method), partial(by_method, ufunc, method, tape.guard), inputs, options)
        target = options["out"][0] if options.keys() == {"out"} and ufunc.nout == 1 else None
        if type(target) is Traced:
            return target.overwritten(ufunc(*inputs))
        if type(target) is np.ndarray and target is inputs[0] and target.dtype == float:
            # As in `total += x`, where Python then binds the name to the answer.
            answer = ufunc(target.copy(), *inputs[1:])
            target[...] = answer.value if type(answer) is Traced else answer
            return answer if type(answer) is Traced else target
        return tape.call(ufunc, partial(by_ufunc, ufunc, tape.guard), inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        answer = self.tape.call(function, partial(by_function, function, self.tape.guard), args, options)
        return blank(answer, self.tape) if function in BLANKS else answer

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        # SciPy's sparse matrices defer to __rmatmul__ only for what NumPy cannot read as numbers.
        if self.tape.recording and sys._getframe(1).f_code.co_name == "_matmul_dispatch":
            return np.array(object())
        return untraced(np.array, self, dtype=dtype, copy=copy)

    def __getitem__(self, index: Any) -> Any:
        part = self.tape.call(operator.getitem, take, (self, index))
        return part if isbox(self.box) else blank(part, self.tape)

    def __setitem__(self, index: Any, values: Any) -> None:
        changed = self.tape.call(operator.setitem, write, (self, index, values))
        if changed is not None:
            self.box = self.tape.unwrap(changed)
            self.tape.wrote = True

    def overwritten(self, values: Any) -> "Traced":
        alike = type(values) is Traced and (values.shape, values.dtype) == (self.shape, self.dtype)
        if alike and values.tape is self.tape and self.column is None:
            self.box = values.box
            self.tape.wrote = True
        else:
            self[...] = values
        return self

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __copy__(self) -> Any:
        return np.copy(self) if self.ndim else +self

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return untraced(same, self).__reduce_ex__(protocol)

    def __getattr__(self, name: str) -> Any:
        if self.column is not None:
            if name in columns.METHODS:
                return partial(getattr(np, name), self, **columns.METHODS[name])
            if name in ("values", "to_numpy"):
                entries = Traced(self.box, self.tape)
                return entries if name == "values" else lambda: entries
        elif name in METHODS:
            return partial(getattr(np, name), self)
        if name.startswith("_"):
            raise AttributeError(name)
        return untraced(operator.attrgetter(name), self)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: Any = "C") -> Any:
        return np.copy(np.ravel(self, order))

    def item(self, *index: Any) -> Any:
        if len(index) > 1:
            return self[index]
        if isinstance(self.value, np.generic):
            return self
        return np.ravel(self)[index] if index else np.reshape(self, ())[()]

    def tolist(self) -> Any:
        return [part.tolist() for part in self] if self.ndim else self.item()


def blank(array: Any, tape: Tape) -> Any:
    """A new array, made ready to be filled with traced values."""
    return Traced(array, tape) if tape.recording and type(array) is np.ndarray and array.dtype.kind in "fc" else array
