"""Rows of a NumPy array or a CSR matrix, worked on by compiled kernels with no copy."""

from functools import cache
from math import prod
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import Array, keep_freed_memory
from thalweg.data.kernels import compensated, passes
from thalweg.data.kernels.access import frozen, kernel_view, padded_shape, plain, whole_lanes
from thalweg.data.matrix import GOLDEN, Matrix, Selection
from thalweg.data.storage.sparse import SparseMatrix

CACHED_ENTRIES = 2**14  # of X in one tile: half of a small second-level cache
MOST_TILE_ROWS = 256
COLUMN_MAJOR_TILE_ROWS = 1024  # so that each column is read in a long run
CLASS_TILE_ROWS = 32, 64  # the least and the most, where each row has several scores
RUN = 512  # rows whose gradients are summed apart
RUN_ENTRIES = 8  # for each column, that a run must hold to pay for being carried over
NARROW = 80  # columns up to which our own Gram kernel beats BLAS. On a sample, not by enough to wait for its compiling
NARROW_TILE_ENTRIES = 2048
SCATTERED = 5  # a scattered update costs as much as the square of this many of BLAS's

keep_freed_memory()


class CompiledMatrix(Matrix):
    compiled = True

    def __init__(self, X: Any, first: int = 0, stop: int | None = None) -> None:
        super().__init__(X)
        self.first = first
        self.n = (self.n if stop is None else stop) - first
        self.view = kernel_view(X)
        self.sparse = sp.issparse(X)
        self.entries = self.n * self.d
        if self.sparse:
            lengths = np.diff(X.indptr[first : first + self.n + 1])
            self.entries = int(lengths.sum())
            self.longest_row = int(lengths.max(initial=0))
        row_length = max(1, self.entries // max(1, self.n))
        self.sums_in_runs = self.n > RUN and RUN * row_length > RUN_ENTRIES * self.d
        self.tile = COLUMN_MAJOR_TILE_ROWS
        if self.sparse or X.flags.c_contiguous:
            self.tile = min(MOST_TILE_ROWS, max(4, CACHED_ENTRIES // row_length // 4 * 4))
        self.longest_sum = min(self.n, max(RUN, self.tile) + 2 * self.n // RUN + 1) if self.sums_in_runs else self.n

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the view, which would be pickled as a second copy of X."""
        return type(self), (self.X, self.first, self.first + self.n)

    def tile_rows(self, operand: np.ndarray) -> int:
        return self.tile if operand.ndim == 1 else min(max(self.tile, CLASS_TILE_ROWS[0]), CLASS_TILE_ROWS[1])

    def coefficients(self, w: np.ndarray) -> np.ndarray:
        """w as the kernels read it."""
        return _padded(w, vector_too=not self.sparse)

    def multiply(self, w: np.ndarray) -> Array:
        z = np.zeros(padded_shape(self.n, w.shape[1:]))
        passes.product(self.view, self.first, self.n, self.tile_rows(w), self.coefficients(w), z)
        return z[..., : w.shape[1] if w.ndim == 2 else self.n]

    def multiply_transposed(self, r: Array) -> np.ndarray:
        total = np.zeros(padded_shape(self.d, r.shape[1:]))
        passes.transposed_product(self.view, self.first, self.n, self.tile_rows(r), _padded(r), total)
        return total[..., : r.shape[1] if r.ndim == 2 else self.d]

    def compensated_transposed(self, r: np.ndarray) -> np.ndarray:
        totals = np.zeros((self.d + 1, r.shape[1], 2))
        compensated.add_transposed(self.view, self.first, plain(r), totals)
        return totals.sum(axis=2)

    def _shift(self, shift: np.ndarray) -> np.ndarray | None:
        return None if self.sparse and not shift.any() else self.coefficients(shift)

    def moments(self, shift: np.ndarray, weights: Array) -> tuple[np.ndarray, np.ndarray]:
        padded = _padded(weights)
        together = self.sparse or weights.ndim == 2
        total = np.zeros((self.d, 2, *padded.shape[1:]) if together else (2, whole_lanes(self.d)))
        passes.moments(self.view, self.first, self._shift(shift), padded, total)
        if weights.ndim == 2:
            total = total[:, :, : weights.shape[1]]
        return (total[:, 0], total[:, 1]) if together else (total[0, : self.d], total[1, : self.d])

    def row_squares(self, shift: np.ndarray, factors: np.ndarray) -> Array:
        if factors.ndim == 2:
            own = self.X[self.first : self.first + self.n]
            return (SparseMatrix if self.sparse else Matrix)(own).row_squares(shift, factors)
        out = np.empty(self.n)
        passes.row_squares(self.view, self.first, self._shift(shift), self.coefficients(factors), out)
        return out

    def _gathering(self, rows: Array, selection: Selection, factors: Array) -> tuple[Any, ...]:
        places = None
        if selection.columns is not None:
            places = selection.places if self.sparse else np.array(selection.columns, dtype=np.intp)
        last = np.empty(0) if selection.appended is None else selection.appended.take(rows)
        ends = selection.width - (selection.appended is not None) - selection.ones, selection.ones
        shift = self.coefficients(selection.shift)
        return self.view, rows + self.first, places, shift, ends, plain(last), plain(factors)

    def dense(self, rows: Array, selection: Selection, factors: Array, single: bool = False) -> Array:
        make = np.zeros if self.sparse else np.empty
        shape = len(rows), selection.width
        tile = make(prod(shape) + 3, dtype=np.float32 if single else np.float64)[:-3].reshape(shape)
        passes.gather(*self._gathering(rows, selection, factors), tile)
        return tile if selection.transform is None else tile @ selection.transform

    def gram(self, rows: Array, selection: Selection, weights: Array, single: bool = False) -> np.ndarray:
        if selection.transform is None and selection.width:
            if self.sparse and SCATTERED * self.entries < self.n * self.d:
                return self._sparse_gram(rows, selection, weights)
            if not self.sparse and selection.width <= NARROW and len(rows) >= self.n:
                return self._narrow_gram(rows, selection, weights)
        return super().gram(rows, selection, weights, single)

    def _narrow_gram(self, rows: Array, selection: Selection, weights: Array) -> np.ndarray:
        width = selection.width
        tile = np.zeros((max(CLASS_TILE_ROWS[0], NARROW_TILE_ENTRIES // width), whole_lanes(width)))
        lower = np.zeros((whole_lanes(width), whole_lanes(width)))
        passes.narrow_gram(*self._gathering(rows, selection, np.sqrt(weights)), tile, lower)
        return np.where(_lower_half(width), lower[:width, :width], lower[:width, :width].T)

    def _sparse_gram(self, rows: Array, selection: Selection, weights: Array) -> np.ndarray:
        width = selection.width
        places = selection.places
        half = np.zeros((width, width))
        scratch = np.empty(width, dtype=np.uint64), np.empty(width)
        for part in self.tiles(len(rows), self.entries // self.n + 1):
            passes.sparse_gram(
                self.view, rows[part] + self.first, places, plain(selection.shift), plain(weights[part]),
                selection.ones, *scratch, half,
            )  # fmt: skip
        return half + half.T

    def draw(self, h: Array, leverage: Array, level: float) -> tuple[Array, Array]:
        rows = np.empty(self.n, dtype=np.intp)
        chances = np.empty(self.n)
        count = passes.draw(plain(h), leverage, 1 / level, GOLDEN, rows, chances)
        return rows[:count], 1 / chances[:count]

    def take(self, rows: np.ndarray) -> Any:
        return self.X[rows + self.first] if self.sparse else np.asarray(self.X[rows + self.first], order="C")

    def stored(self, columns: np.ndarray) -> np.ndarray:
        if not self.sparse:
            return super().stored(columns)
        start, stop = self.X.indptr[[self.first, self.first + self.n]]
        return np.bincount(self.X.indices[start:stop], minlength=self.d)[columns]

    def faults(self) -> tuple[bool, bool]:
        """For CSR: whether a column number is out of range, and whether a row stores one twice."""
        return passes.csr_faults(self.view, self.first, self.first + self.n, np.full(self.d, -1))


def _padded(array: np.ndarray, vector_too: bool = False) -> np.ndarray:
    if array.shape[-1] % 4 == 0 or not (vector_too or array.ndim == 2):
        return plain(array)
    padded = np.zeros(padded_shape(len(array), array.shape[1:]))
    padded[..., : array.shape[-1]] = array
    return frozen(padded)


@cache
def _lower_half(width: int) -> np.ndarray:
    return np.tri(width, dtype=bool)
