"""A proven bound on objective minus optimum. docs/certificate.md has the proof.

Some columns, the intercept always among them, are *solved for*: a Newton step δ in them corrects the
dual point to ℓ' + ℓ''·Δz, which costs λ²/2 for the Newton decrement λ so long as Δz is small. Each
other column pays its penalty's Fenchel-Young gap. Any choice of columns gives a valid bound.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, sqrt

import numpy as np

from thalweg.core.arrays import norm
from thalweg.linear import passes
from thalweg.linear.hessian.factor import Factor
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.proof.subgradient import solved_residual
from thalweg.losses.base import huber

# An exponential loss allows scores to move by 1. With no minimiser they move by at least that, so keep clear.
MAX_CHANGE = 0.5


@dataclass(frozen=True)
class Bound:
    gap: float = inf  # the proof, with every allowance for rounding
    nominal: float = inf  # the same with none, and whether or not the scores move too far
    change: float = 0.0  # how far the Newton step moves a score, at most


class Certifier:
    """Bounds on the excess at one point."""

    sharp = False

    def __init__(self, model: LinearObjective, point: LinearPoint) -> None:
        self.model, self.design, self.point = model, model.design, point
        self.x, self.grad = model.table(point.x), model.table(point.grad)
        self.objective = point.objective
        self.curvature = model.largest_curvature(point)
        slope_size = sqrt(point.totals.slope_squares)
        self.score_error = self.design.row_rounding * model.score_size(point.x)
        self.gradient_error = self.design.gradient_rounding * slope_size  # for a column of unit mean square
        # How far the objective, as computed, may be from its true value.
        summing = (self.design.column_rounding + self.x.size * np.finfo(float).eps) * self.objective
        self.allowance = summing + (slope_size + self.curvature * self.score_error) * self.score_error + 1e-300

    def sharpen(self) -> None:
        """Sum the gradient again, with next to no rounding. It costs a few passes."""
        from thalweg.data.kernels import compensated

        model, point, self.sharp = self.model, self.point, True
        g_w, g_b = self.design.rows.total(compensated.gradient, model.loss, *model.split(point.x))
        self.point = model.point(point.x, point.totals._replace(g_w=g_w, g_b=g_b), point.curved)
        self.point.factors, self.grad = point.factors, model.table(self.point.grad)
        self.gradient_error = self.design.compensated_rounding * sqrt(point.totals.slope_squares)

    def trivial(self) -> float:
        """No objective is below zero."""
        return self.objective + self.allowance

    def unsolved_part(self, columns: np.ndarray | None) -> float:
        """Roughly what the other columns will pay: a cheap way to see that a proof would be in vain."""
        return self._others(columns, self._centered(self.grad, columns), 0.0, 0.0)

    def bound(self, make_factor: Callable[[LinearPoint], Factor], target: float) -> Bound:
        """The bound with that factor's columns. Extra passes are spent only where they may reach `target`."""
        loss = self.model.loss
        factor = make_factor(self.point)
        if loss.formula is huber and len(factor.index) == self.model.intercept == 1 and not self.point.mass:
            return self._balanced(factor)
        bound = self._bound(self.point, factor, MAX_CHANGE if loss.exponential else inf, target)
        if not loss.kinked:
            return bound
        if not bound.gap < inf or bound.nominal > target:
            return replace(bound, gap=inf)
        # Only rows that the step cannot carry over a kink may lend their curvature.
        margin = 3 * bound.change
        guarded = self.model.evaluate_with(loss.with_margin(margin + self._worst_score_error()), self.point.x)
        return self._bound(guarded, make_factor(guarded), margin, target)

    def _balanced(self, factor: Factor) -> Bound:
        """With no curvature for the intercept, cancel its gradient by shrinking the slopes of the heavier sign."""
        squares, centered = self.point.totals.slope_squares, self._centered(self.grad, factor.columns)
        if not squares:
            return Bound()
        heavier = squares / (2 * self.model.loss.shape)  # at least, since no slope is steeper than the threshold
        share = min(1.0, 2 * (abs(self.grad[-1, 0]) + self.gradient_error + self.score_error) / heavier)
        noise = self.gradient_error + self.score_error + share * sqrt(squares)
        gap = self._others(factor.columns, centered, 0.0, share * self.objective, noise)
        return Bound(gap + self.allowance, gap)

    def _worst_score_error(self) -> float:
        """In any one row. No shifted entry is larger than its column's scale times the radius."""
        (w, b), design = self.model.split(self.point.x), self.design
        sizes = (design.radius * design.scale + np.abs(design.shift)) @ np.abs(w) + abs(b[0])
        by_radius = design.row_rounding * (sizes + self.model.offset_size * sqrt(design.n))
        return min(float(by_radius), self.score_error / sqrt(design.least_weight))

    def _whitened(self, factor: Factor, residual: np.ndarray, target: float) -> tuple[np.ndarray, float]:
        """The residual in coordinates where the Hessian is the identity, and a bound on its error there."""
        design, columns = self.design, factor.columns
        scaled = residual.reshape(-1) @ factor.root
        # The classes share `gradient_error` as they share the slopes' squares.
        deviations = np.sqrt(np.sum(factor.deviations**2, axis=1))
        slack = self.gradient_error * float(design.of(design.varying_rms, columns, 1.0) @ deviations)
        if slack**2 <= min(target, 1e-6 * self.objective) / 10 or self.model.outputs > 1 or factor.error >= 0.5:
            return scaled, slack
        # Large, nearly dependent columns, such as clocks, cancel. Whitening each row first keeps the digits.
        root = design.shifted(factor.root.copy(), columns)
        arguments = self.model.loss, *self.model.split(self.point.x), design.select(columns, root)
        sums, squares = design.rows.total(passes.selected_gradient, *arguments)
        from_loss = np.append(self.point.totals.g_w, self.point.totals.g_b)[factor.index]
        terms = float(design.of(design.scale, columns, 1.0) @ np.linalg.norm(root, axis=1))
        error = sqrt(self.point.totals.slope_squares) * (
            design.column_rounding * sqrt(squares) + design.row_rounding * terms
        )
        error += 2 * self.score_error * sqrt(self.curvature)  # the slopes were worked out afresh
        error += design.row_rounding * float((np.abs(residual[:, 0]) + np.abs(from_loss)) @ factor.deviations[:, 0])
        return (sums + (residual[:, 0] - from_loss) @ factor.root, error) if error < slack else (scaled, slack)

    def _bound(self, curved: LinearPoint, factor: Factor, limit: float, target: float) -> Bound:
        residual, paid = solved_residual(self.model, self.point, factor)
        scaled, slack = self._whitened(factor, residual, target)
        step, decrement = -(factor.root @ scaled).reshape(residual.shape), norm(scaled)
        # From here `slack` bounds the distance, in the Hessian's norm, from this step to the exact one.
        slack = (slack + factor.error * decrement) / (1 - factor.error) if factor.error < 0.5 else inf
        centered, own = self._centered(self.grad, factor.columns), decrement**2 / 2 + paid
        nominal = self._others(factor.columns, centered, 0.0, own)
        change, doubt = self._change(curved, factor, step, slack, limit, measure=nominal <= target)
        if not (change + doubt <= limit and slack < inf):
            return Bound(inf, nominal, change)
        inflation = 1 + change + doubt if self.model.loss.exponential else 1.0
        solved = inflation * (decrement + slack + self.score_error * sqrt(self.curvature)) ** 2 / 2 + paid
        # The step changes another column's gradient by at most its decrement times the column's own norm.
        gap = self._others(factor.columns, centered, decrement + slack, solved, self.gradient_error)
        if nominal / 5 <= target < gap and factor.columns is not None and factor.all_rows and step.size:
            exact, noise = self._gradient_after(curved, factor, step)
            nominal = self._others(factor.columns, exact, 0.0, own)
            gap = min(gap, self._others(factor.columns, exact, slack, solved, noise))
        return Bound(max(gap, 0.0) + self.allowance, nominal, change if self.model.loss.exponential else change + doubt)

    def _gradient_after(self, curved: LinearPoint, factor: Factor, step: np.ndarray) -> tuple[np.ndarray, float]:
        """The centred gradient that the corrected dual point really has, at the price of a pass, and its rounding."""
        moved = np.zeros(self.x.shape)
        moved[factor.index] = step
        grad = self.grad + self.model.table(self.model.hessp(curved, moved.reshape(self.model.shape)))
        size = float(np.sum(self.design.of(self.design.rms, factor.columns, 1.0) @ np.abs(step)))
        rounding = (self.design.column_rounding + self.design.row_rounding) * self.curvature * size
        return self._centered(grad, factor.columns), self.gradient_error + rounding

    def _centered(self, grad: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
        if columns is None or not self.model.intercept:
            return grad
        return grad[:-1] - self.design.center[:, None] * grad[-1]

    def _others(
        self, columns: np.ndarray | None, grad: np.ndarray, reach: float, solved: float, noise: float = 0.0
    ) -> float:
        """`solved`, plus what the other columns pay if their gradients are `grad` give or take the errors."""
        if columns is None:
            return solved
        design = self.design
        rest = np.delete(np.arange(design.d), columns) if len(columns) else slice(design.d)
        x, grad, penalty, worst = self.x[rest], grad[rest], self.model.penalty, grad[rest]
        error = np.zeros((len(x), 1))
        if reach or noise:
            error[:, 0] = reach * np.sqrt(self.curvature * design.variance[rest]) + 2 * noise * design.varying_rms[rest]
            worst = np.abs(grad) + error
        if penalty.smooth:
            return solved + 0.5 * float(np.sum((1 / penalty.l2[rest, 0]) @ (worst * worst)))
        penalty = penalty[rest]
        live = penalty.live(x, np.abs(worst))
        gains, shares = penalty[live].worst_gains(x[live], grad[live], error[live])
        # A dual point shrunk towards zero is as good as that mixture of itself and the trivial bound.
        share = float(shares.min())
        return (1 - share) * self.objective + share * (solved + float(gains.sum()))

    def _change(
        self, curved: LinearPoint, factor: Factor, step: np.ndarray, slack: float, limit: float, measure: bool
    ) -> tuple[float, float]:
        """The most that the step moves a score, and how much further the exact step might."""
        design, columns, outputs = self.design, factor.columns, self.model.outputs
        if self.model.loss.quadratic or not step.size:
            return 0.0, 0.0
        # In shifted and scaled columns no row is longer than the radius. Two classes' scores may move apart.
        radius = (design.radius if columns is None or len(columns) else 1.0) * (sqrt(2) if outputs > 1 else 1.0)
        shift, scale = design.of(design.shift, columns, 1.0), design.of(design.scale, columns, 0.0)

        @np.errstate(over="ignore", invalid="ignore")  # a singular Hessian's step may overflow; the proof then fails
        def length(directions: np.ndarray) -> float:
            directions = directions.reshape(len(scale), -1)
            mean = norm(shift @ directions) if design.intercept else 0.0
            return sqrt(float(scale**2 @ np.einsum("ij,ij->i", directions, directions)) + mean * mean)

        change, doubt = radius * length(step), radius * length(factor.root) * slack if slack < inf else inf
        if measure and (change + doubt > limit or self.model.loss.kinked):
            w, b = design.widened(step if outputs > 1 else step[:, 0], columns)
            change = max(curved.curved.each(passes.largest_change, w, b))
            room = min(limit - change, 1e-6 if self.model.loss.kinked else inf)  # a margin costs rows
            if 0 <= room < doubt < inf and factor.all_rows:
                doubt = slack * self.largest_leverage(curved, factor)
        return change, doubt

    def largest_leverage(self, curved: LinearPoint, factor: Factor) -> float:
        """The most that a step of norm 1, under the Hessian, can move a score. It costs as much as the Hessian."""
        root = self.design.shifted(factor.root.reshape(len(factor.index), -1).copy(), factor.columns)
        largest = max(curved.curved.each(passes.largest_row, self.design.select(factor.columns, root)))
        return largest * (sqrt(2) if self.model.outputs > 1 else 1.0)
