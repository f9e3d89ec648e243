"""A proven bound on objective minus optimum. The numbers are those of the equations in docs/certificate.md.

Some columns, the intercept always among them, are *solved for*: a Newton step in them corrects the dual point as
in (3), at the cost (4). Each other column pays its penalty's Fenchel-Young gap (5). Any choice of columns is valid.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, sqrt

import numpy as np

from thalweg.core.arrays import norm
from thalweg.data.centring import centred_gradient, to_centred
from thalweg.linear import passes
from thalweg.linear.block import Block
from thalweg.linear.hessian.factor import Factor
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.proof.bounds import MAX_CHANGE, MAX_ERROR, Rounding, shrunk_gap, solved_gap, step_error
from thalweg.linear.proof.subgradient import solved_residual
from thalweg.losses.base import Loss

MARGIN = 3  # times the first step's change of a score: the room for the step that the guarded curvature gives
TIGHT_MARGIN = 1e-6  # a margin costs curvature, so a pass is spent to shorten one that may be longer than this
WHITEN_FROM = 1e-7  # the share of the objective from which the gradient's rounding is worth a pass
NEAR_MISS = 5  # times the target: a nominal gap up to which the other columns' gradients are measured


@dataclass(frozen=True)
class Bound:
    gap: float = inf  # the proof, with every allowance for rounding
    nominal: float = inf  # the same with none, and whether or not the scores move too far
    change: float = 0.0  # how far the Newton step moves a score, at most


class Certifier:
    """Bounds on the excess at one point."""

    compensated = False

    def __init__(self, model: LinearObjective, point: LinearPoint) -> None:
        self.model = model
        self.design = model.design
        self.point = point
        self.objective = point.objective
        self.x = model.table(point.x)
        self.grad = model.table(point.grad)
        self.slope_size = sqrt(point.totals.slope_squares)
        self.curvature = model.largest_curvature(point)
        self.rounding = Rounding.at(
            model, model.score_size(point.x), point.objective, point.totals.slope_squares, self.curvature
        )

    def compensate(self) -> None:
        """Sum the gradient again, with next to no rounding. It costs a few passes."""
        model = self.model
        old = self.point
        g_w, g_b = self.design.rows.total(_compensated_gradient, model.loss, *model.split(old.x))
        self.point = model.point(old.x, old.totals._replace(g_w=g_w, g_b=g_b), old.curved)
        self.point.factors = old.factors
        self.grad = model.table(self.point.grad)
        self.rounding = self.rounding._replace(gradient=self.design.compensated_rounding * self.slope_size)
        self.compensated = True

    def trivial(self) -> float:
        """No objective is below zero."""
        return self.objective + self.rounding.objective

    def unsolved_part(self, columns: np.ndarray) -> float:
        """Roughly what the other columns will pay: a cheap way to see that a proof would be in vain."""
        return self._with_others(0.0, columns, self.grad)

    @np.errstate(over="ignore", invalid="ignore")  # a singular Hessian's step may overflow; the proof then fails
    def bound(self, make_factor: Callable[[LinearPoint], Factor], target: float) -> Bound:
        """The bound with that factor's columns. Extra passes are spent only where they may reach `target`."""
        loss = self.model.loss
        factor = make_factor(self.point)
        if loss.tail_slope < inf and len(factor.index) == self.model.intercept == 1 and not self.point.mass:
            return self._balanced(factor)
        if not loss.honours_margin:
            return self._newton_bound(self.point, factor, MAX_CHANGE if loss.self_concordant else inf, target)
        trial = self._newton_bound(self.point, factor, inf, target)
        if not trial.gap < inf or trial.nominal > target:
            return replace(trial, gap=inf)
        # Each row may lend only the least curvature that it has within the step's reach.
        margin = MARGIN * trial.change
        guarded = self.model.evaluate_with(loss.with_margin(margin + self._worst_score_error()), self.point.x)
        bound = self._newton_bound(guarded, make_factor(guarded), margin, target)
        return bound if bound.gap < inf or loss.piecewise else replace(trial, gap=inf)

    def _balanced(self, factor: Factor) -> Bound:
        """(7): with no curvature for the intercept, cancel its gradient by shrinking the slopes of the heavier sign."""
        if not self.slope_size:
            return Bound()
        rounding = self.rounding.gradient + self.rounding.score
        heavier = self.slope_size**2 / (2 * self.model.loss.tail_slope)  # at least, as no slope is steeper than that
        share = min(1.0, 2 * (abs(self.grad[-1, 0]) + rounding) / heavier)
        noise = rounding + share * self.slope_size
        gap = self._with_others(share * self.objective, factor.columns, self.grad, noise=noise)
        return Bound(gap + self.rounding.objective, gap)

    def _worst_score_error(self) -> float:
        """In any one row. No shifted entry is larger than its column's scale times the radius."""
        design = self.design
        w, b = self.model.split(self.point.x)
        sizes = (design.radius * design.scale + np.abs(design.shift)) @ np.abs(w) + abs(b[0])
        by_radius = design.row_rounding * (sizes + self.model.targets.offset_size * sqrt(design.n))
        return min(float(by_radius), self.rounding.score / sqrt(design.least_weight))

    def _newton_bound(self, curved: LinearPoint, factor: Factor, limit: float, target: float) -> Bound:
        """(2) at the dual point (3), with the curvature of `curved`, if no score moves by more than `limit`."""
        loss = self.model.loss
        columns = factor.columns
        residual, paid = solved_residual(self.model, self.point, factor)
        whitened, whitened_error = self._whitened(factor, residual, target)
        step = -(factor.root @ whitened).reshape(residual.shape)
        decrement = norm(whitened)
        error = step_error(decrement, whitened_error, factor.error)
        nominal_solved = decrement**2 / 2 + paid
        nominal = self._with_others(nominal_solved, columns, self.grad)
        change, change_error = self._change(curved, factor, step, error, limit, measure=nominal <= target)
        if not (change + change_error <= limit and error < inf):
            return Bound(inf, nominal, change)
        worst_decrement = decrement + error + self.rounding.score * sqrt(self.curvature)
        solved = solved_gap(loss, worst_decrement, change + change_error) + paid
        gap = self._with_others(solved, columns, self.grad, decrement + error, self.rounding.gradient)
        if nominal / NEAR_MISS <= target < gap and columns is not None and factor.all_rows and step.size:
            corrected, noise = self._corrected_gradient(curved, factor, step)
            nominal = self._with_others(nominal_solved, columns, corrected)
            gap = min(gap, self._with_others(solved, columns, corrected, error, noise))
        return Bound(max(gap, 0.0) + self.rounding.objective, nominal, change + loss.honours_margin * change_error)

    def _whitened(self, factor: Factor, residual: np.ndarray, target: float) -> tuple[np.ndarray, float]:
        """The residual in coordinates where the Hessian is the identity, and a bound on its error there."""
        design = self.design
        whitened = residual.reshape(-1) @ factor.root
        # The outputs share the gradient's rounding as they share the slopes' squares.
        deviations = np.sqrt(np.sum(factor.deviations**2, axis=1))
        error = self.rounding.gradient * float(design.statistic(design.varying_rms, factor.columns) @ deviations)
        small = error**2 <= min(target / 10, WHITEN_FROM * self.objective)
        if small or self.model.outputs > 1 or factor.error >= MAX_ERROR:
            return whitened, error
        by_rows = self._whitened_by_rows(factor, residual[:, 0])
        return by_rows if by_rows[1] < error else (whitened, error)

    def _whitened_by_rows(self, factor: Factor, residual: np.ndarray) -> tuple[np.ndarray, float]:
        """Large, nearly dependent columns, such as clocks, cancel. Whitening each row first keeps the digits."""
        design = self.design
        root = to_centred(factor.root.copy(), design.shift_of(factor.columns))
        arguments = self.model.loss, *self.model.split(self.point.x), design.select(factor.columns, root)
        sums, row_squares = design.rows.total(passes.selected_gradient, *arguments)
        from_loss = np.append(self.point.totals.g_w, self.point.totals.g_b)[factor.index]
        terms = float(design.statistic(design.scale, factor.columns) @ np.linalg.norm(root, axis=1))
        error = self.slope_size * (design.column_rounding * sqrt(row_squares) + design.row_rounding * terms)
        error += 2 * self.rounding.score * sqrt(self.curvature)  # the slopes were worked out afresh
        error += design.row_rounding * float((np.abs(residual) + np.abs(from_loss)) @ factor.deviations[:, 0])
        return sums + (residual - from_loss) @ factor.root, error

    def _corrected_gradient(self, curved: LinearPoint, factor: Factor, step: np.ndarray) -> tuple[np.ndarray, float]:
        """The gradient that the dual point (3) really has, at the price of a pass, and its rounding."""
        design = self.design
        moved = np.zeros(self.x.shape)
        moved[factor.index] = step
        grad = self.grad + self.model.table(self.model.hessp(curved, moved.reshape(self.model.shape)))
        size = float(np.sum(design.statistic(design.rms, factor.columns) @ np.abs(step)))
        return grad, self.rounding.gradient + (design.column_rounding + design.row_rounding) * self.curvature * size

    def _with_others(
        self, solved: float, columns: np.ndarray | None, grad: np.ndarray, decrement: float = 0.0, noise: float = 0.0
    ) -> float:
        """`solved`, plus (5) for the other columns, shrunk as in (6).

        A step of that decrement moves a centred gradient by at most the decrement times the column's own norm.
        """
        if columns is None:
            return solved
        design = self.design
        rest = np.delete(np.arange(design.d), columns) if len(columns) else slice(design.d)
        grad = centred_gradient(grad.copy(), design.center)[rest]
        error = np.zeros((len(grad), 1))
        if decrement or noise:
            error[:, 0] = decrement * np.sqrt(self.curvature * design.variance[rest])
            error[:, 0] += 2 * noise * design.varying_rms[rest]
        x = self.x[rest]
        penalty = self.model.penalty[rest]
        active = slice(None) if self.model.smooth else penalty.active(x, np.abs(grad) + error)
        gap, share = penalty[active].conjugate_gap(x[active], grad[active], error[active])
        return shrunk_gap(solved + gap, share, self.objective)

    def _change(
        self, curved: LinearPoint, factor: Factor, step: np.ndarray, error: float, limit: float, measure: bool
    ) -> tuple[float, float]:
        """The most that the step moves a score, and how much further the exact step might."""
        design = self.design
        guarded = self.model.loss.honours_margin
        if self.model.quadratic or not step.size:
            return 0.0, 0.0
        change = self._longest_move(factor, step)
        change_error = self._longest_move(factor, factor.root) * error if error < inf else inf
        if measure and (change + change_error > limit or guarded):
            w, b = design.widened(step.reshape(len(step), *self.model.shape[1:]), factor.columns)
            change = max(curved.curved.each(passes.largest_change, w, b))
            room = min(limit - change, TIGHT_MARGIN if guarded else inf)
            if 0 <= room < change_error < inf and factor.all_rows:
                change_error = error * self.largest_leverage(curved, factor)
        return change, change_error

    def _longest_move(self, factor: Factor, directions: np.ndarray) -> float:
        """Of a score, along a unit mixture of these. In standardised columns no row is longer than the radius."""
        design = self.design
        radius = design.radius if factor.columns is None or len(factor.columns) else 1.0
        centred = to_centred(directions.reshape(len(factor.index), -1).copy(), design.shift_of(factor.columns))
        return (
            radius * score_spread(self.model) * norm(design.statistic(design.scale, factor.columns)[:, None] * centred)
        )

    def largest_leverage(self, curved: LinearPoint, factor: Factor) -> float:
        """The most that a step of norm 1, under the Hessian, can move a score. It costs as much as the Hessian."""
        root = to_centred(factor.root.reshape(len(factor.index), -1).copy(), self.design.shift_of(factor.columns))
        largest = max(curved.curved.each(passes.largest_row, self.design.select(factor.columns, root)))
        return largest * score_spread(self.model)


def score_spread(model: LinearObjective) -> float:
    """The most that a change of a row's scores, of norm 1, can count for. Two of several may move apart."""
    return sqrt(min(model.outputs, 2))


def _compensated_gradient(block: Block, loss: Loss, w: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    slopes = passes.slopes(block, loss, w, b).reshape(len(block), -1)
    sums = block.matrix.compensated_transposed(block.s[:, None] * slopes)
    return sums[:-1].reshape(w.shape), sums[-1]
