"""The limits on the threads of BLAS and OpenMP: what the user has set, and holding BLAS to one thread for a while."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from math import inf
from typing import Any, NamedTuple


class Libraries(NamedTuple):
    """threadpoolctl's controllers."""

    per_process: list[Any]  # BLAS libraries with one limit for all threads
    per_thread: list[Any]  # those with a limit for each calling thread
    telling: list[Any]  # libraries that use every core unless the user has set a limit


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _libraries() -> Libraries:
    found = Libraries([], [], [])
    for library in _controller().lib_controllers:
        info = library.info()
        api = info.get("current_backend", info["internal_api"]).lower()  # FlexiBLAS stands in for another
        layer = info.get("threading_layer")
        if info["num_threads"] is None:
            continue
        if info["user_api"] == "blas":
            # Microsoft's OpenMP has one limit for the whole process.
            per_thread = api == "mkl" or (api == "openblas" and layer == "openmp" and os.name != "nt")
            (found.per_thread if per_thread else found.per_process).append(library)
        if api in ("openblas", "mkl", "openmp") and layer not in ("disabled", "sequential"):
            found.telling.append(library)
    return found


class _Hold:
    """The per-process limits. Holders are counted: overlapping fits would otherwise restore each other's limit of 1."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.before: dict[Any, int] = {}


_hold = _Hold()


def _after_fork() -> None:
    global _hold
    parent = _hold
    _hold = _Hold()
    _set(parent.before)


if os.name == "posix":
    os.register_at_fork(after_in_child=_after_fork)


def _set(limits: dict[Any, int]) -> None:
    """threadpoolctl ignores every thread but the first to set a limit, until that one leaves a `with`.

    The last fit to end may not be on the thread of the first to begin, so each setting is inside a `with` of its own.
    """
    if limits:
        with _no_libraries().limit():
            for library, limit in limits.items():
                library.set_num_threads(limit)


@cache
def _no_libraries() -> Any:
    return _controller().select(user_api=[])


def users_limit() -> float:
    """The fewest threads that BLAS or OpenMP may use on this thread, apart from a hold of ours."""
    libraries = _libraries().telling
    with _hold.lock:
        return min((_hold.before.get(library) or library.get_num_threads() for library in libraries), default=inf)


def hold_on_this_thread() -> None:
    _set(dict.fromkeys(_libraries().per_thread, 1))


@contextmanager
def held() -> Iterator[None]:
    """Hold BLAS to one thread. Leave on the thread that entered."""
    hold = _hold
    libraries = _libraries()
    own = {library: library.get_num_threads() for library in libraries.per_thread}
    joined = False
    try:
        with hold.lock:
            if first := not hold.holders:
                hold.before = {library: library.get_num_threads() for library in libraries.per_process}
            hold.holders += 1
            joined = True
            _set(dict.fromkeys(own | hold.before if first else own, 1))
        yield
    finally:
        with hold.lock:
            hold.holders -= joined
            _set(own if hold.holders else own | hold.before)
            if not hold.holders:
                hold.before = {}
