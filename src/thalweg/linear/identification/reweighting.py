"""The same rows under other weights, wherever they are held. X is not copied."""

from typing import Any

import numpy as np

from thalweg.core.arrays import to_numpy
from thalweg.data.matrix import stacked
from thalweg.data.rows import Rows
from thalweg.linear.block import Block
from thalweg.linear.design import Design


def reweighted(design: Design, weights: np.ndarray, offset: np.ndarray | None = None) -> Rows:
    """`offset` is added to any that the rows have."""
    rows = design.rows.mapped(Block.with_weights, design.cut(weights))
    return rows if offset is None else rows.mapped(_with_added_offset, design.cut(offset))


def _with_added_offset(block: Block, offset: np.ndarray) -> Block:
    return Block.of(block.matrix, block.y, block.s, offset + (0.0 if block.offset is None else to_numpy(block.offset)))


def chosen_rows(design: Design, chosen: np.ndarray) -> Any:
    """A copy of the rows of X that this mask marks, as an array or a CSR matrix."""
    marked = reweighted(design, chosen.astype(np.float64))
    return stacked(marked.each(lambda block: block.matrix.take(np.flatnonzero(to_numpy(block.s)))))
