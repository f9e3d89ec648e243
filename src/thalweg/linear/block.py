"""A run of rows: their matrix, targets, weights and offsets, and the loss over them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.arrays import Array, to_numpy
from thalweg.data.matrix import Matrix, joined
from thalweg.data.rows import Rows
from thalweg.losses.base import Curvature, Loss


class Totals(NamedTuple):
    """What one pass adds up. Each is weighted."""

    loss: float
    slope_squares: float
    curvature: float  # of a loss with one score
    g_w: np.ndarray
    g_b: np.ndarray


@dataclass(eq=False, slots=True)
class Block:
    """The weights s of all blocks sum to 1."""

    matrix: Matrix
    y: Array
    s: Array
    offset: Array | None
    curvature: Curvature  # at the last point evaluated; before any, the weights
    notes: dict[str, Any] = field(default_factory=dict)  # what is computed once for this matrix and these weights
    slopes: Array | None = None  # weighted, at the last point evaluated, if they were asked for

    @classmethod
    def of(cls, matrix: Matrix, y: Array, s: Array, offset: Array | None = None) -> "Block":
        s = matrix.array(s)
        return cls(matrix, matrix.array(y), s, None if offset is None else matrix.array(offset), Curvature(s))

    def __len__(self) -> int:
        return self.matrix.n

    def __sizeof__(self) -> int:
        """For Dask, which spills blocks to disk by their size."""
        return (12 if self.matrix.sparse else self.matrix.X.itemsize) * self.matrix.entries + 32 * len(self)

    def with_curvature(self, curvature: Curvature, slopes: Array | None = None) -> "Block":
        return Block(self.matrix, self.y, self.s, self.offset, curvature, self.notes, slopes)

    def with_targets(self, y: Array) -> "Block":
        return Block(self.matrix, self.matrix.array(y), self.s, self.offset, self.curvature, self.notes)

    def with_weights(self, s: Array) -> "Block":
        return Block.of(self.matrix, self.y, s, self.offset)

    @property
    def least_weight(self) -> float:
        if "least weight" not in self.notes:
            self.notes["least weight"] = float(self.s[self.matrix.xp.argmin(self.s)])
        return self.notes["least weight"]

    @property
    def equal_weights(self) -> bool:
        """And above zero."""
        if "equal weights" not in self.notes:
            self.notes["equal weights"] = 0 < self.least_weight == float(self.s[self.matrix.xp.argmax(self.s)])
        return self.notes["equal weights"]

    def scores(self, w: np.ndarray, b: np.ndarray) -> Array:
        z = self.matrix.multiply(w) + self.matrix.array(b)
        return z if self.offset is None else z + self.offset

    def take(self, rows: np.ndarray) -> tuple[Any, ...]:
        """A copy of these rows on the host, as (X, y, s, offset)."""
        index = self.matrix.indices(rows)
        columns = self.y, self.s, self.offset
        taken = (None if each is None else to_numpy(self.matrix.xp.take(each, index, axis=0)) for each in columns)
        return self.matrix.take(rows), *taken

    def evaluate(
        self, loss: Loss, w: np.ndarray | None, b: np.ndarray, keep_slopes: bool = False
    ) -> tuple[Totals, "Block"]:
        """The sums at (w, b), and this block with its curvature there. With no w, X is not read, and g_w is empty."""
        if self.matrix.compiled:
            from thalweg.linear.fused import fused_pass

            slopes = np.empty(len(self) if keep_slopes else 0)
            sums, stored = fused_pass(self.matrix, loss, self.y, self.s, self.offset, w, b, slopes)
            return Totals(*sums), self.with_curvature(loss.curvature(self.s, stored), slopes)
        with np.errstate(over="ignore", invalid="ignore"):
            parts = [self._sums(loss, tile, rows, w, b) for rows, tile in self.matrix.in_float64()]
            tile_sums, tile_slopes, bends = zip(*parts, strict=True)
            packed = to_numpy(sum(tile_sums))  # the one transfer, and the one wait, of a pass on a GPU
        value, squares, curvature = packed[:3].tolist()
        g_w = packed[3 + len(b) :]
        totals = Totals(value, squares, curvature, g_w if w is None else g_w.reshape(w.shape), packed[3 : 3 + len(b)])
        curved = loss.weigh(self.s, 0.0, joined(bends))[1]
        return totals, self.with_curvature(curved, joined(tile_slopes) if keep_slopes else None)

    def _sums(self, loss: Loss, tile: Matrix, rows: slice, w: np.ndarray | None, b: np.ndarray) -> tuple[Array, ...]:
        xp = tile.xp
        s = self.s[rows]
        z = tile.array(np.zeros((tile.n, len(b)) if loss.multiclass else tile.n)) if w is None else tile.multiply(w)
        z = z + tile.array(b)
        value, slope, bend = loss(z if self.offset is None else z + self.offset[rows, ...], self.y[rows])
        if not (loss.multiclass or self.least_weight):  # rows of no weight may have overflowed
            value, slope, bend = (xp.where(s > 0, each, 0.0) for each in (value, slope, bend))
        r, curvature = loss.weigh(s, slope, bend)
        sums = [s @ value, xp.sum(r * slope), xp.sum(curvature.h), xp.sum(r, axis=0)]
        return xp.concat(sums if w is None else [*sums, tile.multiply_transposed(r)], axis=None), r, bend


def blocks_of(matrices: Sequence[Matrix], y: np.ndarray, s: np.ndarray, offset: np.ndarray | None) -> Rows:
    """A block for each run of rows."""
    if len(matrices) == 1:
        return Rows([Block.of(matrices[0], y, s, offset)])
    blocks = []
    for matrix in matrices:
        run = slice(matrix.first, matrix.first + matrix.n)
        blocks.append(Block.of(matrix, y[run], s[run], None if offset is None else offset[run]))
    return Rows(blocks)
