"""RMSProp (Tieleman and Hinton): AdaGrad with a running mean of the squared gradients for their sum."""

from dataclasses import dataclass

from thalweg.methods.parts.settings import check_fraction
from thalweg.methods.stochastic.adagrad import Adaptive, Normalised
from thalweg.methods.stochastic.rule import Rule


@dataclass(frozen=True)
class RMSProp(Adaptive):
    """`decay` is the share of the running mean that a step keeps. See `Minibatch` for the rest."""

    decay: float = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction(self.decay, "decay")

    @property
    def rule(self) -> Rule:
        return Normalised(float(self.decay), 1.0 - self.decay, float(self.eps), float(self.weight_decay))

    def default_step(self, stable: float, steps: int) -> float:
        return stable / 2
