"""What the objective after each epoch says about the step."""

from math import inf, isfinite

from thalweg.core.arrays import Array
from thalweg.core.method import State
from thalweg.core.problem import VALUE_ROUNDINGS
from thalweg.methods.stochastic.runner import EpochRunner

GROWTH = 1.1  # of the step after a good epoch: slow, as a bad one halves it
CEILING = 1.2  # times a step that is known to be stable
LEAST_FACTOR = 1e-30  # a step cut this far moves nothing
BLOW_UP_CUT = 5  # the further cut after an epoch that raised the objective by more than its size
IDLE_EPOCHS = 50  # that together gain no more than rounding end the run
MAX_FAILURES = 4  # in a row, before a runner that has merely drifted is called back


class StepControl:
    """Keeps the best point of a run, and cuts the step whenever an epoch finds no better.

    The objective that it looks at is the one that the loop computes anyway.
    """

    def __init__(self, runner: EpochRunner, x: Array, ceiling: float = CEILING) -> None:
        """The step may grow to `ceiling` times the runner's, or without end if the runner only guesses."""
        self.runner = runner
        self.problem = runner.problem
        self.ceiling = ceiling if runner.local else inf
        self.best = self.problem.observe(x)
        self.first = self.least = self.problem.objective_at(self.best)
        self.wild = False  # whether the runner should go back to the best point
        self.gains: list[float] = []
        # A blow-up says more about the place than about the step, so the second factor recovers quickly.
        self._trust = 1.0
        self._caution = 1.0
        self._failures = 0
        self._stable = 0.0
        self._due = 0

    @property
    def factor(self) -> float:
        return self._trust * self._caution

    def step(self) -> float:
        """The runner's stable step, times the factor. If that is cheap, it is measured again now and then."""
        if not self._stable or (self.runner.local and len(self.gains) >= self._due):
            self._stable = self.runner.calibrate(self.best)
            self._due = 2 * len(self.gains) + 1
        return self.factor * self._stable

    def accepts(self, x: Array, blame_step: bool = True) -> bool:
        """Whether x is the new best point."""
        point = self.problem.observe(x)
        gain = self.least - self.problem.objective_at(point)
        if isfinite(gain) and gain >= -self.problem.noise(self.best):
            self.best = point
            self.least = self.problem.objective_at(point)
            self.wild = False
            self._failures = 0
            self._trust = min(self._trust * GROWTH, self.ceiling)
            self._caution = min(2 * self._caution, 1.0)
            self.gains.append(max(gain, 0.0))
            return True
        self._failures += 1
        self.wild = self._failures % MAX_FAILURES == 0 or not -gain < (self.first - self.least) / 2
        if blame_step:
            self._trust /= 2
            self._caution /= 1 if -gain < abs(self.first) + abs(self.least) else BLOW_UP_CUT
        return False

    @property
    def exhausted(self) -> bool:
        """Whether no step, however short, gains anything any more."""
        rounding = self.problem.noise(self.best) / VALUE_ROUNDINGS
        idle = len(self.gains) >= IDLE_EPOCHS and sum(self.gains[-IDLE_EPOCHS:]) <= IDLE_EPOCHS * rounding
        return self.factor < LEAST_FACTOR or idle

    def _excess(self) -> float:
        """What is left to gain if gains keep falling as they have. It tells the certificate when to look."""
        lag = max(min(4, len(self.gains) // 2), len(self.gains) // 10)  # in a slow run, a few gains are mostly noise
        recent = sum(self.gains[-max(lag, 1) :])
        earlier = sum(self.gains[-2 * lag : -lag or None])
        return recent * (recent / (earlier - recent) if earlier > 1.1 * recent else 10.0)

    def state(self, step: float) -> State:
        """The best point, to be reported."""
        return State(self.best.x, step, point=self.best, estimate=self._excess() if self.gains else None)
