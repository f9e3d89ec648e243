"""The memory of L-BFGS, in the compact form of Byrd, Nocedal and Schnabel."""

from collections.abc import Callable
from math import inf
from typing import Any

from thalweg.arrays import Array, dot, namespace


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
        self._pushed, self.scalar = 0, 1.0

    def push(self, s: Array, y: Array) -> bool:
        """Remember a pair in place of the oldest. One without positive curvature is refused."""
        sy, yy = dot(s, y), dot(y, y)
        if not (0 < sy < inf and 0 < yy < inf):
            return False
        if not self._pushed:
            self._allocate(s)
        s, y = self._flat(s), self._flat(y)
        slot = self._pushed % self.size
        self._pushed += 1
        self.scalar, used = sy / yy, len(self)
        self._S, self._Y = _put(self._S, (slot, ...), s), _put(self._Y, (slot, ...), y)
        self._sy = _put(self._sy, slot, sy)
        # The oldest pair has nothing in its column but the diagonal, so clearing its row forgets it.
        inverse = _put(self._inverse, (slot, ...), 0.0)
        column = inverse[:used, :used] @ (self._S[:used, :] @ y) * (-1 / sy)
        self._inverse = _put(_put(inverse, (slice(used), slot), column), (slot, slot), 1 / sy)
        return True

    def apply(self, v: Array, initial: Callable[[Array], Array] | None = None) -> Array:
        """The inverse Hessian times v. `initial` applies the matrix that the pairs update."""
        if not (used := len(self)):
            return initial(v) if initial else v
        S, Y, inverse = self._S[:used, :], self._Y[:used, :], self._inverse[:used, :used]
        first = inverse @ (S @ self._flat(v))
        q = v - self._shaped(first @ Y)
        r = initial(q) if initial else self.scalar * q
        second = (self._sy[:used] * first - Y @ self._flat(r)) @ inverse
        return r + self._shaped(second @ S)

    def _allocate(self, s: Array) -> None:
        self._xp, self._shape = namespace(s), s.shape
        xp, kind = self._xp, {"dtype": s.dtype, "device": s.device}
        self._S, self._Y = (xp.empty((self.size, self._flat(s).shape[0]), **kind) for _ in range(2))
        self._inverse, self._sy = xp.zeros((self.size, self.size), **kind), xp.zeros(self.size, **kind)

    def _flat(self, v: Array) -> Array:
        return v if v.ndim == 1 else self._xp.reshape(v, (-1,))

    def _shaped(self, v: Array) -> Array:
        return v if len(self._shape) == 1 else self._xp.reshape(v, self._shape)


def _put(array: Array, index: Any, value: Array | float) -> Array:
    if hasattr(array, "at"):  # JAX's arrays cannot be written to
        return array.at[index].set(value)
    array[index] = value
    return array
