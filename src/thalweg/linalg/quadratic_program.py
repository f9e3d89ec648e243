"""The minimum of a convex quadratic plus an L1 term, within bounds."""

from math import inf, sqrt

import numpy as np
import scipy
from scipy.linalg import lapack

from thalweg.core import threads
from thalweg.linalg import active_set
from thalweg.linalg.factor import damped_cholesky

Bounds = tuple[np.ndarray, np.ndarray]  # the lower and the upper

INTERPRETED_UP_TO = 40  # variables: a small fit need not wait for Numba
ROUNDS = 100  # and one more for each variable
NO_GAIN = 1e-24  # the share of the fall so far at which a round ends the solve
NNLS_STEPS = 20  # for each variable


class Program:
    """Minimises grad·δ + δ·Hδ/2 + l1·|x + δ| by moving x, and grad with it. H has a positive diagonal.

    Change `grad` or `l1` in place and solve again: the factor of the variables in use is kept.
    """

    def __init__(
        self,
        H: np.ndarray,
        grad: np.ndarray,
        x: np.ndarray,
        l1: np.ndarray,
        bounds: Bounds | None,
        compiled: bool = False,
    ) -> None:
        """With `compiled`, even a few variables get the kernel."""
        self.H = np.ascontiguousarray(H)
        self.grad, self.x, self.l1, self.lower, self.upper = np.array([grad, x, l1, x, x])
        self.lower[:], self.upper[:] = (-inf, inf) if bounds is None else map(np.ravel, bounds)
        self.improve = active_set.compiled() if compiled or len(x) > INTERPRETED_UP_TO else active_set.improve
        self.U = np.empty(H.shape)
        self.order = np.empty(len(x), dtype=np.intp)
        self.work = np.empty((active_set.WORK_ROWS, len(x)))
        self.bends = self.H.diagonal().copy()
        self.l2: np.ndarray | float = 0.0
        self.size = -1  # of the face, once it is factored

    def _factor(self) -> None:
        x = self.x
        on_face = ((x != 0) | (self.l1 == 0)) & (self.lower < x) & (x < self.upper)
        self.side = np.where(x < 0, -1.0, 1.0) * on_face
        face = on_face.nonzero()[0]
        self.size = size = len(face)
        self.order[:size] = face
        if size:
            self.U[:size, :size] = damped_cholesky(self.H.take(face, axis=0).take(face, axis=1)).T

    def set_ridge(self, l2: np.ndarray) -> None:
        """Make l2·x²/2 a part of the objective, in place of any earlier such term. It changes H in place."""
        self.H.ravel()[:: len(l2) + 1] = self.bends + l2
        self.grad += (l2 - self.l2) * self.x
        self.l2 = l2
        self.size = -1

    def solve(self) -> np.ndarray:
        """Returns a copy of x."""
        if self.size < 0:
            self._factor()
        total = 0.0
        for rounds in range(ROUNDS + len(self.x)):
            threads.stop_if_abandoned()
            self.size, joined, fall = self.improve(
                self.H, self.U, self.order, self.size, self.side, self.grad, self.x, self.l1, self.lower, self.upper,
                self.work,
            )  # fmt: skip
            total += fall
            if not joined or (rounds and not fall > NO_GAIN * total):
                break
        return self.x.copy()


def solve(
    H: np.ndarray,
    grad: np.ndarray,
    start: np.ndarray,
    l1: np.ndarray,
    bounds: Bounds | None = None,
    rough: bool = False,
) -> np.ndarray:
    """The x that minimises grad·(x - start) + (x - start)·H(x - start)/2 + l1·|x|. `rough` may cost some digits."""
    if not len(start):  # SciPy's nnls would abort the process
        return start
    if len(start) <= INTERPRETED_UP_TO and (x := _by_least_distance(H, grad - H.dot(start), l1, bounds)) is not None:
        if rough:
            return x
        grad = grad + H.dot(x - start)
        start = x
    return Program(H, grad, start, l1, bounds).solve()


def _by_least_distance(H: np.ndarray, slope: np.ndarray, l1: np.ndarray, bounds: Bounds | None) -> np.ndarray | None:
    """The minimiser of slope·x + x·Hx/2 + l1·|x| in one call of SciPy, or None if a bound is neither 0 nor infinite.

    With H = LLᵀ, the dual seeks the shortest θ for which |Lθ + slope| ≤ l1. Nonnegative least squares finds that, and
    its unknowns are the positive and negative parts of x (Lawson and Hanson, 1974, chapter 23).
    """
    size = len(slope)
    scale = sqrt(slope.dot(slope / H.diagonal()) / size) or 1.0  # roughly the length of θ
    system = np.empty((size + 1, 2 * size))
    system[:size, :size] = root = damped_cholesky(H).T
    np.negative(root, out=system[:size, size:])
    np.divide(np.concatenate((l1 + slope, l1 - slope)), -scale, out=system[size])
    if bounds is not None:
        limits = np.concatenate(bounds[::-1], axis=None)
        if np.count_nonzero(open_sides := np.isinf(limits)) != np.count_nonzero(limits):
            return None
        system *= open_sides
    last = np.zeros(size + 1)
    last[size] = 1.0
    try:
        parts, distance = scipy.optimize.nnls(system, last, maxiter=NNLS_STEPS * size)
    except (RuntimeError, ValueError):  # out of steps, or an overflow
        return None
    return (parts[:size] - parts[size:]) * (scale / distance**2) if distance else None


def by_signs(H: np.ndarray, slope: np.ndarray, signs: np.ndarray, l1: np.ndarray) -> np.ndarray:
    """With no bounds: the minimisers for as many of the columns of l1, from the first, as have these signs."""
    used = signs.nonzero()[0]
    rows = H.take(used, axis=0)
    own = signs[used, None]
    X = np.zeros(l1.shape)
    if len(used):
        _, X[used], failed = lapack.dposv(rows.take(used, axis=1).T, -slope[used, None] - l1[used] * own, lower=True)
        if failed:
            return X[:, :0]
    wrong = np.abs(rows.T @ X[used] + slope[:, None]) > l1 * (1 + active_set.EDGE)
    wrong[used] = X[used] * own <= 0
    faults = wrong.any(axis=0)
    return X[:, : faults.argmax() if faults.any() else None]
