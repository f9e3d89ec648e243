"""KatyushaX (Allen-Zhu): momentum from one epoch of SVRG to the next."""

from collections.abc import Iterator
from dataclasses import dataclass

from numpy.random import Generator

from thalweg.core.arrays import Array
from thalweg.core.method import State
from thalweg.core.problem import Problem
from thalweg.methods.parts.settings import check_count, check_step
from thalweg.methods.stochastic.base import Stochastic, begin
from thalweg.methods.stochastic.control import Guard
from thalweg.methods.stochastic.rule import Descent
from thalweg.methods.stochastic.walk import Plan, Walk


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
        plan = Plan(Descent(), self.batch_size, "reshuffle", self.step is None, watched, reduced=True)
        return self._epochs(begin(problem, x, plan, rng), x)

    def _epochs(self, walk: Walk, y: Array) -> Iterator[State]:
        guard, moved, k = Guard(walk, y), True, 0
        while not guard.exhausted:
            walk.problem.ifo_calls += walk.n * moved  # the gradient at a new snapshot
            walk.anchor(guard.best)
            step = self.step * min(guard.factor, 1.0) if self.step else guard.step() / 2
            yield from walk.epoch(walk.n, step)
            x, last_y, y, k = guard.best.x, y, walk.position(), k + 1
            ahead = y + ((k + 1) * (x - y) + (2 * k - 2) * (y - last_y)) / (2 * k + 4)
            moved = k > 1 and guard.accepts(walk.problem.prox(ahead, 0.0), blame_step=False)
            if not moved:
                moved = guard.accepts(y)
                k, y = int(moved), guard.best.x
            yield guard.state(step)
