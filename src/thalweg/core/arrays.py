"""The few array operations that every layer needs, for any array-API library."""

from functools import cache
from math import isfinite, prod, sqrt
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
EPS = float(np.finfo(np.float64).eps)
TINY = 1e-300  # stands in for a divisor of zero
_NUMPY = (np.ndarray, np.generic)
_NUMPY_KINDS = (*_NUMPY, float, int)
SAMPLED_ENTRIES = 1000  # enough to judge a whole array by


def namespace(x: Array) -> Any:
    """The array-API namespace of x. NumPy is its own, which spares small problems a wrapper."""
    if isinstance(x, _NUMPY_KINDS):
        return np
    from array_api_compat import array_namespace

    return array_namespace(x)


def is_array(x: object) -> bool:
    """Whether x is an array or a scalar of NumPy, or of another array-API library."""
    if isinstance(x, _NUMPY):
        return True
    if isinstance(x, float | int | list | tuple):
        return False
    from array_api_compat import is_array_api_obj

    return is_array_api_obj(x)


def is_immutable(x: Array) -> bool:
    if isinstance(x, _NUMPY):
        return False
    from array_api_compat import is_writeable_array

    return not is_writeable_array(x)


def is_tensor(x: object) -> bool:
    if isinstance(x, _NUMPY_KINDS):
        return False
    from array_api_compat import is_torch_array

    return is_torch_array(x)


def detached(x: Any) -> Any:
    """A tensor without its graph. Anything else as it is."""
    return x.detach() if is_tensor(x) else x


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
    return x.detach().cpu().numpy() if is_tensor(x) else np.from_dlpack(x, device="cpu")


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


def clip(x: Array, low: Array, high: Array) -> Array:
    """NumPy's own is several times slower on small arrays."""
    xp = namespace(x)
    return xp.minimum(xp.maximum(x, low), high)


def all_finite(x: Array) -> bool:
    return isfinite(dot(x, x)) or bool(namespace(x).all(namespace(x).isfinite(x)))


def largest(x: Array) -> float:
    """The greatest size of an entry."""
    return float(np.maximum.reduce(np.abs(x), None) if isinstance(x, _NUMPY) else namespace(x).max(abs(x)))


def typical(x: Array) -> float:
    """The root mean square of the entries."""
    return sqrt(dot(x, x) / prod(x.shape))


def flat(x: Array) -> np.ndarray:
    """x as a vector of doubles on the host."""
    return np.asarray(x if isinstance(x, np.ndarray) else to_numpy(x), float).ravel()


def shaped(values: np.ndarray, x: Array) -> Array:
    """The reverse of `flat`."""
    return like(values.reshape(x.shape), x)


def reshaped(x: Array, *shape: int) -> Array:
    """On a small array, NumPy's method takes a fifth of the time of its function."""
    return x.reshape(shape) if type(x) is np.ndarray else namespace(x).reshape(x, shape)


def stride_of(x: Array) -> int:
    """Takes a sample of x's entries. It is odd, so as not to fall into step with pairs of them."""
    return prod(x.shape) // SAMPLED_ENTRIES | 1


def log_deviation(x: Array) -> float:
    """How much the sizes of the entries differ: the standard deviation of their logarithms, zeros aside."""
    sample = abs(flat(reshaped(x, -1)[:: stride_of(x)]))
    logs = np.log(sample[(sample > 0) & (sample < np.inf)])
    return sqrt(max(logs.dot(logs) / logs.size - (logs.sum() / logs.size) ** 2, 0.0)) if logs.size else 0.0


def copied(values: Any, x: Array, name: str) -> Array:
    """What a user's function returned, as a new array like x: the function may reuse its buffer."""
    if values is None:
        raise TypeError(f"{name} returned None. It must return an array shaped like x.")
    if isinstance(x, _NUMPY):
        array = np.array(values, x.dtype)
    else:
        values = detached(values)
        array = namespace(x).asarray(values, dtype=x.dtype, device=x.device, copy=True)
    if array.shape == x.shape:
        return array
    if (array.ndim > 1 and x.ndim > 1) or prod(array.shape) != prod(x.shape):
        raise ValueError(f"{name} returned shape {tuple(array.shape)}, but x has shape {tuple(x.shape)}.")
    return namespace(x).reshape(array, x.shape)
