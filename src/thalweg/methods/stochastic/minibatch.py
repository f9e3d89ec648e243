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
from thalweg.methods.stochastic.base import SAMPLINGS, Stochastic, begin
from thalweg.methods.stochastic.control import Guard
from thalweg.methods.stochastic.rule import Rule
from thalweg.methods.stochastic.schedule import PATIENCE, POWER, Average, Decay, Schedule, lengths
from thalweg.methods.stochastic.walk import Plan, Walk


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
        """The first step, from what `Walk.calibrate` found and the number of steps in an epoch."""

    @property
    def decays_weights(self) -> bool:
        return False

    def default_max_iter(self, problem: Problem) -> int:
        return 10_000 if problem.n == 1 else 100 if self.step is None else 1000

    def _run(self, problem: Problem, x: Array, rng: Generator, watched: bool) -> Iterator[State]:
        # Decoupled weight decay does not lower the objective, so nothing could be tuned by watching that.
        tuned = self.step is None and not self.decays_weights
        plan = Plan(self.rule, self.batch_size, self.sampling, tuned, watched, summed=self.average and not tuned)
        walk = begin(problem, x, plan, rng)
        if "v" in self.rule.memory and not walk.takes_scaled_steps:
            raise ValueError(
                f"{type(self).__name__} handles bounds, but not a domain or a penalty. Use method='sgd' or 'svrg'."
            )
        if tuned:
            return self._tuned(walk, x)
        if self.step is None:
            first = self.default_step(Walk.calibrate(walk, problem.observe(x)), walk.epoch_steps)
            return self._as_given(walk, Decay(first, 10 * walk.epoch_steps, 0.5))
        return self._as_given(walk, self.step)

    def _as_given(self, walk: Walk, step: Schedule) -> Iterator[State]:
        noisy = self.has_floor and walk.batch_size < walk.n and not (callable(step) or self.average)
        while True:
            yield from walk.epoch(walk.n, step)
            x = walk.mean_position() if self.average else walk.position()
            yield State(x, float(lengths(step, walk.steps - 1, 1)[0]), noisy=noisy)

    def _tuned(self, walk: Walk, x: Array) -> Iterator[State]:
        guard, average, exact = Guard(walk, x, inf), Average(x, 3), walk.batch_size == walk.n
        while not guard.exhausted:
            first = self.default_step(guard.step(), walk.epoch_steps)
            after = 1e100 if exact else min(PATIENCE * walk.horizon, walk.epoch_steps)
            schedule = Decay(first, after, POWER, walk.epoch_steps // 2048 + 1)  # powers are slow
            sampled: list[Array] = []
            # Whole batches only: a stub's noise would linger in a rule's memory.
            yield from walk.epoch(walk.epoch_steps * walk.batch_size, schedule, sampled)
            average.add(sampled[0])
            if not guard.accepts(sampled[0] if exact else walk.problem.prox(average.x, 0.0)) and guard.wild:
                walk.restart(guard.best.x)
                average = Average(guard.best.x, 3)
            yield guard.state(schedule(walk.steps))
