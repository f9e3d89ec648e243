"""Perturbed gradient descent (Jin, Ge, Netrapalli, Kakade and Jordan): a kick leaves a strict saddle."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import prod

import numpy as np
from numpy.random import Generator

from thalweg.core.arrays import Array, like, norm
from thalweg.core.method import Method, State
from thalweg.core.problem import Point, Problem
from thalweg.core.status import Status, Stop
from thalweg.methods.gradient_descent import GradientDescent
from thalweg.methods.parts.settings import check_count, check_step

# What the settings are when they are left out.
GRADIENT_FALL = 1e3  # between kicks
RADIUS = 1e-2  # of the size of x
VALUE_TOL = 1e-4  # of the decrease so far
NO_WAY_DOWN = (
    "The gradient is below grad_tol, and a kick found no way down, so x is near a local minimum. "
    "For more digits, lower grad_tol or give none."
)


@dataclass(frozen=True)
class PerturbedGD(Method):
    """Gradient descent that, once |gradient| ≤ `grad_tol`, jumps to a random point within `radius`.

    If `patience` steps later f has not fallen by `value_tol`, it returns to where it jumped from, and ends.
    Settings that are left out follow the scale of the problem. With no `grad_tol` it does not end there, but
    goes on towards a smaller gradient. `step` is as for `GradientDescent`.
    """

    step: float | str | None = None
    radius: float | None = None
    patience: int = 100
    grad_tol: float | None = None
    value_tol: float | None = None

    def __post_init__(self) -> None:
        GradientDescent(self.step)
        check_count(self.patience or 0, "patience")
        for name in ("radius", "grad_tol", "value_tol"):
            check_step(getattr(self, name), name)

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        point = start = problem.observe(x)
        small = self.grad_tol or _slope(problem, start) / GRADIENT_FALL
        descent = self._descent(problem, x, rng)
        while True:
            while (steep := _slope(problem, point) > small) and (state := next(descent, None)):
                point = state.point or point
                yield state
            stuck = steep or not _slope(problem, point)
            resting = point
            radius = self.radius or RADIUS * (max(norm(point.x), norm(start.x)) or 1.0)
            kicked = problem.prox(point.x + radius * like(in_ball(rng, point.x.shape), point.x), 0.0)
            descent = self._descent(problem, kicked, rng)
            for state in islice(descent, self.patience):
                point = state.point or point
                yield state
            first, before, after = (problem.objective_at(each) for each in (start, resting, point))
            if before - after <= (self.value_tol or max(VALUE_TOL * (first - before), problem.noise(resting))):
                if self.grad_tol or stuck:
                    yield State(resting.x, point=resting)
                    raise Stop(Status.STALLED, NO_WAY_DOWN if self.grad_tol else "A kick found no way down.")
                small = min(small, _slope(problem, point)) / GRADIENT_FALL

    def _descent(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        for state in GradientDescent(self.step).states(problem, x, rng):
            state.point = state.point or problem.observe(state.x)
            yield state

    def advice(self, problem: Problem) -> str:
        return GradientDescent(self.step).advice(problem)


def _slope(problem: Problem, point: Point) -> float:
    """The gradient's norm, less what constraints absorb."""
    size = norm(point.grad)
    if problem.smooth or not size:
        return size
    step = 1e-3 * (norm(point.x) or 1.0) / size
    return norm(point.x - problem.prox(point.x - step * point.grad, step)) / step


def in_ball(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    """A uniform draw from the unit ball."""
    direction = rng.standard_normal(tuple(shape))
    return direction * (rng.random() ** (1 / prod(shape)) / np.linalg.norm(direction))
