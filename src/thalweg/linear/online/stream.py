"""Averaged SGD over a stream of chunks that are each seen once."""

import numpy as np

from thalweg.data.matrix import Matrix
from thalweg.linear.finite_sum import LinearSum
from thalweg.linear.objective import LinearPoint
from thalweg.linear.online.scaling import Survey, sizes_of, typical_curvature
from thalweg.linear.online.walk import INTERPRETED_STEPS, LinearWalk
from thalweg.methods.stochastic.rule import Descent
from thalweg.methods.stochastic.schedule import Average, Decay
from thalweg.methods.stochastic.walk import Plan

# See `schedule`. A stream may end at any time, so its step falls sooner than an epoch's, and more gently.
PATIENCE, POWER = 5, 0.5
MAX_ATTEMPTS = 20


class Stream:
    """What is kept between chunks: the iterate, its average, and running statistics of the columns.

    `x` approaches the fit to all rows seen, if they come in a random order. `rows` and `weight` are those of
    an earlier fit whose solution is the start.
    """

    def __init__(self, x: np.ndarray, seed: int | None = 0, rows: int = 0, weight: float = 0.0) -> None:
        self.rows, self.weight, self._iterate, self._average = rows, weight, x, Average(x, 1, weight)
        self._rng, self._interpreted = np.random.default_rng(seed), INTERPRETED_STEPS
        self._surveyed = 0.0  # the weight behind the running means that follow
        self._mean = self._variance = self._presence = np.zeros(1)
        self._curvature = self._horizon = 0.0

    @property
    def x(self) -> np.ndarray:
        return self._average.x

    def learn(self, chunk: LinearSum, weight: float) -> None:
        """One pass over a chunk whose rows have this total weight. Its penalty is the whole stream's."""
        chunk = chunk.for_run()
        with chunk.resources(), np.errstate(all="ignore"):
            point = chunk.observe(chunk.prox(self._iterate, 0.0))
            assert isinstance(point, LinearPoint)
            if not np.isfinite(point.value):
                raise ValueError("The loss overflows on this chunk: its rows are far beyond all earlier ones.")
            self._surveyed += weight
            share = weight / self._surveyed
            plan = Plan(Descent(), None, None, tuned=True, watched=False)
            walk = LinearWalk(chunk, point.x, plan, self._rng, self._survey(chunk, share))
            walk.interpreted = min(walk.interpreted, self._interpreted)
            schedule = self._schedule(walk, point, weight, share)
            self._iterate, mean = self._pass(walk, point, schedule)
        self._average.add(mean, weight)
        self._average.x = chunk.prox(self._average.x, 0.0)
        self.rows, self.weight, self._interpreted = (self.rows + chunk.n, self.weight + weight, walk.interpreted)

    def _survey(self, chunk: LinearSum, share: float) -> Survey:
        """The columns of all chunks so far, merged by Chan's formulas."""
        design, own = chunk.design, Survey.of(chunk).presence
        gap = design.center - self._mean
        self._mean = self._mean + share * gap
        self._variance = (1 - share) * (self._variance + share * gap * gap) + share * design.variance
        presence = design.statistic(_dense_presence(chunk)) if own is None else own
        self._presence = self._presence + share * (presence - self._presence)
        shift = np.where(design.shift != 0, self._mean, 0.0) if own is not None else self._mean
        sizes = sizes_of(self._mean, self._variance, shift)
        return Survey(shift, design.statistic(sizes), None if own is None else self._presence)

    def _schedule(self, walk: LinearWalk, point: LinearPoint, weight: float, share: float) -> Decay:
        """Steps come from running means: one that followed each chunk would give its rows a wrong weight."""
        # The curvature falls as the fit improves, so its mean forgets the start.
        recent = 1 - (1 - share) ** 4
        own = typical_curvature(walk.model, point, walk.model.row_curvatures(point))
        self._curvature += recent * (own - self._curvature)
        stable = walk.calibrate(point, self._curvature)
        self._horizon += recent * (walk.horizon - self._horizon)
        after, done = PATIENCE * self._horizon, self.rows / walk.batch_size
        importance = weight / walk.n * (self.rows + walk.n) / (self.weight + weight)
        first = importance * Decay(0.6 / self._horizon, after, POWER)(done)
        return Decay(min(first, stable), after + done, POWER)

    def _pass(self, walk: LinearWalk, point: LinearPoint, schedule: Decay) -> tuple[np.ndarray, np.ndarray]:
        """The last iterate and the mean one. If the chunk ends far worse off, the steps are shortened."""
        chunk = walk.model
        limit = 2 * (point.value + chunk.nonsmooth(point.x)) + chunk.noise(point)
        for attempt in range(MAX_ATTEMPTS):
            sampled: list[np.ndarray] = []
            list(walk.epoch(walk.n, Decay(schedule.initial / 4**attempt, schedule.after, POWER), sampled))
            if max(chunk.value(last := walk.position()), 0.0) <= limit and np.isfinite(sampled[0]).all():
                return last, sampled[0]
            walk.restart(point.x)
        return point.x, point.x


def _dense_presence(chunk: LinearSum) -> np.ndarray:
    """A small chunk of a sparse stream has been made dense, and larger ones need to know what it stored."""
    block = chunk.all_rows
    return block.s @ (block.matrix.X != 0) if type(block.matrix) is Matrix else np.ones(chunk.design.d)
