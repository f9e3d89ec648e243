"""Least squares with few columns, for any number of targets, solved and proven from one Gram matrix."""

from functools import partial

import numpy as np

from thalweg.core.loop import MESSAGES, Limits
from thalweg.core.result import Result, Trace
from thalweg.core.status import Status
from thalweg.linear.model import LinearModel
from thalweg.linear.plan import polish_of
from thalweg.linear.proof.squares import Squares
from thalweg.linear.proof.stopping import certified
from thalweg.linear.stages.gram import least_on_gram
from thalweg.linear.tuning import OVERHEAD


def suits_direct(model: LinearModel, targets: int) -> bool:
    d, penalty = model.design.d, model.penalty
    affordable = model.costs.hessian(d) <= (4 + 4 * targets) * model.costs.iteration + 4 * OVERHEAD
    provable = penalty.smooth or bool(penalty.l1[:d].all())
    return model.loss.quadratic and d < model.n and affordable and provable and model.design.rows.matrix() is not None


def solve_directly(model: LinearModel, targets: np.ndarray | None, limits: Limits) -> list[Result]:
    """A result for the model's own target, or for each column of `targets`. It is stalled if the proof fails."""
    squares, penalty = Squares(model, targets), model.penalty[: model.design.d]
    if penalty.smooth:
        W, objectives, gaps = squares.ridge(penalty, polish_of(model) or limits.tol**2, limits.tol)
    else:
        w = np.clip(0.0, penalty.lower[:, 0], penalty.upper[:, 0])
        solve = partial(least_on_gram, squares.gram, w=w, penalty=penalty)
        W = np.transpose([w if limits.spent(0) else solve(slope) for slope in squares.slope.T])
        objectives, gaps = squares.judge(W, penalty)
    calls, times = np.array([model.n]), np.array([limits.elapsed()])
    failure = (Status.MAX_TIME, MESSAGES[Status.MAX_TIME]) if limits.spent(0) else (Status.STALLED, "")

    def result(x: np.ndarray, fun: float, gap: float) -> Result:
        status, message = (Status.CERTIFIED, certified(gap, fun)) if gap <= limits.tol * fun else failure
        return Result(x, fun, status, message, gap, 0, model.n, Trace(np.array([fun]), np.array([gap]), calls, times))

    return list(map(result, squares.x(W), objectives.tolist(), gaps.tolist()))
