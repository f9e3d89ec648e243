"""The problem on which the theory is exact."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from thalweg.core.arrays import Array, dot, is_array, like, namespace, to_numpy
from thalweg.core.problem import VALUE_ROUNDINGS, Point
from thalweg.functions.derivatives.base import precision_of
from thalweg.functions.general import General
from thalweg.functions.variables import as_start

MAX_EXACT = 2000  # variables; all eigenvalues of this many take about half a second


class Quadratic(General):
    """f(x) = x·Qx / 2 - b·x + c. Q is dense, sparse or a `LinearOperator`; a vector stands for a diagonal.

    Up to 2000 variables L and mu are its extreme eigenvalues. Beyond, they are Gershgorin's bounds.
    """

    quadratic = True

    def __init__(self, Q: Any, b: Array | None = None, c: float = 0.0, x0: Array | None = None) -> None:
        self._operator = isinstance(Q, LinearOperator)
        if not self._operator and not sp.issparse(Q):
            Q = as_start(Q, finite=False)
        if Q.ndim not in (1, 2) or Q.shape[0] != Q.shape[-1]:
            raise ValueError(f"Q must be a square matrix or its diagonal, not of shape {tuple(Q.shape)}.")
        model = Q if is_array(Q) else np.zeros(())
        self.b = like(np.zeros(Q.shape[0]) if b is None else b, model) + 0
        if self.b.shape != (Q.shape[0],):
            raise ValueError(
                f"b must have one entry for each of Q's {Q.shape[0]} rows, not shape {tuple(self.b.shape)}."
            )
        # Only the symmetric part of Q shows in f.
        self.Q = Q if self._operator or Q.ndim == 1 else (Q + Q.T) / 2
        self.c = float(c)
        self.x0 = x0
        self.precision = precision_of(self.b)
        self._known: dict[str, tuple[float, float]] = {}  # shared with the copies that runs make
        with np.errstate(all="ignore"):
            if not np.isfinite(self._evaluate(self.b * 0 + 1).value):
                raise ValueError("Q, b and c must not contain NaN or infinity.")

    @property
    def exact(self) -> bool:
        """Whether L and mu are eigenvalues, and not just bounds on them."""
        return self.Q.ndim == 1 or self.Q.shape[0] <= MAX_EXACT

    @property
    def L(self) -> float | None:
        return max(map(abs, self.spectrum)) or None if self.exact or not self._operator else None

    @property
    def mu(self) -> float | None:
        if not (L := self.L):
            return None
        low = self.spectrum[0]
        rounding = 8 * self.precision * L * (self.Q.ndim - 1) * self.b.shape[0] ** 0.5
        return low if low > rounding else 0.0 if low >= -rounding else None

    @property
    def spectrum(self) -> tuple[float, float]:
        """An interval that holds the eigenvalues of Q."""
        if "spectrum" not in self._known:
            if self.Q.ndim == 1:
                ends = to_numpy(self.Q)
            elif self.exact:
                ends = np.linalg.eigvalsh(self._dense())
            else:
                diagonal = to_numpy(self.Q.diagonal())
                radii = to_numpy(abs(self.Q) @ (self.b * 0 + 1)) - abs(diagonal)
                ends = np.r_[diagonal - radii, diagonal + radii]
            self._known["spectrum"] = float(ends.min()), float(ends.max())
        return self._known["spectrum"]

    @cached_property
    def minimiser(self) -> Array:
        """The solution of Q x = b; the shortest, if there are many."""
        if self.Q.shape[0] > MAX_EXACT or self.mu is None:
            raise ValueError(f"Only a convex Q of up to {MAX_EXACT} variables is solved directly. Use minimize.")
        return like(np.linalg.lstsq(self._dense(), to_numpy(self.b))[0], self.b)

    def _dense(self) -> np.ndarray:
        if self.Q.ndim == 1:
            return np.diag(to_numpy(self.Q))
        return to_numpy(self.Q) if is_array(self.Q) else self.Q @ np.eye(self.Q.shape[0])

    def start(self, x0: Array | None) -> Array:
        x0 = self.x0 if x0 is None else x0
        x = namespace(self.b).zeros_like(self.b) if x0 is None else like(as_start(x0), self.b)
        if x.shape != self.b.shape:
            raise ValueError(f"x0 has shape {tuple(x.shape)}, but the problem has {self.b.shape[0]} variables.")
        return x

    def _evaluate(self, x: Array) -> Point:
        grad = self._times(x) - self.b
        return Point(x, dot(grad - self.b, x) / 2 + self.c, grad)

    def hessp(self, point: Point, v: Array) -> Array:
        return self._times(v)

    def _times(self, v: Array) -> Array:
        return self.Q * v if self.Q.ndim == 1 else self.Q @ v

    def noise(self, point: Point) -> float:
        return VALUE_ROUNDINGS * self.precision * (abs(point.value) + abs(self.c))
