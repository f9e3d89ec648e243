"""The epochs of every method that feeds a batch's plain gradient to an update rule."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import ClassVar

from numpy.random import Generator

from thalweg.core.arrays import Array
from thalweg.core.method import State
from thalweg.core.problem import Problem
from thalweg.methods.parts.settings import check_choice, check_count, check_step
from thalweg.methods.stochastic.base import SAMPLINGS, Stochastic
from thalweg.methods.stochastic.control import StepControl
from thalweg.methods.stochastic.rule import Rule
from thalweg.methods.stochastic.runner import EpochRunner, EpochSettings
from thalweg.methods.stochastic.schedule import PATIENCE, POWER, Average, Decay, Schedule, lengths


@dataclass(frozen=True)
class Minibatch(Stochastic):
    """`step` is a number or a schedule k ↦ step, with k counting single steps from 0.

    With none, the step is found from the problem and falls as the run goes on, each epoch's iterates are
    averaged, and an epoch that makes things worse is not reported. `sampling` is "independent" subsets, as
    in the theory and by default with a given step, or "reshuffle", which deals out all rows in each epoch.
    """

    step: Schedule | None = None
    batch_size: int | None = None
    sampling: str | None = field(default=None, kw_only=True)
    average: bool = field(default=False, kw_only=True)  # with a given step: report the mean of all iterates

    has_floor: ClassVar[bool] = True  # whether a constant step leaves it short of the optimum

    def __post_init__(self) -> None:
        if not callable(self.step):
            check_step(self.step)
        check_count(self.batch_size, "batch_size")
        check_choice(self.sampling, "sampling", SAMPLINGS)

    @property
    @abstractmethod
    def rule(self) -> Rule: ...

    @abstractmethod
    def default_step(self, stable: float, steps: int) -> float:
        """The first step, from what `EpochRunner.calibrate` found and the number of steps in an epoch."""

    @property
    def decays_weights(self) -> bool:
        return False

    def default_max_iter(self, problem: Problem) -> int:
        return 10_000 if problem.n == 1 else 100 if self.step is None else 1000

    def _run(self, problem: Problem, x: Array, rng: Generator, watched: bool) -> Iterator[State]:
        # Decoupled weight decay does not lower the objective, so nothing could be tuned by watching that.
        tuned = self.step is None and not self.decays_weights
        settings = EpochSettings(
            self.rule, self.batch_size, self.sampling, tuned, watched, summed=self.average and not tuned
        )
        runner = self._begin(problem, x, settings, rng)
        if "v" in self.rule.memory and not runner.takes_scaled_steps:
            raise ValueError(
                f"{type(self).__name__} handles bounds, but not a domain or a penalty. Use method='sgd' or 'svrg'."
            )
        if tuned:
            return self._tuned(runner, x)
        if self.step is None:
            first = self.default_step(EpochRunner.calibrate(runner, problem.observe(x)), runner.epoch_steps)
            return self._as_given(runner, Decay(first, 10 * runner.epoch_steps, 0.5))
        return self._as_given(runner, self.step)

    def _as_given(self, runner: EpochRunner, step: Schedule) -> Iterator[State]:
        noisy = self.has_floor and runner.batch_size < runner.n and not (callable(step) or self.average)
        while True:
            yield from runner.epoch(runner.n, step)
            x = runner.mean_position() if self.average else runner.position()
            yield State(x, float(lengths(step, runner.steps - 1, 1)[0]), noisy=noisy)

    def _tuned(self, runner: EpochRunner, x: Array) -> Iterator[State]:
        control = StepControl(runner, x, inf)
        average = Average(x, 3)
        exact = runner.batch_size == runner.n
        while not control.exhausted:
            first = self.default_step(control.step(), runner.epoch_steps)
            after = 1e100 if exact else min(PATIENCE * runner.horizon, runner.epoch_steps)
            schedule = Decay(first, after, POWER, runner.epoch_steps // 2048 + 1)  # powers are slow
            sampled: list[Array] = []
            # Whole batches only: a stub's noise would linger in a rule's memory.
            yield from runner.epoch(runner.epoch_steps * runner.batch_size, schedule, sampled)
            average.add(sampled[0])
            if not control.accepts(sampled[0] if exact else runner.problem.prox(average.x, 0.0)) and control.wild:
                runner.restart(control.best.x)
                average = Average(control.best.x, 3)
            yield control.state(schedule(runner.steps))
