"""Stochastic gradient descent (Robbins and Monro): x ← x - step * the mean gradient of a batch."""

from dataclasses import dataclass

from thalweg.methods.parts.settings import check_fraction
from thalweg.methods.stochastic.minibatch import Minibatch
from thalweg.methods.stochastic.rule import Descent, Momentum, Rule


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
        return Momentum(momentum, momentum if self.nesterov else 0.0) if momentum else Descent()

    def default_step(self, stable: float, steps: int) -> float:
        return 0.6 * stable * (1 - (self.momentum or 0.0))
