"""The memory of L-BFGS, in the compact form of Byrd, Nocedal and Schnabel."""

from collections.abc import Callable
from math import inf, prod
from operator import matmul
from typing import Any

import numpy as np

from thalweg.core.arrays import Array, dot, is_immutable, namespace, reshaped


class SecantMemory:
    """The latest `size` steps s and changes of gradient y, and the inverse Hessian that they imply.

    With the pairs as the rows of S and Y, and R the triangle of s_i·y_j for i no later than j, each loop
    of the usual two-loop recursion is a product with R⁻¹. A few matrix products then do the work of 4 * size
    vector operations, and R does not depend on the initial matrix, which is therefore free to change.
    """

    def __init__(self, size: int) -> None:
        if size < 1:
            raise ValueError(f"The memory must hold at least one pair, not {size}.")
        self.size = size
        self.scalar = 1.0  # s·y / y·y of the latest pair
        self._pushed = 0

    def __len__(self) -> int:
        return min(self._pushed, self.size)

    def clear(self) -> None:
        self._pushed = 0
        self.scalar = 1.0

    def push(self, s: Array, y: Array) -> bool:
        """Remember a pair in place of the oldest. One without positive curvature is refused."""
        sy = dot(s, y)
        yy = dot(y, y)
        if not (0 < sy < inf and 0 < yy < inf):
            return False
        if not self._pushed:
            self._allocate(s)
        if s.ndim != 1:
            s = reshaped(s, -1)
            y = reshaped(y, -1)
        slot = self._pushed % self.size
        times = self._times
        self._pushed += 1
        self.scalar = sy / yy
        used = min(self._pushed, self.size)
        self._S[slot, :] = s
        self._Y[slot, :] = y
        self._sy[slot] = sy
        # The oldest pair has nothing in its column but the diagonal, so clearing its row forgets it.
        self._inverse[slot, :] = 0.0
        S = self._S[:used, :]
        self._inverse[:used, slot] = times(self._inverse[:used, :used], times(S, y)) * (-1 / sy)
        self._inverse[slot, slot] = 1 / sy
        self._held = S, self._Y[:used, :], self._inverse[:used, :used], self._sy[:used]
        return True

    def apply(self, v: Array, initial: Callable[[Array], Array] | None = None) -> Array:
        """The inverse Hessian times v. `initial` applies the matrix that the pairs update."""
        if not self._pushed:
            return initial(v) if initial else v
        if v.ndim != 1:
            shaped = initial and (lambda q: reshaped(initial(reshaped(q, *v.shape)), -1))
            return reshaped(self.apply(reshaped(v, -1), shaped), *v.shape)
        (S, Y, inverse, sy) = self._held
        times = self._times
        first = times(inverse, times(S, v))
        q = v - times(first, Y)
        r = initial(q) if initial else self.scalar * q
        answer = times(times(sy * first - times(Y, r), inverse), S)
        answer += r
        return answer

    def best_diagonal(self, stride: int = 1) -> Array:
        """Every `stride`-th entry of the diagonal D that comes nearest to s = D y over the pairs held."""
        S, Y, _, sy = self._held
        S = S[:, ::stride]
        Y = Y[:, ::stride]
        return self._xp.sqrt(((1 / sy) @ (S * S)) / ((1 / sy) @ (Y * Y)))

    def _allocate(self, s: Array) -> None:
        self._xp = xp = namespace(s)
        self._times: Any = np.ndarray.dot if xp is np else matmul  # on small arrays, twice as fast as @
        shapes = [(self.size, prod(s.shape))] * 2 + [(self.size, self.size), (self.size,)]
        blanks = (xp.zeros(shape, dtype=s.dtype, device=s.device) for shape in shapes)
        arrays: Any = map(_Rewritable, blanks) if is_immutable(s) else blanks
        self._S, self._Y, self._inverse, self._sy = arrays


class _Rewritable:
    """A JAX array, which cannot be written to, behind the indexing of one that can."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __getitem__(self, index: Any) -> Array:
        return self.array[index]

    def __setitem__(self, index: Any, values: Array) -> None:
        self.array = self.array.at[index].set(values)
