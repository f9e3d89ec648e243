"""The implicit scheme: x ← x - step * gradient(new x) + momentum * (x - previous x).

Each iteration solves a smaller problem: with y = x + momentum * (x - previous x), the new x minimises
f(x) + |x - y|² / (2 step). On a convex f no step is too long.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import inf

from numpy.random import Generator

from thalweg.core.arrays import Array, dot, norm
from thalweg.core.guarantee import Constants, Guarantee
from thalweg.core.method import State
from thalweg.core.problem import Point, Problem, StoppingRule
from thalweg.methods.lbfgs import LBFGS
from thalweg.methods.nesterov import Nesterov
from thalweg.methods.parts.settings import WithMomentum
from thalweg.methods.parts.steps import opening_step

MAX_INNER = 2000


@dataclass(frozen=True)
class Implicit(WithMomentum):
    """With no `step` it is 1/mu, which halves the distance; where mu is unknown it doubles each iteration."""

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        fixed = self.step or (1 / problem.mu if problem.mu else None)
        step = fixed or opening_step(problem, problem.evaluate(x))
        move = 0 * x
        for _ in range(2**62 if fixed else 200):
            previous = x
            x = _solve(_Proximal(problem, x + (self.momentum or 0.0) * move, step), x, rng)
            move = x - previous
            yield State(x, step, move)
            step = fixed or 2 * step

    def guarantee(self, problem: Problem, constants: Constants) -> Guarantee | None:
        mu = constants.mu
        if self.momentum or not (step := self.step or (1 / mu if mu else 0.0)):
            return None
        if not mu:
            return Guarantee(step, lambda k, R0, E0: R0**2 / (4 * step * k), max_step=inf)
        q = 1 / (1 + step * mu)
        # The excess is bounded by one step of the convex rate, from where the distance had got to.
        return Guarantee(
            step, lambda k, R0, E0: (q ** (k - 1) * R0) ** 2 / (4 * step), lambda k, R0, E0: q**k * R0, q, 0.0, inf
        )


class _Proximal(Problem):
    """A problem plus |x - center|² / (2 step). Its work is counted as that problem's."""

    def __init__(self, problem: Problem, center: Array, step: float) -> None:
        self.problem = problem
        self.center = center
        self.step = step
        self.box = problem.box
        self.precision = problem.precision

    @property
    def smooth(self) -> bool:
        return self.problem.smooth

    def start(self, x0: Array | None) -> Array:
        return self.problem.start(x0)

    def stopping_rule(self, tol: float) -> StoppingRule:
        raise NotImplementedError  # `_solve` stops its iterations itself

    def _evaluate(self, x: Array) -> Point:
        point = self.problem.evaluate(x)
        away = x - self.center
        return Point(x, point.value + dot(away, away) / (2 * self.step), point.grad + away / self.step)

    def hessp(self, point: Point, v: Array) -> Array:
        return self.problem.counted_hessp(self.problem.observe(point.x), v) + v / self.step

    def noise(self, point: Point) -> float:
        return self.problem.noise(self.problem.observe(point.x)) + super().noise(point)

    def prox(self, x: Array, step: float) -> Array:
        return self.problem.prox(x, step)

    def nonsmooth(self, x: Array) -> float:
        return self.problem.nonsmooth(x)


def _solve(inner: _Proximal, x: Array, rng: Generator) -> Array:
    """The minimiser, to rounding. The problem is 1/step-strongly convex, so its gradient bounds the error."""
    method = LBFGS(memory=30) if inner.smooth or inner.box else Nesterov()
    start = x
    for state in islice(method.states(inner, x, rng), MAX_INNER):
        assert state.point is not None
        x = state.x
        error = norm(x - inner.prox(x - inner.step * state.point.grad, inner.step))
        if error <= 10 * inner.precision * (norm(x) + norm(x - start)):
            break
    return x
