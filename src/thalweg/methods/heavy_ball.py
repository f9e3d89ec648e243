"""Polyak's heavy ball: x ← x - step * gradient(x) + momentum * (x - previous x)."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, sqrt

from numpy.random import Generator

from thalweg.core.arrays import Array, dot
from thalweg.core.guarantee import SAME, Constants, Guarantee
from thalweg.core.method import State
from thalweg.core.problem import Problem
from thalweg.methods.parts.line_search import gradient_step, rise
from thalweg.methods.parts.settings import WithMomentum, too_long
from thalweg.methods.parts.steps import opening_step, secant_step

USUAL_MOMENTUM = 0.9


@dataclass(frozen=True)
class HeavyBall(WithMomentum):
    """With no settings it takes Polyak's from L and mu. They are optimal on quadratics but can cycle
    elsewhere, so if f stops falling, or a constant is unknown, it drops its momentum whenever f would rise.
    """

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        if self.step:
            return _rolling(problem, x, self.step, self._momentum(self.step, problem))
        if problem.L and problem.mu and self.momentum is None:
            return self._watched(problem, x, problem.L, problem.mu)
        return self._restarting(problem, x)

    def _momentum(self, step: float, problem: Problem) -> float:
        if self.momentum is not None:
            return self.momentum
        return (1 - min(sqrt(step * problem.mu), 1.0)) ** 2 if problem.mu else USUAL_MOMENTUM

    def _watched(self, problem: Problem, x: Array, L: float, mu: float) -> Iterator[State]:
        best = x
        least = inf
        waited = 0
        patience = inf if problem.quadratic and problem.smooth else 20 + 10 * sqrt(L / mu)
        for state in _rolling(problem, x, *_polyak(L, mu)):
            state.point = problem.observe(state.x)
            value = state.point.value + problem.nonsmooth(state.x)
            best, least, waited = (state.x, value, 0) if value < least else (best, least, waited + 1)
            if waited > patience or not value < inf:
                break
            yield state
        yield from self._restarting(problem, best)

    def _restarting(self, problem: Problem, x: Array) -> Iterator[State]:
        point = problem.evaluate(x)
        step = opening_step(problem, point)
        while found := gradient_step(problem, point, step):
            (new, step) = found
            k = 1
            change = -1.0
            while change < 0:
                move = new.x - point.x
                point = new
                yield State(point.x, step, move, point)
                momentum = k / (k + 3) if self.momentum is None else self.momentum
                step = 1.01 * step
                k = k + 1
                new = problem.evaluate(problem.prox(point.x - step * point.grad + momentum * move, step))
                move = new.x - point.x
                change = rise(point, new, move, dot(point.grad, move), problem.noise(point))
                change += problem.nonsmooth(new.x) - problem.nonsmooth(point.x)
            step = min(secant_step(point, new, step), 2 * step)

    def advice(self, problem: Problem) -> str:
        momentum = self._momentum(self.step, problem) if self.step else 0.0
        return too_long(self.step, problem, 2 * (1 + momentum), "2(1 + momentum)/L")

    def guarantee(self, problem: Problem, constants: Constants) -> Guarantee | None:
        L = constants.L
        if not (problem.quadratic and problem.smooth and constants.mu):
            return None
        step, momentum = _polyak(L, constants.mu)
        if self.step or self.momentum is not None:
            asked = (self.step, self._momentum(self.step, problem)) if self.step else (inf, inf)
            if abs(asked[0] / step - 1) + abs(asked[1] - momentum) > SAME:
                return None
        r = sqrt(momentum)

        def distance(k: Array, R0: float, E0: float) -> Array:
            return (1 + (1 + r) * k) * r**k * R0

        # Each eigenvector's share of the error obeys the bound, so the excess obeys its square.
        return Guarantee(
            step, lambda k, R0, E0: distance(k, 1.0, E0) ** 2 * E0, distance, r, momentum, 2 * (1 + momentum) / L
        )


def _polyak(L: float, mu: float) -> tuple[float, float]:
    return 4 / (sqrt(L) + sqrt(mu)) ** 2, ((sqrt(L) - sqrt(mu)) / (sqrt(L) + sqrt(mu))) ** 2


def _rolling(problem: Problem, x: Array, step: float, momentum: float) -> Iterator[State]:
    move = 0 * x
    while True:
        previous = x
        x = problem.prox(x - step * problem.evaluate(x).grad + momentum * move, step)
        move = x - previous
        yield State(x, step, move)
