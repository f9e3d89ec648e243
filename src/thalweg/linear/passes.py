"""The work on one block that makes up each pass over the data, for any kind of block."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.arrays import Array, like, namespace, to_numpy
from thalweg.data import inputs
from thalweg.data.matrix import Block, Selection, Totals
from thalweg.losses.base import Loss


def evaluate(block: Block, loss: Loss, w: np.ndarray, b: np.ndarray) -> tuple[Totals, Block]:
    return block.evaluate(loss, w, b)


@dataclass
class Outline:
    """The shape of some blocks."""

    rows: int
    entries: int
    blocks: int
    sparse: bool
    longest_row: int
    longest_block: int
    longest_sum: int
    least_weight: float  # above zero

    def __add__(self, other: "Outline") -> "Outline":
        return Outline(
            self.rows + other.rows,
            self.entries + other.entries,
            self.blocks + other.blocks,
            self.sparse or other.sparse,
            max(self.longest_row, other.longest_row),
            max(self.longest_block, other.longest_block),
            max(self.longest_sum, other.longest_sum),
            min(self.least_weight, other.least_weight),
        )


def first_look(block: Block) -> tuple[Outline, np.ndarray, np.ndarray]:
    """The outline, and each column's weighted sum and sum of squares."""
    xp, s, n = namespace(block.s), block.s, len(block)
    least = block.least_weight or float(xp.min(xp.where(s > 0, s, 1.0)))
    outline = Outline(n, block.entries(), 1, block.sparse, block.longest_row(), n, block.longest_sum(), least)
    return outline, *survey(block, np.zeros(block.X.shape[1]))


def check_finite(block: Block, names: Sequence[Any] | None) -> None:
    inputs.check_finite(block.for_inspection(), names)


def survey(block: Block, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return block.moments(shift, block.s)


def stored(block: Block, columns: np.ndarray) -> np.ndarray:
    return block.stored(columns)


def own_curvature(block: Block, output: int | None = None) -> Array:
    """Weight times each score's second derivative with respect to itself; the weight, before any evaluation."""
    q = block.curvature
    if q is None or q.ndim == 1:
        return block.s if q is None else q
    if output is None:
        return block.s[:, None] * q * (1 - q)
    return block.s * q[:, output] * (1 - q[:, output])


def curvature_mass(block: Block) -> np.ndarray:
    return np.array(to_numpy(namespace(block.s).sum(own_curvature(block), axis=0)))


def curvature_moments(block: Block, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The Hessian's intercept entry, its intercept column and its diagonal, for each output."""
    h = own_curvature(block)
    return np.array(to_numpy(namespace(h).sum(h, axis=0))), *block.moments(shift, h)


def hessian_product(block: Block, w: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The data term's Hessian times (w, b), and the inner products of the columns of (w, b) through it."""
    xp, q = namespace(block.s), block.curvature
    z = block.multiply(w) + like(b, block.s)
    if q is not None and q.ndim == 2:
        r = block.s[:, None] * q * (z - xp.sum(q * z, axis=1, keepdims=True))
    else:
        r = own_curvature(block) * z if z.ndim == 1 else own_curvature(block)[:, None] * z
    inner = z @ r if z.ndim == 1 else z.T @ r
    return (block.multiply_transposed(r), np.array(to_numpy(xp.sum(r, axis=0)), ndmin=1), np.array(to_numpy(inner)))


def largest_change(block: Block, w: np.ndarray, b: np.ndarray) -> float:
    """The most that a step (w, b) moves the score of a row with curvature; for softmax, two of its scores apart."""
    xp, z = namespace(block.s), block.multiply(w) + like(b, block.s)
    changes = xp.abs(z) if z.ndim == 1 else xp.max(z, axis=1) - xp.min(z, axis=1)
    return float(xp.max(xp.where(_bends(block), changes, 0.0)))


def _bends(block: Block) -> Array:
    """Which rows have any curvature."""
    h = own_curvature(block)
    return (h if h.ndim == 1 else namespace(h).sum(h, axis=1)) > 0


def largest_row(block: Block, selection: Selection) -> float:
    """The largest norm of a row of the selection, among rows with curvature."""
    xp = namespace(block.s)
    rows, largest = xp.nonzero(_bends(block))[0], 0.0
    for part in block.gram_tiles(rows.shape[0], selection.width):
        tile = block.dense(rows[part], selection, xp.ones_like(block.s[part]))
        largest = max(largest, float(xp.max(xp.sum(tile * tile, axis=1))))
    return largest**0.5


def selected_gradient(
    block: Block, loss: Loss, w: np.ndarray, b: np.ndarray, selection: Selection
) -> tuple[np.ndarray, float]:
    """A scalar loss's gradient in the selection, and the weighted mean of its rows' squared norms."""
    xp = namespace(block.s)
    rows, sums, squares = xp.nonzero(block.s > 0)[0], np.zeros(selection.size), 0.0
    slopes, roots = loss(xp.take(block.scores(w, b), rows), xp.take(block.y, rows))[1], xp.sqrt(xp.take(block.s, rows))
    for part in block.gram_tiles(rows.shape[0], selection.width):
        tile = block.dense(rows[part], selection, roots[part])
        sums, squares = sums + to_numpy((roots[part] * slopes[part]) @ tile), squares + float(xp.sum(tile * tile))
    return sums, squares


def largest_curvature(block: Block) -> float:
    """The largest second derivative of a scalar loss."""
    xp = namespace(block.s)
    weights = block.s if block.least_weight else xp.where(block.s > 0, block.s, 1.0)
    return float(xp.max(own_curvature(block) / weights))


def leverage(block: Block, shift: np.ndarray, factors: np.ndarray) -> Array:
    """A cheap stand-in for each row's leverage: its squared norm in standardised columns."""
    if "leverage" not in block.notes:
        block.notes["leverage"] = block.row_squares(shift, factors) + 1.0
    return block.notes["leverage"]


def largest_leverage(block: Block, shift: np.ndarray, factors: np.ndarray) -> float:
    xp, each = namespace(block.s), leverage(block, shift, factors)
    return float(xp.max(each if block.least_weight else xp.where(block.s > 0, each, 0.0)))


def _chosen(block: Block, h: Array, share: float, unbiased: bool) -> tuple[Array, Array]:
    """About that share of the rows, drawn in proportion to h times leverage, and a factor for each.

    With `unbiased`, the factors make up for the rows left out. Without, they are 1, and the sum can only fall short.
    """
    level = float(h @ block.notes["leverage"]) / (share * len(block)) if share < 1 else 0.0
    if not level:
        return namespace(h).nonzero(h > 0)[0], 1.0
    rows, factors = block.draw(h, block.notes["leverage"], level)
    return rows, factors if unbiased else 1.0


class Sampling(NamedTuple):
    """How a Hessian is made. By default it is exact."""

    share: float = 1.0  # of the rows
    unbiased: bool = False  # otherwise it is a lower bound, as a certificate needs
    single: bool = False  # whether float32 products will do
    output: int | None = None  # for softmax, one class's own block


EXACT = Sampling()


def gram(block: Block, selection: Selection, sampling: Sampling = EXACT, standardising: Any = None) -> np.ndarray:
    """The data term's Hessian in the selected columns. For all of softmax's classes, they are the faster index."""
    xp, h = namespace(block.s), own_curvature(block, sampling.output)
    if sampling.share < 1:
        leverage(block, *standardising)
    rows, factors = _chosen(block, h if h.ndim == 1 else xp.sum(h, axis=1), sampling.share, sampling.unbiased)
    if h.ndim == 1:
        return block.gram(rows, selection, xp.take(h, rows) * factors, sampling.single)
    return softmax_gram(block, rows, selection, xp.take(block.s, rows) * factors, sampling.single)


def softmax_gram(block: Block, rows: Array, selection: Selection, weights: Array, single: bool) -> np.ndarray:
    assert block.curvature is not None
    xp, classes = namespace(block.s), block.curvature.shape[1]
    width = selection.size
    total = np.zeros((width * classes, width * classes))
    for part in block.gram_tiles(rows.shape[0], width * classes):
        tile = block.dense(rows[part], selection, xp.sqrt(weights[part]), single)
        q = xp.astype(xp.take(block.curvature, rows[part], axis=0), tile.dtype)
        outer = xp.reshape(tile[:, :, None] * q[:, None, :], (tile.shape[0], width * classes))
        total -= to_numpy(outer.T @ outer)
    # Each class's own block is minus the sum of its blocks with the others, which avoids forming q - q².
    blocks, own = total.reshape(width, classes, width, classes), np.arange(classes)
    blocks[:, own, :, own] = 0.0
    blocks[:, own, :, own] = -blocks.sum(axis=3).transpose(1, 0, 2)
    return total


def sample(block: Block, shift: np.ndarray, scales: np.ndarray, share: float) -> tuple:
    """A copy of about that share of the rows, as (X, y, s, offset), weighted to stand for them all."""
    leverage(block, shift, scales)
    rows, factors = _chosen(block, block.s, share, unbiased=True)
    X, y, s, offset = block.take(to_numpy(rows))
    return X, y, s * to_numpy(factors), offset
