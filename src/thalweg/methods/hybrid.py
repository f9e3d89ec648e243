"""The default for a smooth function: L-BFGS that learns the units of x, then the Hessian if it is affordable."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from numpy.random import Generator

from thalweg.arrays import Array, namespace
from thalweg.methods.base import Method, State
from thalweg.methods.exact_region import exact_region
from thalweg.methods.lbfgs import Scaling, quasi_newton
from thalweg.methods.secant import SecantMemory
from thalweg.problems.base import Problem


@dataclass(frozen=True)
class Hybrid(Method):
    leaves_saddles = True

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        xp = namespace(x)
        if prod(x.shape) > 12:
            return quasi_newton(problem, x, SecantMemory(10), Scaling)
        return exact_region(problem, problem.evaluate(x), xp.where(x != 0, abs(x), 1.0))
