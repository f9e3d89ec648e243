"""The few array operations that every layer needs, for any array-API library."""

from functools import cache
from math import sqrt
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
EPS = float(np.finfo(np.float64).eps)
_NUMPY_KINDS = (np.ndarray, np.generic, float, int)


def namespace(x: Array) -> Any:
    """The array-API namespace of x. NumPy is its own, which spares small problems a wrapper."""
    if isinstance(x, _NUMPY_KINDS):
        return np
    from array_api_compat import array_namespace

    return array_namespace(x)


def dot(a: Array, b: Array) -> float:
    """The inner product of two arrays of any one shape."""
    if isinstance(a, np.ndarray):
        return float(np.vdot(a, b))
    xp = namespace(a)
    return float(xp.reshape(a, (-1,)) @ xp.reshape(b, (-1,)))


def norm(a: Array) -> float:
    return sqrt(dot(a, a))


def to_numpy(x: Array) -> np.ndarray:
    """x on the host, with no copy if it is there already."""
    if namespace(x) is np:
        return np.asarray(x)
    from array_api_compat import is_torch_array

    return x.detach().cpu().numpy() if is_torch_array(x) else np.from_dlpack(x, device="cpu")


def like(values: Array, model: Array) -> Array:
    """`values` as an array of the same library, device and type as `model`."""
    if type(model) is np.ndarray:
        return np.asarray(values, model.dtype)
    return namespace(model).asarray(values, dtype=model.dtype, device=model.device)


@cache
def keep_freed_memory() -> None:
    """glibc hands freed arrays back to the system, and faulting them in again costs more than arithmetic on
    them. It keeps twice the largest block (up to 32 MiB) that it has seen freed, so it is shown one."""
    np.empty(31 * 2**20, np.uint8)
