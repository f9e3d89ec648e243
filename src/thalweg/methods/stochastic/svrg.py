"""Stochastic variance-reduced gradient (Johnson and Zhang).

Each epoch takes the full gradient at a snapshot x̃, then steps x ← x - step (∇f_i(x) - ∇f_i(x̃) + ∇f(x̃)).
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf

from numpy.random import Generator

from thalweg.core.arrays import Array
from thalweg.core.guarantee import Constants, Guarantee
from thalweg.core.method import State
from thalweg.core.problem import Problem
from thalweg.methods.parts.settings import check_choice, check_count, check_step
from thalweg.methods.stochastic.base import SAMPLINGS, Stochastic
from thalweg.methods.stochastic.control import StepControl
from thalweg.methods.stochastic.rule import Descent
from thalweg.methods.stochastic.runner import EpochRunner, EpochSettings


@dataclass(frozen=True)
class SVRG(Stochastic):
    """`inner_steps` is the number of steps in an epoch, by default enough to see n rows. The next snapshot is
    the "last" iterate, or the "mean" of the points at which steps began, which is what the proof covers.

    With no `step`, it is found from the problem, and an epoch that makes things worse is taken back.
    """

    step: float | None = None
    batch_size: int | None = None
    inner_steps: int | None = None
    snapshot: str = "last"
    sampling: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        check_step(self.step)
        check_count(self.batch_size, "batch_size")
        check_count(self.inner_steps, "inner_steps")
        check_choice(self.snapshot, "snapshot", ("last", "mean"))
        check_choice(self.sampling, "sampling", SAMPLINGS)

    def _run(self, problem: Problem, x: Array, rng: Generator, watched: bool) -> Iterator[State]:
        tuned = self.step is None
        size = self.batch_size or (None if tuned else 1)
        settings = EpochSettings(
            Descent(), size, self.sampling, tuned, watched, True, self.snapshot == "mean" and not tuned
        )
        runner = self._begin(problem, x, settings, rng)
        rows = self.inner_steps * runner.batch_size if self.inner_steps else runner.n
        return self._tuned(runner, x, rows) if self.step is None else self._as_given(runner, x, rows, self.step)

    def _as_given(self, runner: EpochRunner, x: Array, rows: int, step: float) -> Iterator[State]:
        while True:
            runner.anchor(runner.problem.evaluate(x))
            yield from runner.epoch(rows, step)
            x = runner.mean_position() if self.snapshot == "mean" else runner.position()
            yield State(x, step)

    def _tuned(self, runner: EpochRunner, x: Array, rows: int) -> Iterator[State]:
        control = StepControl(runner, x)
        moved = True
        while not control.exhausted:
            runner.problem.ifo_calls += runner.n if moved else 0  # the gradient at a new snapshot
            runner.anchor(control.best)
            step = control.step() / 2
            sampled: list[Array] | None = [] if self.snapshot == "mean" else None
            yield from runner.epoch(rows, step, sampled)
            moved = control.accepts(sampled[0] if sampled else runner.position())
            yield control.state(step)

    def guarantee(self, problem: Problem, constants: Constants) -> Guarantee | None:
        """On the expected excess, if each term is convex."""
        textbook = self.snapshot == "mean" and self.sampling != "reshuffle" and self.batch_size in (None, 1)
        terms = problem.as_finite_sum()
        L_max = terms.L_max if terms and textbook and problem.smooth else None
        inner_steps = self.inner_steps or problem.n
        if not (self.step and L_max and (rate := contraction(self.step, inner_steps, L_max, constants.mu)) < 1):
            return None
        return Guarantee(
            self.step, lambda k, R0, E0: rate**k * E0, rate=rate**0.5, ifo_calls=problem.n + 2 * inner_steps
        )


def contraction(step: float, inner_steps: int, L_max: float, mu: float) -> float:
    """What an epoch multiplies the expected excess by, at most, with the mean as its snapshot."""
    c = 2 * step * L_max
    return 1 / (mu * step * (1 - c) * inner_steps) + c / (1 - c) if c < 1 and mu > 0 else inf
