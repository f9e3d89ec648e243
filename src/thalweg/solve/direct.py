"""Least squares with few columns, for any number of targets, solved and proven from one Gram matrix."""

from collections.abc import Sequence

import numpy as np

from thalweg.linalg import quadratic_program
from thalweg.problems.linear.costs import OVERHEAD
from thalweg.problems.linear.model import LinearModel
from thalweg.problems.linear.squares import Squares
from thalweg.problems.linear.stopping import certified
from thalweg.solve.linear import polish_of
from thalweg.solve.loop import Limits
from thalweg.solve.result import Result, Trace
from thalweg.status import Status


def suits_direct(model: LinearModel, targets: int) -> bool:
    d, penalty = model.design.d, model.penalty
    affordable = model.costs.hessian(d) <= (4 + 4 * targets) * model.costs.iteration + 4 * OVERHEAD
    provable = penalty.smooth or bool(penalty.l1[:d].all())
    return model.loss.quadratic and d < model.n and affordable and provable and model.design.rows.matrix() is not None


def solve_directly(model: LinearModel, targets: np.ndarray | None, limits: Limits) -> Sequence[Result | None]:
    """A result for the model's own target, or for each column of `targets`. None where rounding spoils the proof."""
    squares, penalty = Squares(model, targets), model.penalty[: model.design.d]
    if penalty.smooth:
        W, objectives, gaps = squares.ridge(penalty, polish_of(model) or limits.tol**2)
    else:
        H = squares.gram + np.diag(penalty.l2[:, 0] + (squares.gram.diagonal() <= 0))
        limits_of_w = penalty.l1[:, 0].copy(), penalty.lower[:, 0].copy(), penalty.upper[:, 0].copy()
        start = np.clip(0.0, *limits_of_w[1:])
        W = np.transpose(
            [quadratic_program.solve(H, slope + H @ start, start, *limits_of_w) for slope in squares.slope.T]
        )
        objectives, gaps = squares.judge(W, penalty)
    calls, times = np.array([0, model.n]), np.array([0.0, limits.elapsed()])

    def result(x: np.ndarray, first: float, fun: float, gap: float) -> Result | None:
        if not gap <= limits.tol * fun:
            return None
        trace = Trace(np.array([first, fun]), np.array([np.inf, gap]), calls, times)
        return Result(x, fun, Status.CERTIFIED, certified(gap, fun), gap, 1, model.n, trace)

    return list(map(result, squares.x(W), squares.value.tolist(), objectives.tolist(), gaps.tolist()))
