"""A path for the squared loss, where one Gram matrix stands for the data all along it."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from thalweg.core.loop import Limits
from thalweg.linalg import quadratic_program
from thalweg.linear.model import LinearModel
from thalweg.linear.proof.squares import Squares
from thalweg.linear.tuning import MAX_UNKNOWNS, OVERHEAD
from thalweg.penalties.elastic_net import Penalty

GUESSES = 4


def gram_serves(model: LinearModel, stages: int) -> bool:
    d, costs = model.design.d, model.costs
    price = model.n * costs.gram_row(d) + (10 + 0.1 * stages) * d * d  # to form it, and to prove every stage
    affordable = d <= MAX_UNKNOWNS and price <= stages * (costs.iteration + 15 * OVERHEAD)
    return model.loss.quadratic and affordable and bool(model.penalty.l1[:d].all())


def solve_on_gram(model: LinearModel, stages: Penalty, limits: Limits) -> list[tuple[np.ndarray, float, float]]:
    """x, the objective and a proven gap for each column of the penalty `stages`."""
    squares, stages = Squares(model), stages[: model.design.d]
    W = _coefficients(squares.gram, squares.slope[:, 0], stages, limits)
    objectives, gaps = squares.judge(W, stages)
    return list(zip(squares.x(W), objectives.tolist(), gaps.tolist(), strict=True))


def _coefficients(gram: np.ndarray, slope: np.ndarray, stages: Penalty, limits: Limits) -> np.ndarray:
    count, w = stages.l1.shape[1], np.clip(0.0, stages.lower[:, 0], stages.upper[:, 0])
    W, k, reach = np.empty((len(w), count)), 0, 4
    unbounded, has_l2 = np.isinf(stages.lower).all() and np.isinf(stages.upper).all(), stages.l2.any()
    while k < count and not limits.spent(0):
        l1, l2 = stages.l1[:, k : k + (1 if has_l2 else reach)], stages.l2[:, k]
        run = _by_signs(gram, slope, np.sign(w), l1, l2) if unbounded else None
        if run is None:
            run = least_on_gram(gram, slope, w, replace(stages, l1=l1[:, :1], l2=l2[:, None]))[:, None]
        W[:, k : k + run.shape[1]] = run
        k, reach, w = k + run.shape[1], 4 * run.shape[1], run[:, -1]
    W[:, k:] = w[:, None]
    return W


def least_on_gram(gram: np.ndarray, slope: np.ndarray, w: np.ndarray, penalty: Penalty) -> np.ndarray:
    """The minimiser under one penalty, from w. Solves for the columns in use or near it, until no more would join."""
    w, chosen = w.copy(), np.zeros(len(w), dtype=bool)
    while True:
        used = w.nonzero()[0]
        grad = slope + w[used] @ gram.take(used, axis=0) + penalty.l2[:, 0] * w
        if chosen.any() and not np.any(~chosen & (penalty.pull_at_zero(grad[:, None]) > 0)):
            return w
        chosen |= (w != 0) | (penalty.pull_at_zero(1.1 * grad[:, None]) > 0)
        if not chosen.any():
            return w
        index = chosen.nonzero()[0]
        H, own = gram.take(index, axis=0).take(index, axis=1), penalty[index]
        H.flat[:: len(H) + 1] += own.l2[:, 0] + (H.diagonal() <= 0)
        w[index] = quadratic_program.solve(H, grad[index], w[index], own.l1[:, 0], own.lower[:, 0], own.upper[:, 0])


def _by_signs(
    gram: np.ndarray, slope: np.ndarray, signs: np.ndarray, l1: np.ndarray, l2: np.ndarray
) -> np.ndarray | None:
    """The solutions for as many of these L1 strengths as share their signs, or None if a guess is far off.

    Given the signs, the solution is linear in the strength. Where it contradicts them, they are corrected.
    """
    for _ in range(GUESSES):
        used, W = signs.nonzero()[0], np.zeros(l1.shape)
        rows, own = gram.take(used, axis=0), signs[used, None]
        if len(used):
            H = rows.take(used, axis=1)
            H.flat[:: len(used) + 1] += l2[used]
            _, W[used], failed = lapack.dposv(H.T, -slope[used, None] - l1[used] * own, lower=True, overwrite_a=True)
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
