"""What every matrix offers. This class itself holds dense rows, and uses array-API operations alone.

Coefficients come in, and sums go out, as NumPy arrays. What has a number for each row stays in the matrix's own library
and on its device.
"""

from collections.abc import Iterator, Sequence
from math import fsum
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import Array, namespace, to_numpy

GOLDEN = 0.6180339887498949  # the fractional parts of any run of its multiples are evenly spread
LEAST_GRAM_TILE = 1024  # rows, so that adding up the tiles' products is cheap


class Selection(NamedTuple):
    """The columns of a Gram matrix: (X - shift)[:, columns], then ones, then `appended`, all times `transform`."""

    columns: np.ndarray | None  # None is all of them
    shift: np.ndarray
    ones: bool
    transform: np.ndarray | None = None
    appended: Array | None = None  # a number for each row, if X is dense

    @property
    def width(self) -> int:
        """Before the transform."""
        return len(self.shift if self.columns is None else self.columns) + self.ones + (self.appended is not None)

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


class Matrix:
    """The `n` rows of X from `first` on."""

    xp: Any = np
    sparse = False
    compiled = False
    first = 0
    tile_entries = 2**20  # of X, that may be copied at once
    gram_tile_entries = 2**15  # that stay in the cache

    def __init__(self, X: Any) -> None:
        self.X = X
        self.n, self.d = X.shape
        self.entries = self.n * self.d  # that are stored
        self.longest_row = self.d
        self.longest_sum = self.n  # the longest chain of additions in a gradient

    def array(self, values: Any) -> Array:
        """Numbers in float64, beside X."""
        return np.asarray(values, dtype=np.float64)

    def indices(self, values: Any) -> Array:
        return np.asarray(values)

    def in_float64(self) -> Iterator[tuple[slice, "Matrix"]]:
        """The matrix itself or, if X has a narrower type, one converted tile after another."""
        yield slice(None), self

    def multiply(self, w: Array) -> Array:
        """X @ w."""
        return self.X @ w

    def multiply_transposed(self, r: Array) -> Array:
        """X.T @ r."""
        return self.X.T @ r

    def compensated_transposed(self, r: np.ndarray) -> np.ndarray:
        """On the host: X.T @ r and then the sums of r, each within a few units of rounding of its terms' sizes."""
        X = sp.csc_array(self.X)
        terms = ([*np.split(X.data * each[X.indices], X.indptr[1:-1]), each] for each in r.T)
        return np.array([[fsum(column) for column in output] for output in terms]).T

    @np.errstate(over="ignore", invalid="ignore")
    def raw_moments(self, weights: Array) -> tuple[np.ndarray, np.ndarray]:
        """`moments` about zero."""
        if type(self) is Matrix and self.entries <= self.tile_entries:
            return weights.dot(self.X), weights.dot(self.X * self.X)
        return self.moments(np.zeros(self.d), weights)

    def moments(self, shift: np.ndarray, weights: Array) -> tuple[np.ndarray, np.ndarray]:
        """(X - shift).T @ weights, and the same with the entries squared."""
        sums = squares = 0.0
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in self.tiles(self.n, self.d):
                tile = self.X[rows, :] - self.array(shift)
                sums = sums + tile.T @ weights[rows, ...]
                squares = squares + (tile * tile).T @ weights[rows, ...]
        return to_numpy(sums), to_numpy(squares)

    def row_squares(self, shift: np.ndarray, factors: np.ndarray) -> Array:
        """(X - shift)² @ factors."""
        tiles = (self.X[rows, :] - self.array(shift) for rows in self.tiles(self.n, self.d))
        return joined([(tile * tile) @ self.array(factors) for tile in tiles])

    def tiles(self, rows: int, width: int) -> list[slice]:
        """Runs of rows, each small enough to copy."""
        return _runs(rows, max(1, self.tile_entries // max(width, 1)))

    def gram_tiles(self, rows: int, width: int) -> list[slice]:
        """Runs of rows that stay in the cache."""
        return _runs(rows, max(LEAST_GRAM_TILE, self.gram_tile_entries // max(width, 1)))

    def dense(self, rows: Array, selection: Selection, factors: Array, single: bool = False) -> Array:
        """The selection on these rows, each times its factor. `single` asks for float32."""
        xp = self.xp
        parts = [self._selected(rows, selection) * factors[:, None]]
        if selection.ones:
            parts.append(factors[:, None])
        if selection.appended is not None:
            parts.append((xp.take(selection.appended, rows) * factors)[:, None])
        tile = xp.concat(parts, axis=1) if len(parts) > 1 else parts[0]
        if selection.transform is not None:
            tile = tile @ self.array(selection.transform)
        return xp.astype(tile, xp.float32) if single else tile

    def _selected(self, rows: Array, selection: Selection) -> Array:
        xp = self.xp
        tile = self.X[rows] if xp is np else xp.take(self.X, rows, axis=0)  # NumPy's take copies a column-major X
        if selection.columns is None:
            return tile - self.array(selection.shift)
        return xp.take(tile, self.indices(selection.columns), axis=1) - self.array(selection.shift[selection.columns])

    def gram(self, rows: Array, selection: Selection, weights: Array, single: bool = False) -> np.ndarray:
        """The sum over these rows of weight times the outer product of the selection."""
        total = self.array(np.zeros((selection.size, selection.size)))
        roots = self.xp.sqrt(weights)
        for part in self.gram_tiles(rows.shape[0], selection.width):
            tile = self.dense(rows[part], selection, roots[part], single)
            total += tile.T @ tile
        return to_numpy(total)

    def draw(self, h: Array, leverage: Array, level: float) -> tuple[Array, Array]:
        """Rows, each with the chance h * leverage / level, and one over their chances. No luck is involved."""
        xp = self.xp
        chances = h * leverage / level
        tickets = xp.arange(1, self.n + 1, dtype=h.dtype, device=h.device) * GOLDEN
        rows = xp.nonzero(chances > tickets - xp.floor(tickets))[0]
        return rows, 1 / xp.clip(xp.take(chances, rows), max=1.0)

    def take(self, rows: np.ndarray) -> Any:
        """A copy of these rows on the host, as an array or a CSR matrix."""
        return self.X[rows]

    def stored(self, columns: np.ndarray) -> np.ndarray:
        """How many rows store an entry in each of these columns."""
        return np.full(len(columns), self.n)

    def for_inspection(self) -> Any:
        """X in a form that `inputs.check_finite` can search."""
        return self.X


def joined(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts)


def stacked(parts: Sequence[Any]) -> Any:
    """What `take` gave for several runs of rows, as one."""
    if any(map(sp.issparse, parts)):
        return sp.vstack([sp.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def _runs(rows: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
