"""Is a gradient the gradient of its function?"""

from dataclasses import dataclass
from math import isfinite, nan
from typing import Any

import numpy as np

from thalweg.core.arrays import TINY, flat, shaped
from thalweg.core.display import Tabular, TextTable
from thalweg.core.problem import ROUNDINGS, Point, Problem
from thalweg.functions.minimize import Objective, pose

MAX_EACH = 50  # variables that are checked one by one; more are checked by halves, along random directions


@dataclass(frozen=True, repr=False)
class GradientCheck(Tabular):
    """True if the gradient is right. Otherwise `coordinate` is the index in x of a wrong entry."""

    ok: bool
    order: float  # at which the remainder of the first-order Taylor model shrinks: 2 if right, 1 if wrong
    coordinate: int | tuple[int, ...] | None = None
    given: float | None = None
    measured: float | None = None

    def __bool__(self) -> bool:
        return self.ok

    def tables(self) -> list[TextTable]:
        verdict = "matches the changes of f"
        if not self.ok:
            verdict = f"wrong at coordinate {self.coordinate}: {self.given:.8g} in place of {self.measured:.8g}"
        order = (
            f"shrinks with order {self.order:.2f} (2 or more if right)"
            if isfinite(self.order)
            else "is at rounding level"
        )
        return [TextTable([("gradient", verdict), ("Taylor remainder", order)])]


def check_gradient(problem: Objective, x0: Any = None, *, grad: Any = None, seed: int | None = 0) -> GradientCheck:
    """Compare the gradient at x0 with directional derivatives of f, and name a coordinate that is wrong."""
    posed, x0, _ = pose(problem, x0, grad)
    run = posed.for_run()
    with run.resources(), np.errstate(all="ignore"):
        point = run.observe(run.start(x0))
        if not isfinite(point.value):
            raise ValueError("The objective is NaN or infinite at x0. Choose a point where it is finite.")
        slopes = _Slopes(run, point, np.random.default_rng(seed))
        wrong = slopes.culprit(np.arange(slopes.x.size))
        if wrong is None:
            return GradientCheck(True, slopes.taylor_order(slopes.line))
        line = slopes.along(np.array([wrong]))
        index = wrong if point.x.ndim <= 1 else tuple(map(int, np.unravel_index(wrong, point.x.shape)))
        return GradientCheck(
            False, slopes.taylor_order(line), index, slopes.grad[wrong], slopes.measure(line)[0] / line[wrong]
        )


class _Slopes:
    def __init__(self, problem: Problem, point: Point, rng: np.random.Generator) -> None:
        self.problem = problem
        self.point = point
        self.x = flat(point.x)
        self.grad = flat(point.grad)
        signs = rng.choice([-1.0, 1.0], self.x.size) * rng.uniform(0.5, 1, self.x.size)
        self.line = np.where(self.x != 0, np.abs(self.x), 1.0) * signs
        self.noise = 4 * problem.precision * (abs(point.value) + float(np.nansum(np.abs(self.grad * self.x))))

    def along(self, indices: np.ndarray) -> np.ndarray:
        line = np.zeros_like(self.line)
        line[indices] = self.line[indices]
        return line

    def rise(self, move: np.ndarray) -> float:
        x = shaped(self.x + move, self.point.x)
        if not np.array_equal(flat(self.problem.prox(x, 0.0)), flat(x)):
            return nan
        if self.problem.traced:  # a trace must not be its own judge
            return self.problem.value(x) - self.problem.nonsmooth(x) - self.point.value
        return self.problem.observe(x).value - self.point.value

    def measure(self, line: np.ndarray) -> tuple[float, float]:
        """f's slope along a line and its uncertainty, at the step where central differences agree best."""
        steps = 10.0 ** np.arange(-2, -9, -1)
        slopes = np.array([(self.rise(h * line) - self.rise(-h * line)) / (2 * h) for h in steps])
        doubts = np.nan_to_num(np.abs(np.diff(slopes)) + self.noise / steps[1:], nan=np.inf)
        best = int(doubts.argmin())
        return float(slopes[best + 1]), float(doubts[best])

    def error(self, indices: np.ndarray) -> float:
        """How many times larger than its uncertainty the gradient's error is, along these coordinates."""
        line = self.along(indices)
        slope, doubt = self.measure(line)
        if not isfinite(slope):
            raise ValueError("f is not finite, or not allowed, on both sides of x0. Choose a point further inside.")
        terms = self.grad[indices] * line[indices]
        allowed = 10 * doubt + self.problem.precision**0.4 * float(np.linalg.norm(terms))
        return abs(slope - terms.sum()) / (allowed or TINY) if np.isfinite(terms).all() else np.inf

    def culprit(self, indices: np.ndarray) -> int | None:
        while True:
            parts = np.array_split(indices, indices.size if indices.size <= MAX_EACH else 2)
            errors = [self.error(part) for part in parts]
            if max(errors) <= 1:
                return None
            if (indices := parts[int(np.argmax(errors))]).size == 1:
                return int(indices[0])

    def taylor_order(self, line: np.ndarray) -> float:
        steps = 10.0 ** np.arange(-2, -7, -0.5)
        remainders = np.abs([self.rise(h * line) - h * (self.grad @ line) for h in steps])
        clear = np.flatnonzero(remainders > ROUNDINGS * self.noise)[-3:]
        return float(np.polyfit(np.log(steps[clear]), np.log(remainders[clear]), 1)[0]) if clear.size > 1 else nan
