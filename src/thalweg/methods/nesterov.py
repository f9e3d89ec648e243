"""Nesterov's accelerated gradient: y = x + momentum * (x - previous x), then x ← y - step * gradient(y)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from math import isfinite, sqrt

from numpy.random import Generator

from thalweg.core.arrays import Array, dot
from thalweg.core.guarantee import SAME, Constants, Guarantee
from thalweg.core.method import Method, State
from thalweg.core.problem import Problem
from thalweg.methods.parts.line_search import gradient_step
from thalweg.methods.parts.settings import check_fraction, check_step, too_long
from thalweg.methods.parts.steps import opening_step


@dataclass(frozen=True)
class Nesterov(Method):
    """The step is 1/L, or found by backtracking. `momentum` is a number, or "convex" for the schedule that
    rises towards 1; with none it is (√κ - 1)/(√κ + 1) where mu is known, and that schedule elsewhere.

    `restart` drops the momentum when it points uphill (O'Donoghue and Candès). It is on by default only
    where the step is not given and mu is unknown. Under a constraint y is projected too, so that f is
    never evaluated outside.
    """

    step: float | None = None
    momentum: float | str | None = None
    restart: bool | None = None

    def __post_init__(self) -> None:
        check_step(self.step)
        if self.momentum not in (None, "convex"):
            check_fraction(self.momentum, "momentum")

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        step = self.step or (1 / problem.L if problem.L else None)
        return self._stepping(problem, x, step) if step else self.searching(problem, x)

    def _constant(self, step: float, mu: float | None) -> float | None:
        if self.momentum is None and mu:
            return _critical(step, mu)
        return None if self.momentum is None or isinstance(self.momentum, str) else self.momentum

    def _restarts(self, mu: float | None) -> bool:
        return self.step is None and self.momentum is None and not mu if self.restart is None else self.restart

    def _stepping(self, problem: Problem, x: Array, step: float) -> Iterator[State]:
        constant = self._constant(step, problem.mu)
        restart = self._restarts(problem.mu)
        y = x
        momenta = _momenta(constant)
        while True:
            previous = x
            x = problem.prox(y - step * problem.evaluate(y).grad, step)
            move = x - previous
            yield State(x, step, move)
            if restart and dot(y - x, move) > 0:
                y = x
                momenta = _momenta(constant)
            else:
                y = problem.prox(x + next(momenta) * move, 0.0)

    def searching(self, problem: Problem, x: Array) -> Iterator[State]:
        """The same with no constants: the step is halved when it is too long, and otherwise grows slowly."""
        constant = self._constant(0.0, None)
        point = ahead = problem.evaluate(x)
        step = opening_step(problem, point)
        momenta = _momenta(constant)
        while True:
            found = isfinite(ahead.value) and gradient_step(problem, ahead, 1.1 * step)
            if not found and ahead is point:
                return
            if found:
                previous = point
                (point, step) = found
                move = point.x - previous.x
                yield State(point.x, step, move, point)
            if not found or (self.restart is not False and dot(ahead.x - point.x, move) > 0):
                ahead = point
                momenta = _momenta(constant)
            elif momentum := next(momenta):
                ahead = problem.evaluate(problem.prox(point.x + momentum * move, 0.0))
            else:
                ahead = point

    def advice(self, problem: Problem) -> str:
        if not self.step:
            return ""
        momentum = 1.0 if (constant := self._constant(self.step, problem.mu)) is None else constant
        return too_long(self.step, problem, (2 + 2 * momentum) / (1 + 2 * momentum), "(2 + 2β)/((1 + 2β)L)")

    def guarantee(self, problem: Problem, constants: Constants) -> Guarantee | None:
        mu = constants.mu
        step = self.step or 1 / constants.L
        if self._restarts(mu) or step * constants.L > 1 + SAME or not problem.smooth:
            return None
        if (momentum := self._constant(step, mu)) is None:
            return Guarantee(
                step,
                lambda k, R0, E0: 2 * R0**2 / (step * (k + 1) ** 2),
                max_step=4 / (3 * constants.L) if problem.quadratic else None,
            )
        if not mu or abs(momentum - _critical(step, mu)) > SAME:
            return None
        fall = max(1 - sqrt(step * mu), 0.0)

        def excess(k: Array, R0: float, E0: float) -> Array:
            return fall**k * (E0 + mu / 2 * R0**2)

        def distance(k: Array, R0: float, E0: float) -> Array:
            return (2 * excess(k, R0, E0) / mu) ** 0.5

        longest = (2 + 2 * momentum) / (1 + 2 * momentum) / constants.L if problem.quadratic else None
        return Guarantee(step, excess, distance, sqrt(fall), momentum, longest)


def _critical(step: float, mu: float) -> float:
    root = min(sqrt(step * mu), 1.0)
    return (1 - root) / (1 + root)


def _momenta(constant: float | None) -> Iterator[float]:
    if constant is not None:
        yield from repeat(constant)
    t = 1.0
    while True:
        previous = t
        t = (1 + sqrt(1 + 4 * t * t)) / 2
        yield (previous - 1) / t
