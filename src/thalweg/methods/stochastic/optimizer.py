"""An update rule for a loop that someone else owns, such as a network's training."""

import numpy as np

from thalweg.core.arrays import Array, namespace
from thalweg.methods.stochastic.rule import Rule


class Optimizer:
    """The memory of a rule for one array x: `Optimizer(Adam().rule, x)`, then `step(x, grad, length)`.

    With `fused`, x and the gradient are NumPy vectors of one type, and a step is one compiled pass that
    overwrites x and allocates nothing. Without, they are arrays of any library, and x is left alone.
    """

    def __init__(self, rule: Rule, x: Array, fused: bool = False) -> None:
        if fused and not (isinstance(x, np.ndarray) and x.ndim == 1 and x.dtype in (np.float32, np.float64)):
            raise ValueError("A fused step needs x as one flat NumPy array of float32 or float64.")
        self.rule = rule
        self.fused = fused
        self.count = 0
        self.m: Array = namespace(x).zeros_like(x) if "m" in rule.memory else None
        self.v: Array = namespace(x).zeros_like(x) if "v" in rule.memory else None
        self.reach: Array = 0.0  # how far the last step, if not fused, moved x for a unit of steady gradient

    def step(self, x: Array, grad: Array, length: float, scale: Array = 1.0) -> Array:
        """x after one step of that length. Unless fused, `scale` lengthens each coordinate's step."""
        self.count += 1
        c = self.rule.constants(float(length), float(self.count))
        if not self.fused:
            x, self.m, self.v, self.reach = self.rule.update(c, x, grad, self.m, self.v, scale)
            return x
        from thalweg.methods.stochastic.compiled_rules import update_all

        if grad.shape != x.shape or any(each is not None and each.shape != x.shape for each in (self.m, self.v)):
            raise ValueError("x and its gradient must keep the shape that this optimizer was made for.")
        real = x.dtype.type
        negligible = real(1e4 * np.finfo(real).tiny)
        update_all(self.rule, tuple(map(real, c)), x, grad, self.m, self.v, real(scale), negligible)
        return x
