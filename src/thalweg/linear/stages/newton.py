"""Newton's method on a small dense copy of the data, with as few calls into NumPy as it can make.

Its last factorisation is most of its proof. Whatever is hard, such as dependent columns or separation, it hands on.
"""

from collections.abc import Iterator
from math import inf, sqrt

import numpy as np
from scipy.linalg import lapack

from thalweg.core.arrays import EPS, dot, norm
from thalweg.core.method import State
from thalweg.core.status import Verdict
from thalweg.data.centring import to_centred, to_raw
from thalweg.linalg.backtracking import shrinking
from thalweg.linalg.factor import inverse_root
from thalweg.linear.dependence.basis import WEAK
from thalweg.linear.objective import VALUE_NOISE, LinearObjective
from thalweg.linear.proof import bounds
from thalweg.linear.proof.certificate import score_spread
from thalweg.linear.stages.base import Stage

STEPS = 40  # more are a sign of separation
EXACT_FIT = 1e-26  # times the curvature: an objective that is only the scores' rounding


class Newton(Stage):
    name = "newton"

    def states(self, start: State) -> Iterator[State]:
        model = self.model
        small = _Small(model)
        goal = min(model.polish or inf, self.limits.tol / 4)
        u = to_centred(start.x.copy(), model.design.shift)
        u[model.design.constant] = 0.0
        small.evaluate(u)
        step = small.step()
        for _ in range(STEPS):
            if step is None or small.objective <= EXACT_FIT * small.curvature.h.sum():
                return
            length = small.search(u, step)
            if not length:
                return
            u = u + length * step
            step = small.step()
            x = to_raw(u.copy(), model.design.shift)
            near = step is not None and small.excess <= min(goal * small.objective, small.wanted(self.limits.tol))
            verdict = small.verdict(x, self.limits.tol) if near else Verdict()
            yield State(x, length, known=(small.objective, verdict))
            if near:
                return


class _Small:
    """The objective in centred columns, where the coefficients are u. It holds what the last evaluation found."""

    def __init__(self, model: LinearObjective) -> None:
        design = model.design
        self.model = model
        self.block = design.whole
        self.A = np.ones((model.n, model.shape[0]), order="F")
        np.subtract(self.block.matrix.X, design.shift, out=self.A[:, : design.d])
        self.l2 = model.penalty.l2.reshape(-1, *[1] * model.loss.multiclass)
        diagonal = model.penalty.l2[:, 0].copy()
        diagonal[design.constant] = 1.0  # their columns are zero, so any pivot will do
        self.diagonal = diagonal.repeat(model.outputs)
        self.excess = inf

    @np.errstate(over="ignore", invalid="ignore")
    def evaluate(self, u: np.ndarray) -> None:
        block = self.block
        loss = self.model.loss
        z = self.A @ u
        value, self.slope, bend = loss(z if block.offset is None else z + block.offset, block.y)
        self.weighted_slope, self.curvature = loss.weigh(block.s, self.slope, bend)
        self.ridge = self.l2 * u
        self.objective = float(block.s @ value + 0.5 * np.vdot(self.ridge, u))
        self.model.ifo_calls += self.model.n

    def search(self, u: np.ndarray, step: np.ndarray) -> float:
        """Evaluate at the first length, from 1 down, that does not raise the objective. 0 if there is none."""
        ceiling = self.objective * (1 + VALUE_NOISE)
        for length in shrinking():
            self.evaluate(u + length * step)
            if self.objective <= ceiling:
                return length
        return 0.0

    def step(self) -> np.ndarray | None:
        """Newton's, or None if the Hessian is too near singular."""
        outputs = self.model.outputs
        self.grad = (self.A.T @ self.weighted_slope + self.ridge).ravel()
        self.H = H = self.curvature.dense_gram(self.A)
        diagonal = H.ravel()[:: len(H) + 1]
        diagonal += self.diagonal
        if outputs > 1:  # no gradient points outside the contrasts, so any curvature there will do
            rows = np.arange(len(self.l2))
            H.reshape(len(rows), outputs, -1, outputs)[rows, :, rows] += diagonal.reshape(-1, outputs, 1).mean(1)[
                :, None
            ]
        lower, step, failed = lapack.dposv(H, self.grad, lower=True)
        if failed or not (lower.diagonal() ** 2 / diagonal).min() >= WEAK:
            return None
        self.excess = 0.5 * float(step @ self.grad)
        return -step.reshape(self.model.shape)

    def wanted(self, tol: float) -> float:
        slope_squares = dot(self.weighted_slope, self.slope)
        return bounds.publishable_excess(self.model, slope_squares / float(self.curvature.h.sum()), tol)

    def verdict(self, x: np.ndarray, tol: float) -> Verdict:
        """(4), with every column solved for. No entry of a column is larger than its scale over √least_weight."""
        model = self.model
        design = model.design
        curvature = min(model.loss.max_curvature, float(np.max(self.curvature.h)) / design.least_weight)
        rounding = bounds.Rounding.at(model, x, self.objective, dot(self.weighted_slope, self.slope), curvature)
        root, sensitivity, _ = inverse_root(self.H)
        deviations = np.sqrt(np.einsum("ij,ij->i", root, root))
        amplification = float(design.statistic(design.scale).repeat(model.outputs) @ deviations)
        decrement = norm(self.grad @ root)
        hessian_error = (design.column_rounding + len(root) * EPS) * sensitivity
        decrement += bounds.step_error(decrement, rounding.gradient * amplification, hessian_error)
        change = decrement * amplification * score_spread(model) / sqrt(design.least_weight)
        gap = bounds.solved_gap(model.loss, decrement + rounding.score * sqrt(curvature), change) + rounding.objective
        proven = change <= bounds.MAX_CHANGE and gap <= tol * self.objective
        return bounds.certified(gap, self.objective) if proven else Verdict()
