"""How far to go along a direction.

Near a minimum the values of f differ by less than their rounding long before the gradient is spent, so
where two values cannot be told apart the searches go by the slopes, as Hager and Zhang do.
"""

from dataclasses import dataclass
from math import inf, isfinite, sqrt

from thalweg.core.arrays import Array, dot
from thalweg.core.problem import Point, Problem
from thalweg.linalg.backtracking import shrinking

SUFFICIENT = 1e-4  # the share of the decrease that the slope promises which a step must deliver
MAX_TRIALS = 50
MAX_SHRINKS = 400
FLATTEN = 0.9  # the most of the slope that may be left after a step: the usual value for quasi-Newton methods
NEAR_BOUND = 0.999  # of the step that reaches a bound: beyond it, rounding may cross the bound
NARROWEST = 1e-9  # a bracket of this relative width is spent
UNSEEN = 1e-3  # the share of the objective's noise below which a promised fall is not worth a trial


@dataclass(slots=True)
class _Trial:
    step: float
    value: float
    slope: float
    point: Point


def wolfe(
    problem: Problem,
    point: Point,
    direction: Array,
    longest: float = inf,
    strong: bool = True,
) -> tuple[Point, float] | None:
    """A point that meets the strong Wolfe conditions, and its step. The step 1 is tried first.

    The slope there is at most `FLATTEN` times as steep. Failing that, the lowest point found; None if no
    step helps. `longest` is the step that reaches a bound. If not `strong`, any upward slope will do, as it
    must for BFGS to cross a kink (Lewis and Overton).
    """
    slope = dot(point.grad, direction)
    if not -inf < slope < 0:
        return None
    noise = problem.noise(point)
    step = 1.0
    low = _Trial(0.0, point.value, slope, point)
    high: _Trial | None = None
    for count in range(MAX_TRIALS):
        x = point.x + (direction if step == 1 else step * direction)
        new = problem.evaluate(x if step < NEAR_BOUND * longest else problem.prox(x, 0.0))
        new_slope = dot(new.grad, direction) if isfinite(new.value) else inf
        ceiling = point.value + SUFFICIENT * step * slope
        lower = ceiling >= new.value - noise <= low.value and isfinite(new_slope)
        weak = not strong and new.value < point.value - noise
        flattened = FLATTEN * slope <= new_slope and (new_slope <= -FLATTEN * slope or weak)
        if lower and (flattened or (step == longest and new_slope < 0)):
            return new, step
        trial = _Trial(step, new.value, new_slope, new)
        behind = low
        if lower and new_slope < 0:
            low = trial
        else:
            high = trial
        if high is None:
            step = min(_extrapolate(behind, low, count, noise), longest)
        elif (high.step - low.step) * -slope > noise / 100 and high.step - low.step > NARROWEST * high.step:
            step = _interpolate(low, high, noise, count)
        elif lower and new_slope > 0 and count < 5:  # only slopes are left to go by
            step = _interpolate(low, high, inf, count)
        else:
            break
    return (low.point, low.step) if low.value < point.value - noise else None


def _extrapolate(behind: _Trial, low: _Trial, count: int, noise: float) -> float:
    """A longer step. The limit on growth rises with each trial, so that no scale is out of reach."""
    return max(2 * low.step, min(_least(behind, low, noise), low.step * 10.0 ** min(count + 1, 4)))


def _interpolate(low: _Trial, high: _Trial, noise: float, count: int) -> float:
    width = high.step - low.step
    if low.step and high.step > 100 * low.step:
        return sqrt(low.step * high.step)
    nearest = low.step + width * (0.1 if low.step else 0.1 ** min(count + 1, 8))
    if not (isfinite(high.value) and isfinite(high.slope)):
        return low.step + width / 2 if low.step else nearest
    guess = _least(low, high, noise)
    return min(max(guess, nearest), high.step - width / 10) if guess < inf else low.step + width / 2


def _least(a: _Trial, b: _Trial, noise: float) -> float:
    """Where the cubic through two trials is least, or the parabola through their slopes; else infinity."""
    width = b.step - a.step
    if abs(b.value - a.value) <= 10 * noise:
        return a.step - width * a.slope / (b.slope - a.slope) if b.slope > a.slope else inf
    bend = a.slope + b.slope - 3 * (b.value - a.value) / width
    size = max(abs(bend), abs(a.slope), abs(b.slope))  # keeps the squares from overflowing
    square = (bend / size) ** 2 - (a.slope / size) * (b.slope / size)
    if not square >= 0:
        return inf
    root = size * sqrt(square)
    divisor = b.slope - a.slope + 2 * root
    return b.step - width * (b.slope + root - bend) / divisor if divisor > 0 else inf


def backtrack(
    problem: Problem,
    point: Point,
    direction: Array,
    first: float = 1.0,
    shrink: float = 0.5,
    sufficient: float = SUFFICIENT,
) -> tuple[Point, float] | None:
    """Armijo's rule: the longest of first, first * shrink, ... that lowers the objective enough, or None.

    Each trial passes through `problem.prox`, so it is feasible.
    """
    noise = problem.noise(point)
    penalty = problem.nonsmooth(point.x)
    for step in shrinking(first, shrink, MAX_SHRINKS):
        x = problem.prox(point.x + step * direction, step)
        move = x - point.x
        added = problem.nonsmooth(x) - penalty
        slope = dot(point.grad, move)
        if slope + added < 0:
            new = problem.evaluate(x)
            if rise(point, new, move, slope, noise, added) <= sufficient * (slope + added):
                return new, step
            if -(slope + added) < UNSEEN * noise and not new.value <= point.value + noise:
                break
        elif not dot(move, move) > 0 or problem.smooth:
            break
    return None


def gradient_step(problem: Problem, point: Point, first: float) -> tuple[Point, float] | None:
    """A proximal gradient step, halved until f there is below the parabola of curvature 1/step.

    That is all that momentum needs of L (Beck and Teboulle). None if x cannot move.
    """
    noise = problem.noise(point)
    for step in shrinking(first, count=MAX_SHRINKS):
        x = problem.prox(point.x - step * point.grad, step)
        if not (length := dot(move := x - point.x, move)) > 0:
            break
        slope = dot(point.grad, move)
        new = problem.evaluate(x)
        if rise(point, new, move, slope, noise) - slope <= length / (2 * step):
            return new, step
    return None


def rise(point: Point, new: Point, move: Array, slope: float, noise: float, added: float = 0.0) -> float:
    """f(new) - f(point) + added, by the trapezoid rule if rounding hides it; infinite where `new` is unusable."""
    new_slope = dot(new.grad, move) if isfinite(new.value) else inf
    if not isfinite(new_slope):
        return inf
    change = new.value - point.value + added
    trapezoid = (slope + new_slope) / 2 + added
    return trapezoid if abs(change) <= noise and abs(change - trapezoid) <= 2 * noise else change
