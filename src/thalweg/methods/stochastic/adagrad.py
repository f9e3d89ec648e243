"""AdaGrad (Duchi, Hazan and Singer): each coordinate's step falls with the sum of its squared gradients."""

from dataclasses import dataclass, field
from math import inf
from typing import ClassVar, NamedTuple

from thalweg.core.arrays import Array
from thalweg.methods.parts.settings import check_step
from thalweg.methods.stochastic.minibatch import Minibatch
from thalweg.methods.stochastic.rule import Rule, StepConstants, Update, sqrt


class Normalised(NamedTuple):
    """v ← keep v + add g², then x ← x - step g / (√v + eps)."""

    keep: float
    add: float
    eps: float
    weight_decay: float

    @property
    def memory(self) -> str:
        return "v"

    def constants(self, step: float, k: float) -> StepConstants:
        return step, self.keep, self.add, self.eps, 1.0 - step * self.weight_decay

    def update(self, c: StepConstants, x: Array, g: Array, m: Array, v: Array, scale: Array) -> Update:
        step, keep, add, eps, shrink = c
        v = keep * v + add * g * g
        reach = step * scale / (sqrt(v) + eps)
        return shrink * x - reach * g, m, v, reach


@dataclass(frozen=True)
class Adaptive(Minibatch):
    """A method that divides by the gradient's size. `weight_decay` shrinks x apart from the gradient."""

    eps: float = field(default=1e-8, kw_only=True)
    weight_decay: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_step(self.eps, "eps")
        if not 0 <= self.weight_decay < inf:
            raise ValueError(f"weight_decay must be finite, and zero or more, not {self.weight_decay!r}.")

    @property
    def decays_weights(self) -> bool:
        return self.weight_decay > 0


@dataclass(frozen=True)
class AdaGrad(Adaptive):
    """AdaGrad. See `Minibatch` for the step and the sampling."""

    has_floor: ClassVar[bool] = False

    @property
    def rule(self) -> Rule:
        return Normalised(1.0, 1.0, float(self.eps), float(self.weight_decay))

    def default_step(self, stable: float, steps: int) -> float:
        return stable * steps**0.5 / 2
