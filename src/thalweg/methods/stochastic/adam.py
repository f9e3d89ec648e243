"""Adam (Kingma and Ba), and with `weight_decay` AdamW (Loshchilov and Hutter)."""

from dataclasses import dataclass
from typing import NamedTuple

from thalweg.core.arrays import Array
from thalweg.methods.parts.settings import check_fraction
from thalweg.methods.stochastic.adagrad import Adaptive
from thalweg.methods.stochastic.rule import Rule, StepConstants, Update, sqrt


class AdamRule(NamedTuple):
    beta1: float
    beta2: float
    eps: float
    weight_decay: float

    @property
    def memory(self) -> str:
        return "mv"

    def constants(self, step: float, k: float) -> StepConstants:
        beta1, beta2, eps, weight_decay = self
        unbias1 = 1.0 / (1.0 - beta1**k)
        unbias2 = 1.0 / (1.0 - beta2**k)
        return step, beta1, 1.0 - beta1, unbias1, beta2, 1.0 - beta2, unbias2, eps, 1.0 - step * weight_decay

    def update(self, c: StepConstants, x: Array, g: Array, m: Array, v: Array, scale: Array) -> Update:
        step, beta1, rest1, unbias1, beta2, rest2, unbias2, eps, shrink = c
        m = beta1 * m + rest1 * g
        v = beta2 * v + rest2 * g * g
        reach = step * scale / (sqrt(unbias2 * v) + eps)
        return shrink * x - reach * (unbias1 * m), m, v, reach


@dataclass(frozen=True)
class Adam(Adaptive):
    """`beta1` and `beta2` are what a step keeps of the running means of the gradient and its square.

    See `Minibatch` for the step and the sampling.
    """

    beta1: float = 0.9
    beta2: float = 0.999

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction(self.beta1, "beta1")
        check_fraction(self.beta2, "beta2")

    @property
    def rule(self) -> Rule:
        return AdamRule(*map(float, (self.beta1, self.beta2, self.eps, self.weight_decay)))

    def default_step(self, stable: float, steps: int) -> float:
        return stable
