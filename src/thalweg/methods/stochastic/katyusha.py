"""KatyushaX (Allen-Zhu): momentum from one epoch of SVRG to the next."""

from collections.abc import Iterator
from dataclasses import dataclass

from numpy.random import Generator

from thalweg.core.arrays import Array
from thalweg.core.method import State
from thalweg.core.problem import Problem
from thalweg.methods.parts.settings import check_count, check_step
from thalweg.methods.stochastic.base import Stochastic
from thalweg.methods.stochastic.control import StepControl
from thalweg.methods.stochastic.rule import Descent
from thalweg.methods.stochastic.runner import EpochRunner, EpochSettings


@dataclass(frozen=True)
class Katyusha(Stochastic):
    """Accelerated SVRG, for problems whose condition number exceeds n.

    The momentum needs no constant: it builds up, and starts again whenever the objective rises. If that
    happens with no momentum, `step`, given or found, is cut.
    """

    step: float | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        check_step(self.step)
        check_count(self.batch_size, "batch_size")

    def _run(self, problem: Problem, x: Array, rng: Generator, watched: bool) -> Iterator[State]:
        settings = EpochSettings(Descent(), self.batch_size, "reshuffle", self.step is None, watched, reduced=True)
        return self._epochs(self._begin(problem, x, settings, rng), x)

    def _epochs(self, runner: EpochRunner, y: Array) -> Iterator[State]:
        control = StepControl(runner, y)
        moved = True
        k = 0
        while not control.exhausted:
            runner.problem.ifo_calls += runner.n if moved else 0  # the gradient at a new snapshot
            runner.anchor(control.best)
            step = self.step * min(control.factor, 1.0) if self.step else control.step() / 2
            yield from runner.epoch(runner.n, step)
            last_y = y
            y = runner.position()
            k = k + 1
            ahead = y + ((k + 1) * (control.best.x - y) + (2 * k - 2) * (y - last_y)) / (2 * k + 4)
            moved = k > 1 and control.accepts(runner.problem.prox(ahead, 0.0), blame_step=False)
            if not moved:
                moved = control.accepts(y)
                k = 1 if moved else 0
                y = control.best.x
            yield control.state(step)
