"""A block of rows, and what can be computed from it, with array-API operations alone.

Coefficients come in, and sums go out, as NumPy arrays. What has a number for each row stays in the
block's own library and on its device.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from thalweg.core.arrays import Array, like, namespace, to_numpy
from thalweg.losses.base import Loss

GOLDEN = 0.6180339887498949  # the fractional parts of any run of its multiples are evenly spread


class Totals(NamedTuple):
    """What one pass adds up. Each is weighted."""

    loss: float
    slope_squares: float
    curvature: float  # of a scalar loss
    g_w: np.ndarray
    g_b: np.ndarray


class Selection(NamedTuple):
    """The columns that a Gram matrix is made of: (X - shift)[:, columns], then ones, all times `transform`.

    With a `level`, which needs dense X, the targets less their offsets and that level are one more column.
    """

    columns: np.ndarray | None  # None is all of them
    shift: np.ndarray
    ones: bool
    transform: np.ndarray | None = None
    level: float | None = None

    @property
    def width(self) -> int:
        """Before the transform."""
        return len(self.shift if self.columns is None else self.columns) + self.ones + (self.level is not None)

    @property
    def size(self) -> int:
        return self.width if self.transform is None else self.transform.shape[1]

    @property
    def places(self) -> np.ndarray:
        """Each column's place in the selection, or -1."""
        if self.columns is None:
            return np.arange(len(self.shift))
        places = np.full(len(self.shift), -1)
        places[self.columns] = np.arange(len(self.columns))
        return places


@dataclass(eq=False)
class Block:
    """Rows of a dense X, with their targets, their weights and perhaps their offsets."""

    X: Any
    y: Array
    s: Array
    offset: Array | None = None
    # At the last point evaluated: weight times second derivative, or for softmax the probabilities.
    curvature: Array | None = None
    # Shared by all copies of the block: what is computed once for its rows.
    notes: Any = None

    sparse = compiled = False
    first = 0  # the row of X at which the block begins
    tile_entries = 2**20  # of X, that may be copied at once
    gram_tile_entries = 2**15  # that stay in the cache

    def __post_init__(self) -> None:
        self.notes = {}

    def __len__(self) -> int:
        return self.y.shape[0]

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def with_curvature(self, curvature: Array) -> Self:
        curved = copy(self)
        curved.curvature = curvature
        return curved

    def with_targets(self, y: np.ndarray) -> Self:
        block = copy(self)
        block.y = like(y, self.s)
        return block

    def with_weights(self, s: Array) -> Self:
        block = copy(self)
        block.s = s
        block.notes = {}
        return block

    def _in_float64(self) -> Iterator[tuple[slice, Self]]:
        """The block itself, or if X has a narrower type, one converted tile after another."""
        if self.X.dtype == self.s.dtype or self.sparse:
            yield slice(None), self
            return
        for rows in self.tiles(len(self), self.X.shape[1]):
            tile = copy(self)
            tile.X, tile.y, tile.s = (
                namespace(self.s).astype(self.X[rows, :], self.s.dtype),
                self.y[rows],
                self.s[rows],
            )
            tile.offset = None if self.offset is None else self.offset[rows, ...]
            yield rows, tile

    def multiply(self, w: np.ndarray) -> Array:
        """X @ w."""
        w = like(w, self.s)
        return _joined([tile.X @ w for _, tile in self._in_float64()])

    def multiply_transposed(self, r: Array) -> np.ndarray:
        """X.T @ r."""
        return to_numpy(sum(tile.times_transposed(r[rows, ...]) for rows, tile in self._in_float64()))

    def times_transposed(self, r: Array) -> Array:
        return self.X.T @ r

    def scores(self, w: np.ndarray, b: np.ndarray) -> Array:
        z = self.multiply(w) + like(b, self.s)
        return z if self.offset is None else z + self.offset

    def evaluate(self, loss: Loss, w: np.ndarray, b: np.ndarray) -> tuple[Totals, Self]:
        """The sums at (w, b), and this block with its curvature there."""
        idle, coefficients = w.ndim == 1 and not self.least_weight, (like(w, self.s), like(b, self.s))
        with np.errstate(over="ignore", invalid="ignore"):
            sums, curvatures = zip(
                *(tile._sums(loss, *coefficients, idle) for _, tile in self._in_float64()), strict=True
            )
            packed = to_numpy(sum(sums[1:], sums[0]))  # the one transfer, and the one wait, of a pass on a GPU
        value, squares, curvature = packed[:3].tolist()
        totals = Totals(value, squares, curvature, packed[3 + len(b) :].reshape(w.shape), packed[3 : 3 + len(b)])
        return totals, self.with_curvature(_joined(curvatures))

    def _sums(self, loss: Loss, w: Array, b: Array, idle: bool) -> tuple[Array, Array]:
        xp, s, z = namespace(self.s), self.s, self.X @ w + b
        value, slope, bend = loss(z if self.offset is None else z + self.offset, self.y)
        if idle:  # rows of no weight may have overflowed
            value, slope, bend = (xp.where(s > 0, each, 0.0) for each in (value, slope, bend))
        r, h = (s * slope, s * bend) if w.ndim == 1 else (s[:, None] * slope, bend)
        sums = s @ value, xp.sum(r * slope), xp.sum(h), xp.sum(r, axis=0), self.times_transposed(r)
        return xp.concat(sums, axis=None), h

    @property
    def least_weight(self) -> float:
        if "least weight" not in self.notes:
            self.notes["least weight"] = float(namespace(self.s).min(self.s))
        return self.notes["least weight"]

    def moments(self, shift: np.ndarray, weights: Array) -> tuple[np.ndarray, np.ndarray]:
        """(X - shift).T @ weights, and the same with the entries squared."""
        sums = squares = 0.0
        with np.errstate(over="ignore", invalid="ignore"):
            for rows, tile in self._shifted_tiles(shift):
                sums = sums + tile.T @ weights[rows, ...]
                squares = squares + (tile * tile).T @ weights[rows, ...]
        return to_numpy(sums), to_numpy(squares)

    def row_squares(self, shift: np.ndarray, factors: np.ndarray) -> Array:
        """(X - shift)² @ factors."""
        factors = like(factors, self.s)
        return namespace(self.s).concat([(tile * tile) @ factors for _, tile in self._shifted_tiles(shift)])

    def _shifted_tiles(self, shift: np.ndarray) -> Iterator[tuple[slice, Array]]:
        for rows in self.tiles(len(self), self.X.shape[1]):
            yield rows, self.X[rows, :] - like(shift, self.s)

    def tiles(self, rows: int, width: int) -> Iterator[slice]:
        """Runs of rows, each small enough to copy."""
        step = max(1, self.tile_entries // max(width, 1))
        return (slice(start, min(start + step, rows)) for start in range(0, rows, step))

    def dense(self, rows: Array, selection: Selection, factors: Array, single: bool = False) -> Array:
        """The selection on these rows, each times its factor. `single` asks for float32."""
        xp, tile = namespace(self.s), self.selected(rows, selection) * factors[:, None]
        if selection.ones:
            tile = xp.concat([tile, factors[:, None]], axis=1)
        if selection.level is not None:
            tile = xp.concat([tile, (self._excess(rows, selection.level) * factors)[:, None]], axis=1)
        if selection.transform is not None:
            tile = tile @ like(selection.transform, tile)
        return xp.astype(tile, xp.float32) if single else tile

    def _excess(self, rows: Array, level: float) -> Array:
        xp = namespace(self.s)
        return xp.take(self.y, rows) - (level if self.offset is None else level + xp.take(self.offset, rows))

    def selected(self, rows: Array, selection: Selection) -> Array:
        xp = namespace(self.s)
        tile = self.X[rows] if xp is np else xp.take(self.X, rows, axis=0)  # NumPy's take copies a column-major X
        if selection.columns is None:
            return tile - like(selection.shift, self.s)
        columns = xp.asarray(selection.columns, device=self.s.device)
        return xp.take(tile, columns, axis=1) - like(selection.shift[selection.columns], self.s)

    def gram(self, rows: Array, selection: Selection, weights: Array, single: bool = False) -> np.ndarray:
        """The sum over these rows of weight times the outer product of the selection."""
        xp, width, size = namespace(self.s), selection.width, selection.size
        total, roots = xp.zeros((size, size), dtype=self.s.dtype, device=self.s.device), xp.sqrt(weights)
        for part in self.gram_tiles(rows.shape[0], width):
            tile = self.dense(rows[part], selection, roots[part], single)
            total += tile.T @ tile
        return to_numpy(total)

    def gram_tiles(self, rows: int, width: int) -> Iterator[slice]:
        """Runs of rows that stay in the cache, yet are long enough that adding up their products is cheap."""
        step = max(1024, self.gram_tile_entries // max(width, 1))
        return (slice(start, min(start + step, rows)) for start in range(0, rows, step))

    def draw(self, h: Array, leverage: Array, level: float) -> tuple[Array, Array]:
        """Rows, each with the chance h * leverage / level, and one over their chances. No luck is involved."""
        xp, chances = namespace(h), h * leverage / level
        tickets = xp.arange(1, len(self) + 1, dtype=h.dtype, device=h.device) * GOLDEN
        rows = xp.nonzero(chances > tickets - xp.floor(tickets))[0]
        return rows, 1 / xp.clip(xp.take(chances, rows), max=1.0)

    def take(self, rows: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray | None]:
        """A copy of these rows on the host, as (X, y, s, offset)."""
        xp = namespace(self.s)
        index = xp.asarray(rows, device=self.s.device)
        y, s, offset = (
            None if each is None else to_numpy(xp.take(each, index, axis=0)) for each in (self.y, self.s, self.offset)
        )
        return self._take_X(index), y, s, offset  # type: ignore[return-value]

    def _take_X(self, rows: Array) -> Any:
        return to_numpy(namespace(self.X).take(self.X, rows, axis=0))

    def entries(self) -> int:
        return prod(self.X.shape)

    def longest_sum(self) -> int:
        """The longest chain of additions in the gradient."""
        return len(self)

    def longest_row(self) -> int:
        return self.X.shape[1]

    def stored(self, columns: np.ndarray) -> np.ndarray:
        """How many rows store an entry in each of these columns."""
        return np.full(len(columns), len(self))

    def for_inspection(self) -> Any:
        """X in a form that `inputs.check_finite` can search."""
        return self.X

    def __sizeof__(self) -> int:
        """For Dask, which spills blocks to disk by their size."""
        return (12 if self.sparse else self.X.itemsize) * self.entries() + 32 * len(self)


def _joined(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts)
