"""The schedule for a run whose length is known."""

from dataclasses import dataclass

from thalweg.methods.parts.settings import check_count, check_fraction, check_step


@dataclass(frozen=True)
class OneCycle:
    """A step that climbs to `peak` over the first `warmup` of `steps` single steps, and then falls to zero.

    Both are straight lines. k counts from 0, and after `steps` the step stays zero.
    """

    peak: float
    steps: int
    warmup: float = 0.05

    def __post_init__(self) -> None:
        check_step(self.peak or 0, "peak")
        check_count(self.steps or 0, "steps")
        check_fraction(self.warmup, "warmup")

    def __call__(self, k: int) -> float:
        rising = (k + 1) / (self.warmup * self.steps + 1)
        falling = (self.steps - k) / ((1 - self.warmup) * self.steps)
        return self.peak * max(0.0, min(rising, falling, 1.0))
