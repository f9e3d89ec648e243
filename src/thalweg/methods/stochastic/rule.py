"""What an update rule is: an elementwise formula that both the array API and Numba can run. SGD has the plainest."""

from typing import Any, NamedTuple, Protocol, TypeAlias

from thalweg.core.arrays import Array, namespace

StepConstants: TypeAlias = tuple[Any, ...]
# The new x, the new memories m and v, and how far a steady unit of gradient would move x, for a prox.
Update: TypeAlias = tuple[Array, Array, Array, Array]


class Rule(Protocol):
    """A NamedTuple of floats, so that a kernel is compiled for its type and can still be cached."""

    @property
    def memory(self) -> str:
        """Which of "m" and "v" it keeps. Both start at zero, and the other is passed through."""

    def constants(self, step: float, k: float) -> StepConstants:
        """The numbers that all coordinates share in step k = 1, 2, ..."""

    def update(self, c: StepConstants, x: Array, g: Array, m: Array, v: Array, scale: Array) -> Update:
        """One step along gradient g, `scale` times as long. It has no literals, so float32 stays float32."""


def sqrt(x: Array) -> Array:
    return namespace(x).sqrt(x)


class Descent(NamedTuple):
    unused: float = 0.0  # Numba cannot type an empty tuple by its class

    @property
    def memory(self) -> str:
        return ""

    def constants(self, step: float, k: float) -> StepConstants:
        return (step,)

    def update(self, c: StepConstants, x: Array, g: Array, m: Array, v: Array, scale: Array) -> Update:
        step = c[0] * scale
        return x - step * g, m, v, step


class Momentum(NamedTuple):
    """m is the last move. For Nesterov's method, x is `lead` moves ahead, where gradients are taken."""

    momentum: float
    lead: float

    @property
    def memory(self) -> str:
        return "m"

    def constants(self, step: float, k: float) -> StepConstants:
        return step, self.momentum, self.lead, step / (1.0 - self.momentum)

    def update(self, c: StepConstants, x: Array, g: Array, m: Array, v: Array, scale: Array) -> Update:
        step, momentum, lead, reach = c
        move = momentum * m - step * scale * g
        return x + move + lead * (move - m), move, v, reach * scale
