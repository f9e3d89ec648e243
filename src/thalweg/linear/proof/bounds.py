"""The formulas that every proof shares. The numbers are those of the equations in docs/certificate.md."""

from math import inf
from typing import Any, NamedTuple

from thalweg.core.arrays import EPS
from thalweg.core.status import Status, Verdict
from thalweg.linear.objective import LinearObjective
from thalweg.losses.base import Loss

MAX_CHANGE = 0.5  # of a score, in (4). With no minimiser some score moves by at least 1, so this keeps clear
MAX_ERROR = 0.5  # of a Hessian that a proof may use
LEAST_GAP = 1e-300  # no computed objective is exact, and underflow is silent
STATISTICAL_TOL = 1e-6  # a tighter tolerance asks no more of the standard errors


class Rounding(NamedTuple):
    """What rounding may have done at one point: (8)."""

    score: Any  # to the scores, in root mean square
    gradient: Any  # to the gradient in a column of unit mean square
    objective: Any  # to the objective

    @classmethod
    def at(
        cls, model: LinearObjective, score_size: Any, objective: Any, slope_squares: Any, curvature: Any
    ) -> "Rounding":
        """`curvature` is the largest of any row. Each is a number, or has one for each of several points."""
        design = model.design
        slope = slope_squares**0.5
        score = design.row_rounding * score_size
        summing = (design.column_rounding + model.shape[0] * model.outputs * EPS) * objective
        return cls(score, design.gradient_rounding * slope, summing + (slope + curvature * score) * score + LEAST_GAP)


def step_error(decrement: float, gradient_error: float, hessian_error: float) -> float:
    """(9): how far the computed Newton step may be from the exact one, in the Hessian's norm."""
    return (gradient_error + hessian_error * decrement) / (1 - hessian_error) if hessian_error < MAX_ERROR else inf


def solved_gap(loss: Loss, decrement: Any, change: Any) -> Any:
    """(4): what the solved columns cost, for that Newton decrement and that largest change of a score."""
    return (1 + change if loss.self_concordant else 1.0) * decrement**2 / 2


def gap_after_step(decrement: float, error: float, change: float) -> float:
    """(15): the gap (4) less what the Newton step is sure to gain, for a quadratic or a self-concordant loss."""
    return error * (3 * decrement + 2 * error) + change * (decrement + error) ** 2


def shrunk_gap(gap: Any, share: Any, objective: Any) -> Any:
    """(6): a dual point shrunk towards zero is as good as that mixture of itself and the trivial bound."""
    return (1 - share) * objective + share * gap


def shrunk_penalty_gap(gap: Any, share: Any, penalty: Any) -> Any:
    """(13): the penalty's side alone. At a dual point of zero, its gap is at most the penalty itself."""
    return (1 - share) * penalty + share * gap


def publishable_excess(model: LinearObjective, dispersion: float, tol: float) -> float:
    """(11): the excess at which each unpenalised coefficient is within √tol of its standard error.

    Half of that distance is left for rounding, and for the other ways to estimate a dispersion.
    """
    if not (dispersion and model.penalty.unpenalised.all()):
        return inf
    if model.loss.separable:  # the family may fix it at 1
        dispersion = min(dispersion, 1.0)
    return max(tol, STATISTICAL_TOL) * dispersion / (8 * max(model.n, model.design.total_weight))


def certified(gap: float, objective: float) -> Verdict:
    return Verdict(Status.CERTIFIED, f"Proven within {gap / objective:.1e} of the optimum, relatively.", gap)
