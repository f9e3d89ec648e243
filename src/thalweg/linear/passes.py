"""The work on one block that makes up each pass over the data."""

from typing import NamedTuple

import numpy as np

from thalweg.core.arrays import Array, to_numpy
from thalweg.data.matrix import Selection
from thalweg.linear.block import Block
from thalweg.losses.base import Loss

Standardising = tuple[np.ndarray, np.ndarray]  # each column's shift, and one over its scale squared


class Sampling(NamedTuple):
    """How a Hessian is made. By default it is exact."""

    share: float = 1.0  # of the rows
    unbiased: bool = False  # otherwise it is a lower bound, as a proof needs
    single: bool = False  # whether float32 products will do
    output: int | None = None  # with several scores, one's own block


EXACT = Sampling()


def slopes(block: Block, loss: Loss, w: np.ndarray, b: np.ndarray) -> Array:
    """The derivative of each row's loss in its scores, and zero for a row of no weight."""
    with np.errstate(over="ignore", invalid="ignore"):
        slope = loss(block.scores(w, b), block.y)[1]
    return slope if loss.multiclass else block.matrix.xp.where(block.s > 0, slope, 0.0)


def curvature_mass(block: Block) -> np.ndarray:
    """The Hessian's entry for each output's intercept."""
    return np.array(to_numpy(block.matrix.xp.sum(block.curvature.own(), axis=0)))


def curvature_moments(block: Block, shift: np.ndarray) -> tuple[np.ndarray, ...]:
    """The Hessian's intercept entry, its intercept column and its diagonal, for each output."""
    own = block.curvature.own()
    return np.array(to_numpy(block.matrix.xp.sum(own, axis=0))), *block.matrix.moments(shift, own)


def hessian_product(block: Block, w: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, ...]:
    """The data term's Hessian times (w, b), and the inner products of the columns of (w, b) through it."""
    matrix = block.matrix
    z = matrix.multiply(w) + matrix.array(b)
    r = block.curvature.times(z)
    inner = z @ r if z.ndim == 1 else z.T @ r
    sums = matrix.multiply_transposed(r), matrix.xp.reshape(matrix.xp.sum(r, axis=0), (-1,)), inner
    return tuple(np.array(to_numpy(each)) for each in sums)


def largest_change(block: Block, w: np.ndarray, b: np.ndarray) -> float:
    """The most that a step (w, b) moves the scores of a row with curvature."""
    xp = block.matrix.xp
    moves = block.curvature.moves(block.matrix.multiply(w) + block.matrix.array(b))
    return float(xp.max(xp.where(block.curvature.trace() > 0, moves, 0.0)))


def largest_row(block: Block, selection: Selection) -> float:
    """The largest norm of a row of the selection, among rows with curvature."""
    xp = block.matrix.xp
    rows = xp.nonzero(block.curvature.trace() > 0)[0]
    largest = 0.0
    for part in block.matrix.gram_tiles(rows.shape[0], selection.width):
        tile = block.matrix.dense(rows[part], selection, xp.ones_like(block.s[part]))
        largest = max(largest, float(xp.max(xp.sum(tile * tile, axis=1))))
    return largest**0.5


@np.errstate(over="ignore", invalid="ignore")
def selected_gradient(
    block: Block, loss: Loss, w: np.ndarray, b: np.ndarray, selection: Selection
) -> tuple[np.ndarray, float]:
    """For one score: the gradient in the selection, and the weighted mean of its rows' squared norms."""
    xp = block.matrix.xp
    rows = xp.nonzero(block.s > 0)[0]
    slope = xp.take(slopes(block, loss, w, b), rows)
    roots = xp.sqrt(xp.take(block.s, rows))
    sums = np.zeros(selection.size)
    squares = 0.0
    for part in block.matrix.gram_tiles(rows.shape[0], selection.width):
        tile = block.matrix.dense(rows[part], selection, roots[part])
        sums += to_numpy((roots[part] * slope[part]) @ tile)
        squares += float(xp.sum(tile * tile))
    return sums, squares


def largest_curvature(block: Block) -> float:
    """The largest second derivative of a loss with one score."""
    xp = block.matrix.xp
    if block.equal_weights:
        return float(xp.max(block.curvature.h)) / block.least_weight
    return float(xp.max(block.curvature.h / (block.s if block.least_weight else xp.where(block.s > 0, block.s, 1.0))))


def leverage(block: Block, standardising: Standardising) -> Array:
    """A cheap stand-in for each row's leverage: its squared norm in standardised columns."""
    if "leverage" not in block.notes:
        block.notes["leverage"] = block.matrix.row_squares(*standardising) + 1.0
    return block.notes["leverage"]


def largest_leverage(block: Block, standardising: Standardising) -> float:
    xp = block.matrix.xp
    each = leverage(block, standardising)
    return float(xp.max(each if block.least_weight else xp.where(block.s > 0, each, 0.0)))


def _chosen(block: Block, h: Array, sampling: Sampling, standardising: Standardising | None) -> tuple[Array, Array]:
    """About that share of the rows, drawn in proportion to h times leverage, and a factor for each.

    Unbiased factors make up for the rows left out. Otherwise they are 1, and the sum can only fall short.
    """
    if sampling.share < 1:
        assert standardising is not None
        leverages = leverage(block, standardising)
        if level := float(h @ leverages) / (sampling.share * len(block)):
            rows, factors = block.matrix.draw(h, leverages, level)
            return rows, factors if sampling.unbiased else 1.0
    return block.matrix.xp.nonzero(h > 0)[0], 1.0


def gram(
    block: Block, selection: Selection, sampling: Sampling = EXACT, standardising: Standardising | None = None
) -> np.ndarray:
    """The data term's Hessian in the selected columns."""
    curvature = block.curvature if sampling.output is None else block.curvature.of_output(sampling.output)
    rows, factors = _chosen(block, curvature.trace(), sampling, standardising)
    return curvature.gram(block.matrix, rows, selection, factors, sampling.single)


def sample(block: Block, standardising: Standardising, share: float) -> tuple:
    """A copy of about that share of the rows, as (X, y, s, offset), weighted to stand for them all."""
    rows, factors = _chosen(block, block.s, Sampling(share, unbiased=True), standardising)
    X, y, s, offset = block.take(to_numpy(rows))
    return X, y, s * to_numpy(factors), offset
