"""What a run returns."""

from dataclasses import dataclass, field
from math import isfinite

import numpy as np

from thalweg.core.arrays import Array
from thalweg.core.display import Tabular, TextTable
from thalweg.core.status import Status, Verdict


@dataclass(frozen=True)
class Trace:
    """The course of a run. Entry k belongs to x_k, so entry 0 is the start."""

    fun: np.ndarray
    gap: np.ndarray
    ifo_calls: np.ndarray
    time: np.ndarray

    def __len__(self) -> int:
        return len(self.fun)


@dataclass(frozen=True, repr=False)
class Result(Tabular):
    """The end of a run. `gap` is a proven bound on `fun` minus the optimum, or `inf`."""

    x: Array
    fun: float
    status: Status
    message: str
    gap: float
    n_iter: int
    ifo_calls: int
    trace: Trace = field(repr=False)
    derivatives: str = "exact"  # or "given", "autograd", "torch", "jax", "finite differences"
    plan: tuple[str, ...] = ()  # the names of the stages that ran

    @classmethod
    def of(
        cls, x: Array, verdict: Verdict, trace: Trace, ifo_calls: int, plan: tuple[str, ...], derivatives: str = "exact"
    ) -> "Result":
        assert verdict.status is not None
        fun = float(trace.fun[-1])
        return cls(
            x,
            fun,
            verdict.status,
            verdict.message,
            verdict.gap,
            len(trace.fun) - 1,
            ifo_calls,
            trace,
            derivatives,
            plan,
        )

    @property
    def converged(self) -> bool:
        return self.status.converged

    def tables(self) -> list[TextTable]:
        rows = [
            ("status", f"{self.status} ({'converged' if self.converged else 'not converged'})"),
            ("message", self.message),
            ("fun", f"{self.fun:.12g}"),
            ("x", _abridged(self.x)),
            ("gap", self.gap if isfinite(self.gap) else "not proven"),
            ("n_iter", self.n_iter),
            ("ifo_calls", self.ifo_calls),
            ("derivatives", self.derivatives),
            ("plan", ", ".join(self.plan)),
        ]
        return [TextTable(rows)]


def _abridged(x: Array) -> str:
    with np.printoptions(threshold=12, edgeitems=3, linewidth=90):
        return str(x)
