"""What the objective after each epoch says about the step."""

from math import isfinite
from statistics import fmean, pstdev

from thalweg.arrays import Array
from thalweg.methods.base import State
from thalweg.problems.base import Point, Problem

LEAST_FACTOR = 1e-30


class Guard:
    """Keeps the best point of a run, and a factor for the step that falls whenever an epoch finds no better.

    The objective that it looks at is the one that the loop computes anyway.
    """

    def __init__(self, problem: Problem, x: Array, growth: float, ceiling: float) -> None:
        self.problem, self.growth, self.ceiling = problem, growth, ceiling
        self.best = problem.observe(x)
        self.first = self.least = self._objective(self.best)
        self.factor, self.wild = 1.0, False
        self.gains: list[float] = []

    def _objective(self, point: Point) -> float:
        return point.value + self.problem.nonsmooth(point.x)

    def accepts(self, x: Array) -> bool:
        """Whether x is the new best point. If not, `wild` says whether it is too far off to go on from."""
        point = self.problem.observe(x)
        gain = self.least - self._objective(point)
        if isfinite(gain) and gain >= -self.problem.noise(self.best):
            self.best, self.least, self.wild = point, self._objective(point), False
            self.factor = min(self.factor * self.growth, self.ceiling)
            self.gains.append(max(gain, 0.0))
            return True
        self.wild = not -gain < (self.first - self.least) / 2
        self.factor *= 0.5 if -gain < abs(self.first) + abs(self.least) else 0.1
        return False

    @property
    def exhausted(self) -> bool:
        """Whether no step, however short, gains anything any more."""
        idle = len(self.gains) >= 50 and sum(self.gains[-50:]) <= 50 * self.problem.noise(self.best) / 16
        return self.factor < LEAST_FACTOR or idle

    def state(self, step: float) -> State:
        return State(self.best.x, step, point=self.best)


class FloorWatch:
    """Sees when the objective has stopped falling, and only scatters about a level."""

    def __init__(self) -> None:
        self.values: list[float] = []

    def reached(self, value: float) -> bool:
        """Whether, over the later half of the run, the second part is no lower than the first."""
        self.values.append(value)
        part = len(self.values) // 4
        if part < 5 or len(self.values) % max(1, part // 4):
            return False
        earlier, later = self.values[-2 * part : -part], self.values[-part:]
        rises = sum(after > before for before, after in zip(later, later[1:], strict=False))
        steady = max(later) - min(later) < 10 * (max(earlier) - min(earlier))  # or it is diverging
        return steady and 0 < rises < part - 1 and fmean(earlier) - fmean(later) < pstdev(later) / part**0.5
