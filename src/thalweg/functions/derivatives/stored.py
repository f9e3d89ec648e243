"""What f stores while it is traced, such as a list of its losses, is swapped for plain numbers afterwards.

No stand-in would do: JSON takes only a real float, and a stand-in that was one would slip out of the trace unseen.
Whatever f has written to can be reached from f, so the search starts there.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from math import inf
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

LIBRARIES = frozenset(
    {*sys.stdlib_module_names, "numpy", "scipy", "autograd", "pandas", "sklearn", "torch", "jax", "jaxlib"}
)
RECENT = 8  # the entries at the end of a list or dict, where a log grows, that a quick search reads
NEAR = 1000  # the objects that it reads: one library that f names may lead to millions
ATOMS = frozenset({int, float, complex, bool, str, bytes, type(None), np.float64, np.ndarray})

Plain = Callable[[Any], Any]  # the plain form of a traced object, and any other object itself
Slot = tuple[Any, Callable[[Any], Any] | None]  # an object that another holds, and how to replace it there


def is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in LIBRARIES


def release(
    roots: Iterable[Any], plain: Plain, done: Callable[[], bool], recent: int | None = None, reach: float = inf
) -> int:
    """Swap traced objects for plain ones, nearest to the roots first, until `done`.

    It reads the `recent` entries of each list and dict, or all, and at most `reach` objects. It returns how many
    it had read at the last swap, or 0 if there was none.
    """
    queue = deque(roots)
    later: deque[Any] = deque()  # modules and classes, which are large and seldom written to
    seen = {id(root): root for root in queue}
    read = 0
    found = 0
    while (queue or later) and read < reach and not done():
        read += 1
        for item, put in _readable((queue or later).popleft(), recent):
            if type(item) in ATOMS:
                continue
            if put and (swapped := _swapped(item, plain)) is not item:
                put(swapped)
                item = swapped
                found = read
            if id(item) not in seen:
                seen[id(item)] = item
                (later if issubclass(type(item), ModuleType | type) else queue).append(item)
    return found


def _swapped(item: Any, plain: Plain) -> Any:
    if not issubclass(type(item), tuple):
        return plain(item)
    parts = [_swapped(part, plain) for part in item]
    return item if all(new is old for new, old in zip(parts, item, strict=True)) else tuple.__new__(type(item), parts)


def _readable(holder: Any, recent: int | None) -> Iterator[Slot]:
    with suppress(Exception):  # another thread may change it, and a proxy may refuse to be looked into
        yield from _slots(holder, recent)


def _slots(holder: Any, recent: int | None) -> Iterator[Slot]:
    kind = type(holder)
    if issubclass(kind, list | deque):
        for back, item in enumerate(list(islice(reversed(holder), recent)), 1):
            yield item, partial(holder.__setitem__, len(holder) - back)
    elif issubclass(kind, dict):
        yield from _entries(holder, list(islice(reversed(dict.keys(holder)), recent)))
    elif issubclass(kind, tuple):
        yield from ((item, None) for item in holder)
    elif kind is CellType:
        with suppress(ValueError):  # not yet assigned
            yield holder.cell_contents, partial(setattr, holder, "cell_contents")
    elif kind is MethodType:
        yield from ((holder.__self__, None), (holder.__func__, None))
    elif kind is partial:
        yield from ((holder.func, None), (holder.args, None), (holder.keywords, None))
    elif kind is FunctionType:
        yield from _of_function(holder)
    elif issubclass(kind, ModuleType | type):
        if not is_library(holder.__module__ if issubclass(kind, type) else holder.__name__):
            yield from ((item, partial(setattr, holder, name)) for name, item in list(vars(holder).items()))
    elif kind is BuiltinMethodType:  # as after `log = losses.append`
        yield holder.__self__, None
    else:
        yield from _attributes(holder)


def _entries(mapping: dict[Any, Any], keys: Iterable[Any]) -> Iterator[Slot]:
    """By dict's own methods: those of a subclass may load things, or check them."""
    return ((dict.get(mapping, key), partial(dict.__setitem__, mapping, key)) for key in keys)


def _of_function(f: FunctionType) -> Iterator[Slot]:
    yield from ((part, None) for part in (f.__closure__, f.__defaults__, f.__kwdefaults__))
    yield from _entries(vars(f), list(vars(f)))
    if not is_library(f.__module__):
        yield from _entries(f.__globals__, _names(f.__code__))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _attributes(holder: Any) -> Iterator[Slot]:
    kind = type(holder)
    if kind.__dictoffset__:
        yield from _entries(vars(holder), list(vars(holder)))
    for base in kind.__mro__:
        if not is_library(base.__module__):
            yield base, None
            for slot in [each for each in vars(base).values() if type(each) is MemberDescriptorType]:
                with suppress(AttributeError):  # not yet assigned
                    yield slot.__get__(holder), partial(slot.__set__, holder)
