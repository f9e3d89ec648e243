"""The default for a function: quasi-Newton steps in the units of x, and the Hessian where it pays."""

from collections import abc
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from math import inf, prod

import numpy as np
from numpy.random import Generator

from thalweg.core.arrays import Array, largest
from thalweg.core.method import Method, State
from thalweg.core.problem import ROUNDINGS, Point, Problem
from thalweg.functions.auto.exact_region import UNDERFLOWING, exact_region
from thalweg.functions.auto.units import FEW, LearntUnits, StartUnits
from thalweg.methods.lbfgs import InitialInverse, Memory, quasi_newton
from thalweg.methods.nesterov import Nesterov
from thalweg.methods.parts.curvature import MAX_DENSE
from thalweg.methods.parts.dense_secant import DenseSecant
from thalweg.methods.parts.face import face_at
from thalweg.methods.parts.secant import SecantMemory

MAX_BFGS = 128  # variables
FIRST_TURN = 150  # Hessians
CACHED_ENTRIES = 30_000  # of the steps of L-BFGS: pairs cost next to nothing while they fit in the cache
MOST_PAIRS = 50
HUGE = 300_000  # variables, beyond which pairs cost more than they save
Turn = abc.Generator[State, None, Point]


@dataclass(frozen=True)
class Hybrid(Method):
    """A quasi-Newton step costs one gradient and a Newton step one for each variable, so BFGS goes first.
    If it stalls, or takes far longer than it does on a benign problem, an exact trust region takes over.

    With few variables and a derived gradient, the cost is mostly that of deriving, and the trust region,
    which is the safer of the two far from a minimum, goes first. On a domain it is Nesterov's method.
    """

    restartable = True

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        if not (problem.smooth or problem.box):
            yield from Nesterov().searching(problem, x)
            return
        size = prod(x.shape)
        point = problem.observe(x)
        if size > FEW or problem.derivatives in ("given", "exact"):
            for memory, scaling in _secant_stages(problem, x):
                point = yield from _secant_turn(problem, point, memory, scaling)
        if size > MAX_DENSE or not largest(face_at(problem, point, 0.0).restrict(point.grad)):
            return
        # The trust region crawls or stalls at a kink, which BFGS crosses, so BFGS gets a turn now and then.
        for length in (FIRST_TURN * 2**turn for turn in count()):
            began = point
            point = yield from _turn(exact_region(problem, point, x), point, problem, length * size)
            point = yield from _secant_turn(problem, point, *next(_secant_stages(problem, x)))
            if not began.value - point.value > ROUNDINGS * problem.noise(point) + UNDERFLOWING:
                return


def _turn(states: Iterator[State], point: Point, problem: Problem, gradients: float) -> Turn:
    """The states until they end or have cost this many gradients. Returns the point that they reach."""
    limit = problem.ifo_calls + gradients * problem.n
    for state in states:
        yield state
        point = state.point or point
        if problem.ifo_calls > limit:
            break
    return point


def _secant_turn(problem: Problem, point: Point, memory: Memory, scaling: type[InitialInverse]) -> Turn:
    size = prod(point.x.shape)
    states = quasi_newton(problem, point.x, memory, scaling, strong=False)
    return _turn(states, point, problem, 60 + 7 * size if size <= MAX_DENSE else inf)


def _secant_stages(problem: Problem, x: Array) -> Iterator[tuple[Memory, type[InitialInverse]]]:
    size = prod(x.shape)
    # With bounds, the whole matrix would remember variables that have long been held.
    dense = size <= MAX_BFGS and isinstance(x, np.ndarray) and x.ndim == 1 and not problem.box
    if dense:
        yield DenseSecant(), StartUnits
    if size > FEW or not dense:
        yield SecantMemory(min(max(CACHED_ENTRIES // size, 7 if size < HUGE else 5), MOST_PAIRS, 3 * size)), LearntUnits
