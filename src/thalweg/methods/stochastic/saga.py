"""SAGA (Defazio, Bach and Lacoste-Julien): x ← x - step (∇f_i(x) - T_i + mean(T)), and then T_i ← ∇f_i(x)."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from numpy.random import Generator

from thalweg.core.arrays import Array
from thalweg.core.method import State
from thalweg.core.problem import Problem
from thalweg.methods.parts.settings import check_choice, check_step
from thalweg.methods.stochastic.base import SAMPLINGS, Stochastic, begin
from thalweg.methods.stochastic.control import Guard
from thalweg.methods.stochastic.rule import Descent
from thalweg.methods.stochastic.walk import Plan, Walk


@dataclass(frozen=True)
class SAGA(Stochastic):
    """An epoch is n steps of one row each. On a linear model the table holds only each row's slope.

    With no `step`, it is found from the problem, and an epoch that goes far astray is taken back.
    """

    step: float | None = None
    sampling: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        check_step(self.step)
        check_choice(self.sampling, "sampling", SAMPLINGS)

    def _run(self, problem: Problem, x: Array, rng: Generator, watched: bool) -> Iterator[State]:
        walk = begin(problem, x, Plan(Descent(), 1, self.sampling, self.step is None, watched, reduced=True), rng)
        return self._tuned(walk, x) if self.step is None else self._as_given(walk, x, self.step)

    def _as_given(self, walk: Walk, x: Array, step: float) -> Iterator[State]:
        walk.tabulate(walk.problem.observe(x))
        while True:
            yield from walk.epoch(walk.n, step)
            yield State(walk.position(), step)

    def _tuned(self, walk: Walk, x: Array) -> Iterator[State]:
        guard = Guard(walk, x)
        walk.tabulate(guard.best)
        while not guard.exhausted:
            step = guard.step() / 2.5
            yield from walk.epoch(walk.n, step)
            if not guard.accepts(walk.position()) and guard.wild:
                walk.tabulate(guard.best)
            yield guard.state(step)
