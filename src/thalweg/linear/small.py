"""A small model on a dense copy of its centred columns: its objective, Newton's step, and the proof after that step."""

from math import inf, sqrt
from typing import Any

import numpy as np
from scipy.linalg import lapack

from thalweg.core.arrays import EPS, TINY
from thalweg.core.status import Verdict
from thalweg.data.centring import to_centred
from thalweg.linalg import quadratic_program
from thalweg.linear.dependence.basis import PLAIN, WEAK
from thalweg.linear.objective import LinearObjective
from thalweg.linear.proof import bounds
from thalweg.linear.tuning import OVERHEAD, PAIRS
from thalweg.methods.parts.secant import SecantMemory

DEAR = 5 * OVERHEAD  # the price of a Hessian from which secant steps come between one and the next
PATIENCE = 4  # such steps, at least
SLOW = 0.3  # the ratio of successive estimates that then asks for a new Hessian
WEAK_IF_PENALISED = 1e-11  # a pivot too small to trust, where no rank is asked for
EDGE = 1 + 1e-9  # a gradient this many times its L1 term moves a coefficient from zero
NEAR = 1.3  # and if this many times its gradient would, a column joins the quadratic program
WHOLE_UP_TO = 100  # unknowns, whose whole Gram matrix costs no more than the parts of it that a few steps need
ALL_UP_TO = 12  # unknowns, which all join it


class Small:
    """The coefficients of the centred columns are u. It holds what the last evaluation and the last step found.

    The penalty is a ridge term or, with one score, an elastic net without bounds.
    """

    excess = inf  # half the squared Newton decrement, if the step keeps every sign
    estimate = inf  # of the excess, by the last step
    last: tuple[Any, Any] = None, None  # u and the gradient there
    face: np.ndarray | None = None  # under L1, the rows of u that are not held at zero
    whole: np.ndarray | None = None  # the Hessian of a quadratic loss

    def __init__(self, model: LinearObjective, x: np.ndarray) -> None:
        design = model.design
        self.model = model
        self.loss = model.loss
        self.block = design.whole
        self.A = np.empty((model.n, len(x)), order="F")
        columns = self.A[:, : design.d]
        columns[...] = self.block.matrix.X
        columns -= design.shift
        self.A[:, design.d :] = 1.0
        self.l1 = None if model.penalty.smooth else model.penalty.l1[:, 0]
        if self.l1 is not None:
            self.unheld = self.l1 == 0
            self.edges = EDGE * self.l1
        self.l2 = model.penalty.l2 if x.ndim == 2 else model.penalty.l2[:, 0]
        self.diagonal = model.penalty.l2.repeat(model.outputs, axis=1)
        if len(design.constant):  # their columns are zero, so any pivot will do
            self.diagonal[design.constant] = 1.0
        self.weak = WEAK if len(model.free_columns) else WEAK_IF_PENALISED
        # Whether the first factor will show that the columns are independent, which spares `rank_` its own.
        self.independent = len(model.free_columns) == design.d and not len(design.constant)
        dear = model.costs.whole_hessian > DEAR and not model.quadratic
        self.secants: Any = SecantMemory(PAIRS[1]) if dear else None
        self.evaluate(to_centred(x.copy(), design.shift))

    @np.errstate(over="ignore", invalid="ignore")
    def evaluate(self, u: np.ndarray) -> None:
        block = self.block
        loss = self.loss
        z = self.A.dot(u) if u.ndim == 1 else u.T.dot(self.A.T).T  # NumPy is slow over classes that lie side by side
        if block.offset is not None:
            z += block.offset
        value, self.slope, bend = loss.formula(z, block.y, loss.parameter, loss.margin)
        self.weighted_slope, self.curvature = loss.weigh(block.s, self.slope, bend)
        self.u = u
        self.ridge = self.l2 * u
        self.objective = float(block.s.dot(value) + 0.5 * np.vdot(self.ridge, u))
        if self.l1 is not None:
            self.objective += float(self.l1.dot(np.abs(u)))

    def step(self, goal: float) -> np.ndarray | None:
        """None if the Hessian is too near singular. Once the excess seems to be within `goal`, it is Newton's own."""
        last_u, last_grad = self.last
        self.grad = self.A.T.dot(self.weighted_slope) + self.ridge
        self.last = self.u, self.grad
        if self.l1 is not None:
            return self._step_under(self.l1)
        follows = self.secants is not None and last_u is not None
        if follows and (step := self._secant_step(self.u - last_u, self.grad - last_grad, goal)) is not None:
            return step
        if (step := self._solve(self._hessian(None), self.grad.ravel())) is None:
            return None
        if self.independent:
            self.model.memo.bases[None] = PLAIN
            self.independent = False
        return step.reshape(self.u.shape)

    def _secant_step(self, move: np.ndarray, change: np.ndarray, goal: float) -> np.ndarray | None:
        """L-BFGS on top of the last Hessian, or None if a new one is due."""
        self.secants.push(move.ravel(), change.ravel())
        step = self.secants.apply(self.grad.ravel(), lambda v: lapack.dpotrs(self.lower, v, lower=True)[0])
        before = self.estimate
        self.estimate = 0.5 * float(np.vdot(step, self.grad))
        slow = self.estimate > SLOW * before and len(self.secants) >= PATIENCE
        if slow or self.estimate <= goal:
            self.secants.clear()
            return None
        self.excess = inf
        return -step.reshape(self.u.shape)

    def _hessian(self, rows: np.ndarray | None) -> np.ndarray:
        """In those rows of u."""
        if self.whole is not None:
            return (
                self.whole
                if rows is None or len(rows) == len(self.u)
                else self.whole.take(rows, axis=0).take(rows, axis=1)
            )
        keep = self.loss.quadratic and (rows is None or len(self.u) <= WHOLE_UP_TO)
        A = self.A
        ridge = self.diagonal.ravel()
        if rows is not None and len(rows) < len(self.u) and not keep:
            A = A.T.take(rows, axis=0).T
            ridge = ridge.take(rows)
        if self.loss.quadratic and self.block.equal_weights:
            H = A.T.dot(A) * self.curvature.h[0]
        else:
            H = self.curvature.dense_gram(A)
        diagonal = H.ravel()[:: len(H) + 1]
        diagonal += ridge
        if (
            outputs := self.model.outputs
        ) > 1:  # no gradient points outside the contrasts, so any curvature there will do
            own = np.einsum("ikil->ikl", H.reshape(len(self.u), outputs, -1, outputs))
            own += diagonal.reshape(-1, outputs).dot(np.full(outputs, 1 / outputs))[:, None, None]
        if keep:
            self.whole = H
            return self._hessian(rows)
        return H

    def _solve(self, H: np.ndarray, residual: np.ndarray) -> np.ndarray | None:
        self.lower, failed = lapack.dpotrf(H, lower=True)
        self.sizes = H.diagonal()
        pivots = self.lower.diagonal()
        if failed or np.count_nonzero(pivots * pivots >= self.weak * self.sizes) < len(H):
            return None
        step = lapack.dpotrs(self.lower, residual, lower=True)[0]
        self.excess = self.estimate = 0.5 * float(step.dot(residual))
        return -step

    def _step_under(self, l1: np.ndarray) -> np.ndarray | None:
        """On the face, if that keeps every sign. Otherwise by a quadratic program."""
        u = self.u
        signs = np.sign(u)
        on_face = np.logical_or(signs, self.unheld)
        self.pulls = np.abs(self.grad)
        self.face = face = on_face.nonzero()[0]
        self.pulls[face] = 0.0
        step = np.zeros(len(u))
        if len(face) and not np.count_nonzero(self.pulls > self.edges):
            kinks = l1 * signs
            if (own := self._solve(self._hessian(face), (self.grad + kinks).take(face))) is None:
                return None
            step[face] = own
            if not np.count_nonzero((u + step) * kinks < 0):
                return step
        self.excess = inf
        rows = self._working_set(on_face, l1)
        if not len(rows):
            return None
        H = self._hessian(rows)
        if np.count_nonzero(H.diagonal()) < len(H):
            return None
        start = u.take(rows)
        step[rows] = quadratic_program.solve(H, self.grad.take(rows), start, l1.take(rows), rough=True) - start
        return step

    def _working_set(self, on_face: np.ndarray, l1: np.ndarray) -> np.ndarray:
        if len(l1) <= ALL_UP_TO:
            return np.arange(len(l1))
        rows = (on_face | (NEAR * self.pulls > l1)).nonzero()[0]
        most = max(quadratic_program.INTERPRETED_UP_TO, 2 * int(np.count_nonzero(on_face)))
        if len(rows) <= most:
            return rows
        design = self.model.design
        urgency = (self.pulls - l1).take(rows) / (design.statistic(design.scale).take(rows) + TINY)
        return np.sort(rows[np.argpartition(np.where(on_face[rows], -inf, -urgency), most)[:most]])

    def verdict(self, x: np.ndarray, tol: float) -> Verdict | None:
        """(15) for x, where the last step ends. No entry of a column exceeds its scale over √least_weight."""
        model = self.model
        design = model.design
        loss = self.loss
        curvature = loss.max_curvature
        if curvature == inf:
            curvature = float(self.curvature.h.max()) / design.least_weight
        slope_squares = float(np.vdot(self.weighted_slope, self.slope))
        rounding = bounds.Rounding.at(model, model.score_size(x), self.objective, slope_squares, curvature)
        inverse = lapack.dtrtri(self.lower, lower=True)[0]
        deviations = np.sqrt(np.einsum("ij,ij->j", inverse, inverse))
        scales = design.statistic(design.scale)
        solved_scales = scales.repeat(model.outputs) if self.face is None else scales.take(self.face)
        amplification = float(solved_scales.dot(deviations))
        hessian_error = (design.column_rounding + 3 * len(inverse) * EPS) * float(
            np.sqrt(self.sizes).dot(deviations)
        ) ** 2
        decrement = sqrt(2 * abs(self.excess))
        error = bounds.step_error(decrement, rounding.gradient * amplification, hessian_error)
        error += rounding.score * sqrt(curvature)
        worst = decrement + error
        change = 0.0 if loss.quadratic else worst * amplification * sqrt(min(model.outputs, 2) / design.least_weight)
        remainder = bounds.gap_after_step(decrement, error, change)
        gap = remainder + 2 * rounding.objective
        if self.l1 is not None:
            reach = self.pulls + (worst * sqrt(curvature) + 2 * rounding.gradient) * scales
            reach[self.face] = 0.0
            if np.count_nonzero(beyond := reach > self.l1):
                gap += (1 - float(np.min(self.l1[beyond] / reach[beyond]))) * self.objective
        fun = self.objective - self.excess
        if not (change <= bounds.MAX_CHANGE and gap <= tol * fun):
            return None
        unpenalised = len(model.free_columns) == design.d
        if unpenalised and remainder > bounds.publishable_excess(model, slope_squares / self.curvature.h.sum(), tol):
            return None
        return bounds.certified(gap, fun)
