"""What a run returns."""

from dataclasses import dataclass, field

import numpy as np

from thalweg.arrays import Array
from thalweg.status import Status


@dataclass(frozen=True)
class Trace:
    """The course of a run. Entry k belongs to x_k, so entry 0 is the start."""

    fun: np.ndarray
    gap: np.ndarray
    ifo_calls: np.ndarray
    time: np.ndarray

    def __len__(self) -> int:
        return len(self.fun)


@dataclass(frozen=True)
class Result:
    """The end of a run. `gap` is a proven bound on `fun` minus the optimum, or `inf`."""

    x: Array
    fun: float
    status: Status
    message: str
    gap: float
    n_iter: int
    ifo_calls: int
    trace: Trace = field(repr=False)

    @property
    def converged(self) -> bool:
        return self.status.converged
