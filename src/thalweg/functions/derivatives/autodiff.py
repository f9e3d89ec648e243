"""Reverse-mode derivatives of plain NumPy code, by autograd."""

import gc
from collections.abc import Callable
from math import isfinite
from typing import Any
from weakref import ref

import numpy as np
from autograd.tracer import getval, isbox

from thalweg.core.arrays import Array, all_finite, dot
from thalweg.functions.derivatives.base import scalar
from thalweg.functions.derivatives.derived import Derived
from thalweg.functions.derivatives.rebinding import call_rebound
from thalweg.functions.derivatives.rules.basic import INNER, OUTER, NoRule, copy, record, require
from thalweg.functions.derivatives.stored import NEAR, RECENT, release
from thalweg.functions.derivatives.tape import Recorded, Tape
from thalweg.functions.derivatives.traced import Traced

ONE = np.float64(1)
GUARDED_CALLS = 8  # that follow one which needed the guarded rules, before the quick ones are tried again
SAME_VALUE = 1e4  # roundings; a write that the trace has lost changes f by far more


def _writable(gradient: Any) -> np.ndarray:
    array = np.asarray(gradient.real, float)
    return array if array.flags.writeable else array.copy()  # that of a sum is a view of one number


def _plain(item: Any) -> Any:
    return item.value if type(item) is Traced and item.tape.closed else item


class Autograd(Derived):
    """Traces f through NumPy's dispatch alone if that will do, and otherwise with its names rebound."""

    source = "autograd"
    _rebinds = False
    _guarded = 0  # the calls left that go straight to the guarded rules
    _litters = False  # whether what f seemed to keep has been only garbage, in cycles
    _searches_all = True  # for what f has stored, until such a search fails
    _graph: tuple[Array, Callable[[Array], Array] | None] | None = None

    def _trace(self, x: Array, args: tuple[Any, ...]) -> tuple[float, Array]:
        if self._guarded:
            self._guarded -= 1
            return self._first_order(x, args, guard=True)
        value, gradient = self._first_order(x, args, guard=False)
        if isfinite(value) and not all_finite(gradient):
            self._guarded = GUARDED_CALLS
            return self._first_order(x, args, guard=True)
        return value, gradient

    def _first_order(self, x: Array, args: tuple[Any, ...], guard: bool) -> tuple[float, Array]:
        tape = Tape(Traced, guard)
        try:
            value, gradient = self._reverse(np.asarray(x), args, tape)
        except NoRule:
            if self._rebinds or tape.raised:
                raise
            self._rebinds = True
            return self._first_order(x, args, guard)
        value = scalar(value)
        gradient = _writable(gradient).reshape(x.shape)
        if tape.wrote:  # the trace loses a write that reaches an array through a view
            plain = self.value(x, *args)
            require(not abs(plain - value) > SAME_VALUE * self.precision * (abs(plain) + dot(abs(gradient), abs(x))))
        return value, gradient

    def _trace_product(self, x: Array, v: Array) -> Array:
        if self._graph is None or self._graph[0] is not x:
            self._graph = x, None  # if recording fails, it is not tried again at this x
            self._graph = x, record(lambda box: self._reverse(box, (), Tape(Traced))[1], x, OUTER)[1]
        pull = self._graph[1]
        if pull is None:
            raise NoRule
        product = _writable(pull(v)).reshape(v.shape)
        if not all_finite(product):
            self._graph = x, None
        return product

    def _reverse(self, x: Any, args: tuple[Any, ...], tape: Tape) -> tuple[Any, Any]:
        try:
            value, pull = record(lambda box: self._forward(Traced(copy(box), tape), args), x, INNER)
        finally:
            if kept := tape.close():
                self._release(kept, args)
        if tape.cut is not None:
            raise NoRule(tape.cut)
        plain = getval(value)
        return value, pull(ONE if isinstance(plain, float) else np.ones(np.shape(plain)))

    def _forward(self, x: Traced, args: tuple[Any, ...]) -> Any:
        """The box of f's value. An error is not passed on, as its traceback would hold on to f's variables."""
        try:
            box = x.tape.unwrap(call_rebound(self.f, x, *args) if self._rebinds else self.f(x, *args))
        except Exception as error:
            x.tape.raised = x.tape.recording
            x.tape.stop(type(error).__name__)
            return None
        self._connected = isbox(box)
        return box

    def _release(self, kept: list[ref[Recorded]], args: tuple[Any, ...]) -> None:
        def done() -> bool:
            while kept and kept[-1]() is None:
                kept.pop()
            return not kept

        if self._litters:
            gc.collect(0)
        if not done():
            release((self.f, args), _plain, done, RECENT + len(kept), NEAR)
        if done() or not self._searches_all:
            return
        gc.collect(1)
        self._litters = done()
        if not done():
            release((self.f, args), _plain, done)
            self._searches_all = done()
