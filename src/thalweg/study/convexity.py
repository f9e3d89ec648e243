"""Tests of convexity, smoothness and their consequences on sampled pairs of points."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import isfinite, nan, prod
from typing import Any

import numpy as np

from thalweg.core.arrays import Array, dot, norm, shaped
from thalweg.core.display import Tabular, TextTable
from thalweg.core.problem import Point, Problem
from thalweg.functions.minimize import Objective, minimize, pose
from thalweg.methods.parts.curvature import matrix_of
from thalweg.study.inequalities import INEQUALITIES, Claims, Inequality, Pair

NOTATION = "u = y - x, v = ∇f(y) - ∇f(x), B = f(y) - f(x) - ∇f(x)·u, J = (1-t) f(x) + t f(y) - f(x + tu)"
MAX_AIMED = 100  # variables up to which some pairs are aimed along the Hessian's extreme eigenvectors
Sample = tuple[Point, Point, float]  # x, y and t


@dataclass(frozen=True)
class CounterExample:
    """An inequality fails at x, y and t: the side that should be the smaller is larger by `excess`."""

    family: str
    statement: str
    x: Array
    y: Array
    t: float
    excess: float


@dataclass(frozen=True, repr=False)
class ConvexityCheck(Tabular):
    """True if no inequality failed. A counter-example is a proof; finding none is only evidence."""

    tested: tuple[Inequality, ...]
    failures: dict[str, CounterExample]  # the worst for each statement
    pairs: int

    @property
    def counter_example(self) -> CounterExample | None:
        return next((self.failures[row.statement] for row in self.tested if row.statement in self.failures), None)

    def __bool__(self) -> bool:
        return not self.failures

    def tables(self) -> list[TextTable]:
        rows = []
        for row in self.tested:
            failure = self.failures.get(row.statement)
            rows.append((row.family, row.statement, f"FAILS by {failure.excess:.3g}" if failure else "holds"))
        notes = [("where", NOTATION)]
        if first := self.counter_example:
            notes += [("fails", first.statement), ("x", first.x), ("y", first.y), ("t", f"{first.t:.6g}")]
        return [TextTable(rows, ("property", "inequality", f"on {self.pairs} pairs")), TextTable(notes)]


def check_convexity(
    problem: Objective,
    x0: Any = None,
    *,
    grad: Any = None,
    bounds: Any = None,
    L: float | None = None,
    mu: float | None = None,
    G: float | None = None,
    radius: float | None = None,
    samples: int = 200,
    seed: int | None = 0,
) -> ConvexityCheck:
    """Look for a pair of points, within about `radius` of x0, on which the smooth part is not convex.

    Smoothness, strong convexity and the Lipschitz property are tested too where `L`, `mu` or `G` is
    claimed, here or by the problem.
    """
    posed, x0, _ = pose(problem, x0, grad, bounds)
    run = posed.for_run()
    center = run.start(x0)
    claims = Claims(L or run.L or nan, (run.mu if mu is None else mu) or nan, G or nan)
    known = {name for name, value in claims._asdict().items() if isfinite(value)}
    best = None
    if run.smooth:
        solved = minimize(posed, center, tol=1e-10) if known - {"G"} else None
        best = run.observe(solved.x) if solved and solved.converged else None
        known |= {"unconstrained", "minimiser"} if best else {"unconstrained"}
    tested = tuple(row for row in INEQUALITIES if known.issuperset(row.needs))
    sampled = _sampled(run, center, radius or 3 * max(norm(center), 1.0), samples, np.random.default_rng(seed))
    with run.resources(), np.errstate(all="ignore"):
        return _tested_on(sampled, run, tested, claims, best)


def _tested_on(
    sampled: Iterator[Sample], problem: Problem, tested: tuple[Inequality, ...], claims: Claims, best: Point | None
) -> ConvexityCheck:
    failures: dict[str, CounterExample] = {}
    pairs = 0
    for x, y, t in sampled:
        extremes = _measured(problem, x, y, t, best)
        pairs += 1 if extremes else 0
        for row in tested:
            excess = min((_excess(row, pair, claims) for pair in extremes), default=0.0)
            if excess > (failures[row.statement].excess if row.statement in failures else 0.0):
                failures[row.statement] = CounterExample(row.family, row.statement, x.x, y.x, t, excess)
    if not pairs:
        raise ValueError("f was not finite on any sampled pair. Pass bounds, a smaller radius or another x0.")
    return ConvexityCheck(tested, failures, pairs)


def _excess(row: Inequality, pair: Pair, claims: Claims) -> float:
    left, right = row.sides(pair, claims)
    return left - right - 1e-6 * (abs(left) + abs(right))


def _sampled(
    problem: Problem, center: Array, radius: float, samples: int, rng: np.random.Generator
) -> Iterator[Sample]:
    """Pairs at many distances from the centre and from each other, since a fault may be local or global."""
    size = prod(center.shape)

    def towards(x: Array, direction: np.ndarray, nearest: float) -> Point:
        move = direction * (radius * nearest ** (rng.random() ** 2) / np.linalg.norm(direction))
        return problem.observe(problem.prox(x + shaped(move, x), 0.0))

    for count in range(samples):
        x = towards(center, rng.normal(size=size), 1e-2)
        direction = rng.normal(size=size)
        if not isfinite(x.value):
            continue
        if size <= MAX_AIMED and count % (2 + size // 2) == 0:
            matrix = np.nan_to_num(matrix_of(partial(problem.hessp, x), x.x))
            for axis in np.linalg.eigh(matrix)[1].T[[0, -1]]:
                yield x, towards(x.x, axis, 1e-3), rng.uniform(0.1, 0.9)
        else:
            yield x, towards(x.x, direction, 1e-3), rng.uniform(0.1, 0.9)


def _measured(problem: Problem, x: Point, y: Point, t: float, best: Point | None) -> list[Pair]:
    """The pair with its rounding errors added each way: an inequality fails only if it fails on all."""
    u = y.x - x.x
    v = y.grad - x.grad
    if not (isfinite(y.value) and dot(u, u) > 0):
        return []
    between = problem.observe(x.x + t * u).value
    Hu = problem.hessp(x, u)
    rise = y.value - x.value
    B = rise - dot(x.grad, u)
    J = x.value + t * rise - between
    if not isfinite(B + J + dot(v, Hu)):
        return []
    E, rr = (x.value - best.value, norm(x.x - best.x) ** 2) if best else (nan, nan)
    pair = Pair(t, dot(u, u), dot(v, v), dot(u, v), dot(u, Hu), dot(x.grad, x.grad), rise, B, J, E, rr)
    rough = problem.precision ** (2 / 3 if problem.derivatives == "finite differences" else 1)
    of_grad = 100 * rough * (norm(x.grad) + norm(y.grad) + norm(v) * norm(x.x) / norm(u))
    of_value = 10 * (problem.noise(x) + problem.noise(y)) + of_grad * (norm(u) + norm(x.x))
    of_curve = 1e-5 * norm(u) * (norm(Hu) + norm(v)) + of_grad / rough**0.5 * pair.uu / (norm(x.x) or 1.0)
    return [
        replace(
            pair,
            B=B + a * of_value,
            J=J + a * of_value,
            E=E + a * of_value,
            rise=abs(rise) + a * of_value,
            uv=pair.uv + a * of_grad * norm(u),
            uHu=pair.uHu + a * min(of_curve, abs(pair.uHu)),
            vv=max(norm(v) + b * of_grad, 0.0) ** 2,
        )
        for a, b in product((-1, 1), repeat=2)
    ]
