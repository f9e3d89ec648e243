"""What the problems that have no certificate of their own share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from math import inf
from typing import Any, Self

import numpy as np

from thalweg.core.arrays import Array
from thalweg.core.problem import Point, Problem, StoppingRule
from thalweg.functions.derivatives import Derivatives, differentiate
from thalweg.functions.stopping.stationarity import Stationarity
from thalweg.functions.variables import as_start


class General(Problem):
    """A problem whose runs end on a test of stationarity."""

    x0: Array | None = None
    _L: float | None = None
    _mu: float | None = None
    _derivatives: Derivatives | None = None
    _grad: Callable[..., Any] | None = None
    _may_trace = True

    def _vouch(self, L: float | None, mu: float | None) -> None:
        """Take the user's word for the bounds on the curvature."""
        check_curvature_bound(L, "L")
        if mu is not None and not 0 <= mu <= (L or np.finfo(float).max):
            raise ValueError(f"mu must be finite and lie between 0 and L, not {mu}.")
        self._L = L
        self._mu = mu

    @property
    def L(self) -> float | None:
        return self._L

    @property
    def mu(self) -> float | None:
        return self._mu

    def start(self, x0: Array | None) -> Array:
        if x0 is None and self.x0 is None:
            raise ValueError("This problem needs a start: pass x0.")
        return as_start(self.x0 if x0 is None else x0)

    def stopping_rule(self, tol: float) -> StoppingRule:
        return Stationarity(self, tol)

    def for_run(self) -> Self:
        run = super().for_run()
        run._derivatives = None  # they adapt to their start, and one run must not depend on another
        return run

    def _differentiate(self, f: Callable[..., Any], x: Array, *data: Any) -> Point:
        """Settle how f is differentiated, and return its value and gradient at x."""
        found = differentiate(f, x, *data, grad=self._grad, box=self.box, trace=self._may_trace)
        self._derivatives = found
        self.derivatives = found.source
        self.precision = found.precision
        return found.first

    def rederive(self) -> None:
        super().rederive()
        self._derivatives = None

    def stop_tracing(self) -> None:
        self._may_trace = False
        self.rederive()

    def resources(self) -> AbstractContextManager[None]:
        return np.errstate(all="ignore")  # overflow shortens the step, or ends the run in a status


def check_curvature_bound(bound: float | None, name: str) -> None:
    if bound is not None and not 0 < bound < inf:
        raise ValueError(f"{name} must be positive and finite, not {bound}.")
