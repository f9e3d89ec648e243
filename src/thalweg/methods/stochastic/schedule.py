"""Step sizes that change as a run goes on, and the average that goes with them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from thalweg.core.arrays import Array
from thalweg.methods.parts.settings import check_count, check_step

Schedule: TypeAlias = float | Callable[[int], float]

# The default step holds for this many of the runner's horizons, then falls as this power of the step's number.
# With averaging, any power from 1/2 to below 1 has the best rate (Polyak and Juditsky).
PATIENCE = 200
POWER = 0.75


@dataclass(frozen=True)
class Decay:
    """The schedule k ↦ initial / (1 + k / after)^power, where k counts single steps from 0.

    Each size is kept for `hold` steps.
    """

    initial: float
    after: float
    power: float = 1.0
    hold: int = 1

    def __post_init__(self) -> None:
        for name in ("initial", "after", "power"):
            check_step(getattr(self, name), name)
        check_count(self.hold or 0, "hold")

    def __call__(self, k: Any) -> Any:
        return self.initial / (1 + k // self.hold * self.hold / self.after) ** self.power


def lengths(schedule: Schedule, first: int, count: int) -> np.ndarray:
    """The sizes of `count` steps, from step number `first` on."""
    if not callable(schedule):
        return np.full(count, float(schedule))
    if isinstance(schedule, Decay):
        begun = np.arange(first - first % schedule.hold, first + count, schedule.hold)
        held = np.minimum(begun + schedule.hold, first + count) - np.maximum(begun, first)
        return np.repeat(schedule(begun), held)
    steps = np.fromiter(map(schedule, range(first, first + count)), float, count)
    if not (valid := np.isfinite(steps) & (steps >= 0)).all():
        k = int(np.argmin(valid))
        raise ValueError(f"A step must be finite and not negative, but the schedule gave {steps[k]} at {first + k}.")
    return steps


class Average:
    """A running mean that forgets the start: weights grow as a `power` of time (Shamir and Zhang)."""

    def __init__(self, x: Array, power: int, span: float = 0.0) -> None:
        self.x = x
        self.power = power
        self.span = span

    def add(self, x: Array, span: float = 1.0) -> None:
        kept = (self.span / (self.span + span)) ** (self.power + 1)
        self.span = self.span + span
        self.x = kept * self.x + (1 - kept) * x
