"""Checks of a method's settings, and of its fit to a problem."""

from dataclasses import dataclass
from math import inf
from numbers import Integral, Real

from thalweg.core.method import Method
from thalweg.core.problem import Problem


def check_step(step: object, name: str = "step") -> None:
    if step is not None and not (isinstance(step, Real) and 0 < float(step) < inf):
        raise ValueError(f"{name} must be a positive number, not {step!r}.")


def check_count(count: object, name: str) -> None:
    if count is not None and (isinstance(count, bool) or not (isinstance(count, Integral) and int(count) >= 1)):
        raise ValueError(f"{name} must be a whole number of at least 1, not {count!r}.")


def check_fraction(fraction: object, name: str) -> None:
    if not (isinstance(fraction, Real) and 0 <= float(fraction) < 1):
        raise ValueError(f"{name} must be at least 0 and below 1, not {fraction!r}.")


def check_choice(choice: object, name: str, choices: tuple[str, ...]) -> None:
    if choice is not None and choice not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {choice!r}.")


@dataclass(frozen=True)
class WithMomentum(Method):
    """The settings of a method that adds `momentum` times its last move to a gradient step."""

    step: float | None = None
    momentum: float | None = None

    def __post_init__(self) -> None:
        check_step(self.step)
        check_fraction(self.momentum or 0.0, "momentum")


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
