"""The calls that NumPy does not dispatch: `np.array`, `np.zeros`, `float`, `math`, SciPy's `logsumexp`.

If one of them cuts the trace of f, a copy of f is run, in which those names mean stand-ins that accept traced
arrays. Nothing is patched: f, its module and the libraries stay as they are, for this thread and every other.
"""

import builtins
import dis
import math
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache, partial, reduce
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from thalweg.functions.derivatives.rules import reductions
from thalweg.functions.derivatives.rules.basic import as_array, copy, require
from thalweg.functions.derivatives.stored import is_library
from thalweg.functions.derivatives.tape import Tape, View
from thalweg.functions.derivatives.traced import Traced, blank

LIBRARIES = ("numpy", "scipy", "math")
# NumPy does not look inside a list for arrays to dispatch to.
TAKE_LISTS = ("sum", "mean", "prod", "max", "min", "var", "std", "dot", "diag", "norm", "solve", "polyval")
# The functions of `math` that mean what NumPy's ufunc of the same name does.
TWINS = (
    *("exp", "exp2", "expm1", "log2", "log10", "log1p", "sqrt", "pow", "fabs", "degrees", "radians"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("isnan", "isinf", "isfinite"),
)
MATH: dict[Any, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in TWINS},
    "hypot": lambda *sides: reduce(np.hypot, sides, 0.0),
    "log": lambda x, base=math.e: np.log(x) / np.log(base),
}
SPECIAL: dict[Any, Callable[..., Any]] = {
    "logsumexp": reductions.log_sum_exp,
    "log_softmax": reductions.log_softmax,
    "softmax": reductions.softmax,
}
_tape: ContextVar[Tape] = ContextVar("tape")


def _holds_trace(item: Any) -> bool:
    if type(item) in (list, tuple):
        return any(map(_holds_trace, item))
    return type(item) is Traced


def _when_traced(original: Callable[..., Any], rule: Callable[..., Any]) -> Callable[..., Any]:
    def stand_in(*args: Any, **options: Any) -> Any:
        tape = _tape.get(None)
        return tape.call(original, rule, args, options) if tape and _holds_trace(args) else original(*args, **options)

    return stand_in


def _array(item: Any, dtype: Any = None, **options: Any) -> Any:
    array = as_array(item)
    require(options.keys() <= {"copy"} and (dtype is None or array.dtype == dtype))
    return copy(array)


def _as_array(original: Callable[..., Any]) -> Callable[..., Any]:
    build = _when_traced(original, _array)

    def stand_in(item: Any, dtype: Any = None, **options: Any) -> Any:
        same = type(item) is Traced and item.ndim and not options and (dtype is None or item.dtype == dtype)
        return item if same and item.column is None else build(item, dtype, **options)

    return stand_in


def _taking_lists(original: Callable[..., Any]) -> Callable[..., Any]:
    build = _when_traced(np.array, _array)

    def stand_in(*args: Any, **options: Any) -> Any:
        arrays = (build(arg) if type(arg) is not Traced and _holds_trace(arg) else arg for arg in args)
        return original(*arrays, **options)

    return stand_in


def _from_math(original: Callable[..., Any], twin: Callable[..., Any]) -> Callable[..., Any]:
    def stand_in(*args: Any) -> Any:
        answer = original(*(arg.value if type(arg) is Traced else arg for arg in args))  # it raises where NumPy's won't
        return twin(*args) if _holds_trace(args) else answer

    return stand_in


class _Dispatching(View):
    """A view of an array whose `dot` method dispatches, as `np.dot` does. What it computes is plain."""

    def dot(self, other: Any) -> Any:  # type: ignore[override]
        return np.dot(np.asarray(self), other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        if "out" in options:
            options["out"] = tuple(map(_plain, options["out"]))
        return getattr(ufunc, method)(*map(_plain, inputs), **options)


def _plain(item: Any) -> Any:
    return np.asarray(item) if type(item) is _Dispatching else item


def _blank(original: Callable[..., np.ndarray]) -> Callable[..., Any]:
    def stand_in(*args: Any, **options: Any) -> Any:
        array = original(*args, **options)
        return blank(array, tape) if (tape := _tape.get(None)) else array

    return stand_in


class _FloatType(type):
    dtype = np.dtype(float)  # so that `dtype=float` still means float64

    def __instancecheck__(cls, item: Any) -> bool:
        return isinstance(item.value if type(item) is Traced else item, float)

    def __call__(cls, item: Any = 0.0) -> Any:
        if type(item) is Traced and item.dtype == float and not item.ndim:
            return item.item()
        return float(item)


_Float = _FloatType("float", (float,), {})


def _stand_in(item: Any) -> Any:
    """What replaces a library's function while tracing: often the function itself."""
    name = getattr(item, "__name__", None)
    home = getattr(item, "__module__", None) or ""
    if item is float or item is np.float64:
        return _Float
    if item is np.array:
        return _when_traced(item, _array)
    if home == "numpy" and name in ("asarray", "asanyarray", "ascontiguousarray"):
        return _as_array(item)
    if home == "numpy" and name in ("zeros", "ones", "empty"):
        return _blank(item)
    if home.startswith("numpy") and name in TAKE_LISTS:
        return _taking_lists(item)
    if home == "math" and name in MATH:
        return _from_math(item, MATH[name])
    if home.startswith("scipy.special") and name in SPECIAL:
        return _when_traced(item, SPECIAL[name])
    return item


class _Library:
    """A module, with stand-ins for some of its functions."""

    def __init__(self, module: ModuleType) -> None:
        self.__module = module

    def __getattr__(self, name: str) -> Any:
        item = getattr(self.__module, name)
        vars(self)[name] = found = _library(item) if isinstance(item, ModuleType) else _stand_in(item)
        return found


_library = lru_cache(maxsize=None)(_Library)


@lru_cache(maxsize=256)
def _global_names(code: CodeType) -> frozenset[str] | None:
    """The global names that code may read, or None if it assigns one: a copy would keep that to itself."""
    if any(step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL") for step in dis.get_instructions(code)):
        return None
    names = frozenset(code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            if (more := _global_names(inner)) is None:
                return None
            names |= more
    return None if "globals" in names or "eval" in names else names


@lru_cache(maxsize=256)
def _written_cells(code: CodeType) -> frozenset[str]:
    """The closure's names that code assigns. Their cells are kept, so a `nonlocal` counter still counts."""
    return frozenset(step.argval for step in dis.get_instructions(code) if step.opname == "STORE_DEREF")


def call_rebound(f: Callable[..., Any], x: Traced, *args: Any) -> Any:
    """f(x, *args) with the stand-ins. Its names are looked up anew at each call, as they would be for f."""
    outer = _tape.set(x.tape)
    try:
        return _replaced(f, callee=True)(x, *args)
    finally:
        _tape.reset(outer)


def _replaced(item: Any, callee: bool = False) -> Any:
    if isinstance(item, ModuleType):
        return _library(item) if item.__name__.partition(".")[0] in LIBRARIES else item
    if not callable(item):
        return item
    if isinstance(item, partial):
        return partial(_replaced(item.func), *item.args, **item.keywords)
    if isinstance(item, MethodType):
        return MethodType(_replaced(item.__func__), item.__self__)
    if not isinstance(item, FunctionType) or is_library(item.__module__):
        return _replaced(item.__call__) if callee and isinstance(item.__call__, MethodType) else _stand_in(item)
    if vars(item).keys() - {"__wrapped__"} and not callee:  # its attributes may be what the caller wants
        return item
    return lambda *args, **options: _copy(item)(*args, **options)


def _with_dot(item: Any) -> Any:
    return item.view(_Dispatching) if type(item) is np.ndarray else _replaced(item)


def _copy(f: FunctionType) -> FunctionType:
    if (names := _global_names(f.__code__)) is None:
        return f
    written = _written_cells(f.__code__)
    replace = _with_dot if "dot" in names else _replaced
    scope = {name: replace(f.__globals__[name]) for name in names if name in f.__globals__}
    scope = {"float": _Float, "__builtins__": builtins, "__name__": f.__module__} | scope
    scope["__package__"] = f.__globals__.get("__package__")
    twin = FunctionType(
        f.__code__,
        scope,
        f.__name__,
        f.__defaults__,
        tuple(
            cell if name in written else _cell(cell, replace)
            for name, cell in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True)
        ),
    )
    twin.__kwdefaults__ = f.__kwdefaults__
    return twin


def _cell(cell: CellType, replace: Callable[[Any], Any]) -> CellType:
    try:
        content = cell.cell_contents
    except ValueError:  # not yet assigned
        return cell
    replaced = replace(content)
    return cell if replaced is content else CellType(replaced)
