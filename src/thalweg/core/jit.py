"""How kernels are compiled. Import this, and any module that uses it, only when a kernel is needed."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.extending import overload, register_jitable

from thalweg.core.kernel_cache import KernelCache

PACKAGE = Path(__file__).parent.parent
# Sums may be reordered and fused, so that they vectorise; NaN and infinity keep their meaning.
# Kernels allocate nothing, so they count no references, which would cost more than a short row.
OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}, "_nrt": False}
# For formulas whose order of operations matters.
ORDERED = {**OPTIONS, "fastmath": {"contract"}}


def enabled() -> bool:
    """False under NUMBA_DISABLE_JIT. Kernels choose their code by Numba's types, so Python cannot run them."""
    return not numba.config.DISABLE_JIT


def kernel(*depends_on: str) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function as a serial kernel that releases the GIL and is cached on disk.

    Numba's cache watches only the kernel's own file. `depends_on` are paths, or glob patterns within the package,
    of the other files whose code it calls; their digest becomes part of the cached name.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{_digest(depends_on)}"
        if not enabled():
            return function
        compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)(function)
        with suppress(RuntimeError, OSError):  # no folder is writable: compile in each process
            compiled._cache = KernelCache(function)  # what `cache=True` does with Numba's own class
        return compiled

    return decorate


def formula(function: Callable[..., Any]) -> Any:
    """Let kernels call a plain Python function, inlined, with its operations in the order written."""
    return register_jitable(forceinline=True, **ORDERED)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """The same, but its sums may be reordered."""
    return register_jitable(forceinline=True, **OPTIONS)(function)


def by_type(choose: Callable[..., Any]) -> Any:
    """A function for kernels only: `choose` gets the arguments' types, and returns the code for them."""
    overload(choose, jit_options={**OPTIONS, "forceinline": True}, strict=False)(choose)
    return choose


@cache
def _digest(patterns: tuple[str, ...]) -> str:
    found = ([Path(each)] if Path(each).is_absolute() else PACKAGE.glob(each) for each in ("core/jit.py", *patterns))
    files = sorted(file for some in found for file in some if file.exists())
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


class _Notice(event.Listener):
    """Says once why the first large fit pauses."""

    given = False

    def on_start(self, compiling: Any) -> None:
        ours = str(compiling.data["dispatcher"].py_func.__module__).startswith("thalweg.")
        if ours and not self.given:
            self.given = True
            print("thalweg: compiling kernels for this kind of data; later runs reuse them.", file=sys.stderr)

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Notice())
