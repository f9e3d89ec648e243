"""The epochs of every method that feeds a batch's plain gradient to an update rule."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from math import inf

from numpy.random import Generator

from thalweg.arrays import Array
from thalweg.methods.base import State
from thalweg.methods.settings import check_step
from thalweg.methods.stochastic.base import SAMPLINGS, Stochastic, begin, check_choice, check_count
from thalweg.methods.stochastic.control import FloorWatch, Guard
from thalweg.methods.stochastic.rule import Rule
from thalweg.methods.stochastic.schedule import Schedule, lengths
from thalweg.methods.stochastic.walk import Plan, Walk
from thalweg.problems.base import Problem
from thalweg.status import Status, Stop

NOISE_FLOOR = (
    "The run has reached its noise floor: with a constant step, the objective only scatters about a level "
    "above the optimum. Shorten the step, enlarge the batch, let the step decay or give none, or use "
    "method='svrg' or 'saga', which have no floor."
)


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

    def default_max_iter(self, problem: Problem) -> int:
        return 10_000 if problem.n == 1 else 100 if self.step is None else 1000

    def _run(self, problem: Problem, x: Array, rng: Generator, watched: bool) -> Iterator[State]:
        if "v" in self.rule.memory and getattr(problem, "domain", None):
            raise ValueError(
                f"{type(self).__name__} handles bounds, but not a domain. Use method='sgd' or 'svrg'."
            )
        tuned = self.step is None
        plan = Plan(self.rule, self.batch_size, self.sampling, tuned, watched, self.average and not tuned)
        walk = begin(problem, x, plan, rng)
        return self._tuned(walk, x) if self.step is None else self._as_given(walk, self.step)

    def _as_given(self, walk: Walk, step: Schedule) -> Iterator[State]:
        problem, floor = walk.problem, FloorWatch()
        noisy = walk.batch_size < walk.n and not (
            callable(step) or self.average or self.rule.memory == "v" and not hasattr(self, "decay")
        )
        while True:
            yield from walk.epoch(walk.n, step)
            x = walk.mean_position() if self.average else walk.position()
            state = State(x, float(lengths(step, walk.optimizer.count - 1, 1)[0]))
            yield state
            watching = noisy and getattr(problem, "has_tolerance", False) and state.point
            if watching and state.point and floor.reached(state.point.value + problem.nonsmooth(x)):
                raise Stop(Status.NOISE_FLOOR, NOISE_FLOOR)

    def _tuned(self, walk: Walk, x: Array) -> Iterator[State]:
        guard = Guard(walk.problem, x, growth=1.1, ceiling=inf)
        adaptive, steps = "v" in self.rule.memory, -(-walk.n // walk.batch_size)
        first = self.default_step(walk.calibrate(guard.best, adaptive), steps)
        for _ in count():
            step, sampled = first * guard.factor, []
            yield from walk.epoch(walk.n, step, sampled)
            if not guard.accepts(sampled[0]) and guard.wild:
                walk.restart(guard.best.x)
            yield guard.state(step)
            if guard.exhausted:
                return
