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

from thalweg.core.arrays import Array, like, namespace, to_numpy
from thalweg.data.matrix import Block, Selection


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
    return _csr_tensor(*parts, shape=array.shape)


def _unlocked(array: np.ndarray) -> np.ndarray:
    """The same memory, marked writable. PyTorch warns of a read-only array, though nothing here writes to it."""
    if array.flags.writeable:
        return array
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def _csr_tensor(*parts: Array, shape: Any) -> Array:
    _skip_beta_notice()
    return import_module("torch").sparse_csr_tensor(*parts, shape, check_invariants=False)


@cache
def _skip_beta_notice() -> None:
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
    needed = (48 * array.nnz if sp.issparse(array) else array.nbytes) + 4 * 8 * DeviceBlock.tile_entries
    if needed > free:
        raise ValueError(
            f"X needs {needed / 2**30:.1f} GiB on the GPU, which has {free / 2**30:.1f} GiB free. "
            "Pass it as float32, or leave device unset to fit on the CPU."
        )


def device_block(X: Array, y: np.ndarray, s: np.ndarray, offset: np.ndarray | None) -> Block:
    xp = namespace(X)
    if not has_float64(X):
        raise ValueError(
            f"The proof needs float64, which device {X.device} does not offer. For JAX, call "
            "jax.config.update('jax_enable_x64', True); otherwise move X to the CPU."
        )
    columns = (each if each is None else xp.asarray(np.array(each), device=X.device) for each in (y, s, offset))
    return (SparseTensorBlock if is_sparse_tensor(X) else DeviceBlock)(X, *columns)


class DeviceBlock(Block):
    """All of X as one block. A GPU wants few, large operations."""

    tile_entries = 2**25
    gram_tile_entries = 2**25


class SparseTensorBlock(DeviceBlock):
    """A PyTorch CSR tensor. The array API has no sparse arrays, so this speaks PyTorch."""

    sparse = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _skip_beta_notice()
        self.X = self.X.double().to_sparse_coo().coalesce().to_sparse_csr()  # sums repeated entries
        self.transposed = self.X.t().to_sparse_csr()

    def _with_values(self, matrix: Array, values: Array) -> Array:
        return _csr_tensor(matrix.crow_indices(), matrix.col_indices(), values, shape=matrix.shape)

    def times_transposed(self, r: Array) -> Array:
        return self.transposed @ r

    def moments(self, shift: np.ndarray, weights: Array) -> tuple[np.ndarray, np.ndarray]:
        shifts = like(shift, self.s).repeat_interleave(self.transposed.crow_indices().diff())
        values = self.transposed.values() - shifts
        sums, squares = (self._with_values(self.transposed, each) @ weights for each in (values, values**2))
        return to_numpy(sums), to_numpy(squares)

    def row_squares(self, shift: np.ndarray, factors: np.ndarray) -> Array:
        values = self.X.values() - like(shift, self.s)[self.X.col_indices()]
        return self._with_values(self.X, values**2) @ like(factors, self.s)

    def _entries_of(self, rows: Array) -> tuple[Array, Array, Array]:
        """For each entry that these rows store: its row's place among them, its column, and its value."""
        xp, starts = namespace(self.s), self.X.crow_indices()[rows].long()
        lengths = self.X.crow_indices()[rows + 1] - starts
        places = xp.arange(len(rows), device=rows.device).repeat_interleave(lengths)
        positions = xp.arange(len(places), device=rows.device) + (starts + lengths - lengths.cumsum(0))[places]
        return places, self.X.col_indices()[positions].long(), self.X.values()[positions]

    def selected(self, rows: Array, selection: Selection) -> Array:
        places, columns, values = self._entries_of(rows)
        width = selection.width - selection.ones
        tile = self.s.new_zeros((len(rows), width + 1))  # the columns left out land in the last
        tile[places, like(selection.places, columns)[columns]] = values - like(selection.shift, self.s)[columns]
        return tile[:, :width]

    def _take_X(self, rows: Array) -> Any:
        places, columns, values = map(to_numpy, self._entries_of(rows))
        return sp.csr_array((values, (places, columns)), shape=(len(rows), self.X.shape[1]))

    def entries(self) -> int:
        return len(self.X.values())

    def longest_row(self) -> int:
        return int(self.X.crow_indices().diff().max())

    def stored(self, columns: np.ndarray) -> np.ndarray:
        return to_numpy(self.transposed.crow_indices().diff())[columns]

    def for_inspection(self) -> Any:
        return self._take_X(namespace(self.s).arange(len(self), device=self.s.device))
