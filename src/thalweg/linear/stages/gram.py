"""Least squares with few columns, for any number of targets or penalties, solved and proven from one Gram matrix."""

from collections.abc import Iterator

import numpy as np

from thalweg.core.limits import Limits
from thalweg.core.method import State
from thalweg.core.status import Verdict
from thalweg.linalg.quadratic_program import INTERPRETED_UP_TO, Program, by_signs, solve
from thalweg.linear.objective import LinearObjective
from thalweg.linear.proof.bounds import certified
from thalweg.linear.proof.squares import Squares
from thalweg.linear.stages.base import Stage
from thalweg.penalties.base import Penalty


class Gram(Stage):
    name = "gram"

    squares: Squares | None = None

    def opening(self, x: np.ndarray) -> State:
        if self.warm or x[: self.model.design.d].any():
            return super().opening(x)
        self.squares = Squares(self.model)
        return State(x, known=(float(self.squares.value[0]), Verdict()))

    def states(self, start: State) -> Iterator[State]:
        self.model.ifo_calls += self.model.n
        yield from _solved(self.squares or Squares(self.model), self.limits)


def solved(model: LinearObjective, targets: np.ndarray, limits: Limits) -> list[State]:
    """A state for each column of `targets`. None if the matrix is too near singular."""
    return _solved(Squares(model, targets), limits)


def _solved(squares: Squares, limits: Limits) -> list[State]:
    penalty = squares.model.penalty[: squares.design.d]
    if not penalty.smooth:
        W = np.hstack([_path(squares.gram, slope, penalty, limits) for slope in squares.slope.T])
        return _states(squares, W, *squares.judge(W, penalty), limits.tol)
    ridge = squares.ridge(penalty, limits.tol)
    return _states(squares, *ridge, limits.tol) if ridge else []


def solved_path(model: LinearObjective, penalties: Penalty, limits: Limits) -> list[State]:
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


def _path(gram: np.ndarray, slope: np.ndarray, penalties: Penalty, limits: Limits) -> np.ndarray:
    """The minimiser under each column of the penalties' fields."""
    l1 = penalties.l1
    l2 = np.broadcast_to(penalties.l2, l1.shape)
    bounds = penalties.lower[:, 0], penalties.upper[:, 0]
    w = np.clip(0.0, *bounds)
    W: np.ndarray = np.empty(l1.shape)
    bends = np.where(gram.diagonal() > 0, gram.diagonal(), 1.0)
    H = gram.copy()
    np.fill_diagonal(H, bends)
    program = Program(H, slope + H @ w, w, l1[:, 0], bounds) if len(w) > INTERPRETED_UP_TO else None
    # Without a ridge term the solution is linear in the strength, until a sign changes.
    reach = 0 if penalties.bounded else 1 if l2.any() else W.shape[1]
    done = 0
    while done < W.shape[1] and not limits.spent(0):
        if program:
            program.l1[:] = l1[:, done]
            if np.any(l2[:, done] != program.l2):
                program.set_ridge(l2[:, done])
            run = program.solve()[:, None]
        else:
            H.ravel()[:: len(H) + 1] = bends + l2[:, done]
            run = by_signs(H, slope, np.sign(w), l1[:, done : done + reach]) if reach and done else W[:, :0]
            if not run.shape[1]:
                run = solve(H, slope + H @ w, w, l1[:, done], bounds, rough=True)[:, None]
        W[:, done : done + run.shape[1]] = run
        done += run.shape[1]
        w = run[:, -1]
    W[:, done:] = w[:, None]
    return W
