"""When a linear model's run ends: which proof to try, when to try it, and what to say if there is none."""

from functools import cached_property, partial
from math import inf, log

import numpy as np

from thalweg.matrices import passes
from thalweg.problems.base import Point, StoppingRule
from thalweg.problems.linear.certificate import Bound, Certifier
from thalweg.problems.linear.costs import MAX_UNKNOWNS, OVERHEAD
from thalweg.problems.linear.hessian import exact_factor, factor, has_exact_factor
from thalweg.problems.linear.objective import LinearObjective, LinearPoint
from thalweg.status import Status, Verdict

HEAVY = 1e6  # a column whose variance exceeds its L2 penalty by this much makes its Fenchel-Young gap loose
MAX_HEAVY = 200
FLAT = (
    1e-12  # the share of the objective below which a Newton step that still moves scores signals separation
)

SEPARATED = (
    "The data are separated: some coefficients can grow without end, fitting certain rows ever better, so no "
    "finite optimum exists. Add a penalty, or drop the columns that predict a class or a zero count perfectly."
)
TOO_LARGE = (
    f"No gap is proven: that needs a Hessian over the unpenalised coefficients, and there are over {MAX_UNKNOWNS}. "
    "Any L2 penalty restores the proof."
)


class GapRule(StoppingRule):
    """Converged means that a proven gap is within `tol` of the objective, or down to its rounding allowance.

    With `polish`, the run goes on from there until the method's estimate is that share of the objective.
    """

    def __init__(self, model: LinearObjective, tol: float, polish: float | None) -> None:
        self.model, self.tol, self.polish = model, tol, polish
        self.budget = 0.0  # what proofs may cost, earned by iterating
        self.least_share = min(1.0, 30 * model.shape[0] / model.n)
        self.last_estimate, self.first_objective = inf, inf
        self.runaway = False  # the last Newton step moved a score by about 1, for next to no gain

    def check(self, point: Point) -> Verdict:
        assert isinstance(point, LinearPoint)
        objective = point.value + self.model.nonsmooth(point.x)
        first, self.first_objective = (
            self.first_objective == inf,
            min(self.first_objective, inf if self.first_objective < inf else objective),
        )
        if self._completely_separated(objective):
            return Verdict(Status.SEPARATED, SEPARATED, 2 * objective + 1e-300)
        if point.estimate is None:
            if first and self.polish is not None:
                return Verdict()
            self.budget += self.model.costs.iteration / 4
            return self._judge(point, stalled=False) if first or self.budget >= 2 * OVERHEAD else Verdict()
        near = (
            point.estimate <= max(self.tol * objective, self._flat(objective))
            or point.estimate >= objective / 2
            and objective < 1e-20 * self.first_objective
        )
        falling, self.last_estimate = point.estimate < self.last_estimate * 0.9, point.estimate
        if not near or (self.polish is not None and falling and point.estimate > self.polish * objective):
            return Verdict()
        self.budget += 1.5 * self.model.costs.iteration
        return self._judge(point, stalled=False)

    def conclude(self, point: Point, stalled: bool) -> Verdict:
        assert isinstance(point, LinearPoint)
        self.budget, self.least_share = inf if stalled else 30 * self.model.costs.iteration + 1e8, 1.0
        return self._judge(point, stalled, last=True)

    def _flat(self, objective: float) -> float:
        return (
            FLAT * max(objective, min(self.first_objective, 1.0)) if self._may_separate else 1e-16 * objective
        )

    @cached_property
    def _may_separate(self) -> bool:
        return self.model.loss.separable and len(self.model.free_columns) > 0

    def _completely_separated(self, objective: float) -> bool:
        """A loss this small puts every row on its right side, so doubling the coefficients would lower it."""
        model = self.model
        unpenalised = model.smooth and len(model.free_columns) == model.design.d and not model.offset_size
        classifies = model.loss.separable and model.loss.targets in ("binary", "classes")
        return classifies and unpenalised and objective < 0.5 * log(2) * model.design.least_weight

    def _judge(self, point: LinearPoint, stalled: bool, last: bool = False) -> Verdict:
        certifier = Certifier(self.model, point)
        objective, gap = certifier.objective, certifier.trivial()
        if objective <= certifier.allowance:
            return Verdict(Status.ROUNDING, "The model fits every row, to rounding.", gap)
        if self._lean is None:
            return self._unproven(point, objective, stalled)
        target, flat = self.tol * objective, self._flat(objective)
        aim = inf if last else max(target, flat, certifier.allowance)
        for bound, strongest in self._bounds(certifier, aim):
            gap = min(gap, bound.gap)
            if bound.gap <= target:
                return Verdict(
                    Status.CERTIFIED, f"Proven within {gap / objective:.1e} of the optimum, relatively.", gap
                )
            if strongest and self._at_rounding(bound, certifier, stalled):
                return Verdict(Status.ROUNDING, "The proven gap is down to its allowance for rounding.", gap)
            if self._may_separate and bound.nominal <= max(1e-6 * objective, flat):
                self.runaway = bound.change >= 0.9
                if self.runaway and bound.nominal <= flat and strongest:
                    return Verdict(Status.SEPARATED, SEPARATED, gap)
        if stalled and self.runaway:
            return Verdict(Status.SEPARATED, SEPARATED, gap)
        return Verdict(gap=gap)

    def _at_rounding(self, bound: Bound, certifier: Certifier, stalled: bool) -> bool:
        """Allowances are worst cases, so a large one is no reason to stop while steps still help."""
        objective = certifier.objective
        settled = stalled or bound.nominal <= max(self.tol, FLAT) * objective
        informative = bound.gap <= max(1e-3 * objective, 10 * certifier.allowance)
        return (
            settled
            and informative
            and bound.nominal <= bound.gap / 10
            and bound.gap - bound.nominal > self.tol * objective
        )

    def _bounds(self, certifier: Certifier, aim: float):  # type: ignore[no-untyped-def]
        """The proofs that are worth their price now, cheapest first, each with whether none is stronger."""
        model, point, lean = self.model, certifier.point, self._lean
        assert lean is not None
        whole = self._whole(point)
        width = model.design.d if whole is None else len(whole)
        share = self._share(point, aim) if whole is None else 1.0
        ready = whole is None and has_exact_factor(model, point)
        price = 0.0 if ready else model.costs.hessian(width, model.outputs, share)
        lean_price = model.costs.hessian(len(lean), model.outputs) if len(lean) else 0.0
        only_lean = model.costs.hessian(width, model.outputs) == inf
        if len(lean) < width and lean_price < price and (lean_price <= self.budget or only_lean):
            if point.estimate is None or certifier.unsolved_part(lean) <= aim:
                self.budget -= 2 * OVERHEAD + lean_price if point.estimate is None else 0.0
                yield certifier.bound(partial(exact_factor, model, columns=lean), aim), only_lean
        elif len(lean) == width and only_lean is False and point.estimate is not None:
            price = min(price, self.budget) if share == 1 else price  # there is no other proof to wait for
        if price <= self.budget and not only_lean:
            self.budget -= price + OVERHEAD
            if share == 1 or ready:
                yield certifier.bound(partial(exact_factor, model, columns=whole), aim), True
            else:
                bound = certifier.bound(partial(factor, model, columns=whole, share=share), aim)
                self.least_share = min(1.0, 3 * share)
                yield bound, False

    def _share(self, point: LinearPoint, aim: float) -> float:
        """The share of rows for a Hessian whose bound, loose by about 1 / share, would still do."""
        if point.estimate is None or not aim:
            return 1.0
        share = max(self.least_share, 2 * point.estimate / aim)
        return share if share < 0.5 else 1.0

    def _whole(self, point: LinearPoint) -> np.ndarray | None:
        """Every column that is not held at a kink of the penalty. None if that is all of them."""
        model, d = self.model, self.model.design.d
        if model.smooth:
            return None
        x, grad, penalty = model.table(point.x), model.table(point.grad), model.penalty
        # A column only just held could be tipped over by the correction, so it is solved for too.
        margin = 1e-7 * model.design.rms[:, None] * point.totals.slope_squares**0.5
        held = (penalty[:d].residual(x[:d], grad[:d] - margin) == 0) & (
            penalty[:d].residual(x[:d], grad[:d] + margin) == 0
        )
        return np.union1d(np.flatnonzero(~held.all(axis=1)), self._lean)

    @cached_property
    def _lean(self) -> np.ndarray | None:
        """The fewest columns to solve for: the unpenalised, and the heaviest. None if they are too many."""
        model, design = self.model, self.model.design
        l1, l2 = (strength[: design.d, 0] for strength in (model.penalty.l1, model.penalty.l2))
        unheld = np.flatnonzero((l1 == 0) & (l2 == 0) & ~model.penalty.kinked[: design.d])
        if model.costs.hessian(len(unheld), model.outputs) == inf and (len(unheld) or model.intercept):
            return None
        # Under L1 alone the gap grows with the gradient's rounding, not with its square.
        rounding = (
            1e9
            * design.column_rounding
            * design.rms
            * (
                model.loss.max_curvature * self.first_objective
                if model.loss.max_curvature < inf
                else self.first_objective
            )
            ** 0.5
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            weight = np.where(l2 > 0, design.variance / (HEAVY * l2), np.where(l1 > 0, rounding / l1, 0.0))
        heavy = np.flatnonzero(weight > 1)
        if len(heavy) * model.outputs > MAX_HEAVY:
            heavy = np.flatnonzero(weight > 1e4 * np.median(weight[heavy]))[: MAX_HEAVY // model.outputs]
        return np.union1d(unheld, heavy)

    def _unproven(self, point: LinearPoint, objective: float, stalled: bool) -> Verdict:
        """Stationary: no coefficient, moved alone, could gain more than rounding's share of the tolerance."""
        model, design = self.model, self.model.design
        _, _, squares = point.curved.total(passes.curvature_moments, design.shift)
        grad = model.penalty.residual(model.table(point.x), model.table(point.grad))
        centered = grad[: design.d] - design.shift[:, None] * grad[-1]
        curvature = squares.reshape(design.d, -1) + model.penalty.l2[: design.d]
        step = np.divide(centered, curvature, out=np.zeros_like(centered), where=curvature > 0)
        gain = 0.5 * float(np.sum(step * centered))
        if gain > max(self.tol**2, FLAT if stalled else 0.0) * objective:
            return Verdict(message=TOO_LARGE)
        # |step| times a column's size beside its curvature is about how far it moves the rows that matter.
        if (
            self._may_separate
            and np.max(np.abs(step) * design.scale[:, None] / design.least_weight**0.5) >= 0.9
        ):
            return Verdict(Status.SEPARATED, SEPARATED)
        return Verdict(Status.STATIONARY, f"The gradient has vanished. {TOO_LARGE}")
