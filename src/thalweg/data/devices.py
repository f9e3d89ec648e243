"""Data that live in PyTorch, CuPy or JAX, perhaps on a GPU. X stays where it is; only sums reach the host."""

import re
import warnings
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import Array, namespace

TILE_ENTRIES = 2**25  # of X, that are converted at once


def is_foreign(X: Any) -> bool:
    """Whether X is an array of another array-API library."""
    return hasattr(X, "__dlpack__") and hasattr(X, "device") and not isinstance(X, np.ndarray)


def is_sparse_tensor(X: Any) -> bool:
    return "sparse" in str(getattr(X, "layout", ""))


def on_cpu(X: Array) -> bool:
    return "cpu" in str(X.device).lower()


def has_float64(X: Array) -> bool:
    return "float64" in namespace(X).__array_namespace_info__().dtypes(device=X.device, kind="real floating")


@dataclass(frozen=True)
class Home:
    """The library and device that a user's arrays came from, and that results go back to."""

    sample: Array

    @classmethod
    def of(cls, X: Any) -> "Home | None":
        return cls(namespace(X).zeros(0, device=X.device)) if is_foreign(X) else None

    def unflatten(self, values: Any) -> Array:
        return namespace(self.sample).asarray(np.array(values), device=self.sample.device)


def to_device(array: Any, device: Any) -> Any:
    """A NumPy array or a CSR matrix on `device`: "cuda", "cuda:1", or a `torch.device`. None and "cpu" leave it."""
    if device is None or (isinstance(device, str) and device == "cpu") or is_foreign(array):
        return array
    if isinstance(device, str) and device.partition(":")[0] != "cuda":
        raise ValueError(f"device must be None, 'cpu', 'cuda', 'cuda:N' or a torch.device, not {device!r}.")
    if not find_spec("torch"):
        raise ValueError(f"device={device!r} needs a GPU and PyTorch built for CUDA, and PyTorch is not installed.")
    torch = import_module("torch")
    device = torch.device(device)
    if device.type == "cuda":
        if not torch.cuda.is_available() or (device.index or 0) >= torch.cuda.device_count():
            raise ValueError(f"device='{device}' was asked for, but no such GPU is available. Leave device unset.")
        _check_room(array, torch.cuda.mem_get_info(device)[0])
    if not sp.issparse(array):
        return torch.as_tensor(_unlocked(array), device=device)
    parts = (torch.as_tensor(_unlocked(part), device=device) for part in (array.indptr, array.indices, array.data))
    return csr_tensor(*parts, shape=array.shape)


def _unlocked(array: np.ndarray) -> np.ndarray:
    """The same memory, marked writable. PyTorch warns of a read-only array, though nothing here writes to it."""
    if array.flags.writeable:
        return array
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def csr_tensor(*parts: Array, shape: Any) -> Array:
    skip_beta_notice()
    return import_module("torch").sparse_csr_tensor(*parts, shape, check_invariants=False)


@cache
def skip_beta_notice() -> None:
    """PyTorch warns once that CSR tensors are new. `catch_warnings` is not safe among threads."""
    filters: Any = warnings.filters
    entry = ("ignore", re.compile("Sparse "), UserWarning, None, 0)
    filters.insert(0, entry)
    try:
        import_module("torch").zeros(1, 1).to_sparse_csr()
    finally:
        filters[:] = [each for each in filters if each is not entry]


def _check_room(array: Any, free: int) -> None:
    # A sparse matrix is also held transposed and squared. Tiles of a dense one are converted to float64.
    needed = (48 * array.nnz if sp.issparse(array) else array.nbytes) + 4 * 8 * TILE_ENTRIES
    if needed > free:
        raise ValueError(
            f"X needs {needed / 2**30:.1f} GiB on the GPU, which has {free / 2**30:.1f} GiB free. "
            "Pass it as float32, or leave device unset to fit on the CPU."
        )
