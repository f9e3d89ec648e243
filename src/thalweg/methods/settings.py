"""Checks of a method's settings, and of its fit to a problem."""

from math import inf
from numbers import Real

from thalweg.problems.base import Problem


def check_step(step: object, name: str = "step") -> None:
    if step is not None and not (isinstance(step, Real) and 0 < float(step) < inf):
        raise ValueError(f"{name} must be a positive number, not {step!r}.")


def check_momentum(momentum: object) -> None:
    if momentum is not None and not (isinstance(momentum, Real) and 0 <= float(momentum) < 1):
        raise ValueError(f"momentum must be at least 0 and below 1, not {momentum!r}.")


def require_smooth_or_bounds(method: object, problem: Problem) -> None:
    if not (problem.smooth or problem.box):
        raise ValueError(
            f"{type(method).__name__} handles bounds, but not a domain or an L1 term. "
            "Use method='auto', 'nesterov' or 'gd'."
        )


def too_long(step: object, problem: Problem, factor: float, formula: str) -> str:
    """Advice, if a fixed step is beyond `factor` / L."""
    if not (isinstance(step, Real) and problem.L and float(step) * problem.L >= factor):
        return ""
    return (
        f"The step {float(step):.6g} is too long for L = {problem.L:.6g}: it must be below {formula} = "
        f"{factor / problem.L:.6g}. Shorten it, or give none."
    )
