"""Stochastic gradient descent (Robbins and Monro): x ← x - step * the mean gradient of a batch."""

from dataclasses import dataclass
from typing import NamedTuple

from thalweg.core.arrays import Array
from thalweg.methods.parts.settings import check_fraction
from thalweg.methods.stochastic.minibatch import Minibatch
from thalweg.methods.stochastic.rule import Constants, Rule, Update


class Descent(NamedTuple):
    unused: float = 0.0  # Numba cannot type an empty tuple by its class

    @property
    def memory(self) -> str:
        return ""

    def constants(self, step: float, k: float) -> Constants:
        return (step,)

    def update(self, c: Constants, x: Array, g: Array, m: Array, v: Array, scale: Array) -> Update:
        step = c[0] * scale
        return x - step * g, m, v, step


class Momentum(NamedTuple):
    """m is the last move. For Nesterov's method, x is `lead` moves ahead, where gradients are taken."""

    momentum: float
    lead: float

    @property
    def memory(self) -> str:
        return "m"

    def constants(self, step: float, k: float) -> Constants:
        return step, self.momentum, self.lead, step / (1.0 - self.momentum)

    def update(self, c: Constants, x: Array, g: Array, m: Array, v: Array, scale: Array) -> Update:
        step, momentum, lead, reach = c
        move = momentum * m - step * scale * g
        return x + move + lead * (move - m), move, v, reach * scale


@dataclass(frozen=True)
class SGD(Minibatch):
    """Minibatch SGD, with the heavy ball's `momentum` or Nesterov's. See `Minibatch` for the rest."""

    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction(self.momentum or 0.0, "momentum")
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov=True needs a momentum, such as 0.9.")

    @property
    def rule(self) -> Rule:
        momentum = float(self.momentum or 0.0)
        return Momentum(momentum, momentum * self.nesterov) if momentum else Descent()

    def default_step(self, stable: float, steps: int) -> float:
        return 0.6 * stable * (1 - (self.momentum or 0.0))
