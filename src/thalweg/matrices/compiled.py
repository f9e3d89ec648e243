"""A block of a NumPy array or a CSR matrix, worked on by compiled kernels with no copy."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from thalweg.arrays import Array
from thalweg.matrices import kernels
from thalweg.matrices.block import Block, Selection, Totals
from thalweg.terms.losses import Loss

CACHED_ENTRIES = 2**14  # of X in one tile: half of a small second-level cache
NO_PLACES = np.empty(0, dtype=np.int64)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba compiles anew for arrays that differ in this, so kernels get only these."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def kernel_view(X: Any) -> Any:
    """X as `matrices.access` reads it."""
    if not sp.issparse(X):
        return frozen(X)
    indices, indptr = (each.view(f"u{each.itemsize}") for each in (X.indices, X.indptr))
    return frozen(X.data), frozen(indices), frozen(indptr)


class CompiledBlock(Block):
    """X is the whole matrix, and the block is its len(y) rows from `first` on."""

    def __init__(
        self, X: Any, y: np.ndarray, s: np.ndarray, offset: np.ndarray | None = None, first: int = 0
    ) -> None:
        super().__init__(X, frozen(y), frozen(s), offset if offset is None else frozen(offset))
        self.first, self.view, self.sparse = first, kernel_view(X), sp.issparse(X)
        row_length = max(1, self.entries() // max(1, len(self)))
        by_rows = self.sparse or X.flags.c_contiguous
        self.tile = min(256, max(4, CACHED_ENTRIES // row_length // 4 * 4)) if by_rows else 1024

    def entries(self) -> int:
        if self.sparse:
            return int(self.X.indptr[self.first + len(self)] - self.X.indptr[self.first])
        return len(self) * self.X.shape[1]

    def longest_row(self) -> int:
        if self.sparse:
            return int(np.diff(self.X.indptr[self.first : self.first + len(self) + 1]).max())
        return super().longest_row()

    def _tile_rows(self, outputs: np.ndarray) -> int:
        return self.tile if outputs.ndim == 1 else max(self.tile, 64)  # BLAS needs a few dozen rows

    def multiply(self, w: np.ndarray) -> Array:
        z = np.empty((len(self), *w.shape[1:]))
        kernels.product(self.view, self.first, self._tile_rows(w), _plain(w), z)
        return z

    def multiply_transposed(self, r: Array) -> np.ndarray:
        total = np.zeros((self.X.shape[1], *r.shape[1:]))
        kernels.transposed_product(self.view, self.first, self._tile_rows(r), _plain(r), total)
        return total

    def evaluate(self, loss: Loss, w: np.ndarray, b: np.ndarray) -> tuple[Totals, Self]:
        outputs, tile = w.shape[1:], self._tile_rows(w)
        offset = frozen(np.empty((0, *outputs))) if self.offset is None else self.offset
        h, sums, g_w, g_b = np.empty((len(self), *outputs)), np.zeros(3), np.zeros(w.shape), np.zeros(b.shape)
        kernels.evaluate(
            self.view, self.first, (loss.code, loss.shape, loss.margin), _plain(w), _plain(b), self.y, self.s, offset,
            np.empty((tile, *outputs)), np.empty(tile), h, sums, g_w, g_b,
        )  # fmt: skip
        value, squares, curvature = sums.tolist()
        return Totals(value, squares, curvature, g_w, g_b), self.with_curvature(h)

    def moments(self, shift: np.ndarray, weights: Array) -> tuple[np.ndarray, np.ndarray]:
        sums, squares = (np.zeros((len(shift), *weights.shape[1:])) for _ in range(2))
        kernels.moments(self.view, self.first, _plain(shift), _plain(weights), sums, squares)
        return sums, squares

    def row_squares(self, shift: np.ndarray, factors: np.ndarray) -> Array:
        out = np.empty(len(self))
        kernels.row_squares(self.view, self.first, _plain(shift), _plain(factors), out)
        return out

    def dense(self, rows: Array, selection: Selection, factors: Array, single: bool = False) -> Array:
        tile = np.zeros((len(rows), selection.width), dtype=np.float32 if single else np.float64)
        places = NO_PLACES if selection.columns is None else _places(selection)
        kernels.gather(self.view, rows + self.first, places, _plain(selection.shift), _plain(factors), tile)
        if selection.ones:
            tile[:, -1] = factors
        return tile if selection.transform is None else tile @ selection.transform

    def gram(self, rows: Array, selection: Selection, weights: Array, single: bool = False) -> np.ndarray:
        # A scattered update costs about as much as 25 of BLAS's.
        if (
            not self.sparse
            or selection.transform is not None
            or 5 * self.entries() > len(self) * self.X.shape[1]
        ):
            return super().gram(rows, selection, weights, single)
        width, places = selection.width, _places(selection)
        half, scratch = np.zeros((width, width)), (np.empty(width, dtype=np.uint64), np.empty(width))
        for part in self.tiles(len(rows), self.entries() // len(self) + 1):
            kernels.sparse_gram(
                self.view, rows[part] + self.first, places, _plain(selection.shift), _plain(weights[part]),
                selection.ones, *scratch, half,
            )  # fmt: skip
        return half + half.T

    def _take_X(self, rows: Array) -> Any:
        return self.X[rows + self.first] if self.sparse else np.asarray(self.X[rows + self.first], order="C")

    def stored(self, columns: np.ndarray) -> np.ndarray:
        if not self.sparse:
            return super().stored(columns)
        start, stop = self.X.indptr[[self.first, self.first + len(self)]]
        return np.bincount(self.X.indices[start:stop], minlength=self.X.shape[1])[columns]

    def faults(self) -> tuple[bool, bool]:
        """For CSR: whether a column number is out of range, and whether a row stores one twice."""
        return kernels.csr_faults(self.view, self.first, self.first + len(self), np.full(self.X.shape[1], -1))


def _plain(array: np.ndarray) -> np.ndarray:
    return frozen(np.ascontiguousarray(array, dtype=np.float64))


def _places(selection: Selection) -> np.ndarray:
    if selection.columns is None:
        return np.arange(len(selection.shift))
    places = np.full(len(selection.shift), -1)
    places[selection.columns] = np.arange(len(selection.columns))
    return places
