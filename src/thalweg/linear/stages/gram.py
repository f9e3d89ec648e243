"""Least squares with few columns, for any number of targets or penalties, solved and proven from one Gram matrix."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from thalweg.core.limits import Limits
from thalweg.core.method import State
from thalweg.core.status import Verdict
from thalweg.linear.objective import LinearObjective
from thalweg.linear.proof.bounds import certified
from thalweg.linear.proof.squares import Squares
from thalweg.linear.stages.base import Stage
from thalweg.penalties.elastic_net import ElasticNet

NEAR = 1.1  # a column joins the working set early if a gradient this many times its own would move it
GUESSES = 4  # of the signs at a path's next strength
GROWTH = 4  # of the run of strengths that is tried with the same signs
EDGE = 1 + 1e-10  # a gradient this many times the L1 term is still on its edge


class Gram(Stage):
    name = "gram"

    def states(self, start: State) -> Iterator[State]:
        self.model.ifo_calls += self.model.n
        yield from solved(self.model, None, self.limits.tol)


def solved(model: LinearObjective, targets: np.ndarray | None, tol: float) -> list[State]:
    """A state for the model's own target, or for each column of `targets`. None if the matrix is too near singular."""
    squares = Squares(model, targets)
    penalty = model.penalty[: model.design.d]
    if isinstance(penalty, ElasticNet) and not penalty.smooth:
        start = penalty.prox(0 * penalty.l1, 0.0)[:, 0]
        W = np.transpose([_least(squares.gram, slope, start, penalty) for slope in squares.slope.T])
        return _states(squares, W, *squares.judge(W, penalty), tol)
    ridge = squares.ridge(penalty, tol)
    return _states(squares, *ridge, tol) if ridge else []


def solved_path(model: LinearObjective, penalties: ElasticNet, limits: Limits) -> list[State]:
    """A state for each column of the penalties' fields."""
    squares = Squares(model)
    penalties = penalties[: model.design.d]
    W = _path(squares.gram, squares.slope[:, 0], penalties, limits)
    return _states(squares, W, *squares.judge(W, penalties), limits.tol)


def _states(squares: Squares, W: np.ndarray, objectives: np.ndarray, gaps: np.ndarray, tol: float) -> list[State]:
    """Where the proof fails the objective may be far off too, so the loop is left to evaluate it."""
    states = []
    for x, fun, gap in zip(squares.x(W), objectives.tolist(), gaps.tolist(), strict=True):
        verdict = certified(gap, fun) if gap <= tol * fun else Verdict()
        states.append(State(x, known=(fun, verdict)) if verdict.status else State(x, estimate=np.inf))
    return states


def _path(gram: np.ndarray, slope: np.ndarray, penalties: ElasticNet, limits: Limits) -> np.ndarray:
    W: np.ndarray = np.empty(penalties.l1.shape)
    w = penalties.prox(np.zeros(penalties.lower.shape), 0.0)[:, 0]
    unbounded = np.isinf(penalties.lower).all() and np.isinf(penalties.upper).all()
    growth = 0 if penalties.l2.any() else GROWTH
    done = 0
    reach = max(1, growth)
    while done < W.shape[1] and not limits.spent(0):
        l1 = penalties.l1[:, done : done + reach]
        l2 = penalties.l2[:, done]
        run = _by_signs(gram, slope, np.sign(w), l1, l2) if unbounded else None
        if run is None:
            run = _least(gram, slope, w, replace(penalties, l1=l1[:, :1], l2=l2[:, None]))[:, None]
        W[:, done : done + run.shape[1]] = run
        done += run.shape[1]
        reach = max(1, growth * run.shape[1])
        w = run[:, -1]
    W[:, done:] = w[:, None]
    return W


def _least(gram: np.ndarray, slope: np.ndarray, w: np.ndarray, penalty: ElasticNet) -> np.ndarray:
    """The minimiser under one penalty, from w. Solves for the columns in use or near it, until no more would join."""
    w = w[:, None].copy()
    chosen = np.zeros(len(w), dtype=bool)
    while True:
        used = w.nonzero()[0]
        grad = slope[:, None] + gram.take(used, axis=0).T @ w[used] + penalty.l2 * w
        if chosen.any() and not np.any(~chosen & (penalty.violation(grad) > 0)):
            return w[:, 0]
        chosen |= (w[:, 0] != 0) | (penalty.violation(NEAR * grad) > 0)
        if not chosen.any():
            return w[:, 0]
        index = chosen.nonzero()[0]
        H = gram.take(index, axis=0).take(index, axis=1)
        H.flat[:: len(H) + 1] += penalty.l2[index, 0] + (H.diagonal() <= 0)
        w[index] = penalty[index].newton_point(H, grad[index], w[index])


def _by_signs(
    gram: np.ndarray, slope: np.ndarray, signs: np.ndarray, l1: np.ndarray, l2: np.ndarray
) -> np.ndarray | None:
    """The solutions for as many of these L1 strengths as share their signs, or None if a guess is far off.

    Given the signs, the solution is linear in the strength. Where it contradicts them, they are corrected.
    """
    for _ in range(GUESSES):
        used = signs.nonzero()[0]
        rows = gram.take(used, axis=0)
        own = signs[used, None]
        W = np.zeros(l1.shape)
        if len(used):
            H = rows.take(used, axis=1)
            H.flat[:: len(used) + 1] += l2[used]
            _, W[used], failed = lapack.dposv(H.T, -slope[used, None] - l1[used] * own, lower=True, overwrite_a=True)
            if failed:
                return None
        grad = rows.T @ W[used] + slope[:, None]
        wrong = np.abs(grad) > l1 * EDGE
        wrong[used] = W[used] * own <= 0
        faults = wrong.any(axis=0)
        if not faults[0]:
            return W[:, : faults.argmax() or None]
        signs = np.where(wrong[:, 0], np.sign(-grad[:, 0]) * (signs == 0), signs)
    return None
