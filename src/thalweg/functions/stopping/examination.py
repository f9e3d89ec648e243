"""The verdict on one point: first Newton's step, and then experiments that might refute it."""

from math import inf
from typing import NamedTuple

from thalweg.core.arrays import TINY, Array, namespace
from thalweg.core.problem import ROUNDINGS
from thalweg.core.status import Verdict
from thalweg.functions.derivatives.base import precision_of
from thalweg.functions.stopping import diagnosis, escapes, kinks, verdicts
from thalweg.functions.stopping.surroundings import Surroundings
from thalweg.functions.stopping.verdicts import UNDECIDED
from thalweg.methods.parts.curvature import NewtonStep, newton_step


class Finding(NamedTuple):
    verdict: Verdict
    lower: Array | None = None  # a point from which a run can go on
    nearer: Array | None = None  # where Newton's step leads
    excess: float = inf  # how many times too long that step is


def examine(around: Surroundings, stalled: bool) -> Finding:
    problem = around.problem
    calls = problem.ifo_calls
    small = max(around.negligible, problem.noise(around.point) if around.origin.tol else 0.0)
    newton = newton_step(problem, around.point, around.scale, *((inf, inf) if stalled else (small, around.origin.tol)))
    problem.ifo_calls = calls
    size = newton.size(around.scale)
    excess = max(size / (around.origin.tol or TINY), (newton.decrease / (small or TINY)) ** 0.5)
    if excess <= 1:
        claim = verdicts.WITHIN_TOL
    elif stalled and _is_rounding(around, newton, size):
        claim = verdicts.UNBOUNDED if diagnosis.on_asymptote(around, newton) else verdicts.TO_ROUNDING
    else:
        return Finding(UNDECIDED, escapes.off_stall(around, newton) if stalled else None, excess=excess)
    verdict, lower = _tested(claim, around, newton, stalled)
    return Finding(verdict, lower, problem.prox(around.point.x + newton.step, 0.0) if size else None, excess)


def _is_rounding(around: Surroundings, newton: NewtonStep, size: float) -> bool:
    """Whether the step is too short for x to take, or its gain too small for f to show."""
    too_short = abs(newton.step) <= ROUNDINGS * around.problem.precision * abs(around.point.x)
    if namespace(too_short).all(too_short):
        return True
    return newton.decrease <= (ROUNDINGS if size <= around.origin.tol else 1) * around.noise


def _tested(claim: Verdict, around: Surroundings, newton: NewtonStep, stalled: bool) -> tuple[Verdict, Array | None]:
    """The claim, unless experiments on f nearby refute it, and a lower point if they find one."""
    problem = around.problem
    if problem.derivatives == "given" and diagnosis.gradient_is_wrong(around):
        return verdicts.WRONG_GRADIENT, None
    if diagnosis.is_random(around) or (_has_shown_noise(around) and diagnosis.is_noisy(around)):
        return verdicts.NOISY, None
    mismatched = around.mismatched(newton)
    if not problem.convex and (lower := kinks.way_down(around, mismatched is not None)) is not None:
        return verdicts.SADDLE, lower
    if claim is verdicts.WITHIN_TOL and newton.firm and mismatched is None:
        return claim, None  # the model is a steep bowl, and f has just followed it
    if (mismatched is not None or stalled) and diagnosis.at_pole(around):
        return verdicts.POLE, None
    if mismatched is not None and diagnosis.gradient_is_random(around):
        return verdicts.NOISY, None
    if mismatched is not None and (lower := escapes.close_by(around, mismatched)) is not None:
        return UNDECIDED, lower
    if (lower := escapes.way_down(around, newton, mismatched)) is not None:
        return verdicts.SADDLE, lower
    if around.origin.underflowed and mismatched is not None and diagnosis.levels_off(around, mismatched):
        return verdicts.UNBOUNDED, None
    if escapes.falls_beyond(around, newton):
        return UNDECIDED, escapes.along(around, newton, 0.0)
    if (problem.smooth or problem.box) and diagnosis.at_kink(around, newton):
        return verdicts.KINK if stalled else UNDECIDED, None
    if (stalled and diagnosis.is_noisy(around)) or diagnosis.on_stair(around):
        return verdicts.NOISY, None
    return verdicts.FLAT if stalled and not problem.convex and diagnosis.is_flat(around) else claim, None


def _has_shown_noise(around: Surroundings) -> bool:
    """Whether differences have had to allow for more than rounding."""
    problem = around.problem
    return problem.derivatives == "finite differences" and problem.precision > precision_of(around.point.x)


def explained(found: Finding, around: Surroundings, stalled: bool) -> Finding:
    """The finding on the last point of a run, with the reason why it has not converged, if that can be seen."""
    if found.verdict.status:
        return found
    if around.problem.derivatives == "given" and (
        diagnosis.gradient_is_wrong(around, around.uphill) or diagnosis.gradient_is_wrong(around)
    ):
        return Finding(verdicts.WRONG_GRADIENT)
    return found._replace(verdict=_obstacle(around, stalled))


def _obstacle(around: Surroundings, stalled: bool) -> Verdict:
    if stalled and diagnosis.is_random(around):
        return verdicts.NOISY
    if around.fallen < -around.problem.noise(around.point):
        return verdicts.RISEN
    if diagnosis.falls_for_ever(around):
        return verdicts.UNBOUNDED
    if stalled and diagnosis.at_pole(around):
        return verdicts.POLE
    if diagnosis.at_edge(around):
        return verdicts.EDGE
    if not stalled:
        return UNDECIDED
    return verdicts.NOISY if diagnosis.is_noisy(around) or diagnosis.gradient_is_random(around) else verdicts.ROUGH
