"""A small CSR matrix, worked on by SciPy, so that a small fit need not wait for kernels to compile."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import Array
from thalweg.data.matrix import Matrix, Selection

SPARSE_GRAM_FROM = 200  # columns, and up to
THIN = 0.05  # this share of the entries stored, SciPy's product beats a dense one


class SparseMatrix(Matrix):
    """X stores no entry twice."""

    sparse = True

    def __init__(self, X: Any) -> None:
        super().__init__(X)
        self.entries = X.nnz
        self.longest_row = int(np.diff(X.indptr).max())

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

    def gram(self, rows: Array, selection: Selection, weights: Array, single: bool = False) -> np.ndarray:
        plain = selection.transform is None and selection.appended is None and not selection.shift.any()
        if not plain or selection.width < SPARSE_GRAM_FROM or self.entries > THIN * self.n * self.d:
            return super().gram(rows, selection, weights, single)
        part = self.X[rows] if selection.columns is None else self.X[rows][:, selection.columns]
        part = sp.hstack([part, sp.csr_array(np.ones((len(rows), int(selection.ones))))], format="csr")
        return (part.T @ part.multiply(weights[:, None])).toarray(order="C")

    def stored(self, columns: np.ndarray) -> np.ndarray:
        return np.bincount(self.X.indices, minlength=self.d)[columns]
