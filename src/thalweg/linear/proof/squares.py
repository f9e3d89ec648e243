"""The squared loss through its Gram matrix, which stands for the data under any penalty and for any target: (10)."""

from math import inf
from typing import Any

import numpy as np

from thalweg.core.arrays import EPS
from thalweg.data.centring import centred_gradient, to_raw
from thalweg.data.matrix import Selection
from thalweg.linalg.factor import inverse_root
from thalweg.linear import passes
from thalweg.linear.block import Block
from thalweg.linear.dependence.basis import WEAK
from thalweg.linear.design import Design
from thalweg.linear.objective import LinearObjective
from thalweg.linear.proof.bounds import LEAST_GAP, MAX_ERROR, publishable_excess, shrunk_penalty_gap
from thalweg.penalties.base import Penalty


class Squares:
    """The loss is  value + slope·w + w·gram·w/2  once the intercept is minimised out.

    `slope`, `value` and the coefficients W have a column for each target, or W has one for each penalty.
    """

    def __init__(self, model: LinearObjective, targets: np.ndarray | None = None) -> None:
        """For the model's own target, or for the columns of `targets`."""
        self.model = model
        self.design = design = model.design
        d = design.d
        self.b, self.value, self.slope, self.g_b = _own(model) if targets is None else _several(design, targets)
        gram = design.gram(design.select(None))
        self.norms = np.sqrt(gram.diagonal()[:d])
        self.gram = gram[:d, :d] - gram[:d, d:] @ gram[d:, :d]
        self.slope[design.constant] = 0.0
        self.gram[design.constant] = self.gram[:, design.constant] = 0.0
        # The Gram matrix and the slope carry the rounding of sums down the columns.
        self.rounding = 2 * design.column_rounding + design.row_rounding

    def x(self, W: np.ndarray) -> np.ndarray:
        """A row for each column of W, with its intercept."""
        x = np.empty((self.model.shape[0], W.shape[1]), order="F")
        x[: len(W)] = W
        x[len(W) :] = self.b
        return to_raw(x, self.design.center).T

    def ridge(self, penalty: Penalty, tol: float) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """W, the objectives and their proven gaps, under one L2 penalty. None if columns may be dependent.

        A gap is infinite where the squared condition number leaves more than the polish or the standard errors allow.
        """
        root, sensitivity, least_pivot = inverse_root(self.gram + np.diag(penalty.l2[:, 0]))
        deviations = np.sqrt(np.einsum("ij,ij->i", root, root))
        amplification = (self.norms @ deviations) ** 2
        if self.rounding * (amplification + sensitivity) >= MAX_ERROR or (least_pivot < WEAK and not penalty.l2.all()):
            return None
        W = -root @ (root.T @ self.slope)
        objective, grad, error, allowance, size = self._at(W, penalty)
        decrement = np.sqrt(np.sum((root.T @ grad) ** 2, axis=0)) + deviations @ error
        polished = (EPS * size) ** 2 * amplification <= (self.model.polish or tol**2) * objective
        polished &= decrement**2 / 2 <= publishable_excess(self.model, 2.0, tol) * np.maximum(objective, LEAST_GAP)
        # The excess is half the squared Newton decrement, which a Hessian off by half could double.
        return W, objective, np.where(polished, decrement**2 + allowance, inf)

    def judge(self, W: np.ndarray, penalty: Any) -> tuple[np.ndarray, np.ndarray]:
        """The objectives and their proven gaps, under entrywise penalties that hold every column."""
        objective, grad, error, allowance, _ = self._at(W, penalty)
        gaps, shares = penalty.gaps_by_column(W, grad, error)
        gaps = shrunk_penalty_gap(gaps, shares, penalty.values_by_column(W)) + (1 - shares) ** 2 * np.abs(objective)
        return objective, np.maximum(gaps, 0.0) + (2 - shares) * allowance

    def _at(self, W: np.ndarray, penalty: Penalty) -> tuple[np.ndarray, ...]:
        """The objective and its smooth part's gradient, bounds on their errors, and the size of a residual's terms."""
        design = self.design
        sizes = np.abs(W)
        bend = self.gram @ W + penalty.l2 * W
        objective = self.value + np.sum(W * (self.slope + bend / 2) + penalty.l1 * sizes, axis=0)
        target_size = np.sqrt(2 * self.value)
        size = self.norms @ sizes + target_size
        raw_size = design.rms @ sizes
        constant_error = design.row_rounding * (np.abs(self.b) + self.model.targets.offset_size)
        score_error = constant_error + design.row_rounding * raw_size
        # The intercept that goes with W is off by the rounding of the means.
        intercept_error = design.intercept * (np.abs(self.g_b) + score_error + self.rounding * (raw_size + size))
        error = self.norms[:, None] * (self.rounding * size + constant_error)
        error += design.varying_rms[:, None] * (2 * self.rounding * target_size)
        allowance = np.sum(error * sizes, axis=0) + self.rounding * size**2 + (size + score_error) * score_error
        return objective, self.slope + bend, error, allowance + intercept_error**2 + LEAST_GAP, size


Origin = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # b; then at w = 0 the loss, its slope in w, and in b


def _own(model: LinearObjective) -> Origin:
    design = model.design
    b = model.targets.best_constant
    if design.sparse or "gram" in design.known:
        totals = design.rows.advance(Block.evaluate, model.loss, np.zeros(design.d), b)[0]
        return _origin(design, b, np.array([totals.loss]), totals.g_w[:, None], totals.g_b)
    gram = design.rows.total(_gram_with_residuals, design.select(None), float(b[0]))
    design.known["gram"] = gram[:-1, :-1]
    last = gram[:, -1:]  # of columns that are centred already
    return b, last[-1] / 2, -last[: design.d], -last[-2] * design.intercept


def _gram_with_residuals(block: Block, selection: Selection, b: float) -> np.ndarray:
    return passes.gram(block, selection._replace(appended=block.y - (b if block.offset is None else b + block.offset)))


def _several(design: Design, targets: np.ndarray) -> Origin:
    s = design.whole.s
    b = design.intercept * (s @ targets)
    residuals = b - targets
    weighted = residuals * s[:, None]
    value = np.einsum("ij,ij->j", weighted, residuals) / 2
    return _origin(design, b, value, design.multiply_transposed(weighted), weighted.sum(axis=0))


def _origin(design: Design, b: np.ndarray, value: np.ndarray, g_w: np.ndarray, g_b: np.ndarray) -> Origin:
    return b, value, centred_gradient(np.vstack([g_w, g_b]), design.center)[:-1], g_b
