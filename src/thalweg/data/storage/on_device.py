"""Matrices that live in PyTorch, CuPy or JAX, perhaps on a GPU. X stays where it is; only sums reach the host."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import Array, like, namespace, to_numpy
from thalweg.data.devices import TILE_ENTRIES, csr_tensor, has_float64, is_sparse_tensor, skip_beta_notice
from thalweg.data.matrix import Matrix, Selection, joined


def device_matrix(X: Array) -> Matrix:
    if not has_float64(X):
        raise ValueError(
            f"The proof needs float64, which device {X.device} does not offer. For JAX, call "
            "jax.config.update('jax_enable_x64', True); otherwise move X to the CPU."
        )
    return (SparseTensor if is_sparse_tensor(X) else DeviceMatrix)(X)


class DeviceMatrix(Matrix):
    """All of X at once. A GPU wants few, large operations."""

    tile_entries = TILE_ENTRIES
    gram_tile_entries = TILE_ENTRIES

    def __init__(self, X: Array) -> None:
        super().__init__(X)
        self.xp = namespace(X)

    def array(self, values: Any) -> Array:
        values = np.array(values) if isinstance(values, np.ndarray) else values  # PyTorch warns of a read-only one
        return self.xp.asarray(values, dtype=self.xp.float64, device=self.X.device)

    def indices(self, values: Any) -> Array:
        return self.xp.asarray(values, device=self.X.device)

    def in_float64(self) -> Iterator[tuple[slice, Matrix]]:
        if self.X.dtype == self.xp.float64:
            yield slice(None), self
            return
        for rows in self.tiles(self.n, self.d):
            yield rows, DeviceMatrix(self.xp.astype(self.X[rows, :], self.xp.float64))

    def multiply(self, w: Array) -> Array:
        return joined([tile.X @ self.array(w) for _, tile in self.in_float64()])

    def multiply_transposed(self, r: Array) -> Array:
        return sum(tile.X.T @ r[rows, ...] for rows, tile in self.in_float64())

    def take(self, rows: np.ndarray) -> Any:
        return to_numpy(self.xp.take(self.X, self.indices(rows), axis=0))


class SparseTensor(DeviceMatrix):
    """A PyTorch CSR tensor. The array API has no sparse arrays, so this speaks PyTorch."""

    sparse = True

    def __init__(self, X: Any) -> None:
        skip_beta_notice()
        super().__init__(X.double().to_sparse_coo().coalesce().to_sparse_csr())  # sums repeated entries
        self.transposed = self.X.t().to_sparse_csr()
        self.entries = len(self.X.values())
        self.longest_row = int(self.X.crow_indices().diff().max())

    def multiply_transposed(self, r: Array) -> Array:
        return self.transposed @ r

    def moments(self, shift: np.ndarray, weights: Array) -> tuple[np.ndarray, np.ndarray]:
        values = self.transposed.values() - self.array(shift).repeat_interleave(self.transposed.crow_indices().diff())
        sums, squares = (_with_values(self.transposed, each) @ weights for each in (values, values**2))
        return to_numpy(sums), to_numpy(squares)

    def row_squares(self, shift: np.ndarray, factors: np.ndarray) -> Array:
        values = self.X.values() - self.array(shift)[self.X.col_indices()]
        return _with_values(self.X, values**2) @ self.array(factors)

    def _entries_of(self, rows: Array) -> tuple[Array, Array, Array]:
        """For each entry that these rows store: its row's place among them, its column, and its value."""
        starts = self.X.crow_indices()[rows].long()
        lengths = self.X.crow_indices()[rows + 1] - starts
        places = self.xp.arange(len(rows), device=rows.device).repeat_interleave(lengths)
        positions = self.xp.arange(len(places), device=rows.device) + (starts + lengths - lengths.cumsum(0))[places]
        return places, self.X.col_indices()[positions].long(), self.X.values()[positions]

    def _selected(self, rows: Array, selection: Selection) -> Array:
        places, columns, values = self._entries_of(rows)
        width = selection.width - selection.ones
        tile = values.new_zeros((len(rows), width + 1))  # the columns left out land in the last
        tile[places, like(selection.places, columns)[columns]] = values - self.array(selection.shift)[columns]
        return tile[:, :width]

    def take(self, rows: np.ndarray) -> Any:
        places, columns, values = map(to_numpy, self._entries_of(self.indices(rows)))
        return sp.csr_array((values, (places, columns)), shape=(len(rows), self.d))

    def stored(self, columns: np.ndarray) -> np.ndarray:
        return to_numpy(self.transposed.crow_indices().diff())[columns]

    def for_inspection(self) -> Any:
        return self.take(np.arange(self.n))


def _with_values(matrix: Array, values: Array) -> Array:
    return csr_tensor(matrix.crow_indices(), matrix.col_indices(), values, shape=matrix.shape)
