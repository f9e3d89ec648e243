"""The record of one traced call of f.

A call that no rule knows never fails and is never guessed at. It runs on the plain values, so f does all that
it would have done, and the tape notes that its graph is cut and yields no gradient.
"""

from contextlib import suppress
from typing import Any
from weakref import ref

import numpy as np
from autograd.tracer import getval, isbox

from thalweg.functions.derivatives.rules import columns
from thalweg.functions.derivatives.rules.basic import Rule, require

PLAIN = (int, float, complex, np.number, np.bool_, str, slice, range, type, np.dtype, type(None), type(...))
NO_OPTIONS: dict[str, Any] = {}


class View(np.ndarray):
    """The base of our own views of the user's arrays, which behave as the arrays do."""


class Recorded:
    """A value on a tape: autograd's box, and the pandas column that it stands for, if any."""

    __slots__ = ("__weakref__", "box", "column", "tape")

    def __init__(self, box: Any, tape: "Tape", column: Any = None) -> None:
        self.box = box
        self.tape = tape
        self.column = column
        tape.made.append(ref(self))

    @property
    def value(self) -> Any:
        """What f would have had here, untraced."""
        return getval(self.box) if self.column is None else self.column


class Tape:
    def __init__(self, kind: type[Recorded], guard: bool = False) -> None:
        self.kind = kind  # of the values that f receives
        self.guard = guard  # whether to use the rules in `guarded`
        self.recording = True
        self.cut: str | None = None  # the call that ended the recording early
        self.raised = False  # whether that was an error in f
        self.closed = False  # whether f has returned
        self.wrote = False  # whether f wrote to an array: unlike NumPy's, a traced one's views do not see that
        self.made: list[ref[Recorded]] = []

    def call(self, function: Rule, rule: Rule, args: Any, options: dict[str, Any] = NO_OPTIONS) -> Any:
        """function(*args, **options), by its rule if that knows these arguments."""
        if self.recording:
            try:
                return self._wrap(self._apply(rule, args, options))
            except Exception:  # if the error is f's own, it is raised again below
                with suppress(Exception):
                    return self._call_on_columns(function, rule, args, options)
        return untraced(function, *args, **options)

    def _apply(self, rule: Rule, args: Any, options: dict[str, Any]) -> Any:
        known = options and {name: self.unwrap(value) for name, value in options.items()}
        return rule(*map(self.unwrap, args), **known)

    def _call_on_columns(self, function: Rule, rule: Rule, args: Any, options: dict[str, Any]) -> Any:
        """pandas gives the answer, and the rule its graph, if the two agree."""
        values = _values(list(args), [])
        columns.require_positional(function, values)
        box = self._apply(rule, map(self._unlabelled, args), options)
        answer = function(*values, **options)
        columns.require_same(getval(box), answer)
        return self.kind(box, self, answer if columns.is_column(answer) else None) if isbox(box) else answer

    def _unlabelled(self, item: Any) -> Any:
        if columns.is_column(item):
            require(isinstance(item.dtype, np.dtype))
            return item.to_numpy()
        return self.kind(item.box, item.tape) if type(item) is self.kind else item

    def unwrap(self, item: Any) -> Any:
        """What the rules work on. Other kinds of array, such as masked ones, have their own arithmetic."""
        kind = type(item)
        if kind is self.kind:
            require(item.column is None)
            return item.box if item.tape is self else untraced(same, item)
        if kind is list or kind is tuple:
            return kind(map(self.unwrap, item))
        if isinstance(item, PLAIN):
            return item
        require((kind is np.ndarray or isinstance(item, View | np.memmap)) and item.dtype.kind in "biufc")
        return np.asarray(item)

    def _wrap(self, item: Any) -> Any:
        if not isbox(item):
            return type(item)(map(self._wrap, item)) if type(item) in (list, tuple) else item
        if isinstance(value := getval(item), tuple):  # several results, as of slogdet
            return type(value)(*(self._wrap(item[i]) for i in range(len(value))))
        return self.kind(item, self)

    def stop(self, cause: str) -> None:
        self.recording = False
        self.cut = self.cut or cause

    def close(self) -> list[ref[Recorded]]:
        """Drop the graph from the values that f has kept, and return those."""
        self.recording = False
        self.closed = True
        kept = [each for each in self.made if each() is not None]
        self.made = []
        for each in kept:
            if (array := each()) is not None:
                array.box = getval(array.box).copy()
        return kept


def same(item: Any) -> Any:
    return item


def untraced(function: Rule, *args: Any, **options: Any) -> Any:
    """The function of the plain values. It cuts their tapes, unless it raises."""
    tapes: list[Tape] = []
    answer = function(*_values(args, tapes), **{name: _values(value, tapes) for name, value in options.items()})
    for tape in tapes:
        tape.stop(getattr(function, "__name__", repr(function)))
    return answer


def _values(item: Any, tapes: list[Tape]) -> Any:
    if type(item) in (list, tuple):
        return type(item)(_values(part, tapes) for part in item)
    if not isinstance(item, Recorded):
        return item
    if isbox(item.box):
        tapes.append(item.tape)
    return item.value
