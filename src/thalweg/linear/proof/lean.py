"""The lean proof at many points of a path at once, for a loss with one score: only the intercept is solved for."""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.arrays import TINY
from thalweg.data.centring import centred_gradient
from thalweg.linear.block import Block
from thalweg.linear.objective import LinearObjective
from thalweg.linear.proof.bounds import MAX_CHANGE, Rounding, shrunk_gap, shrunk_penalty_gap, solved_gap


class Sums(NamedTuple):
    """What the passes at some points found. Each has an entry for each point."""

    loss: Any
    slope_squares: Any
    mass: Any  # the sum of the curvatures
    g_b: Any
    curvature: Any  # the largest of any row
    pearson: Any  # the sum of slope²/curvature
    ratio: Any  # the largest |slope|/curvature, or more
    # If the gradients are those of slopes that were corrected as in (16), then for that correction:
    decrement: Any = 0.0
    change: Any = 0.0
    noise: Any = 0.0  # its rounding, in a column of unit mean square


def pearson_sums(block: Block) -> tuple[float, float]:
    """`pearson` and `ratio` of `Sums`, for a block that has kept its slopes."""
    ratios = block.slopes / (block.curvature.h + TINY)
    return float(ratios.dot(block.slopes)), float(max(ratios.max(), -ratios.min()))


class LeanProof:
    def __init__(self, model: LinearObjective, part: LinearObjective, sums: Sums, x: np.ndarray) -> None:
        """The passes were over `part`, a model of some of the columns. Its x has a column for each point."""
        design = model.design
        self.part = part
        self.model = model
        self.sums = sums
        self.score_size = part.design.statistic(part.design.rms) @ np.abs(x) + model.targets.offset_size + 1
        rounding = max(design.column_rounding, part.design.column_rounding)
        self.noise = rounding * np.sqrt(sums.slope_squares) + sums.noise
        self.decrement = 0 * self.noise
        if design.intercept:
            self.decrement = (np.abs(sums.g_b) + self.noise) / np.sqrt(sums.mass * (1 - rounding) + TINY)

    def errors(self, columns: np.ndarray | slice, worst: bool = False) -> np.ndarray:
        """By how much the centred gradients of the dual point (3) may differ from those that were computed."""
        design = self.model.design
        factors = np.array([self.decrement * np.sqrt(self.sums.curvature), 2 * self.noise])
        sizes = np.column_stack([np.sqrt(design.variance[columns]), design.varying_rms[columns]])
        return sizes @ (factors.max(axis=1) if worst else factors)

    def gaps(self, columns: np.ndarray, w: np.ndarray, g_w: np.ndarray, penalty: Any) -> tuple[np.ndarray, np.ndarray]:
        """The objectives and their proven gaps, if every other column is zero and within its L1 term's reach.

        The penalty is entrywise, and its fields have a column for each point.
        """
        model = self.model
        design = model.design
        loss = model.loss
        sums = self.sums
        held = penalty.values_by_column(w)
        objective = sums.loss + held
        if not (loss.quadratic or loss.self_concordant):
            return objective, np.full(len(objective), inf)
        grad = centred_gradient(np.vstack([g_w, sums.g_b]), design.center[columns])[:-1]
        grad[design.constant_among(columns)] = 0.0
        others, share = penalty.gaps_by_column(w, grad + penalty.l2 * w, self.errors(columns))
        rounding = Rounding.at(self.part, self.score_size, objective, sums.slope_squares, sums.curvature)
        decrement = self.decrement + sums.decrement + rounding.score * np.sqrt(sums.curvature)
        change = self.decrement / np.sqrt(sums.mass + TINY) + sums.change
        with np.errstate(over="ignore", invalid="ignore"):
            plain = shrunk_gap(self._solved(decrement, change) + others, share, objective)
            # Shrinking the slopes is one more change of the scores, so it too costs only its square.
            shrinking = self._solved(decrement + (1 - share) * np.sqrt(sums.pearson), change + (1 - share) * sums.ratio)
            gaps = np.fmin(plain, shrinking + shrunk_penalty_gap(others, share, held))
        return objective, np.maximum(gaps, 0.0) + rounding.objective

    def _solved(self, decrement: np.ndarray, change: np.ndarray) -> np.ndarray:
        loss = self.model.loss
        return np.where(loss.quadratic | (change <= MAX_CHANGE), solved_gap(loss, decrement, change), inf)
