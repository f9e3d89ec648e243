"""Is a given point optimal?"""

from dataclasses import dataclass
from math import isfinite
from typing import Any

from thalweg.core.arrays import Array, norm
from thalweg.core.display import Tabular, TextTable
from thalweg.core.status import Status
from thalweg.functions.minimize import Objective, minimize, pose
from thalweg.functions.penalised import Penalised


@dataclass(frozen=True, repr=False)
class OptimalityCheck(Tabular):
    """True if the point is a minimiser: a global one if the problem is convex, and otherwise a local one."""

    optimal: bool
    message: str
    residual: float  # |x - prox(x - ∇f(x))|, which is |∇f(x)| with no constraint, and zero at a minimiser
    better: Array | None = None  # a feasible point with a lower objective, if x is not optimal

    def __bool__(self) -> bool:
        return self.optimal

    def tables(self) -> list[TextTable]:
        return [TextTable([("optimal", self.optimal), ("message", self.message), ("residual", self.residual)])]


def check_optimality(
    problem: Objective, x: Any, *, grad: Any = None, bounds: Any = None, domain: Any = None, tol: float = 1e-5
) -> OptimalityCheck:
    """Whether x is within a relative `tol` of a point from which no feasible direction leads downhill.

    A small gradient cannot show that without units, so the minimiser beside x is found and compared with it.
    """
    posed, x, layout = pose(problem, x, grad, bounds, domain)
    run = posed.for_run()
    given = (run.inner if isinstance(run, Penalised) else run).start(x)
    x = run.start(x)
    with run.resources():
        point = run.observe(x)
    residual = norm(x - run.prox(x - point.grad, 1.0))
    if norm(x - given) > tol * norm(x):
        return OptimalityCheck(False, "x lies outside the constraints.", residual)
    result = minimize(posed, x, tol=min(tol / 100, 1e-7))
    fall = float(result.trace.fun[0]) - result.fun
    distance = norm(result.x - x)
    if not isfinite(fall) or (fall <= run.noise(point) and not result.converged):
        return OptimalityCheck(False, result.message, residual)
    proven = result.status in (Status.CERTIFIED, Status.ROUNDING) and fall <= tol * abs(result.fun)
    at_origin = norm(result.x) <= norm(x) / 100 and norm(x) <= tol  # where "relative" has no meaning
    if result.converged and (proven or at_origin or distance <= tol * norm(x) or fall <= run.noise(point)):
        return OptimalityCheck(True, "No feasible direction leads downhill from x, to within tol.", residual)
    message = f"The objective is lower by {fall:.3g} at a distance of {distance:.3g}."
    return OptimalityCheck(False, message, residual, layout.unflatten(result.x) if layout else result.x)
