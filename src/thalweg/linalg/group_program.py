"""The minimum of a convex quadratic plus a sum of the Euclidean norms of groups of variables.

Exact steps in one group at a time find which groups are zero (Yang and Hastie, 2024). Newton steps solve for the
others together, however ill-conditioned they are.
"""

import numpy as np

from thalweg.core.arrays import EPS, norm
from thalweg.linalg.backtracking import shrinking
from thalweg.linalg.factor import damped_solve

ROUNDS = 100
ROOT_STEPS = 100  # far more than Newton's method needs for a group's norm
NO_GAIN = 1e-12  # the share of the fall so far at which a round ends the solve


@np.errstate(all="ignore")  # a step that overflows, in a group of very unequal columns, gains nothing and is not taken
def solve(H: np.ndarray, grad: np.ndarray, start: np.ndarray, groups: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """The x that minimises grad·δ + δ·Hδ/2 + Σ strength·|x in a group|₂, for δ = x - start."""
    program = _Program(H, grad, start, groups, strengths)
    fall = 0.0
    for _ in range(ROUNDS):
        gain = program.sweep() + program.newton_step()
        fall += gain
        if not gain > NO_GAIN * fall:
            break
    return program.x


class _Program:
    def __init__(
        self, H: np.ndarray, grad: np.ndarray, start: np.ndarray, groups: np.ndarray, strengths: np.ndarray
    ) -> None:
        self.H = H
        self.grad = grad.copy()
        self.x = start.copy()
        self.strengths = strengths
        self.groups = np.unique(np.where(strengths > 0, groups, -1), return_inverse=True)[1]
        self.members = [np.flatnonzero(self.groups == group) for group in np.unique(self.groups[strengths > 0])]
        self.spectra = [np.linalg.eigh(H[np.ix_(index, index)]) for index in self.members]

    def _norms(self, x: np.ndarray) -> np.ndarray:
        return np.sqrt(np.bincount(self.groups, x * x))[self.groups]

    def _move(self, index: np.ndarray, step: np.ndarray) -> float:
        """Take the step if it lowers the objective. Returns the gain."""
        new = self.x.copy()
        new[index] += step
        change = step @ self.H[index]
        norms = (self._norms(new) + self._norms(self.x))[index] + 1e-300
        norm_slope = self.strengths[index] * (new + self.x)[index] / norms
        gain = -float(step @ (self.grad[index] + 0.5 * change[index] + norm_slope))
        if not gain > 0:
            return 0.0
        self.x = new
        self.grad += change
        return gain

    def sweep(self) -> float:
        gain = 0.0
        for index, (values, vectors) in zip(self.members, self.spectra, strict=True):
            old = self.x[index]
            pull = values * (old @ vectors) - self.grad[index] @ vectors
            new = vectors @ _block_minimum(np.maximum(values, EPS * values[-1]), pull, self.strengths[index[0]])
            if new.any() or old.any():
                gain += self._move(index, new - old)
        return gain

    def newton_step(self) -> float:
        """In the groups that are not zero, where the penalty is smooth, and in the free variables."""
        norms = self._norms(self.x)
        index = np.flatnonzero((norms > 0) | (self.strengths == 0))
        if not len(index):
            return 0.0
        norms = np.where(self.strengths > 0, norms, np.inf)[index]
        bend = self.strengths[index] / norms
        unit = self.x[index] / norms
        together = self.groups[index, None] == self.groups[index]
        H = self.H[np.ix_(index, index)] + np.diag(bend) - together * np.outer(bend * unit, unit)
        step = -damped_solve(H, self.grad[index] + bend * self.x[index])
        gains = (self._move(index, length * step) for length in shrinking())
        return next((gain for gain in gains if gain), 0.0)


def _block_minimum(values: np.ndarray, pull: np.ndarray, strength: float) -> np.ndarray:
    """The v that minimises Σ values·v²/2 - pull·v + strength·|v|.

    Its norm t solves |pull / (values·t + strength)| = 1. One over the left side is concave in t, so Newton's method
    rises to the root from 0.
    """
    length = 0.0
    for _ in range(ROOT_STEPS):
        scale = values * length + strength
        unit = pull / scale
        size = norm(unit)
        if size <= 1 + 4 * EPS:
            break
        length += (size - 1) * size**2 / (unit @ (unit * values / scale))
    return length * unit
