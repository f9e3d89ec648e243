"""What the objective after each epoch says about the step."""

from math import inf, isfinite

from thalweg.core.arrays import Array
from thalweg.core.method import State
from thalweg.core.problem import Point
from thalweg.methods.stochastic.walk import Walk

GROWTH, CEILING, LEAST_FACTOR = 1.1, 1.2, 1e-30
MAX_FAILURES = 4  # in a row, before a walk that has merely drifted is called back


class Guard:
    """Keeps the best point of a run, and cuts the step whenever an epoch finds no better.

    The objective that it looks at is the one that the loop computes anyway.
    """

    def __init__(self, walk: Walk, x: Array, ceiling: float = CEILING) -> None:
        """The step may grow to `ceiling` times the walk's, or without end if the walk only guesses."""
        self.walk, self.problem = walk, walk.problem
        self.ceiling = ceiling if walk.local else inf
        self.best = self.problem.observe(x)
        self.first = self.least = self._objective(self.best)
        self.wild = False  # whether the walk should go back to the best point
        self.gains: list[float] = []
        # A blow-up says more about the place than about the step, so the second factor recovers quickly.
        self._trust, self._caution, self._failures = 1.0, 1.0, 0
        self._stable, self._due = 0.0, 0

    @property
    def factor(self) -> float:
        return self._trust * self._caution

    def step(self) -> float:
        """The walk's stable step, times the factor. If that is cheap, it is measured again now and then."""
        if not self._stable or (self.walk.local and len(self.gains) >= self._due):
            self._stable, self._due = self.walk.calibrate(self.best), 2 * len(self.gains) + 1
        return self.factor * self._stable

    def _objective(self, point: Point) -> float:
        return point.value + self.problem.nonsmooth(point.x)

    def accepts(self, x: Array, blame_step: bool = True) -> bool:
        """Whether x is the new best point."""
        point = self.problem.observe(x)
        gain = self.least - self._objective(point)
        if isfinite(gain) and gain >= -self.problem.noise(self.best):
            self.best, self.least, self.wild, self._failures = point, self._objective(point), False, 0
            self._trust, self._caution = min(self._trust * GROWTH, self.ceiling), min(2 * self._caution, 1.0)
            self.gains.append(max(gain, 0.0))
            return True
        self._failures += 1
        self.wild = self._failures % MAX_FAILURES == 0 or not -gain < (self.first - self.least) / 2
        if blame_step:
            self._trust /= 2
            self._caution /= 1 if -gain < abs(self.first) + abs(self.least) else 5
        return False

    @property
    def exhausted(self) -> bool:
        """Whether no step, however short, gains anything any more."""
        idle = len(self.gains) >= 50 and sum(self.gains[-50:]) <= 50 * self.problem.noise(self.best) / 16
        return self.factor < LEAST_FACTOR or idle

    def _excess(self) -> float:
        """What is left to gain if gains keep falling as they have. It tells the certificate when to look."""
        lag = max(min(4, len(self.gains) // 2), len(self.gains) // 10)  # in a slow run, a few gains are mostly noise
        recent, earlier = sum(self.gains[-max(lag, 1) :]), sum(self.gains[-2 * lag : -lag or None])
        return recent * (recent / (earlier - recent) if earlier > 1.1 * recent else 10.0)

    def state(self, step: float) -> State:
        """The best point, to be reported."""
        return State(self.best.x, step, point=self.best, estimate=self._excess() if self.gains else None)
