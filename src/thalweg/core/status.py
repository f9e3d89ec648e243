"""How a run ends."""

from dataclasses import dataclass
from enum import StrEnum
from math import inf


class Status(StrEnum):
    """The named end of a run. The first three count as converged."""

    CERTIFIED = "certified"  # the proven gap is within the tolerance
    ROUNDING = "rounding"  # the proven gap is down to its rounding allowance
    STATIONARY = "stationary"  # of a function, where nothing can be proven
    UNPROVEN = "unproven"  # a linear model's gradient has vanished, but there is no proof
    MAX_ITER = "max_iter"
    MAX_TIME = "max_time"
    CALLBACK = "callback"
    STALLED = "stalled"
    SADDLE = "saddle"
    SEPARATED = "separated"
    UNBOUNDED = "unbounded"
    DIVERGED = "diverged"
    NOT_FINITE = "not_finite"
    WRONG_GRADIENT = "wrong_gradient"
    NOISE_FLOOR = "noise_floor"

    @property
    def converged(self) -> bool:
        return self in (Status.CERTIFIED, Status.ROUNDING, Status.STATIONARY)


@dataclass(frozen=True, slots=True)
class Verdict:
    """What is known of a point: a proven bound on its excess, and a status if the run should end there."""

    status: Status | None = None
    message: str = ""
    gap: float = inf


class Stop(Exception):
    """Raised by a method that knows why it cannot go on. The message names the cause and a remedy."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status
