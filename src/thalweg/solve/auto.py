"""The choice behind `method="auto"`."""

from numpy.random import Generator

from thalweg.arrays import Array
from thalweg.methods.base import Method
from thalweg.methods.hybrid import Hybrid
from thalweg.problems.base import Problem
from thalweg.solve.loop import Limits


def choose(problem: Problem, x0: Array | None, limits: Limits, rng: Generator) -> tuple[Method, Array]:
    """The method for this problem, and its start."""
    if hasattr(problem, "design"):  # a linear model; a plain function has no need to import all that
        from thalweg.solve.linear import choose_linear

        return choose_linear(problem, x0, limits, rng)  # type: ignore[arg-type]
    return Hybrid(), problem.start(x0)
