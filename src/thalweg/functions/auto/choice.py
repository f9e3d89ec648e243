"""The choice behind `method="auto"`."""

from numpy.random import Generator

from thalweg.core.arrays import Array
from thalweg.core.loop import Limits
from thalweg.core.method import Method
from thalweg.core.problem import Problem
from thalweg.functions.auto.hybrid import Hybrid


def choose(problem: Problem, x0: Array | None, limits: Limits, rng: Generator) -> tuple[Method, Array]:
    """The method for this problem, and its start."""
    if hasattr(problem, "design"):  # a linear model; a plain function has no need to import all that
        from thalweg.linear.plan import choose_linear

        return choose_linear(problem, x0, limits, rng)  # type: ignore[arg-type]
    return Hybrid(), problem.start(x0)
