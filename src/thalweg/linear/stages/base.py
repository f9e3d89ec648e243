"""What a stage is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from thalweg.core.limits import Limits
from thalweg.core.method import State
from thalweg.core.result import Result
from thalweg.core.status import Verdict
from thalweg.linear.hessian.operators import Operator
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.tuning import Goal

STAND_IN_ITERATIONS = 200


@dataclass(slots=True)
class Handover(State):
    """A stage's last state, with an inverse Hessian for the next to begin with."""

    inverse: Operator | None = None


@dataclass
class Stage(ABC):
    """One part of a fit. It yields states to the one loop, and the next stage goes on from its last.

    A stage may be rough in any way: it may work on a sample, or in float32, since the verdict is on the user's data.
    """

    model: LinearObjective
    limits: Limits
    rng: Generator | None  # None stands for the seed 0, which few stages need
    warm: bool  # the start is near the optimum, or at least may be

    name: ClassVar[str]
    needs_gradient: ClassVar[bool] = False  # at its start

    def opening(self, x: np.ndarray) -> State:
        """The state of the run's start, if this stage is the first."""
        return State(x, estimate=inf) if self.needs_gradient else State(x, known=(self.model.value(x), Verdict()))

    @abstractmethod
    def states(self, start: State) -> Iterator[State]:
        """Return when the next stage should take over."""

    def point_of(self, state: State) -> LinearPoint:
        """Its point, which the stage before may have paid for."""
        return state.point if isinstance(state.point, LinearPoint) else self.model.evaluate(state.x)

    def result(self, x: np.ndarray, worth_a_proof: bool = False) -> State:
        return State(x, point=self.model.evaluate(x), estimate=None if worth_a_proof else inf)

    def fit(self, stand_in: Any, x0: np.ndarray | None, tol: float, polish: bool = True, proof: bool = True) -> Result:
        """Fit a model that stands in for this one, by its own plan. Its work counts as this run's."""
        most = min(self.limits.max_iter or STAND_IN_ITERATIONS, STAND_IN_ITERATIONS)
        limits = replace(self.limits, tol=tol, max_iter=most)
        result = stand_in.replace(goal=Goal(polish, proof, stand_in=True)).solve(x0, limits, self.rng)
        self.model.ifo_calls += result.ifo_calls
        return result
