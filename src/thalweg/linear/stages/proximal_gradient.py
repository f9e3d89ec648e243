"""Nesterov's method, for a penalty that has only its proximal step to offer once no Hessian can be afforded."""

from collections.abc import Iterator

from numpy.random import default_rng

from thalweg.core.method import State
from thalweg.linear.stages.base import Stage
from thalweg.methods.nesterov import Nesterov


class ProximalGradient(Stage):
    name = "proximal-gradient"
    needs_gradient = True

    def states(self, start: State) -> Iterator[State]:
        return Nesterov().states(self.model, start.x, self.rng or default_rng(0))
