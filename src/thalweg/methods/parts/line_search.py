"""How far to go along a direction.

Near a minimum the values of f differ by less than their rounding long before the gradient is spent, so
where two values cannot be told apart the searches go by the slopes, as Hager and Zhang do.
"""

from dataclasses import dataclass
from math import inf, isfinite, sqrt

from thalweg.core.arrays import Array, dot
from thalweg.core.problem import Point, Problem

SUFFICIENT = 1e-4  # the share of the decrease that the slope promises which a step must deliver
MAX_TRIALS = 50
MAX_SHRINKS = 400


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
    step: float = 1.0,
    flatten: float = 0.9,
    longest: float = inf,
    strong: bool = True,
) -> tuple[Point, float] | None:
    """A point that meets the strong Wolfe conditions, and its step; `step` is tried first.

    The slope there is at most `flatten` times as steep. Failing that, the lowest point found; None if no
    step helps. `longest` is the step that reaches a bound. If not `strong`, any upward slope will do, as it
    must for BFGS to cross a kink (Lewis and Overton).
    """
    slope = dot(point.grad, direction)
    if not -inf < slope < 0:
        return None
    noise = problem.noise(point)
    low = _Trial(0.0, point.value, slope, point)
    high: _Trial | None = None
    for count in range(MAX_TRIALS):
        x = point.x + (direction if step == 1 else step * direction)
        new = problem.evaluate(x if step < 0.999 * longest else problem.prox(x, 0.0))
        new_slope = dot(new.grad, direction) if isfinite(new.value) else inf
        ceiling = point.value + SUFFICIENT * step * slope
        lower = ceiling >= new.value - noise <= low.value and isfinite(new_slope)
        weak = not strong and new.value < point.value - noise
        flattened = flatten * slope <= new_slope and (new_slope <= -flatten * slope or weak)
        if lower and (flattened or (step == longest and new_slope < 0)):
            return new, step
        trial, behind = _Trial(step, new.value, new_slope, new), low
        if lower and new_slope < 0:
            low = trial
        else:
            high = trial
        if high is None:
            step = min(_extrapolate(behind, low, count, noise), longest)
        elif (high.step - low.step) * -slope > noise / 100 and high.step - low.step > 1e-9 * high.step:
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
    spread = b.slope - a.slope + 2 * root
    return b.step - width * (b.slope + root - bend) / spread if spread > 0 else inf


def backtrack(
    problem: Problem,
    point: Point,
    direction: Array,
    step: float = 1.0,
    shrink: float = 0.5,
    sufficient: float = SUFFICIENT,
) -> tuple[Point, float] | None:
    """Armijo's rule: the first of step, step * shrink, ... that lowers the objective enough, or None.

    Each trial passes through `problem.prox`, so it is feasible.
    """
    noise, penalty = problem.noise(point), problem.nonsmooth(point.x)
    for _ in range(MAX_SHRINKS):
        x = problem.prox(point.x + step * direction, step)
        move, added = x - point.x, problem.nonsmooth(x) - penalty
        slope = dot(point.grad, move)
        if slope + added < 0:
            new = problem.evaluate(x)
            if rise(point, new, move, slope, noise, added) <= sufficient * (slope + added):
                return new, step
            if -(slope + added) < noise / 1000 and not new.value <= point.value + noise:
                break
        elif not dot(move, move) > 0 or problem.smooth:
            break
        step *= shrink
    return None


def gradient_step(problem: Problem, point: Point, step: float) -> tuple[Point, float] | None:
    """A proximal gradient step, halved until f there is below the parabola of curvature 1/step.

    That is all that momentum needs of L (Beck and Teboulle). None if x cannot move.
    """
    noise = problem.noise(point)
    for _ in range(MAX_SHRINKS):
        x = problem.prox(point.x - step * point.grad, step)
        if not (length := dot(move := x - point.x, move)) > 0:
            break
        slope, new = dot(point.grad, move), problem.evaluate(x)
        if rise(point, new, move, slope, noise) - slope <= length / (2 * step):
            return new, step
        step /= 2
    return None


def rise(point: Point, new: Point, move: Array, slope: float, noise: float, added: float = 0.0) -> float:
    """f(new) - f(point) + added, by the trapezoid rule if rounding hides it; infinite where `new` is unusable."""
    new_slope = dot(new.grad, move) if isfinite(new.value) else inf
    if not isfinite(new_slope):
        return inf
    change, trapezoid = new.value - point.value + added, (slope + new_slope) / 2 + added
    return trapezoid if abs(change) <= noise and abs(change - trapezoid) <= 2 * noise else change
