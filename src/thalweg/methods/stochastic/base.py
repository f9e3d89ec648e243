"""What the stochastic methods share: their settings, their runner, and the two ways to watch it."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from thalweg.core.arrays import Array
from thalweg.core.method import Method, State
from thalweg.core.problem import Problem
from thalweg.methods.stochastic.runner import EpochRunner, EpochSettings, SingleStep

SAMPLINGS = ("independent", "reshuffle")


class Stochastic(Method):
    """A method whose iteration is an epoch."""

    @abstractmethod
    def _run(self, problem: Problem, x: Array, rng: Generator, watched: bool) -> Iterator[State]:
        """The state after each epoch and, if `watched`, each `SingleStep` too."""

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        return self._run(problem, x, rng, watched=False)

    def steps(self, problem: Problem, x0: Array | None = None, *, seed: int | None = 0) -> Iterator[State]:
        """The state after every single step of the run that `iterate` shows epoch by epoch."""
        if not isinstance(problem, Problem):
            raise TypeError("steps takes a problem. Wrap a plain function as Function(f).")
        run = problem.for_run()
        states = self._run(run, run.start(x0), np.random.default_rng(seed), watched=True)
        quietly = np.errstate(all="ignore")(next)
        return (state for state in iter(lambda: quietly(states, None), None) if isinstance(state, SingleStep))

    def _begin(self, problem: Problem, x: Array, settings: EpochSettings, rng: Generator) -> EpochRunner:
        return problem.own_runner(x, settings, rng) or EpochRunner(problem, x, settings, rng)
