"""The stopping rule for problems where nothing can be proven.

A small gradient means nothing without units, so the rule asks how far Newton's method would still move.
A point is stationary when that step is within `tol` of the coordinates' own sizes, and the decrease that it
promises is within `tol²` of the decrease so far. Neither changes when f is rescaled or shifted. A distant
start fools the second test alone, and an offset in x fools the first alone.
"""

from dataclasses import dataclass
from math import inf, isfinite, prod, sqrt

from thalweg.core.arrays import Array, all_finite, dot, largest, namespace, norm, typical
from thalweg.core.problem import Point, Problem, StoppingRule
from thalweg.core.status import Verdict
from thalweg.functions.derivatives.confirmation import Confirmation
from thalweg.functions.derivatives.differences import MAX_VARIABLES
from thalweg.functions.stopping import diagnosis, verdicts
from thalweg.functions.stopping.examination import Finding, examine, explained
from thalweg.functions.stopping.surroundings import RunStart, Surroundings
from thalweg.functions.stopping.verdicts import UNDECIDED

OVERFLOWING = -1e290  # a value of f with no room left below it
EXPLOSION = 1e20  # a growth of f that no converging run shows
UNDERFLOW = 1e-60  # a gain this small, beside the fall so far, comes only on an asymptote
RUNAWAY = 1e50  # times the size of the start: x is on its way to infinity
PLUNGE = -1e100  # below this value, every iteration is checked for running away
RUNAWAY_PERIOD = 16  # iterations between those checks otherwise
LEAST_TOL = 10  # roundings
GAIN_MARGIN = 10  # times the negligible gain, below which the next iteration may be the last
STEP_MARGIN = 5  # likewise for the step, as a multiple of tol
LEAST_SHRINK = 4.0  # how much shorter the step must be before a look that failed is repeated,
MOST_SHRINK = 100.0  # by how far it failed
LOOK_DELAY = 5  # iterations, beyond a quarter more, after which it is repeated anyway
ZERO_START = 10  # times smaller than the others: the size taken for a coordinate that starts at zero
SPARE_ROUNDINGS = 10  # beyond a sum's own, for the operations that make its terms
AUDITS = frozenset(4**power for power in range(3, 16))  # iterations, lest a wrong trace use up the whole run
# What a smooth f looks like to probes that are much coarser than its features.
IRREGULAR = (verdicts.POLE, verdicts.EDGE, verdicts.NOISY, verdicts.KINK, verdicts.ROUGH)


@dataclass
class Stationarity(StoppingRule):
    """Cheap tests of each iteration's progress say when to examine a point; only the examination decides."""

    problem: Problem
    tol: float
    _count = 0
    _look_below = inf  # after a look that failed: the step size at which to look again,
    _look_at = 0  # or the iteration
    _last_change = 0.0
    _ceiling = inf

    def check(self, point: Point, estimate: float | None = None) -> Verdict:
        self._count += 1
        if self._count in AUDITS and self.problem.traced and not self.confirms(point, UNDECIDED):
            return verdicts.WRONG_TRACE
        verdict = self._begin(point) if self._count == 1 else self._follow(point)
        return self._with_gap(verdict, point) if self._mu else verdict

    def conclude(self, point: Point, stalled: bool) -> Verdict:
        if not self._count:
            self.check(point)
        if self._ran_away(point):
            return verdicts.UNBOUNDED
        around = Surroundings(self.problem, point, self._scale(point), self._origin)
        found = explained(examine(around, stalled), around, stalled)
        return self._with_gap(self._adopt(found, around, stalled), point)

    def confirms(self, point: Point, verdict: Verdict) -> bool:
        problem = self.problem
        if verdict is verdicts.WRONG_TRACE:
            return False
        if not self._count:  # f has no finite value at the start
            return True

        def plain(x: Array) -> float:
            return problem.value(x) - problem.nonsmooth(x)

        project = None if problem.smooth else lambda x: problem.prox(x, 0.0)
        confirmation = Confirmation(point, plain, problem.observe, project, problem.precision)
        holds = confirmation.holds(plain(point.x), self._scale(point), problem.nonsmooth(point.x))
        return not (verdict.status and verdict.status.converged) if holds is None else holds

    def needs_trace(self, x: Array) -> Verdict | None:
        return verdicts.WRONG_TRACE if prod(x.shape) > MAX_VARIABLES else None

    def _begin(self, point: Point) -> Verdict:
        first = abs(point.x)
        value = self.problem.objective_at(point)
        self._origin = RunStart(point.x, value, self.tol and max(self.tol, LEAST_TOL * self.problem.precision))
        self._last = point
        self._last_value = value
        self._mu = self.problem.mu if self.problem.derivatives != "finite differences" else None
        self._least_scale = namespace(point.x).where(first < 1, first, 1.0)
        self._has_zero = bool(namespace(point.x).count_nonzero(first) < prod(first.shape))
        return UNDECIDED if all_finite(point.grad) else verdicts.NO_GRADIENT

    def _follow(self, point: Point) -> Verdict:
        origin = self._origin
        value = self.problem.objective_at(point)
        last = self._last
        change = abs(value - self._last_value)
        # The share of this change that the next one would be, if the run kept its pace.
        pace = change / self._last_change if change < self._last_change else 1.0
        self._last = point
        self._last_value = value
        self._last_change = change
        if self._count == 2:
            self._ceiling = value + EXPLOSION * (change + abs(value) or inf)
        if 0 < change < UNDERFLOW * (origin.value - value) and self.tol:
            origin.underflowed = True
        if value > self._ceiling:
            return verdicts.DIVERGED
        if (value < PLUNGE or not self._count % RUNAWAY_PERIOD) and self._ran_away(point):
            return verdicts.UNBOUNDED
        if pace * change > GAIN_MARGIN * origin.negligible(value) and change > self.problem.noise(point):
            return UNDECIDED
        return self._look_if_due(point, last, pace)

    def _look_if_due(self, point: Point, last: Point, pace: float) -> Verdict:
        scale = self._scale(point)
        step = typical((point.x - last.x) / scale)
        if step * min(STEP_MARGIN * sqrt(pace) or 1.0, 1.0) > STEP_MARGIN * self._origin.tol:
            return UNDECIDED
        if step >= self._look_below and self._count < self._look_at:
            return UNDECIDED
        around = Surroundings(self.problem, point, scale, self._origin)
        stalled = not step and self.tol > 0
        found = examine(around, stalled)
        self._look_below = step / min(max(2 * found.excess, LEAST_SHRINK), MOST_SHRINK)
        self._look_at = self._count + self._count // 4 + LOOK_DELAY
        return self._adopt(found, around, stalled)

    def _adopt(self, found: Finding, around: Surroundings, stalled: bool) -> Verdict:
        if found.verdict in IRREGULAR and (sizes := diagnosis.finer_sizes(around)) is not None:
            found = self._magnified(around.point.x, sizes, stalled)
        self.lower = found.lower
        self.nearer = found.nearer
        return found.verdict

    def _magnified(self, x: Array, sizes: Array, stalled: bool) -> Finding:
        """The start has misled about the sizes of the variables. With these, x is a minimum or a fresh start."""
        self._least_scale = namespace(x).where(sizes < 1, sizes, 1.0)
        self.problem.rederive()
        found = examine(Surroundings(self.problem, self.problem.observe(x), sizes, self._origin), stalled)
        return found if found.verdict.status and found.verdict.status.converged else Finding(UNDECIDED, lower=x)

    def _scale(self, point: Point) -> Array:
        """The size of each coordinate. One that ends near zero takes it from the start, but never above 1."""
        xp = namespace(point.x)
        sizes = xp.maximum(abs(point.x), self._least_scale)
        if not self._has_zero:
            return sizes
        # A start of zero says nothing, so the other coordinates speak for it.
        others = min(largest(sizes), 1.0) / ZERO_START or 1.0
        return xp.where(self._least_scale > 0, sizes, xp.maximum(sizes, others))

    def _ran_away(self, point: Point) -> bool:
        start = self._origin
        if point.value < OVERFLOWING < EXPLOSION * start.value:
            return True
        return point.value < start.value and norm(point.x) > RUNAWAY * max(norm(start.x), 1.0)

    def _with_gap(self, verdict: Verdict, point: Point) -> Verdict:
        if not self._mu or verdict is verdicts.WRONG_GRADIENT:
            return verdict
        gap = _proven_gap(self.problem, point, self._mu)
        return Verdict(verdict.status, verdict.message, gap) if isfinite(gap) else verdict


def _proven_gap(problem: Problem, point: Point, mu: float) -> float:
    """Strong convexity bounds f from below by a parabola, whose least value then proves a gap."""
    x = point.x
    g = point.grad
    move = -g / mu if problem.smooth else problem.prox(x - g / mu, 1 / mu) - x
    penalty = problem.nonsmooth(x) - problem.nonsmooth(x + move)
    gap = max(penalty - dot(g, move) - mu / 2 * dot(move, move), 0.0)
    terms = abs(point.value) + (problem.L or mu) * dot(x, x) + norm(g) * norm(x)
    return gap + (prod(x.shape) + SPARE_ROUNDINGS) * problem.precision * (terms + gap)
