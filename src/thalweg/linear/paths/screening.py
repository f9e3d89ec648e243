"""A path in runs of strengths. Each run is tracked on the columns that are likely to be in use, and proven on all.

One matrix product checks every other column at every strength of the run. If one should have joined, the run ends.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from thalweg.core.limits import Limits
from thalweg.data.centring import centred_gradient
from thalweg.linear.narrowed import narrowed
from thalweg.linear.objective import LinearObjective
from thalweg.linear.paths.tracker import Solution, Tracker
from thalweg.linear.proof.lean import LeanProof, Sums

RUN = 12  # strengths: as many as the kernels multiply at once
LONG_RUNS_UP_TO = 1_000_000  # entries of X, below which a run's fixed price matters more than a wasted product
ALL_UP_TO = 300  # columns, of which a copy would save little
MOST_COLUMNS = 3000  # in a run. Beyond, the Hessian costs more than the passes that it saves
NEAR = 1.1  # a column is taken if this many times its expected gradient would move it by the run's end
LEAST_ROOM = 200  # for such columns, or as many as are in use
AHEAD = 0.7  # the next run's change of a gradient, as a share of the last one's


class Fit(NamedTuple):
    x: np.ndarray
    objective: float
    gap: float
    converged: bool
    n_iter: int


def tracked(model: LinearObjective, x: np.ndarray, l1s: np.ndarray, l2s: np.ndarray, limits: Limits) -> Iterator[Fit]:
    """The fits from x on, for as many of the strengths as can be tracked. Those not proven are still good starts."""
    design = model.design
    d = design.d
    columns = np.arange(d)
    kept = columns[:0]
    pull = None
    tracker = None
    length = RUN if design.entries > LONG_RUNS_UP_TO else 2 * RUN
    while len(l1s):
        run = l1s[:length], l2s[:length]
        if tracker is None or len(columns) < d:
            if d > ALL_UP_TO:
                pull = _first_pull(model, x) if pull is None else pull
                columns = _likely(model, x, pull, run[0][-1], kept)
            if len(columns) > MOST_COLUMNS:
                return
            part, index = narrowed(model, columns) if len(columns) < d else (model, design.index(None))
            tracker = Tracker(part, x[index], l1s[0], l2s[0], limits, whole=len(columns) == d)
        if not (solutions := tracker.run(*run)):
            return
        checked = _Checked(model, tracker.model, columns, solutions, *(each[: len(solutions)] for each in run))
        fits = checked.fits(limits.tol)
        yield from fits[: checked.right]
        if len(solutions) < len(run[0]) and checked.right == len(solutions):
            return
        x = fits[min(checked.right, len(fits) - 1)].x
        pull = checked.pull() if len(columns) < d else None
        kept = np.union1d(columns, checked.missed[:LEAST_ROOM]) if checked.right < len(fits) else columns[:0]
        l1s = l1s[checked.right :]
        l2s = l2s[checked.right :]


def _first_pull(model: LinearObjective, x: np.ndarray) -> np.ndarray:
    totals = model.evaluate(x).totals
    return centred_gradient(np.append(totals.g_w, totals.g_b), model.design.center)[:-1]


def _likely(model: LinearObjective, x: np.ndarray, pull: np.ndarray, l1: float, kept: np.ndarray) -> np.ndarray:
    """The columns in use, those `kept`, and those that the expected gradient `pull` would move. Or else all."""
    d = model.design.d
    factors = model.penalty.l1[:d, 0]
    chosen = (x[:d] != 0) | (factors == 0)
    room = max(LEAST_ROOM, int(np.count_nonzero(chosen)))
    chosen[kept] = True
    near = np.flatnonzero(NEAR * np.abs(pull) > l1 * factors)
    near = near[~chosen[near]]
    near = near[model.penalty[near].violation(pull[near, None] * (NEAR / l1)) > 0]
    if len(near) > room:
        near = near[np.argpartition(-np.abs(pull[near]) / factors[near], room)[:room]]
    chosen[near] = True
    chosen[np.argmax(np.abs(pull))] = True  # so that there is at least one
    return np.flatnonzero(chosen) if np.count_nonzero(chosen) <= d / 2 else np.arange(d)


class _Checked:
    """The solutions of one run, beside all the columns. The first `right` left out no column that would move."""

    def __init__(
        self, model: LinearObjective, part: LinearObjective, columns: np.ndarray, solutions: list[Solution],
        l1s: np.ndarray, l2s: np.ndarray,
    ) -> None:  # fmt: skip
        design = model.design
        self.model = model
        self.solutions = solutions
        self.index = design.index(columns)
        self.sums = Sums(*np.array([each.sums for each in solutions]).T)
        x = np.array([each.x for each in solutions]).T
        proof = LeanProof(model, part, self.sums, x)
        w = x[: len(columns)]
        g_w = np.array([each.g_w for each in solutions]).T
        self.right = len(solutions)
        self.missed = columns[:0]
        if len(columns) < design.d:
            slopes = np.array([np.concatenate(each.slopes) / l1 for each, l1 in zip(solutions, l1s, strict=True)])
            self.pulls = design.multiply_transposed(slopes.T)  # the gradients over the strengths
            self.l1s = l1s
            doubtful = self._doubtful(proof, columns)
            columns = np.concatenate((columns, doubtful))
            w = np.vstack([w, np.zeros((len(doubtful), len(l1s)))])
            g_w = np.vstack([g_w, self.pulls[doubtful] * l1s])
        self.objectives, self.gaps = proof.gaps(columns, w, g_w, model.penalty[columns].scaled(l1s, l2s))

    def _doubtful(self, proof: LeanProof, columns: np.ndarray) -> np.ndarray:
        """The other columns that may be beyond their L1 term's reach somewhere. It notes those that surely are."""
        model = self.model
        design = model.design
        slack = proof.errors(slice(None), worst=True) + np.abs(design.center) * np.abs(self.sums.g_b).max()
        reach = model.penalty.l1[: design.d, 0] - slack / self.l1s.min()
        reach[columns] = np.inf
        doubtful = np.unique(np.flatnonzero(np.abs(self.pulls) >= reach[:, None]) // len(self.l1s))
        penalty = model.penalty[doubtful]
        for k in range(len(self.l1s) if len(doubtful) else 0):
            violation = penalty.violation(self._centred(k, doubtful)[:, None])
            if violation.max() > 0:
                self.right = k
                self.missed = doubtful[np.argsort(-violation)[: np.count_nonzero(violation > 0)]]
                break
        return doubtful

    def _centred(self, k: int, columns: np.ndarray | slice) -> np.ndarray:
        grad = np.append(self.pulls[columns, k], self.sums.g_b[k] / self.l1s[k])
        return centred_gradient(grad, self.model.design.center[columns])[:-1]

    def pull(self) -> np.ndarray:
        """The gradient that is expected at the end of the next run."""
        first, last = (self._centred(k, slice(None)) * self.l1s[k] for k in (0, -1))
        return last + (last - first) * (AHEAD * self.right / len(self.l1s))

    def fits(self, tol: float) -> list[Fit]:
        x = np.zeros((len(self.solutions), self.model.shape[0]))
        x[:, self.index] = [each.x for each in self.solutions]
        rows = zip(x, self.objectives.tolist(), self.gaps.tolist(), self.solutions, strict=True)
        return [Fit(own, fun, gap, gap <= tol * fun, solution.n_iter) for own, fun, gap, solution in rows]
