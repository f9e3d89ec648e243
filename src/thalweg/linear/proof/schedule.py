"""Which proofs to try at a point. Each is valid; they differ in their price and in how tight they are.

The *lean* proof solves for as few columns as it can, and is loose by about a condition number. The *whole* proof solves
for all that are not held at a kink, and is tight or, from a share of the rows, loose by about one over that share.
"""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf

import numpy as np

from thalweg.linear.hessian.factor import Factor, exact_factor, factor, has_exact_factor
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.passes import Sampling
from thalweg.linear.proof.certificate import Bound, Certifier
from thalweg.linear.tuning import OVERHEAD, whole_share

HEAVY = 1e6  # a column whose variance exceeds its L2 penalty by this much makes the lean proof too loose
HEAVY_ROUNDING = 20  # so does one whose gradient's rounding, this many times over, is the tolerance's share of its L1
LEAST_TOL = 2e-8  # below which nearly every column would be heavy
MAX_HEAVY = 200  # unknowns. Of more, only those that stand out are worth a Hessian,
STANDS_OUT = 1e4  # by this factor over the median
VERY_HEAVY = 1000  # if the heavy columns' Hessian is singular, those this much heavier may do
ROWS_EACH = 30  # for each column, in the first sample. Each later one is three times the last
CHEAP = 5 * OVERHEAD  # a Hessian that is not worth sampling
FIRM = 1e-8  # the share of its usual size by which a gradient must miss a kink's edge to hold a column there


class Schedule:
    """Proofs are paid for from a budget that iterating earns, so they never dominate a run."""

    def __init__(self, model: LinearObjective, slope_size: float, tol: float) -> None:
        design = model.design
        self.model = model
        self.costs = model.costs
        self.tol = tol
        self.budget = 0.0
        self.least_share = ROWS_EACH * model.shape[0] / model.n
        weight = _heaviness(model, design.gradient_rounding * slope_size, tol)
        # Under L1 the worst case of a long sum's rounding can outweigh the penalty. Compensated sums are the remedy,
        # and on sparse data are cheaper than solving for the common columns.
        long_sums = design.gradient_rounding > 3 * design.compensated_rounding
        self.may_compensate = long_sums and not model.smooth and design.on_host
        self.compensates = self.may_compensate and design.sparse and design.compiled and weight.max() > 1
        if self.compensates:
            weight = _heaviness(model, design.compensated_rounding * slope_size, tol)
        self.lean = self._with_free(_heavy(weight, model.outputs))
        self.fewer = []
        if weight.max() > 1:
            self.fewer = [self._with_free(each) for each in (_heavy(weight / VERY_HEAVY, model.outputs), self.lean[:0])]
        self.lean_price = self.costs.hessian(len(self.lean), model.outputs) if len(self.lean) else 0.0

    def _with_free(self, columns: np.ndarray) -> np.ndarray:
        """With the columns that cannot pay for themselves, and in whole blocks."""
        penalty = self.model.penalty
        free = self.model.free_columns
        return penalty.whole_blocks(np.sort(np.append(free[~penalty.nonsmooth_rows[free]], columns)))

    @property
    def possible(self) -> bool:
        return self.lean_price < inf and self.model.loss.provable

    def earn(self, amount: float) -> None:
        self.budget = max(0.0, self.budget + amount)

    def bounds(self, certifier: Certifier, aim: float, estimate: float | None) -> Iterator[tuple[Bound, bool]]:
        """The proofs that may reach `aim` and are worth their price, each with whether none is tighter."""
        model = self.model
        whole, share, price = self._whole(certifier, aim, estimate)
        has_lean = len(self.lean) < model.design.d and (price > self.lean_price or not model.smooth)
        near = estimate is not None  # only a method that knows it is near asks for a proof
        if has_lean and (self.lean_price <= self.budget or (price == inf and near)):
            if near and (rough := certifier.unsolved_part(self.lean)) > aim:
                yield Bound(nominal=rough), False
            else:
                self.earn(-self.lean_price)
                yield self._bound(certifier, partial(exact_factor, model, columns=self.lean), aim), price == inf
        # With no other proof to wait for, and no more rows to leave out, waiting gains nothing.
        urgent = near and not has_lean and share in (1.0, self.least_share)
        if price < inf and (price <= self.budget or urgent):
            self.earn(-price)
            self.least_share *= 3
            make = partial(exact_factor, model) if share == 1 else partial(factor, model, sampling=Sampling(share))
            yield self._bound(certifier, partial(make, columns=whole), aim), share == 1
            for columns in self.fewer if share == 1 else ():
                if whole is None and len(columns) == model.design.d:
                    continue
                yield self._bound(certifier, partial(exact_factor, model, columns=columns), aim), False

    def _bound(self, certifier: Certifier, make_factor: Callable[[LinearPoint], Factor], aim: float) -> Bound:
        if self.compensates and not certifier.compensated:
            certifier.compensate()
        bound = certifier.bound(make_factor, aim)
        only_rounding = 2 * bound.nominal <= self.tol * certifier.objective < bound.gap < inf
        if only_rounding and self.may_compensate and not self.compensates:
            self.compensates = True
            return self._bound(certifier, make_factor, aim)
        return bound

    def _whole(
        self, certifier: Certifier, aim: float, estimate: float | None
    ) -> tuple[np.ndarray | None, float, float]:
        """The whole proof's columns, its share of the rows, and its price."""
        model = self.model
        if not model.smooth:
            columns = _not_held(certifier)
            return columns, 1.0, self.costs.hessian(len(columns), model.outputs)
        if has_exact_factor(model, certifier.point):
            return None, 1.0, 0.0
        share = 1.0
        if estimate is not None and self.costs.whole_hessian >= CHEAP and 0 < aim < inf:
            share = whole_share(max(self.least_share, 2 * estimate / aim))
        return None, share, self.costs.hessian(model.design.d, model.outputs, share)


def _not_held(certifier: Certifier) -> np.ndarray:
    """The columns that are not held firmly at a kink of the penalty."""
    design = certifier.design
    penalty = certifier.model.penalty
    margin = FIRM * certifier.slope_size * design.statistic(design.rms)[:, None]
    rows = penalty.active(certifier.x, np.abs(certifier.grad) + margin)
    x, grad, margin = (each[rows] for each in (certifier.x, certifier.grad, margin))
    loose = (penalty[rows].residual(x, grad - margin) != 0) | (penalty[rows].residual(x, grad + margin) != 0)
    return penalty.whole_blocks(rows[loose.any(axis=1) & (rows < design.d)])


def _heaviness(model: LinearObjective, gradient_error: float, tol: float) -> np.ndarray:
    """For each column, a number over 1 if the penalty is next to nothing beside its scale."""
    design = model.design
    l1 = model.penalty.l1[: design.d, 0]
    l2 = model.penalty.l2[: design.d, 0]
    # Under L1 alone the gap grows with the gradient's rounding, not with its square.
    rounding = HEAVY_ROUNDING / max(tol, LEAST_TOL) * gradient_error * design.varying_rms
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(l2 > 0, design.variance / (HEAVY * l2), np.where(l1 > 0, rounding / l1, 0.0))


def _heavy(weight: np.ndarray, outputs: int) -> np.ndarray:
    heavy = np.flatnonzero(weight > 1)
    if len(heavy) * outputs > MAX_HEAVY:
        heavy = heavy[weight[heavy] > STANDS_OUT * np.median(weight[heavy])][: MAX_HEAVY // outputs]
    return heavy
