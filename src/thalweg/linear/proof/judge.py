"""What the proofs at a point show, and what to say of it."""

from math import inf, log, sqrt

import numpy as np

from thalweg.core.arrays import dot
from thalweg.core.status import Status, Verdict
from thalweg.data.centring import centred_gradient
from thalweg.linear import passes
from thalweg.linear.dependence.basis import NEGLIGIBLE
from thalweg.linear.hessian.factor import exact_factor
from thalweg.linear.identification.undetermined import undetermined
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.proof.bounds import LEAST_GAP, certified
from thalweg.linear.proof.certificate import Bound, Certifier
from thalweg.linear.proof.schedule import Schedule
from thalweg.linear.tuning import MAX_UNKNOWNS

# As shares of the objective:
FLAT = 1e-12  # a Newton step that gains only this, yet moves a score far, signals separation
CREEPING = 1e-6  # the gain from which such a step is watched
SETTLED = 1e-9  # a gain, or a penalty, that is far below any tolerance
UNSEEN = 1e-16  # a gain that is lost in the objective's rounding
LOOSEST = 1e-3  # the most that a gap may be, to count as down to its allowance for rounding
# As shares of a score that would fit:
EXACT_FIT = 1e-11  # residuals that count as none, once no step helps
ORDINARY_ROUNDING = 1e-8  # the most that scores may be rounded by, unless huge coefficients cancel

SEPARATED = (
    "The data are separated: some coefficients can grow without end, fitting certain rows ever better, so no "
    "finite optimum exists. Add a penalty, or drop the columns that predict a class or a zero count perfectly."
)
TOO_LARGE = (
    f"No gap is proven: that needs a Hessian of the unpenalised coefficients, and there are over {MAX_UNKNOWNS}. "
    "Any L2 penalty restores the proof."
)
NO_PROOF = "No gap is proven, because this loss does not say how far its curvature can fall."
UNRESOLVED = (
    "The objective no longer falls, but rounding keeps the gap from being proven. Strengthen the penalty, or look for "
    "columns that are nearly dependent, or that hold huge fill values, and combine or clean them."
)


class Judge:
    """Tries the proofs that its schedule can afford, at the points of one run."""

    def __init__(self, model: LinearObjective, first: LinearPoint, tol: float) -> None:
        self.model = model
        self.tol = tol
        self.first_objective = first.objective
        self.schedule = Schedule(model, sqrt(first.totals.slope_squares), tol)
        self.may_separate = model.loss.separable and len(model.free_columns) > 0
        self.runaway = False  # the last Newton step moved a score far, for next to no gain
        self.shortfall = 1.0  # the share of its excess at which the last point would have passed

    def flat(self, objective: float) -> float:
        """The gain below which steps tell nothing more."""
        return FLAT * max(objective, min(self.first_objective, 1.0)) if self.may_separate else UNSEEN * objective

    def completely_separated(self, objective: float) -> Verdict | None:
        """A loss this small puts every row on its right side, so doubling the coefficients would lower it."""
        model = self.model
        if not (self.may_separate and objective < 0.5 * log(2) * model.design.least_weight):
            return None
        if model.loss.categorical and model.smooth and model.penalty.free.all() and not model.targets.offset_size:
            return Verdict(Status.SEPARATED, SEPARATED, 2 * objective + LEAST_GAP)
        return None

    def verdict(
        self, point: LinearPoint, estimate: float | None, wanted: float = inf, last: bool = False, stalled: bool = False
    ) -> Verdict:
        """`wanted` is an excess to reach beyond the tolerance. At the `last` point any gap is better than none."""
        certifier = Certifier(self.model, point)
        gap = certifier.trivial()
        if self._fits_every_row(certifier, stalled):
            if self.may_separate and self.model.loss.categorical:
                return Verdict(Status.SEPARATED, SEPARATED, gap)
            return Verdict(Status.ROUNDING, "The model fits every row, to rounding.", gap)
        if not self.schedule.possible:
            return self._unproven(point, stalled)
        target = self.tol * point.objective
        flat = self.flat(point.objective)
        aim = inf if last else min(max(target, flat, certifier.rounding.objective), wanted)
        for bound, tightest in self.schedule.bounds(certifier, aim, estimate):
            gap = min(gap, bound.gap)
            if bound.gap <= target and bound.nominal <= wanted:
                return self._unless_separated(certified(gap, point.objective), point)
            if tightest and self._at_rounding(bound, certifier, stalled):
                at_rounding = Verdict(Status.ROUNDING, "The proven gap is down to its allowance for rounding.", gap)
                return self._unless_separated(at_rounding, point)
            if self.may_separate and (bound.nominal <= max(CREEPING * point.objective, flat) or (stalled and tightest)):
                self.runaway = bound.change >= self.model.loss.runaway
                if self.runaway and bound.nominal <= flat and tightest:
                    return Verdict(Status.SEPARATED, SEPARATED, gap)
            elif self._only_flat_rows_move(bound, point):
                return Verdict(Status.STALLED, UNRESOLVED, gap)
            self.shortfall = 0.0 if self.runaway else aim / (bound.nominal or aim)
        if stalled and (self.runaway or self._separated(point)):
            return Verdict(Status.SEPARATED, SEPARATED, gap)
        return Verdict(Status.STALLED, UNRESOLVED, gap) if stalled and estimate is not None else Verdict(gap=gap)

    def _only_flat_rows_move(self, bound: Bound, point: LinearPoint) -> bool:
        """Only a penalty that rounding hides holds some rows. The look at flat rows that follows can prove the fit."""
        model = self.model
        if not (model.loss.separable and model.smooth) or model.goal.stand_in or self.may_separate:
            return False
        settled = bound.nominal <= min(SETTLED, self.tol / 100) * point.objective and bound.change >= model.loss.runaway
        hidden = model.penalty.l2[: model.design.d, 0] < NEGLIGIBLE * model.design.rms**2
        return settled and hidden.mean() > 0.5 and point.objective - point.totals.loss <= SETTLED * point.objective

    def _separated(self, point: LinearPoint) -> bool:
        return self.may_separate and undetermined(self.model, point.x).separated is not None

    def _unless_separated(self, verdict: Verdict, point: LinearPoint) -> Verdict:
        """A short Newton step shows that an optimum exists, unless a dependence that is not exact has bent it."""
        bent = self.may_separate and any(basis.leftover is not None for basis in self.model.memo.bases.values())
        return Verdict(Status.SEPARATED, SEPARATED, verdict.gap) if bent and self._separated(point) else verdict

    def _rounding_is_ordinary(self, certifier: Certifier) -> bool:
        """Huge coefficients that cancel make a huge allowance, which says nothing about being near the optimum."""
        return certifier.rounding.score <= ORDINARY_ROUNDING * self.model.targets.size

    def _fits_every_row(self, certifier: Certifier, stalled: bool) -> bool:
        floor = max(certifier.rounding.objective, stalled * (EXACT_FIT * self.model.targets.size) ** 2)
        return certifier.objective <= floor and self._rounding_is_ordinary(certifier) and not self.runaway

    def _at_rounding(self, bound: Bound, certifier: Certifier, stalled: bool) -> bool:
        """Allowances are worst cases, so a large one is no reason to stop while steps still help."""
        objective = certifier.objective
        out_of_reach = bound.gap - 2 * bound.nominal > self.tol * objective
        settled = bound.nominal <= bound.gap / 4 and (stalled or bound.nominal <= max(self.tol, FLAT) * objective)
        telling = 10 * certifier.rounding.objective if self._rounding_is_ordinary(certifier) else 0.0
        return out_of_reach and settled and bound.gap <= max(LOOSEST * objective, telling)

    def _unproven(self, point: LinearPoint, stalled: bool) -> Verdict:
        """End once no coefficient, moved alone, could gain tol² of the objective. Together they may gain far more."""
        model = self.model
        design = model.design
        reason = TOO_LARGE if model.loss.provable else NO_PROOF
        squares = point.curved.total(passes.curvature_moments, design.shift)[2]
        curvature = squares.reshape(design.d, -1) + model.penalty.l2[: design.d]
        grad = model.penalty.residual(model.table(point.x), model.table(point.grad))
        centred = centred_gradient(grad.copy(), design.shift)[: design.d]
        step = np.divide(centred, curvature, out=np.zeros_like(centred), where=curvature > 0)
        gain = 0.5 * dot(step, centred)
        if len(design.stiff):  # raw columns, such as two clocks, may be nearly dependent, so they move together
            together = exact_factor(model, point, design.stiff)
            gain += 0.5 * dot(grad[together.index], together.solve(grad[together.index]))
        enough = max(self.tol**2, FLAT if stalled else FLAT**2) * point.objective
        if gain > enough:
            self.shortfall = enough / gain
            return Verdict(message=reason)
        # No entry of a column is larger than its scale over this, so a smaller product rules out a runaway score.
        runaway = model.loss.runaway * sqrt(design.least_weight)
        if self.may_separate and np.max(np.abs(step) * design.scale[:, None]) >= runaway:
            return Verdict(Status.SEPARATED, SEPARATED)
        return Verdict(Status.UNPROVEN, f"The gradient has vanished, but that does not make this the optimum. {reason}")
