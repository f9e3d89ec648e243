"""Gradient-based optimization that is fast, right at its defaults, and proves its accuracy."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each public name and its module, which is imported on first use so that `import thalweg` is instant.
_HOMES = {
    "Status": "status",
    "Problem": "problems.base",
    "LinearModel": "problems.linear.model",
    "Method": "methods.base",
    "State": "methods.base",
    "Result": "solve.result",
    "iterate": "solve.run",
    "minimize": "solve.run",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'thalweg' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"thalweg.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
