"""What a fit needs to know of its targets and offsets as a whole."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from thalweg.linear.block import Block
from thalweg.linear.design import Design
from thalweg.losses.base import Loss


class Targets(NamedTuple):
    best_constant: np.ndarray  # a good intercept for zero coefficients
    size: float  # of a score that would fit
    offset_size: float


def summarise(design: Design, loss: Loss, outputs: int, with_constant: bool = True) -> Targets:
    """Raises if the intercept has no finite optimum."""
    sums, mean_offset, offset_squares = design.rows.total(_sums, loss, outputs)
    best = np.zeros(outputs)
    if design.intercept and with_constant:
        best = loss.centred(loss.best_constant(sums) - mean_offset)
    return Targets(best, loss.typical_score(sums) + sqrt(offset_squares), sqrt(offset_squares))


def _sums(block: Block, loss: Loss, outputs: int) -> tuple[np.ndarray, float, float]:
    sums = loss.target_sums(block.y, block.s, outputs)
    if block.offset is None:
        return sums, 0.0, 0.0
    xp = block.matrix.xp
    return sums, float(xp.mean(block.s @ block.offset)), float(xp.sum(block.s @ block.offset**2))
