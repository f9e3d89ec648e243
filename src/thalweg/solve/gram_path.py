"""A path for the squared loss and few columns, where one Gram matrix stands for the data all along it."""

import numpy as np
from scipy.linalg import lapack

from thalweg.linalg import quadratic_program
from thalweg.problems.linear.costs import OVERHEAD
from thalweg.problems.linear.model import LinearModel
from thalweg.problems.linear.squares import Squares
from thalweg.solve.loop import Limits
from thalweg.terms.penalty import Penalty

GUESSES = 4


def gram_serves(model: LinearModel, stages: int) -> bool:
    d = model.design.d
    affordable = model.costs.hessian(d) <= stages * model.costs.iteration + 100 * OVERHEAD
    return model.loss.quadratic and d < model.n and affordable and bool(model.penalty.l1[:d].all())


def solve_on_gram(model: LinearModel, stages: Penalty, limits: Limits) -> list[tuple[np.ndarray, float, float]]:
    """x, the objective and a proven gap for each column of the penalty `stages`."""
    squares, stages = Squares(model), stages[: model.design.d]
    W = _coefficients(squares.gram, squares.slope[:, 0], stages, limits)
    objectives, gaps = squares.judge(W, stages)
    return list(zip(squares.x(W), objectives.tolist(), gaps.tolist(), strict=True))


def _coefficients(gram: np.ndarray, slope: np.ndarray, stages: Penalty, limits: Limits) -> np.ndarray:
    count, lower, upper = stages.l1.shape[1], stages.lower[:, 0].copy(), stages.upper[:, 0].copy()
    w, H = np.clip(0.0, lower, upper), gram + np.diag(1.0 * (gram.diagonal() <= 0))
    W, k, reach = np.empty((len(w), count)), 0, 4
    plain_lasso = not stages.l2.any() and np.isinf(stages.lower).all() and np.isinf(stages.upper).all()
    while k < count:
        run = _by_signs(gram, slope, np.sign(w), stages.l1[:, k : k + reach]) if plain_lasso else None
        if run is None:
            l1, l2 = stages.l1[:, k].copy(), stages.l2[:, k]
            if not limits.spent(0):
                w = quadratic_program.solve(H + np.diag(l2), slope + gram @ w + l2 * w, w, l1, lower, upper)
            run = w[:, None]
        W[:, k : k + run.shape[1]] = run
        k, reach, w = k + run.shape[1], 4 * run.shape[1], run[:, -1].copy()
    return W


def _by_signs(gram: np.ndarray, slope: np.ndarray, signs: np.ndarray, l1: np.ndarray) -> np.ndarray | None:
    """The lasso's solutions for as many of these strengths as share their signs, or None if a guess is far off.

    Given the signs, the solution is linear in the strength. Where it contradicts them, they are corrected.
    """
    for _ in range(GUESSES):
        used, W = signs.nonzero()[0], np.zeros(l1.shape)
        rows, own = gram.take(used, axis=0), signs[used, None]
        if len(used):
            _, W[used], failed = lapack.dposv(
                rows.take(used, axis=1).T, -slope[used, None] - l1[used] * own, lower=True
            )
            if failed:
                return None
        grad = rows.T @ W[used] + slope[:, None]
        wrong = np.abs(grad) > l1 * (1 + 1e-10)
        wrong[used] = W[used] * own <= 0
        faults = wrong.any(axis=0)
        if not faults[0]:
            return W[:, : faults.argmax() or None]
        signs = np.where(wrong[:, 0], np.sign(-grad[:, 0]) * (signs == 0), signs)
    return None
