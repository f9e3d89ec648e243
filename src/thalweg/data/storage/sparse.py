"""A small CSR matrix, worked on by SciPy, so that a small fit need not wait for kernels to compile."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import Array
from thalweg.data.matrix import Matrix, Selection


class SparseMatrix(Matrix):
    """X stores no entry twice."""

    sparse = True

    @cached_property
    def _transposed(self) -> Any:
        return self.X.T

    def multiply_transposed(self, r: Array) -> Array:
        return self._transposed @ r

    def _shifted(self, shift: np.ndarray, power: int = 1) -> Any:
        values = (self.X.data - shift[self.X.indices]) ** power
        return sp.csr_array((values, self.X.indices, self.X.indptr), shape=self.X.shape)

    def moments(self, shift: np.ndarray, weights: Array) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(over="ignore", invalid="ignore"):
            return self._shifted(shift).T @ weights, self._shifted(shift, 2).T @ weights

    def row_squares(self, shift: np.ndarray, factors: np.ndarray) -> Array:
        return self._shifted(shift, 2) @ factors

    def _selected(self, rows: Array, selection: Selection) -> Array:
        columns = slice(None) if selection.columns is None else selection.columns
        return self.X[rows][:, columns].toarray() - selection.shift[columns]

    def entries(self) -> int:
        return self.X.nnz

    def longest_row(self) -> int:
        return int(np.diff(self.X.indptr).max())

    def stored(self, columns: np.ndarray) -> np.ndarray:
        return np.bincount(self.X.indices, minlength=self.d)[columns]
