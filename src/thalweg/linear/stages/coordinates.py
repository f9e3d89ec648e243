"""Newton steps under an entrywise penalty, found by coordinate descent on sparse columns, with no Hessian.

It is the method of Yuan, Ho and Lin (2012), and every few sweeps it extrapolates as Bertrand and Massias (2021) do.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from thalweg.core import threads
from thalweg.core.arrays import TINY, Array, dot
from thalweg.core.jit import kernel
from thalweg.data.kernels.access import column, entry, kernel_view, span
from thalweg.linalg.anderson import extrapolation
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.stages.search import Path

SWEPT_ENTRY = 4  # the price of an entry of X in a sweep
SWEEPS = 5  # between extrapolations
MOST_ROUNDS = 30
ENOUGH = 2e-2  # the share of the first sweep's gain at which a step is near enough
# A column whose rows have lost their curvature would run far, so each gets this share of its usual curvature more.
FIRST_DAMPING = 0.1
LEAST_DAMPING = 1e-9
EASING = 0.2  # of the damping, after a whole step. After a shorter one it rises by twice as much as that was cut


class Entries(NamedTuple):
    """The entries of x that may move."""

    rows: np.ndarray
    outputs: np.ndarray
    start: np.ndarray
    slopes: np.ndarray
    l1: np.ndarray
    l2: np.ndarray  # with the damping
    lower: np.ndarray
    upper: np.ndarray
    bends: np.ndarray  # Newton's model has these second derivatives, which the first sweep finds,
    ties: np.ndarray  # and these with the intercept, over the root of its own


class CoordinateSteps:
    """X is a CSR matrix on the host."""

    def __init__(self, model: LinearObjective) -> None:
        design = model.design
        self.model = model
        if "by columns" not in design.known:
            columns = sp.csr_array(design.whole.matrix.X.T, dtype=np.float64)
            ones = sp.csr_array(np.ones((int(design.intercept), design.n)))
            design.known["by columns"] = sp.vstack([columns, ones], format="csr")
        self.columns = design.known["by columns"]
        self.lengths = np.diff(self.columns.indptr)
        self.squares = design.statistic(design.rms) ** 2
        self.damping = FIRST_DAMPING * (not model.quadratic)
        self.price = 0.0  # of the last step

    def forget(self) -> bool:
        """After a failed step. False if the next would be no different."""
        eased = self.damping < 1
        self.damping = 1.0
        return eased

    def learn(self, before: LinearPoint, point: LinearPoint, step: float) -> None:
        self.damping = min(1.0, self.damping * (EASING if step == 1 else 2 / step))

    def path(self, point: LinearPoint, rows: np.ndarray, residual: np.ndarray) -> Path:
        model = self.model
        table = model.table(point.x)
        # With one score the intercept follows every move, as if the columns were centred.
        follows = model.intercept and model.outputs == 1 and point.mass > 0
        moves = (table[rows] != 0) | (residual != 0)
        if follows:
            moves[rows == model.design.d] = False
        places, outputs = moves.nonzero()
        rows = rows[places]
        penalty = model.penalty[rows]
        start = table[rows, outputs]
        self.damping = max(self.damping, LEAST_DAMPING)
        l2 = penalty.l2[:, 0] + self.damping * (point.mass / model.outputs or 1.0) * self.squares[rows] + TINY
        slopes = model.table(point.grad)[rows, outputs]
        l1, lower, upper = (each[:, 0].copy() for each in (penalty.l1, penalty.lower, penalty.upper))
        entries = Entries(rows, outputs.copy(), start, slopes, l1, l2, lower, upper, 0 * start, 0 * start)
        scale = point.mass**-0.5 if follows else 0.0
        quadratic = _Quadratic(kernel_view(self.columns), entries, point, scale)
        state, sweeps = quadratic.minimum()
        end = state[: len(rows)]
        read = sweeps * int(self.lengths[rows].sum())
        self.price = model.costs.iteration + SWEPT_ENTRY * read
        model.ifo_calls += model.n * read // max(1, model.design.entries * model.outputs)

        def along(step: float) -> np.ndarray:
            x = point.x.copy()
            model.table(x)[rows, outputs] = end if step == 1 else np.clip(start + step * (end - start), lower, upper)
            x[-1] -= step * scale * state[-1]
            return x

        return along


class _Quadratic:
    """Newton's model. A state is one vector: the entries; the change of each score, times the diagonal of its row's
    Hessian; the change along each row's `coupling`; and the intercept's slope times `scale`.
    """

    def __init__(self, X: Array, entries: Entries, point: LinearPoint, scale: float) -> None:
        parts = point.curved.each(lambda block: block.curvature.diagonal_less_square())
        diagonal, coupling = (np.hstack(each) for each in zip(*parts, strict=True))
        self.arguments = X, entries, diagonal, coupling, scale
        self.entries = entries
        self.diagonal = diagonal.ravel()
        size = len(entries.start)
        self.ends = size, size + diagonal.size
        self.states = np.zeros((SWEEPS + 1, self.ends[1] + diagonal.shape[1] * bool(len(coupling)) + 1))
        self.states[-1, :size] = entries.start
        self.states[-1, -1] = scale * point.totals.g_b[0]

    def minimum(self) -> tuple[np.ndarray, int]:
        """A state near it, and the number of sweeps."""
        states = self.states
        gains: list[float] = []
        for _ in range(MOST_ROUNDS):
            threads.stop_if_abandoned()
            states[0] = states[-1]
            for k in range(1, SWEEPS + 1):
                states[k] = states[k - 1]
                gains.append(_sweep(*self.arguments, states[k]))
                if gains[-1] <= ENOUGH * gains[0]:
                    return states[k], len(gains)
            changes = np.diff(states[:, : self.ends[0]], axis=0) * np.sqrt(self.entries.bends)
            trial = extrapolation(changes) @ states[1:]
            if self._value(trial) < self._value(states[-1]):
                states[-1] = trial
        return states[-1], len(gains)

    def _value(self, state: np.ndarray) -> float:
        entries = self.entries
        x, weighted, coupled = np.split(state, self.ends)
        if np.any((x < entries.lower) | (x > entries.upper)):
            return np.inf
        move = x - entries.start
        bend = dot(weighted / (self.diagonal + TINY), weighted) - dot(coupled, coupled) + dot(entries.l2 * move, move)
        return dot(entries.slopes, move) + 0.5 * bend + dot(entries.l1, np.abs(x) - np.abs(entries.start))


@kernel("data/kernels/access.py")
def _sweep(X: Array, entries: Entries, diagonal: Array, coupling: Array, scale: float, state: Array) -> float:
    """Minimise along each entry in turn, and return about twice the gain."""
    size = len(entries.start)
    coupled = state[size + diagonal.size : -1]
    gain = 0.0
    for e in range(size):
        j = entries.rows[e]
        k = entries.outputs[e]
        own = diagonal[k]
        weighted = state[size + k * len(own) :]
        if not entries.bends[e]:
            bend = tie = 0.0
            for p in span(X, j):
                i = column(X, p)
                bend += entry(X, j, p) ** 2 * (own[i] - (coupling[k, i] ** 2 if len(coupled) else 0.0))
                tie += entry(X, j, p) * own[i] * scale
            entries.bends[e] = max(bend - tie * tie, 0.0) + entries.l2[e]
            entries.ties[e] = tie
        slope = entries.slopes[e] + entries.l2[e] * (state[e] - entries.start[e]) - entries.ties[e] * state[-1]
        for p in span(X, j):
            slope += entry(X, j, p) * weighted[column(X, p)]
        if len(coupled):
            for p in span(X, j):
                slope -= entry(X, j, p) * coupling[k, column(X, p)] * coupled[column(X, p)]
        pull = entries.bends[e] * state[e] - slope
        shrunk = pull - min(max(pull, -entries.l1[e]), entries.l1[e])
        new = min(max(shrunk / entries.bends[e], entries.lower[e]), entries.upper[e])
        move = new - state[e]
        if move != 0:
            state[e] = new
            state[-1] += move * entries.ties[e]
            gain += entries.bends[e] * move * move
            for p in span(X, j):
                weighted[column(X, p)] += move * entry(X, j, p) * own[column(X, p)]
            if len(coupled):
                for p in span(X, j):
                    coupled[column(X, p)] += move * entry(X, j, p) * coupling[k, column(X, p)]
    return gain
