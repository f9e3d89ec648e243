"""Which proofs to try at a point. Each is valid; they differ in their price and in how tight they are.

The *lean* proof solves for as few columns as it can, and is loose by about a condition number. The *whole*
proof solves for all of them, and is tight, or with a share of the rows loose by about one over that share.
"""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf, sqrt

import numpy as np

from thalweg.linear.hessian.factor import Factor, exact_factor, factor, has_exact_factor
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.passes import Sampling
from thalweg.linear.proof.certificate import Bound, Certifier
from thalweg.linear.tuning import OVERHEAD

HEAVY = 1e6  # a column whose variance exceeds its L2 penalty by this much makes the lean proof too loose
MAX_HEAVY = 200


class Schedule:
    """Proofs are paid for from a budget that iterating earns, so they never dominate a run."""

    def __init__(self, model: LinearObjective, slope_size: float, tol: float) -> None:
        self.model, self.costs, self.budget = model, model.costs, 0.0
        self.tol = tol
        self.least_share = 30 * model.shape[0] / model.n
        design, unheld = model.design, model.free_columns[~model.penalty.kinked[model.free_columns]]
        weight = _heaviness(model, design.gradient_rounding * slope_size, tol)
        # Under L1 the worst case of a long sum's rounding can outweigh the penalty. Summing afresh is the remedy,
        # and on sparse data is cheaper than solving for the common columns.
        long_sums = design.gradient_rounding > 3 * design.compensated_rounding
        self.may_sharpen = long_sums and not model.smooth and design.rows.matrix() is not None
        self.sharpens = self.may_sharpen and design.sparse and design.rows.compiled and weight.max() > 1
        if self.sharpens:
            weight = _heaviness(model, design.compensated_rounding * slope_size, tol)
        self.lean = np.sort(np.append(unheld, _heavy(weight, model.outputs)))
        # If the Hessian of those is singular, fewer may do.
        self.fewer = (
            [np.sort(np.append(unheld, _heavy(weight / 1000, model.outputs))), unheld] if weight.max() > 1 else []
        )
        self.lean_price = self.costs.hessian(len(self.lean), model.outputs) if len(self.lean) else 0.0

    @property
    def possible(self) -> bool:
        return self.lean_price < inf

    def bounds(self, certifier: Certifier, aim: float) -> Iterator[tuple[Bound, bool]]:
        """The proofs that may reach `aim` and are worth their price, each with whether none is tighter."""
        model, point = self.model, certifier.point
        whole, share, price = self._whole(point, aim)
        has_lean = len(self.lean) < model.design.d and (price > self.lean_price or not model.smooth)
        tuned = point.estimate is not None
        if has_lean and (self.lean_price <= self.budget or (price == inf and tuned)):
            if tuned and (rough := certifier.unsolved_part(self.lean)) > aim:
                yield Bound(nominal=rough), False
            else:
                self.budget -= self.lean_price
                yield self._bound(certifier, partial(exact_factor, model, columns=self.lean), aim), price == inf
        # With no other proof to wait for, and no more rows to leave out, waiting gains nothing.
        urgent = tuned and not has_lean and share in (1.0, self.least_share)
        if price < inf and (price <= self.budget or urgent):
            self.budget, self.least_share = max(0.0, self.budget - price), 3 * self.least_share
            make = partial(exact_factor, model) if share == 1 else partial(factor, model, sampling=Sampling(share))
            yield self._bound(certifier, partial(make, columns=whole), aim), share == 1
            for columns in self.fewer if share == 1 else ():
                yield self._bound(certifier, partial(exact_factor, model, columns=columns), aim), False

    def _bound(self, certifier: Certifier, make_factor: Callable[[LinearPoint], Factor], aim: float) -> Bound:
        if self.sharpens and not certifier.sharp:
            certifier.sharpen()
        bound = certifier.bound(make_factor, aim)
        only_rounding = 2 * bound.nominal <= self.tol * certifier.objective < bound.gap < inf
        if only_rounding and self.may_sharpen and not self.sharpens:
            self.sharpens = True
            return self._bound(certifier, make_factor, aim)
        return bound

    def _whole(self, point: LinearPoint, aim: float) -> tuple[np.ndarray | None, float, float]:
        """The whole proof's columns, its share of the rows, and its price."""
        model = self.model
        if not model.smooth:
            columns = self._not_held(point)
            return columns, 1.0, self.costs.hessian(len(columns), model.outputs)
        if has_exact_factor(model, point):
            return None, 1.0, 0.0
        share = self._share(point, aim)
        return None, share, self.costs.hessian(model.design.d, model.outputs, share)

    def _share(self, point: LinearPoint, aim: float) -> float:
        cheap = self.costs.hessian(self.model.design.d, self.model.outputs) < 5 * OVERHEAD
        if point.estimate is None or cheap or not 0 < aim < inf:
            return 1.0
        share = max(self.least_share, 2 * point.estimate / aim)
        return share if share < 0.5 else 1.0

    def _not_held(self, point: LinearPoint) -> np.ndarray:
        """The columns that are not held firmly at a kink of the penalty."""
        model, d = self.model, self.model.design.d
        x, grad = model.table(point.x), model.table(point.grad)
        margin = (1e-8 * sqrt(point.totals.slope_squares) * model.design.of(model.design.rms, None, 1.0))[:, None]
        rows = model.penalty.live(x, np.abs(grad) + margin)
        penalty, x, grad, margin = model.penalty[rows], x[rows], grad[rows], margin[rows]
        loose = (penalty.residual(x, grad - margin) != 0) | (penalty.residual(x, grad + margin) != 0)
        return rows[loose.any(axis=1) & (rows < d)]


def _heaviness(model: LinearObjective, gradient_error: float, tol: float) -> np.ndarray:
    """For each column, a number over 1 if the penalty is next to nothing beside its scale."""
    design, penalty = model.design, model.penalty
    l1, l2 = penalty.l1[: design.d, 0], penalty.l2[: design.d, 0]
    # Under L1 alone the gap grows with the gradient's rounding, not with its square.
    rounding = 20 / max(tol, 2e-8) * gradient_error * design.varying_rms
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(l2 > 0, design.variance / (HEAVY * l2), np.where(l1 > 0, rounding / l1, 0.0))


def _heavy(weight: np.ndarray, outputs: int) -> np.ndarray:
    heavy = np.flatnonzero(weight > 1)
    if len(heavy) * outputs > MAX_HEAVY:  # only a few that stand out are worth a Hessian
        heavy = heavy[weight[heavy] > 1e4 * np.median(weight[heavy])][: MAX_HEAVY // outputs]
    return heavy
