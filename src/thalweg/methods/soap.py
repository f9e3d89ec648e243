"""SOAP (Vyas, Morwani and others): Adam, run in the axes of Shampoo's preconditioner.

For a matrix of weights with gradient G, let U and V be the eigenvectors of the running means of GGᵀ and GᵀG.
Adam is given UᵀGV, and its move M is made as UMVᵀ. In those axes the curvature is nearly diagonal, which is
all that Adam can correct for.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from thalweg.core.arrays import Array, namespace, reshaped
from thalweg.core.problem import Problem
from thalweg.core.workspace import FRESH, Reused, Workspace
from thalweg.methods.parts.settings import check_count
from thalweg.methods.stochastic.adam import Adam, AdamRule
from thalweg.methods.stochastic.optimizer import Optimizer
from thalweg.methods.stochastic.rule import Rule
from thalweg.methods.stochastic.runner import EpochRunner, EpochSettings

SPACING = 4  # steps between the gradients that enter the running means
KEPT = 0.9  # the share of itself that a running mean then keeps


class Rotated(Optimizer):
    """Adam for one matrix, held as a vector. A side longer than `max_side` keeps its own axes."""

    def __init__(
        self, rule: AdamRule, x: Array, shape: tuple[int, int], max_side: int, period: int, fused: bool
    ) -> None:
        super().__init__(rule._replace(weight_decay=0.0), x, fused)
        self.shape = shape
        self.period = period
        self.weight_decay = rule.weight_decay
        self.means: dict[int, Array] = {side: 0.0 for side in (0, 1) if 1 < shape[side] <= max_side}
        self.axes: dict[int, Array] = {}
        self.space = Reused() if fused else FRESH

    def step(self, x: Array, grad: Array, length: float, scale: Array = 1.0) -> Array:
        xp = namespace(x)
        k = self.count + 1
        space = self.space
        if k % SPACING == 0 or k < 3 * SPACING:
            self._observe(reshaped(grad, *self.shape))
        if k % self.period == 0 or (k < self.period and k.bit_count() == 1):  # early on, the axes change fast
            self._realign()
        space.rewind()
        move = super().step(space(xp.multiply, x, 0.0), self._turned(grad, space), length, scale)
        moved = space(xp.multiply, x, 1.0 - length * self.weight_decay)
        moved += self._turned(move, space, back=True)
        return moved

    def _observe(self, G: Array) -> None:
        for side, mean in self.means.items():
            self.means[side] = KEPT * mean + (G.T @ G if side else G @ G.T)

    def _realign(self) -> None:
        """Adam's mean gradient turns with the axes. Its squares stay with the eigenvalue of the same rank."""
        xp = namespace(self.m)
        m = self._turned(self.m, FRESH, back=True)
        for side, mean in self.means.items():
            # A run that has diverged is for the caller to notice.
            self.axes[side] = xp.linalg.eigh(xp.where(xp.isfinite(mean), mean, 0.0))[1]
        self.m = self._turned(m, FRESH)
        # The mean may have turned into an axis that has seen no gradient, where its step would be huge.
        self.v = xp.maximum(self.v, self.m * self.m * min(1.0, self.count / self.period))

    def _turned(self, vector: Array, space: Workspace, back: bool = False) -> Array:
        G = reshaped(vector, *self.shape)
        for side, axes in self.axes.items():
            axes = axes.T if back else axes
            G = space.product(G, axes) if side else space.product(axes.T, G)
        return reshaped(G, -1)


class Layerwise(Optimizer):
    """An optimizer for each of the matrices that x is made of. `paces` multiply their steps."""

    def __init__(
        self,
        rule: Rule,
        x: Array,
        shapes: Sequence[tuple[int, int]],
        soap: "SOAP | None",
        fused: bool = False,
        paces: Sequence[float] | None = None,
    ) -> None:
        self.rule = rule
        self.fused = fused
        self.count = 0
        self.reach = 0.0
        self.paces = paces or [1.0] * len(shapes)
        ends = np.cumsum([prod(shape) for shape in shapes]).tolist()
        self.runs = [slice(end - prod(shape), end) for end, shape in zip(ends, shapes, strict=True)]
        vector = reshaped(x, -1)
        self.parts = [
            Rotated(rule, vector[run], shape, soap.max_side, soap.period, fused)
            if soap and isinstance(rule, AdamRule) and any(1 < side <= soap.max_side for side in shape)
            else Optimizer(rule, vector[run], fused)
            for run, shape in zip(self.runs, shapes, strict=True)
        ]

    def step(self, x: Array, grad: Array, length: float, scale: Array = 1.0) -> Array:
        self.count += 1
        vector = reshaped(x, -1)
        grad = reshaped(grad, -1)
        moved = [
            part.step(vector[run], grad[run], length, scale * pace)
            for part, run, pace in zip(self.parts, self.runs, self.paces, strict=True)
        ]
        if not self.fused:
            return reshaped(namespace(x).concat(moved), *x.shape)
        for run, new in zip(self.runs, moved, strict=True):
            x[run] = new  # NumPy skips this where the step was made in place
        return x


class RotatedRunner(EpochRunner):
    def __init__(self, soap: "SOAP", *arguments: Any) -> None:
        self.soap = soap
        super().__init__(*arguments)

    def restart(self, x: Array) -> None:
        super().restart(x)
        whole = (x.shape[0], prod(x.shape[1:])) if x.ndim else (1, 1)
        shapes = self.terms and self.terms.matrix_shapes()
        self.optimizer = Layerwise(self.settings.rule, x, shapes or [whole], self.soap)


@dataclass(frozen=True)
class SOAP(Adam):
    """Adam in each layer's own axes, which are found again every `period` steps.

    On a problem that is not a `Network`, x counts as one matrix, or one column. A side of length k costs
    k² in memory and k in time for each weight, so one longer than `max_side` is left unrotated.
    """

    beta2: float = 0.99
    max_side: int = 512
    period: int = 50

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count(self.max_side or 0, "max_side")
        check_count(self.period or 0, "period")

    def _begin(self, problem: Problem, x: Array, settings: EpochSettings, rng: Generator) -> EpochRunner:
        if not problem.smooth:
            raise ValueError("SOAP handles neither constraints nor an L1 term. Use method='adam' or 'sgd'.")
        return RotatedRunner(self, problem, x, settings, rng)
