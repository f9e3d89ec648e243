"""Noticing that code is being imported or compiled, which is no part of a method's time."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def watching_for_loading() -> Iterator[Callable[[], bool]]:
    """A function that tells whether, so far in the block, a module was imported or Numba made a kernel ready."""
    modules = len(sys.modules)
    events: list[object] = []
    with ExitStack() as stack:
        if "numba" in sys.modules:  # if not, its first use shows as an import
            from numba.core.event import install_recorder

            # Numba takes this lock both to compile and to read its cache.
            events = stack.enter_context(install_recorder("numba:compiler_lock")).buffer
        yield lambda: bool(events) or len(sys.modules) != modules
