"""A problem's constants, and what theory then predicts for each method."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace
from math import inf, prod, sqrt
from typing import Any

import numpy as np

from thalweg.core.display import Tabular, TextTable
from thalweg.core.guarantee import Bound, Constants, Guarantee
from thalweg.core.method import Method
from thalweg.core.problem import ROUNDINGS, Point, Problem
from thalweg.functions.minimize import Objective, pose
from thalweg.functions.quadratic import Quadratic
from thalweg.linalg.eigen import extreme_eigenvalues
from thalweg.methods.names import NAMES, named
from thalweg.methods.nesterov import Nesterov
from thalweg.methods.parts.curvature import MAX_DENSE, matrix_of, random_signs
from thalweg.study.sums import SumAnalysis, analyze_sum

EXACT = "exact"
BOUND = "bound"
ESTIMATE = "estimate"
MAX_PREDICTED = 2**62


@dataclass(frozen=True)
class Prediction:
    """A method's settings, and the iterations that suffice from any start. None where nothing is proven."""

    step: float | None
    momentum: float | None
    rate: float | None  # what an iteration multiplies the distance to the minimiser by
    max_step: float | None  # every shorter step converges
    iterations: int | None  # until that distance is `tol` times the start's
    value_iterations: int | None  # until f - f* is `tol` times the start's; if mu = 0, `tol` times L R0²/2
    ifo_calls: int | None  # of `value_iterations`


@dataclass(frozen=True, repr=False)
class Analysis(Tabular):
    """`kinds` says whether each of L, mu and kappa is "exact", a "bound" or an "estimate"."""

    L: float
    mu: float
    kappa: float
    kinds: dict[str, str]
    tol: float
    methods: dict[str, Prediction] = field(default_factory=dict)
    step: float | None = None
    stochastic: SumAnalysis | None = None  # for a finite sum

    @property
    def step_range(self) -> tuple[float, float]:
        """The open interval of steps with which gradient descent converges."""
        return 0.0, 2 / self.L if self.L else inf

    def contraction(self, step: float) -> float:
        """The most that one gradient step of this size multiplies the distance to the minimiser by."""
        return max(abs(1 - step * self.mu), abs(1 - step * self.L))

    def tables(self) -> list[TextTable]:
        facts = [(name, f"{getattr(self, name):.6g} ({kind})") for name, kind in self.kinds.items()]
        facts += self.stochastic.facts() if self.stochastic else []
        if self.mu < 0:
            return [TextTable([*facts, ("convex", "no: the curvature is negative here, so no rate is proven")])]
        facts.append(("steps", f"gradient descent converges for 0 < step < {self.step_range[1]:.6g}"))
        if self.step is not None:
            facts.append(("contraction", f"{self.contraction(self.step):.6g} at step {self.step:.6g}"))
        header = ["method", "step", "momentum", "rate", "max step"]
        header += [f"x to {self.tol:g}", f"f to {self.tol:g}", "IFO calls"]
        rows = [(name, *vars(prediction).values()) for name, prediction in self.methods.items()]
        return [TextTable(facts), TextTable(rows, header)] if rows else [TextTable(facts)]


def analyze(
    problem: Objective,
    x0: Any = None,
    *,
    grad: Any = None,
    tol: float = 1e-6,
    step: float | None = None,
    methods: dict[str, Method] | None = None,
    batch_size: int = 1,
) -> Analysis:
    """L, mu and kappa, and each method's step, rate and predicted iterations to reach `tol`.

    A constant that the problem does not know is estimated from the Hessian at x0. `step` adds the
    contraction factor of that gradient step, and `methods` replaces the named ones. On a finite sum,
    `step` and `batch_size` are also those of SGD.
    """
    if not 0 < tol < 1:
        raise ValueError(f"tol must lie between 0 and 1, not {tol}.")
    posed, x0, _ = pose(problem, x0, grad)
    run = posed.for_run()
    with run.resources():
        (L, of_L), (mu, of_mu) = _constants(run, point := run.observe(run.start(x0)))
        weakest = max(of_L, of_mu, key=(EXACT, BOUND, ESTIMATE).index)
        analysis = Analysis(
            L, mu, L / mu if mu > 0 else inf, {"L": of_L, "mu": of_mu, "kappa": weakest}, tol, step=step
        )
        sums = analyze_sum(run, point, mu, batch_size, step)
        analysis = replace(analysis, stochastic=sums)
        constants = Constants(L, mu)
        textbook = _textbook() | ({"svrg": sums.svrg} if sums and sums.svrg else {})
        for name, method in (methods or textbook).items():
            if L > 0 and mu >= 0 and (guarantee := method.guarantee(run, constants)):
                analysis.methods[name] = _predict(guarantee, constants, tol, run.n)
    return analysis


def _textbook() -> dict[str, Method]:
    return {name: named(name) for name in NAMES} | {"nesterov": Nesterov(restart=False)}


def _constants(problem: Problem, point: Point) -> tuple[tuple[float, str], tuple[float, str]]:
    if not problem.quadratic and problem.L is not None and problem.mu is not None:
        return (problem.L, BOUND), (problem.mu, BOUND)
    if not np.isfinite(point.value):
        raise ValueError("The objective is NaN or infinite at x0. Choose a point where it is finite.")
    low, high, whole = _spectrum(problem, point)
    L = max(-low, high)
    mu = 0.0 if abs(low) <= ROUNDINGS * problem.precision * L else low
    if problem.quadratic:
        return (L, EXACT if whole else ESTIMATE), (mu, EXACT if whole else ESTIMATE)
    return (
        (L, ESTIMATE) if problem.L is None else (problem.L, BOUND),
        (mu, ESTIMATE) if problem.mu is None else (problem.mu, BOUND),
    )


def _spectrum(problem: Problem, point: Point) -> tuple[float, float, bool]:
    """The Hessian's extreme eigenvalues, and whether they come from the whole matrix."""
    if isinstance(problem, Quadratic) and problem.exact:
        return *problem.spectrum, True
    if prod(point.x.shape) > MAX_DENSE:
        return *extreme_eigenvalues(lambda v: problem.hessp(point, v), random_signs(point.x)), False
    values = np.linalg.eigvalsh(matrix_of(lambda v: problem.hessp(point, v), point.x))
    return float(values[0]), float(values[-1]), True


def _predict(guarantee: Guarantee, constants: Constants, tol: float, n: int) -> Prediction:
    # The worst start with R0 = 1 has E0 = L/2, and the worst with E0 = 1 has R0² = 2/mu.
    iterations = _first_below(guarantee.distance, 1.0, constants.L / 2, tol) if guarantee.distance else None
    for_value = _first_below(guarantee.excess, sqrt(2 / (constants.mu or constants.L)), 1.0, tol)
    calls = for_value and for_value * (guarantee.ifo_calls or n) if guarantee.max_step != inf else None
    return Prediction(
        guarantee.step, guarantee.momentum, guarantee.rate, guarantee.max_step, iterations, for_value, calls
    )


def _first_below(bound: Bound, R0: float, E0: float, tol: float) -> int | None:
    """Bisection is enough: a bound may rise at first, but stays below `tol` once it is there."""
    k = 1 + bisect_left(range(1, MAX_PREDICTED), True, key=lambda k: bool(bound(np.array(float(k)), R0, E0) <= tol))
    return k if k < MAX_PREDICTED else None
