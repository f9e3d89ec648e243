"""The squared loss through its Gram matrix, which stands for the data under any penalty and for any target."""

from math import inf

import numpy as np

from thalweg.core.arrays import EPS
from thalweg.data.matrix import Block
from thalweg.linalg.factor import inverse_root
from thalweg.linear import passes
from thalweg.linear.design import Design
from thalweg.linear.hessian.basis import WEAK
from thalweg.linear.objective import LinearObjective
from thalweg.linear.proof.stopping import publishable_excess
from thalweg.penalties.elastic_net import Penalty


class Squares:
    """The loss is  value + slope·w + w·gram·w/2  once the intercept is minimised out.

    `slope`, `value` and the coefficients W have a column for each target, or W has one for each penalty.
    """

    def __init__(self, model: LinearObjective, targets: np.ndarray | None = None) -> None:
        """For the model's own target, or for the columns of `targets`."""
        self.model = model
        self.design = design = model.design
        self.offset_size = model.offset_size
        self.b, self.value, self.slope, self.g_b = _own(model) if targets is None else _several(design, targets)
        self.slope[design.constant] = 0.0
        gram, d = design.gram(design.select(None)), design.d
        self.spread = np.sqrt(gram.diagonal()[:d])
        self.gram = gram[:d, :d] - gram[:d, d:] @ gram[d:, :d]
        self.gram[design.constant] = self.gram[:, design.constant] = 0.0
        # The Gram matrix and the slope carry the rounding of sums down the columns.
        self.rounding = 2 * design.column_rounding + design.row_rounding

    def x(self, W: np.ndarray) -> np.ndarray:
        """A row for each column of W, with its intercept."""
        return np.column_stack([W.T, self.b - self.design.center @ W] if self.design.intercept else [W.T])

    def ridge(self, penalty: Penalty, polish: float, tol: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """W, the objectives and their proven gaps, under one L2 penalty.

        A gap is infinite where the squared condition number may leave more than `polish` of the objective, or more than
        a small share of a standard error, and where columns may be dependent.
        """
        root, sensitivity, least_pivot = inverse_root(self.gram + np.diag(penalty.l2[:, 0]))
        W, deviations = -root @ (root.T @ self.slope), np.sqrt(np.einsum("ij,ij->i", root, root))
        objective, grad, error, allowance = self._at(W, penalty)
        scaled, reach = root.T @ grad, (self.spread @ deviations) ** 2
        # The excess is half the squared Newton decrement, which a Hessian off by half could double.
        decrement = np.sqrt(np.sum(scaled * scaled, axis=0)) + deviations @ error
        doubt = self.rounding * (reach + sensitivity)  # the share by which the Hessian may be off
        polished = (EPS * self._size(W)) ** 2 * reach <= polish * objective
        polished &= decrement**2 / 2 <= publishable_excess(self.model, 2 * objective, tol)
        polished &= least_pivot >= WEAK or penalty.l2.all()
        return W, objective, np.where(polished & (doubt < 0.5), decrement**2 + allowance, inf)

    def judge(self, W: np.ndarray, penalty: Penalty) -> tuple[np.ndarray, np.ndarray]:
        """The objectives and their proven gaps, under penalties that hold every column."""
        objective, grad, error, allowance = self._at(W, penalty)
        gains, share = penalty.worst_gains(W, grad, error)
        return objective, np.maximum((1 - share) * objective + share * gains, 0.0) + allowance

    def _size(self, W: np.ndarray) -> np.ndarray:
        """Of the terms that a residual is the sum of."""
        return self.spread @ np.abs(W) + np.sqrt(2 * self.value)

    def _at(self, W: np.ndarray, penalty: Penalty) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The objective and its smooth part's gradient, then bounds on the gradient's error and on the objective's."""
        design, bend, sizes, size = self.design, self.gram @ W + penalty.l2 * W, np.abs(W), self._size(W)
        objective = self.value + np.sum(W * (self.slope + bend / 2) + penalty.l1 * sizes, axis=0)
        at_origin = design.row_rounding * (np.abs(self.b) + self.offset_size)  # a score's rounding
        # The intercept that goes with W is off by the rounding of the means.
        scores = at_origin + design.row_rounding * (design.rms @ sizes)
        adrift = design.intercept * (np.abs(self.g_b) + scores + self.rounding * (design.rms @ sizes + size))
        error = self.spread[:, None] * (self.rounding * size + at_origin)
        error += design.varying_rms[:, None] * (2 * self.rounding * np.sqrt(2 * self.value))
        allowance = np.sum(error * sizes, axis=0) + self.rounding * size**2 + (size + scores) * scores + adrift**2
        return objective, self.slope + bend, error, allowance + 1e-300


Origin = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # b; then at w = 0 the loss, its slope in w, and in b


def _own(model: LinearObjective) -> Origin:
    design, b = model.design, model.targets.best_constant
    if design.sparse or design.has_gram:
        totals = design.rows.advance(passes.evaluate, model.loss, np.zeros(design.d), b)[0]
        return b, np.array([totals.loss]), (totals.g_w - design.center * totals.g_b)[:, None], totals.g_b
    last = design.gram_with_targets(float(b[0]))[:, -1:]  # of columns that are centred already
    return b, last[-1] / 2, -last[: design.d], -last[-2] * design.intercept


def _several(design: Design, targets: np.ndarray) -> Origin:
    b = design.intercept * (design.rows.columns()[1] @ targets)
    value, g_w, g_b = design.rows.with_targets(b - targets).total(_residual_sums)
    return b, value, g_w - design.center[:, None] * g_b, g_b


def _residual_sums(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For residuals in place of the targets, a column for each: the loss, and its gradient in w and in b."""
    weighted = block.y * block.s[:, None]
    loss = np.einsum("ij,ij->j", weighted, block.y) / 2
    return loss, block.multiply_transposed(weighted), weighted.sum(axis=0)
