"""The default for a function: quasi-Newton steps in the units of x, and the Hessian where it pays."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, prod

import numpy as np
from numpy.random import Generator

from thalweg.arrays import Array
from thalweg.methods.base import Method, State
from thalweg.methods.dense_secant import DenseSecant
from thalweg.methods.exact_region import exact_region
from thalweg.methods.lbfgs import Memory, Scaling, quasi_newton
from thalweg.methods.nesterov import Nesterov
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
    which is the safer of the two far from a minimum, does it all. On a domain it is Nesterov's method.
    """

    unbound = True

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        if not (problem.smooth or problem.box):
            yield from Nesterov().searching(problem, x)
            return
        size, point = prod(x.shape), problem.observe(x)
        for memory, scaling in _secant_stages(problem, x, size):
            patience = problem.ifo_calls + (60 + 7 * size) * problem.n if size <= MAX_DENSE else inf
            for state in quasi_newton(problem, point.x, memory, scaling):
                yield state
                point = state.point or point
                if problem.ifo_calls > patience:
                    break
        if size <= MAX_DENSE:
            yield from exact_region(problem, point, x)


def _secant_stages(problem: Problem, x: Array, size: int) -> Iterator[tuple[Memory, type[Scaling]]]:
    if size <= FEW and problem.derivatives not in ("given", "exact"):
        return
    # With bounds, the whole matrix would remember variables that have long been held.
    dense = size <= MAX_BFGS and isinstance(x, np.ndarray) and x.ndim == 1 and not problem.box
    if dense:
        yield DenseSecant(), StartUnits
    if size > FEW or not dense:
        # Pairs cost next to nothing while they fit in the cache.
        yield SecantMemory(min(max(30_000 // size, 7 if size < 300_000 else 5), 50, 3 * size)), LearntUnits
