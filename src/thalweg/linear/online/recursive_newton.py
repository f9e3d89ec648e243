"""A stream of rows for a linear model with few coefficients. All past rows are kept as one quadratic.

Each tile of rows is fitted together with that quadratic, by Newton's method, and its expansion at the result is
added in. For the squared loss that is recursive least squares, which is exact in any order and for any weights.
"""

from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from thalweg.data.centring import to_raw
from thalweg.linalg.backtracking import shrinking
from thalweg.losses.base import Loss
from thalweg.penalties.base import Penalty

MOST_COEFFICIENTS = 128  # a row costs their square, which past this is more than a step of SGD
TILE_ENTRIES = 2**16
NEWTON_STEPS = 100
HALVINGS = 100  # the first few rows may ask for a step of any length
NEAR = 0.25  # a change of score over which a row's expansion holds
FAR = 30.0  # a score that only a fit to too few rows gives, and whose exponential would swamp the rest
RIDGE = 1e-11  # of the diagonal: just enough to factor a singular Hessian
DAMPING = 0.01  # in rows. It keeps the first few, which are always separated, from sending x to infinity


class Tile(NamedTuple):
    A: np.ndarray  # shifted, and with the intercept's column
    y: np.ndarray
    weights: np.ndarray
    offset: Any

    def scores(self, u: np.ndarray) -> np.ndarray:
        return self.A @ u + self.offset


class RecursiveNewton:
    """The summed loss of all rows so far is about  g·(v - u) + (v - u)·H(v - u)/2  and a constant, near u.

    u is x for columns less `shift`: the square of a clock column would swamp its variance.
    """

    def __init__(self, shape: tuple[int, ...], shift: np.ndarray, seed: int) -> None:
        self.shift = shift
        self.rows = 0
        self.weight = 0.0
        self._seed = seed
        self._u = np.zeros(shape)
        self._g = np.zeros(prod(shape))
        self._H = np.zeros((prod(shape),) * 2)
        self._squares = np.zeros(shape[0])
        self._total_y = 0.0

    @property
    def x(self) -> np.ndarray:
        return to_raw(self._u.copy(), self.shift)

    def learn(self, X: Any, y: np.ndarray, weights: np.ndarray, offset: Any, loss: Loss, penalty: Penalty) -> None:
        """X is an array or a CSR matrix. `penalty` goes with the mean loss of the whole stream."""
        rows = np.flatnonzero(weights)
        (n, d) = X.shape
        count = -(-len(rows) * self._u.size // TILE_ENTRIES)
        # A chunk may be sorted, which matters while it can still move the fit far.
        if count > 1 and not loss.quadratic and self.rows < 3 * len(rows):
            rows = np.random.default_rng([self._seed, self.rows]).permutation(rows)
        for some in np.array_split(rows, count):
            A = np.empty((len(some), len(self._u)))
            part = X[some]
            np.subtract(part if isinstance(part, np.ndarray) else part.toarray(), self.shift, out=A[:, :d])
            A[:, d:] = 1.0
            with np.errstate(all="ignore"):
                self._absorb(Tile(A, y[some], weights[some], 0.0 if offset is None else offset[some]), loss, penalty)
        self.rows += n - len(rows)

    def _absorb(self, tile: Tile, loss: Loss, penalty: Penalty) -> None:
        self.rows = self.rows + len(tile.y)
        self.weight = self.weight + float(tile.weights.sum())
        damping = self._damping(tile, loss)
        u = self._start(tile, loss, penalty)
        for steps_left in reversed(range(NEWTON_STEPS)):
            slopes, curvature = loss.weigh(tile.weights, *loss(tile.scores(u), tile.y)[1:])
            g = self._g + self._H @ (u - self._u).ravel() + (tile.A.T @ slopes).ravel()
            H = self._H + curvature.dense_gram(tile.A)
            if not (np.isfinite(g).all() and np.isfinite(H.trace())):
                raise FloatingPointError
            move = self._newton_move(H, g, u, damping, penalty)
            if loss.quadratic or np.abs(tile.A @ move).max() <= NEAR:
                break
            move = self._shortened(move, u, tile, loss, penalty)
            if not (steps_left and move.any()):
                break
            u = u + move
        self._H = H
        self._g = g + H @ move.ravel()
        self._u = penalty.prox((u + move).reshape(len(u), -1), 0.0).reshape(u.shape)  # the sum may round past a bound

    def _damping(self, tile: Tile, loss: Loss) -> Any:
        """A share of a typical row's curvature. It slows a step, but is never kept, so it biases nothing."""
        if loss.quadratic:
            return 0.0
        self._squares = self._squares + np.einsum("i,ij,ij->j", tile.weights, tile.A, tile.A)
        self._total_y += float(tile.weights @ tile.y)
        typical = loss.typical_curvature(self._total_y / self.weight)
        return np.repeat(DAMPING * typical * self._squares / self.rows, self._u[0].size)

    def _start(self, tile: Tile, loss: Loss, penalty: Penalty) -> np.ndarray:
        u = self._u
        d = len(self.shift)
        if loss.max_curvature == inf and np.abs(tile.A[:, :d] @ u[:d]).max() > FAR:
            u = np.append(np.zeros(d), u[d:].clip(-FAR, FAR))
        return penalty.prox(u.reshape(len(u), -1), 0.0).reshape(u.shape)

    def _newton_move(self, H: np.ndarray, g: np.ndarray, u: np.ndarray, damping: Any, penalty: Penalty) -> np.ndarray:
        flat = u.ravel()
        outputs = u[0].size
        l2 = self.weight * penalty.l2.repeat(outputs)
        diagonal = H.diagonal() + l2
        # The last term is for dependent columns, and for those that have been constant so far.
        H = H + np.diag(l2 + damping + np.where(diagonal > 0, RIDGE * diagonal, 1.0))
        g = g + l2 * flat
        table = u.reshape(len(u), -1)
        return (penalty.scaled(self.weight, 0.0).newton_point(H, g, table) - table).reshape(u.shape)

    def _shortened(self, move: np.ndarray, u: np.ndarray, tile: Tile, loss: Loss, penalty: Penalty) -> np.ndarray:
        """The move, halved until the objective falls; or no move."""

        def objective(v: np.ndarray) -> float:
            away = (v - self._u).ravel()
            past = away @ (self._g + self._H @ away / 2)
            own = tile.weights @ loss(tile.scores(v), tile.y)[0]
            return past + own + self.weight * penalty.value(v.reshape(len(v), -1))

        before = objective(u)
        trials = (length * move for length in shrinking(count=HALVINGS))
        return next((trial for trial in trials if objective(u + trial) < before), 0 * move)
