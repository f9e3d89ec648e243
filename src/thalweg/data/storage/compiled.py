"""A block of a NumPy array or a CSR matrix, worked on by compiled kernels with no copy."""

from functools import cache
from math import prod
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import Array
from thalweg.data.kernels import passes as kernels
from thalweg.data.matrix import GOLDEN, Block, Selection, Totals
from thalweg.data.storage.sparse import SparseBlock
from thalweg.losses.base import Loss

CACHED_ENTRIES = 2**14  # of X in one tile: half of a small second-level cache
RUN = 512  # rows whose gradients are summed apart
NARROW = 80  # columns up to which our own Gram kernel beats BLAS
WIDE = 1000  # columns
NO_PLACES = np.empty(0, dtype=np.int64)

# glibc hands freed memory back at once, to fault it in again on the next pass, until it has seen a block this
# large freed. The block is never touched, so it costs nothing.
np.empty(31 * 2**20, dtype=np.uint8)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba compiles anew for arrays that differ in this, so kernels get only these."""
    view = np.asarray(array).view()
    view.setflags(write=False)
    return view


def kernel_view(X: Any) -> Any:
    """X as `matrices.access` reads it."""
    if not sp.issparse(X):
        return frozen(X)
    indices, indptr = (each.view(f"u{each.itemsize}") for each in (X.indices, X.indptr))
    return frozen(X.data), frozen(indices), frozen(indptr)


class CompiledBlock(Block):
    """X is the whole matrix, and the block is its len(y) rows from `first` on."""

    compiled = True

    def __init__(self, X: Any, y: np.ndarray, s: np.ndarray, offset: np.ndarray | None = None, first: int = 0) -> None:
        super().__init__(X, frozen(y), frozen(s), offset if offset is None else frozen(offset))
        self.first, self.view, self.sparse = first, kernel_view(X), sp.issparse(X)
        row_length = max(1, self.entries() // max(1, len(self)))
        self._sums_in_runs = len(self) > RUN and RUN * row_length > 8 * X.shape[1]
        by_rows = self.sparse or X.flags.c_contiguous
        self.tile = min(256, max(4, CACHED_ENTRIES // row_length // 4 * 4)) if by_rows else 1024

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the view, which would be pickled as a second copy of X."""
        return type(self), (self.X, self.y, self.s, self.offset, self.first)

    def with_targets(self, y: np.ndarray) -> Self:
        return super().with_targets(frozen(y))

    def entries(self) -> int:
        if self.sparse:
            return int(self.X.indptr[self.first + len(self)] - self.X.indptr[self.first])
        return len(self) * self.X.shape[1]

    def longest_row(self) -> int:
        if self.sparse:
            return int(np.diff(self.X.indptr[self.first : self.first + len(self) + 1]).max())
        return super().longest_row()

    def _tile_rows(self, outputs: np.ndarray) -> int:
        return self.tile if outputs.ndim == 1 else min(max(self.tile, 32), 64)

    def _new(self, rows: int, outputs: tuple[int, ...]) -> np.ndarray:
        return np.zeros(padded_shape(rows, outputs))

    def _padded(self, array: np.ndarray, vector_too: bool = True) -> np.ndarray:
        if array.shape[-1] % 4 == 0 or not (vector_too or array.ndim == 2):
            return np.ascontiguousarray(array, dtype=np.float64)
        padded = self._new(len(array), array.shape[1:])
        padded[..., : array.shape[-1]] = array
        return padded

    def multiply(self, w: np.ndarray) -> Array:
        z = self._new(len(self), w.shape[1:])
        kernels.product(self.view, self.first, len(self), self._tile_rows(w), self._coefficients(w), z)
        return z[..., : w.shape[1] if w.ndim == 2 else len(self)]

    def multiply_transposed(self, r: Array) -> np.ndarray:
        d, total = self.X.shape[1], self._new(self.X.shape[1], r.shape[1:])
        kernels.transposed_product(
            self.view, self.first, len(self), self._tile_rows(r), frozen(self._padded(r, False)), total
        )
        return total[..., : r.shape[1] if r.ndim == 2 else d]

    def _coefficients(self, w: np.ndarray) -> np.ndarray:
        return frozen(self._padded(w, vector_too=not self.sparse))

    def evaluate(self, loss: Loss, w: np.ndarray, b: np.ndarray) -> tuple[Totals, Self]:
        outputs, tile = w.shape[1:], self._tile_rows(w)
        coefficients, offset = self._product(w)
        levels, h, sums = 1 + self._sums_in_runs, np.empty((len(self), *outputs)), np.zeros(3)
        g_w, g_b = np.zeros((levels, *padded_shape(len(w), outputs))), np.zeros((levels, len(b)))
        kernels.evaluate(
            self.view, self.first, (loss.code, loss.shape, loss.margin), coefficients, _plain(b),
            self.y, self.s, offset, self._new(tile, outputs), np.empty((len(b) + 4, tile)), h, sums, g_w, g_b,
            tile * max(1, RUN // tile),
        )  # fmt: skip
        value, squares, curvature = sums.tolist()
        return Totals(value, squares, curvature, g_w[-1, ..., : w.shape[-1]], g_b[-1]), self.with_curvature(h)

    def _product(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and offsets for a pass. A few coefficients of wide data are quicker as offsets."""
        if self.sparse or len(w) < WIDE or np.count_nonzero(w) > len(w) / 16:
            return self._coefficients(w), frozen(np.empty((0, *w.shape[1:]))) if self.offset is None else self.offset
        used = np.unique(w.nonzero()[0])
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self.X[self.first : self.first + len(self), used] @ w[used]
        return self._coefficients(w[:0]), _plain(scores if self.offset is None else scores + self.offset)

    def longest_sum(self) -> int:
        return min(len(self), max(RUN, self.tile) + 2 * len(self) // RUN + 1) if self._sums_in_runs else len(self)

    def with_weights(self, s: np.ndarray) -> Self:
        return super().with_weights(frozen(s))

    def _shift(self, shift: np.ndarray) -> np.ndarray | None:
        return None if self.sparse and not shift.any() else self._coefficients(shift)

    def moments(self, shift: np.ndarray, weights: Array) -> tuple[np.ndarray, np.ndarray]:
        d, padded = len(shift), frozen(self._padded(weights, vector_too=False))
        together = self.sparse or weights.ndim == 2
        total = np.zeros((d, 2, *padded.shape[1:]) if together else (2, _whole_lanes(d)))
        kernels.moments(self.view, self.first, self._shift(shift), padded, total)
        if weights.ndim == 2:
            total = total[:, :, : weights.shape[1]]
        return (total[:, 0], total[:, 1]) if together else (total[0, :d], total[1, :d])

    def row_squares(self, shift: np.ndarray, factors: np.ndarray) -> Array:
        if factors.ndim == 2:
            X = self.X[self.first : self.first + len(self)]
            return (SparseBlock if self.sparse else Block)(X, self.y, self.s).row_squares(shift, factors)
        out = np.empty(len(self))
        kernels.row_squares(self.view, self.first, self._shift(shift), self._coefficients(factors), out)
        return out

    def _gathering(self, rows: Array, selection: Selection, factors: Array) -> tuple[Any, ...]:
        places = NO_PLACES
        if selection.columns is not None:
            places = selection.places if self.sparse else np.append(selection.columns, -1)
        last = np.empty(0) if selection.level is None else self._excess(rows, selection.level)
        ends = selection.width - (selection.level is not None) - selection.ones, selection.ones
        shift = self._coefficients(selection.shift)
        return self.view, rows + self.first, places, shift, ends, _plain(last), _plain(factors)

    def dense(self, rows: Array, selection: Selection, factors: Array, single: bool = False) -> Array:
        make = np.zeros if self.sparse else np.empty
        shape = len(rows), selection.width
        tile = make(prod(shape) + 3, dtype=np.float32 if single else np.float64)[:-3].reshape(shape)
        kernels.gather(*self._gathering(rows, selection, factors), tile)
        return tile if selection.transform is None else tile @ selection.transform

    def gram(self, rows: Array, selection: Selection, weights: Array, single: bool = False) -> np.ndarray:
        if selection.transform is None and selection.width:
            # A scattered update costs about as much as 25 of BLAS's.
            if self.sparse and 5 * self.entries() < len(self) * self.X.shape[1]:
                return self._sparse_gram(rows, selection, weights)
            if not self.sparse and selection.width <= NARROW:
                return self._narrow_gram(rows, selection, weights)
        return super().gram(rows, selection, weights, single)

    def _narrow_gram(self, rows: Array, selection: Selection, weights: Array) -> np.ndarray:
        width = selection.width
        tile, lower = self._new(max(32, 2048 // width), (width,)), self._new(_whole_lanes(width), (width,))
        kernels.narrow_gram(*self._gathering(rows, selection, np.sqrt(weights)), tile, lower)
        return np.where(_lower_half(width), lower[:width, :width], lower[:width, :width].T)

    def _sparse_gram(self, rows: Array, selection: Selection, weights: Array) -> np.ndarray:
        width, places = selection.width, selection.places
        half, scratch = np.zeros((width, width)), (np.empty(width, dtype=np.uint64), np.empty(width))
        for part in self.tiles(len(rows), self.entries() // len(self) + 1):
            kernels.sparse_gram(
                self.view, rows[part] + self.first, places, _plain(selection.shift), _plain(weights[part]),
                selection.ones, *scratch, half,
            )  # fmt: skip
        return half + half.T

    def draw(self, h: Array, leverage: Array, level: float) -> tuple[Array, Array]:
        rows, chances = np.empty(len(self), dtype=np.intp), np.empty(len(self))
        count = kernels.draw(_plain(h), leverage, 1 / level, GOLDEN, rows, chances)
        return rows[:count], 1 / chances[:count]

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


def padded_shape(rows: int, outputs: tuple[int, ...]) -> tuple[int, ...]:
    """As `matrices.products` needs it."""
    return (rows, _whole_lanes(outputs[0])) if outputs else (_whole_lanes(rows),)


@cache
def _lower_half(width: int) -> np.ndarray:
    return np.tri(width, dtype=bool)


def _whole_lanes(length: int) -> int:
    return -(-length // 4) * 4


def _plain(array: np.ndarray) -> np.ndarray:
    return frozen(np.ascontiguousarray(array, dtype=np.float64))
