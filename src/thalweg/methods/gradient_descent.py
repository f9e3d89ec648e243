"""Gradient descent (Cauchy): x ← x - step * gradient, through the problem's prox if it has one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from math import isfinite

from numpy.random import Generator

from thalweg.core.arrays import Array, copied, dot
from thalweg.core.guarantee import SAME, Constants, Guarantee
from thalweg.core.method import Method, State
from thalweg.core.problem import Point, Problem
from thalweg.core.status import Status, Stop
from thalweg.methods.parts.line_search import SUFFICIENT, backtrack
from thalweg.methods.parts.settings import check_step, too_long
from thalweg.methods.parts.steps import opening_step, secant_step

RULES = ("exact", "backtracking", "adaptive")


@dataclass(frozen=True)
class Backtracking:
    """Armijo's rule: shrink `initial` until f falls by `sufficient` times what its slope promises.

    With no `initial`, each search starts from twice the last step.
    """

    initial: float | None = None
    shrink: float = 0.5
    sufficient: float = SUFFICIENT

    def __post_init__(self) -> None:
        check_step(self.initial, "initial")
        if not (0 < self.shrink < 1 and 0 < self.sufficient < 1):
            raise ValueError("shrink and sufficient must lie strictly between 0 and 1.")


@dataclass(frozen=True)
class GradientDescent(Method):
    """`step` is a number, a schedule k ↦ step with k from 0, `Backtracking(...)`, or the name of a rule:
    "exact" for quadratics, "backtracking", or "adaptive", which backtracks from a secant estimate.

    With none it is 2/(L + mu), or 1/L if mu is unknown, or adaptive if L is. `direction(x, gradient)`
    replaces the negative gradient by any descent direction.
    """

    step: float | str | Callable[[int], float] | Backtracking | None = None
    direction: Callable[[Array, Array], Array] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.step, str) and self.step not in RULES:
            raise ValueError(f"Unknown step {self.step!r}. Pass a number, a schedule, or one of: {', '.join(RULES)}.")
        if not (isinstance(self.step, str | Backtracking) or callable(self.step)):
            check_step(self.step)

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        if not problem.smooth and (self.direction or self.step == "exact"):
            raise ValueError("With a constraint or an L1 term, neither a direction nor the exact step applies.")
        step = self._step(problem.L, problem.mu) if self.step is None else self.step
        if step in ("backtracking", "adaptive") or isinstance(step, Backtracking):
            rule = step if isinstance(step, Backtracking) else Backtracking()
            return self._searching(problem, x, rule, adaptive=step == "adaptive")
        return self._stepping(problem, x, step)

    def _step(self, L: float | None, mu: float | None) -> float | str:
        if self.direction:
            return "backtracking"
        return "adaptive" if not L else 2 / (L + mu) if mu else 1 / L

    def _stepping(self, problem: Problem, x: Array, rule: object) -> Iterator[State]:
        for k in count():
            point = problem.evaluate(x)
            direction = self._direction(point)
            if rule == "exact":
                if not (slope := dot(point.grad, direction)):
                    return
                if not (curvature := dot(direction, problem.counted_hessp(point, direction))) > 0:
                    raise Stop(Status.STALLED, "The exact step needs positive curvature. Use step='backtracking'.")
                step = -slope / curvature
            else:
                step = float(rule(k) if callable(rule) else rule)  # type: ignore[arg-type]
            x = problem.prox(x + step * direction, step)
            yield State(x, step)

    def _searching(self, problem: Problem, x: Array, rule: Backtracking, adaptive: bool) -> Iterator[State]:
        point = problem.evaluate(x)
        trial = rule.initial or (1.0 if self.direction else opening_step(problem, point))
        while found := backtrack(problem, point, self._direction(point), trial, rule.shrink, rule.sufficient):
            previous = point
            (point, step) = found
            yield State(point.x, step, point=point)
            trial = rule.initial or (secant_step(previous, point, 2 * step) if adaptive else 2 * step)

    def _direction(self, point: Point) -> Array:
        if self.direction is None:
            return -point.grad
        direction = copied(self.direction(point.x, point.grad), point.x, "direction")
        if not isfinite(slope := dot(point.grad, direction)) or slope > 0:
            raise Stop(Status.STALLED, "direction is not a descent direction: gradient · direction must be negative.")
        return direction

    def advice(self, problem: Problem) -> str:
        return "" if self.direction else too_long(self.step, problem, 2.0, "2/L")

    def guarantee(self, problem: Problem, constants: Constants) -> Guarantee | None:
        L = constants.L
        mu = constants.mu
        step = self._step(L, mu) if self.step is None else self.step
        if self.direction:
            return None
        if step == "exact" and problem.quadratic and mu:
            best = (L - mu) / (L + mu)
            return Guarantee(None, lambda k, R0, E0: best ** (2 * k) * E0, rate=best, ifo_calls=2 * problem.n)
        if isinstance(step, Backtracking) and step.initial and mu and problem.smooth:
            least = min(step.initial, 2 * step.shrink * (1 - step.sufficient) / L)
            fall = 1 - 2 * step.sufficient * mu * least
            return Guarantee(None, lambda k, R0, E0: fall**k * E0, rate=fall**0.5)
        if not isinstance(step, float | int) or step * L >= 2:
            return None
        alpha = step
        q = max(1 - step * mu, step * L - 1)
        if mu and problem.smooth:
            return Guarantee(alpha, lambda k, R0, E0: q ** (2 * k) * E0, lambda k, R0, E0: q**k * R0, q, max_step=2 / L)
        if mu:
            # A step leaves a subgradient of at most q |move| / step, and |move| ≤ twice the last distance.
            return Guarantee(
                alpha,
                lambda k, R0, E0: 2 * q ** (2 * k) * R0**2 / alpha,
                lambda k, R0, E0: q**k * R0,
                q,
                max_step=2 / L,
            )
        if alpha * L > 1 + SAME:
            return None
        if problem.smooth:
            return Guarantee(alpha, lambda k, R0, E0: R0**2 / (alpha * (4 * k + 2)), max_step=2 / L)
        return Guarantee(alpha, lambda k, R0, E0: R0**2 / (2 * alpha * k), max_step=2 / L)
