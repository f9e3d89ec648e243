"""The default for a smooth function: quasi-Newton steps in the units of x, and the Hessian where it pays."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.random import Generator

from thalweg.arrays import Array
from thalweg.methods.base import Method, State
from thalweg.methods.dense_secant import DenseSecant
from thalweg.methods.exact_region import exact_region
from thalweg.methods.lbfgs import quasi_newton
from thalweg.methods.secant import SecantMemory
from thalweg.methods.units import FEW, LearntUnits, StartUnits
from thalweg.problems.base import Problem
from thalweg.problems.curvature import MAX_DENSE

MAX_BFGS = 128  # variables


@dataclass(frozen=True)
class Hybrid(Method):
    """A quasi-Newton step costs one gradient and a Newton step one for each variable, so BFGS goes first.
    If it stalls, or takes far longer than it does on a benign problem, an exact trust region takes over.

    With few variables and a derived gradient, the cost is mostly that of deriving, and the trust region,
    which is the safer of the two far from a minimum, does it all.
    """

    unbound = True

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        size, point = prod(x.shape), problem.observe(x)
        if size > FEW or problem.derivatives in ("given", "exact"):
            patience = problem.ifo_calls + (60 + 12 * size) * problem.n
            for state in _secant_states(problem, x, size):
                yield state
                point = state.point or point
                if problem.ifo_calls > patience and size <= MAX_DENSE:
                    break
        if size <= MAX_DENSE:
            yield from exact_region(problem, point, x)


def _secant_states(problem: Problem, x: Array, size: int) -> Iterator[State]:
    # With bounds, the whole matrix would remember variables that have long been held.
    if size <= MAX_BFGS and isinstance(x, np.ndarray) and x.ndim == 1 and not problem.box:
        return quasi_newton(problem, x, DenseSecant(), StartUnits)
    pairs = min(max(30_000 // size, 7), 50, 3 * size)  # they cost next to nothing while they fit in the cache
    return quasi_newton(problem, x, SecantMemory(pairs), LearntUnits)
