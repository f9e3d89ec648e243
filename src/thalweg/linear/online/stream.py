"""Averaged SGD over a stream of chunks that are each seen once."""

from typing import Any

import numpy as np

from thalweg.data.matrix import Matrix
from thalweg.data.moments import merge_moments
from thalweg.linear.finite_sum import LinearSum
from thalweg.linear.objective import LinearPoint
from thalweg.linear.online.runner import INTERPRETED_STEPS, LinearRunner
from thalweg.linear.online.scaling import ColumnSizes, sizes_of, typical_curvature
from thalweg.methods.stochastic.rule import Descent
from thalweg.methods.stochastic.runner import EpochSettings
from thalweg.methods.stochastic.schedule import Average, Decay

# See `schedule`. A stream may end at any time, so its step falls sooner than an epoch's, and more gently.
PATIENCE = 5
POWER = 0.5
MAX_ATTEMPTS = 20


class AveragedSGD:
    """What is kept between chunks: the iterate, its average, and running statistics of the columns.

    `x` approaches the fit to all rows seen, if they come in a random order. `rows` and `weight` are those of
    an earlier fit whose solution is the start.
    """

    def __init__(self, x: np.ndarray, seed: int | None = 0, rows: int = 0, weight: float = 0.0) -> None:
        self.rows = rows
        self.weight = weight
        self._iterate = x
        self._average = Average(x, 1, weight)
        self._rng = np.random.default_rng(seed)
        self._interpreted = INTERPRETED_STEPS
        self._moments: Any = 0.0, 0.0, 0.0  # the weight behind the running means, and the columns' mean and deviation
        self._presence = np.zeros(1)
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
            self._moments = merge_moments(self._moments, (weight, chunk.design.center, np.sqrt(chunk.design.variance)))
            share = weight / self._moments[0]
            settings = EpochSettings(Descent(), None, None, tuned=True, watched=False)
            runner = LinearRunner(chunk, point.x, settings, self._rng, self._survey(chunk, share))
            runner.interpreted = min(runner.interpreted, self._interpreted)
            schedule = self._schedule(runner, point, weight, share)
            self._iterate, mean = self._pass(runner, point, schedule)
        self._average.add(mean, weight)
        self._average.x = chunk.prox(self._average.x, 0.0)
        self.rows = self.rows + chunk.n
        self.weight = self.weight + weight
        self._interpreted = runner.interpreted

    def _survey(self, chunk: LinearSum, share: float) -> ColumnSizes:
        """The columns of all chunks so far."""
        own = ColumnSizes.of(chunk).presence
        _, mean, deviation = self._moments
        presence = chunk.design.statistic(_dense_presence(chunk)) if own is None else own
        self._presence = self._presence + share * (presence - self._presence)
        shift = np.where(chunk.design.shift != 0, mean, 0.0) if own is not None else mean
        sizes = sizes_of(mean, deviation**2, shift)
        return ColumnSizes(shift, chunk.design.statistic(sizes), None if own is None else self._presence)

    def _schedule(self, runner: LinearRunner, point: LinearPoint, weight: float, share: float) -> Decay:
        """Steps come from running means: one that followed each chunk would give its rows a wrong weight."""
        # The curvature falls as the fit improves, so its mean forgets the start.
        recent = 1 - (1 - share) ** 4
        own = typical_curvature(runner.model, point, runner.model.row_curvatures(point))
        self._curvature += recent * (own - self._curvature)
        stable = runner.calibrate(point, self._curvature)
        self._horizon += recent * (runner.horizon - self._horizon)
        after = PATIENCE * self._horizon
        done = self.rows / runner.batch_size
        importance = weight / runner.n * (self.rows + runner.n) / (self.weight + weight)
        first = importance * Decay(0.6 / self._horizon, after, POWER)(done)
        return Decay(min(first, stable), after + done, POWER)

    def _pass(self, runner: LinearRunner, point: LinearPoint, schedule: Decay) -> tuple[np.ndarray, np.ndarray]:
        """The last iterate and the mean one. If the chunk ends far worse off, the steps are shortened."""
        chunk = runner.model
        limit = 2 * (chunk.objective_at(point)) + chunk.noise(point)
        for attempt in range(MAX_ATTEMPTS):
            sampled: list[np.ndarray] = []
            list(runner.epoch(runner.n, Decay(schedule.initial / 4**attempt, schedule.after, POWER), sampled))
            if max(chunk.value(last := runner.position()), 0.0) <= limit and np.isfinite(sampled[0]).all():
                return last, sampled[0]
            runner.restart(point.x)
        return point.x, point.x


def _dense_presence(chunk: LinearSum) -> np.ndarray:
    """A small chunk of a sparse stream has been made dense, and larger ones need to know what it stored."""
    block = chunk.all_rows
    return block.s @ (block.matrix.X != 0) if type(block.matrix) is Matrix else np.ones(chunk.design.d)
