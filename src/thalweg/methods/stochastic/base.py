"""What the stochastic methods share: their settings, their walk, and the two ways to watch it."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from thalweg.core.arrays import Array
from thalweg.core.method import Method, State
from thalweg.core.problem import Problem
from thalweg.functions.finite_sum import FiniteSum
from thalweg.functions.function import Function
from thalweg.methods.stochastic.walk import Plan, SingleStep, Walk

SAMPLINGS = ("independent", "reshuffle")


class Stochastic(Method):
    """A method whose iteration is an epoch."""

    @abstractmethod
    def _run(self, problem: Problem, x: Array, rng: Generator, watched: bool) -> Iterator[State]:
        """The state after each epoch and, if `watched`, each `SingleStep` too."""

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        return self._run(problem, x, rng, watched=False)

    def steps(self, problem: Any, x0: Array | None = None, *, seed: int | None = 0) -> Iterator[State]:
        """The state after every single step of the run that `iterate` shows epoch by epoch."""
        run = (problem if isinstance(problem, Problem) else Function(problem)).for_run()
        states = self._run(run, run.start(x0), np.random.default_rng(seed), watched=True)
        quietly = np.errstate(all="ignore")(next)
        return (state for state in iter(lambda: quietly(states, None), None) if isinstance(state, SingleStep))


def begin(problem: Problem, x: Array, plan: Plan, rng: Generator) -> Walk:
    if isinstance(problem, FiniteSum) and hasattr(problem, "design"):  # others need not import linear models
        from thalweg.linear.online.pair import Pair
        from thalweg.linear.online.walk import LinearWalk

        shared = plan.tuned and not (plan.reduced or plan.rule.memory)
        return (Pair if shared else LinearWalk)(problem, x, plan, rng)  # type: ignore[arg-type]
    return Walk(problem, x, plan, rng)
