"""SAGA (Defazio, Bach and Lacoste-Julien): x ← x - step (∇f_i(x) - T_i + mean(T)), and then T_i ← ∇f_i(x)."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from numpy.random import Generator

from thalweg.core.arrays import Array
from thalweg.core.method import State
from thalweg.core.problem import Problem
from thalweg.methods.parts.settings import check_choice, check_step
from thalweg.methods.stochastic.base import SAMPLINGS, Stochastic
from thalweg.methods.stochastic.control import StepControl
from thalweg.methods.stochastic.rule import Descent
from thalweg.methods.stochastic.runner import EpochRunner, EpochSettings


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
        runner = self._begin(
            problem, x, EpochSettings(Descent(), 1, self.sampling, self.step is None, watched, reduced=True), rng
        )
        return self._tuned(runner, x) if self.step is None else self._as_given(runner, x, self.step)

    def _as_given(self, runner: EpochRunner, x: Array, step: float) -> Iterator[State]:
        runner.tabulate(runner.problem.observe(x))
        while True:
            yield from runner.epoch(runner.n, step)
            yield State(runner.position(), step)

    def _tuned(self, runner: EpochRunner, x: Array) -> Iterator[State]:
        control = StepControl(runner, x)
        runner.tabulate(control.best)
        while not control.exhausted:
            step = control.step() / 2.5
            yield from runner.epoch(runner.n, step)
            if not control.accepts(runner.position()) and control.wild:
                runner.tabulate(control.best)
            yield control.state(step)
