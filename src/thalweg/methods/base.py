"""What a method is: an iterator of states."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from numpy.random import Generator

from thalweg.arrays import Array
from thalweg.problems.base import Point, Problem


@dataclass(slots=True)
class State:
    """One iterate. A method never changes an array that it has yielded, so states can be kept."""

    x: Array
    step: float | None = None  # the step size that led here
    momentum: Array | None = None  # x minus the previous iterate, for methods with momentum
    point: Point | None = None  # the value and gradient at x, if the method has them


class Method(ABC):
    """An update rule and its settings. It holds nothing of a run, so one object can serve many."""

    @abstractmethod
    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        """Yield x_1, x_2, ... from x_0 = x. Return when no step helps, or raise `Stop` with the reason."""

    def default_max_iter(self, problem: Problem) -> int:
        return 10_000
