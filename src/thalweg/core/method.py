"""What a method is: an iterator of states."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numpy.random import Generator

from thalweg.core.arrays import Array
from thalweg.core.guarantee import Constants, Guarantee
from thalweg.core.problem import Point, Problem
from thalweg.core.status import Verdict

DEFAULT_MAX_ITER = 10_000


@dataclass(slots=True)
class State:
    """One iterate. A method never changes an array that it has yielded, so states can be kept."""

    x: Array
    step: float | None = None  # the step size that led here
    momentum: Array | None = None  # x minus the previous iterate, for methods with momentum
    point: Point | None = None  # the value and gradient at x, if the method has them
    noisy: bool = False  # whether the noise of a constant step will keep the run short of the optimum
    estimate: float | None = None  # the method's own, unproven guess at objective minus optimum
    known: tuple[float, Verdict] | None = None  # the objective and a verdict, in place of the point


class Method(ABC):
    """An update rule and its settings. It holds nothing of a run, so one object can serve many."""

    # A textbook method's iterates are all its own. A restartable one lets the loop move it to a better point
    # that the stopping rule has found: off a saddle, or by a last Newton step.
    restartable = False
    no_step = ""  # what to say when it finds none, if "auto" is not the remedy

    @abstractmethod
    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        """Yield x_1, x_2, ... from x_0 = x. Return when no step helps, or raise `Stop` with the reason."""

    def opening(self, problem: Problem, x: Array) -> State:
        """The state of x_0."""
        return State(x)

    def recovery(self, problem: Problem, end: State, rng: Generator) -> Iterator[State]:
        """States with verdicts of their own, which may overturn the one with which the run ended."""
        return iter(())

    def names(self) -> tuple[str, ...]:
        """Of the stages that have run, for `Result.plan`."""
        return (type(self).__name__,)

    def __call__(self, *args: Any, **options: Any) -> Any:
        """Lets `scipy.optimize.minimize` take this object as its `method`."""
        # The one import that points up: SciPy hands over a bare function, which must first become a problem.
        from thalweg.functions.for_scipy import scipy_method

        return scipy_method(self)(*args, **options)

    def default_max_iter(self, problem: Problem) -> int:
        return DEFAULT_MAX_ITER

    def guarantee(self, problem: Problem, constants: Constants) -> Guarantee | None:
        """What is proven of this method, with these settings, on a convex problem with these constants."""
        return None

    def advice(self, problem: Problem) -> str:
        """What is wrong with the settings, if anything: it is added to the message of a run that fails."""
        return ""
