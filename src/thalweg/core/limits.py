"""When a run ends."""

from dataclasses import dataclass, field
from math import inf, log
from numbers import Real
from time import perf_counter

from thalweg.core import threads
from thalweg.core.status import Status


@dataclass(frozen=True)
class Limits:
    """When a run ends. The clock starts when this is made."""

    tol: float
    max_iter: int | None = None
    max_time: float | None = None
    began: float = field(default_factory=perf_counter)

    def __post_init__(self) -> None:
        if not self.tol >= 0:
            raise ValueError(f"tol must be zero or positive, not {self.tol}.")
        most = 0 if self.max_iter is None else self.max_iter
        if not (isinstance(most, (int, Real)) and most >= 0 and most % 1 == 0):
            raise ValueError(f"max_iter must be a whole number, zero or more, not {self.max_iter}.")
        if self.max_time is not None and not self.max_time >= 0:
            raise ValueError(f"max_time must be zero or more seconds, not {self.max_time}.")

    def elapsed(self) -> float:
        return perf_counter() - self.began

    def time_left(self) -> float | None:
        return None if self.max_time is None else max(0.0, self.max_time - self.elapsed())

    def spent(self, n_iter: int) -> Status | None:
        threads.stop_if_abandoned()
        if self.max_iter is not None and n_iter >= self.max_iter:
            return Status.MAX_ITER
        if self.max_time is not None and self.elapsed() >= self.max_time:
            return Status.MAX_TIME
        return None

    def share(self, n_iter: int, fun: float, gap: float) -> float:
        """How near the end is: by iterations, by time, or by the digits proven."""
        digits = log(gap / fun) / log(self.tol) if 0 < gap < fun and 0 < self.tol < 1 else 0.0
        return min(1.0, max(digits, n_iter / (self.max_iter or inf), self.elapsed() / (self.max_time or inf)))
