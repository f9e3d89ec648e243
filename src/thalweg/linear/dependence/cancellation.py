"""Whether columns that cancel on the whole cancel in every row.

A few huge rows, such as a fill value that two columns share, can make up all of the columns' size. The columns then
look dependent, however much they differ in the other rows. So each row's score is judged beside its own terms.
"""

import numpy as np

from thalweg.core.arrays import EPS, Array, like, namespace, to_numpy
from thalweg.data.matrix import Selection
from thalweg.linear import passes
from thalweg.linear.block import Block
from thalweg.linear.design import Design
from thalweg.losses.base import Curvature

AT_ONCE = 16  # directions judged in one pass
MINOR = 1e-7  # a column with this share of a direction's size may be in it only through rounding
MEAN_SHARE = 1000  # times the precision: a row whose terms happen to be small keeps far more than that of its score
WORST_SHARE = 0.01  # of its terms, that no row may keep


def holds_in_every_row(design: Design, columns: np.ndarray | None, null: np.ndarray, precision: np.ndarray) -> bool:
    """For the directions `null`, as coefficients of these columns, whose entries have that relative precision."""
    parts = np.abs(null) * design.statistic(design.rms, columns, 1.0)[:, None]
    major = np.where(parts > MINOR * parts.max(axis=0), null, 0.0)
    limits = MEAN_SHARE * np.max(np.where(major != 0, precision[:, None], EPS), axis=0)
    for start in range(0, null.shape[1], AT_ONCE):
        some = slice(start, start + AT_ONCE)
        for k in start + np.flatnonzero(~_cancel(design, columns, null[:, some], major[:, some], limits[some])):
            refitted = _refitted(design, columns, null[:, k], int(parts[:, k].argmax()))
            if not _cancel(design, columns, refitted[:, None], major[:, k : k + 1], limits[k])[0]:
                return False
    return True


def _cancel(
    design: Design, columns: np.ndarray | None, null: np.ndarray, major: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """Whether each direction cancels. In any row, its major part may do so in its place."""
    sums, glaring = design.rows.total(_uncancelled, design.widened(null, columns), design.widened(major, columns))
    return (sums <= limits * design.n) & (glaring == 0)


def _uncancelled(block: Block, whole: tuple, major: tuple) -> tuple[np.ndarray, np.ndarray]:
    xp = namespace(block.s)
    shares = _shares(block, *whole)
    if not np.array_equal(whole[0], major[0]) or not np.array_equal(whole[1], major[1]):
        shares = xp.minimum(shares, _shares(block, *major))
    shares = xp.where(block.s[:, None] > 0, shares, 0.0)
    return np.array(to_numpy(xp.sum(shares, axis=0))), np.array(
        to_numpy(xp.count_nonzero(shares > WORST_SHARE, axis=0))
    )


def _shares(block: Block, w: np.ndarray, b: np.ndarray) -> Array:
    """Each score as a share of its terms."""
    xp = namespace(block.s)
    return xp.abs(block.matrix.multiply(w) + like(b, block.s)) / xp.sqrt(_term_squares(block, w, b) + 1e-300)


def _term_squares(block: Block, w: np.ndarray, b: np.ndarray) -> Array:
    return block.matrix.row_squares(np.zeros(len(w)), w * w) + like(b * b, block.s)


def _refitted(design: Design, columns: np.ndarray | None, direction: np.ndarray, pivot: int) -> np.ndarray:
    """The direction after a least-squares correction in which every row counts alike.

    It was found from the large rows, which say little of the coefficients that matter in the small ones.
    """
    places = np.flatnonzero(direction)
    places = places[places != pivot]
    index = design.index(columns)[places]
    selection = Selection(index[index < design.d], np.zeros(design.d), design.d in index)
    if not selection.width:
        return direction
    gram, slope = design.rows.total(_normal_equations, *design.widened(direction, columns), selection)
    scale = np.sqrt(gram.diagonal()) + 1e-300
    corrected = direction.copy()
    corrected[places] -= np.linalg.lstsq(gram / scale / scale[:, None], slope[index] / scale)[0] / scale
    return corrected


def _normal_equations(block: Block, w: np.ndarray, b: np.ndarray, selection: Selection) -> tuple[np.ndarray, ...]:
    xp = namespace(block.s)
    terms = _term_squares(block, w, b)
    even = block.with_curvature(Curvature(block.s / xp.where(terms > 1e-200, terms, np.inf)))
    g_w, g_b, _ = passes.hessian_product(even, w, b)
    return passes.gram(even, selection), np.append(g_w, g_b)
