"""The single steps of one run on any finite sum, with array-API operations alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, inf, isfinite, prod, sqrt

import numpy as np
from numpy.random import Generator

from thalweg.core.arrays import Array, dot, like, namespace, norm
from thalweg.core.method import State
from thalweg.core.problem import Point, Problem
from thalweg.methods.stochastic import sampling
from thalweg.methods.stochastic.optimizer import Optimizer
from thalweg.methods.stochastic.rule import Momentum, Rule
from thalweg.methods.stochastic.schedule import Schedule, lengths

MAX_TABLE = 2**28  # numbers in a table of every row's gradient
PROBED_BATCHES = 8
POWER_STEPS = 4


class SingleStep(State):
    """A state within an epoch."""


@dataclass(frozen=True)
class EpochSettings:
    """What a method asks of its runner."""

    rule: Rule
    batch_size: int | None  # None leaves it to the runner
    sampling: str | None  # likewise
    tuned: bool  # no step was given, so the runner is free to scale columns and to favour rows
    watched: bool  # each single step is to be yielded
    reduced: bool = False  # its gradients have their variance reduced
    summed: bool = False  # the points at which steps begin are to be added up


class EpochRunner:
    """An iterate, its rule's memory, and what reduces the variance of its gradients."""

    chances: np.ndarray | None = None  # of drawing each row, if they differ
    run: int | None = None  # rows that a file gives up in one read
    scale: Array = 1.0  # of each coordinate's step
    piece = 2**16  # steps between returns to Python
    checkpoints = 32  # of an epoch, at which the iterate can be sampled at no great cost
    horizon = inf  # steps in which a typical direction's error falls by a factor of e, if that is known
    local = False  # whether `calibrate` is cheap enough to repeat in every epoch

    def __init__(self, problem: Problem, x: Array, settings: EpochSettings, rng: Generator) -> None:
        self.problem = problem
        self.terms = problem.as_finite_sum()
        self.settings = settings
        self.rng = rng
        self.n = problem.n
        self.steps = 0
        self.batch_size = min(settings.batch_size or self._usual_batch(), self.n)
        self.epoch_steps = ceil(self.n / self.batch_size)
        self.independent = settings.sampling == "independent" or not (settings.sampling or settings.tuned or self.run)
        if self.terms and settings.tuned and self.batch_size < self.n:
            self.terms, self.chances = self.terms.favoured()
        self.snapshot: Array = None
        self.table: Array = None
        self.mean: Array = None
        self.restart(x)

    @property
    def takes_scaled_steps(self) -> bool:
        """Whether the proximal step is right when each coordinate has a step of its own."""
        return self.problem.smooth or self.problem.box is not None

    def _usual_batch(self) -> int:
        return max(1, min(32, self.n // 16), self.n // 1024)

    def _inward(self, x: Array) -> Array:
        """x in the coordinates in which steps are taken."""
        return x

    def _outward(self, x: Array) -> Array:
        return x

    def restart(self, x: Array) -> None:
        """Go on from x, with no memory."""
        self.x = self._inward(x)
        self.optimizer = Optimizer(self.settings.rule, self.x)
        self.total: Array = namespace(self.x).zeros_like(self.x) if self.settings.summed else None

    def position(self) -> Array:
        lead = self.settings.rule.lead if isinstance(self.settings.rule, Momentum) and self.problem.smooth else 0.0
        return self._outward(self.x - lead * self.optimizer.m if lead else self.x)

    def mean_position(self) -> Array:
        """The mean of the points at which steps began, since the last restart."""
        return self.problem.prox(self._outward(self.total / self.optimizer.count), 0.0)

    def anchor(self, point: Point) -> None:
        """Start from this snapshot, and measure each batch's gradient against its gradient there."""
        self.restart(point.x)
        self.snapshot = point.x
        self.mean = point.grad

    def tabulate(self, point: Point) -> None:
        """Measure each row's gradient against its last one, starting from this point with those there."""
        if self.n * prod(self.x.shape) > MAX_TABLE:
            raise ValueError(
                f"SAGA keeps a gradient for each row, and {self.n} of them would not fit in memory. "
                "Use method='svrg', which keeps one."
            )
        self.restart(point.x)
        rows = self._index(np.arange(self.n)[:, None])
        self.table = [self._gradient(self.x, rows[i, :]) for i in range(self.n)]
        self.mean = sum(self._share(i) * entry for i, entry in enumerate(self.table))

    def _share(self, i: int) -> float:
        return 1 / self.n if self.chances is None else float(self.chances[i])

    def epoch(self, count: int, schedule: Schedule, sampled: list[Array] | None = None) -> Iterator[State]:
        """Step through `count` rows. `sampled` gets the mean of the iterate at evenly spaced steps."""
        size = self.batch_size
        steps = ceil(count / self.batch_size)
        spacing = ceil(steps / self.checkpoints) if sampled is not None else steps
        total = 0.0
        samples = 0
        done = 0
        for rows in sampling.pieces(self._draw(count), size, min(self.piece, spacing)):
            # A short last batch takes a short step, so that every row counts alike.
            sizes = lengths(schedule, self.steps, len(rows)) * (rows.shape[1] / size)
            yield from self.stretch(rows, sizes)
            done = done + len(rows)
            self.steps = self.steps + len(rows)
            if sampled is not None and (done >= spacing * (samples + 1) or done == steps):
                total = total + self.x
                samples = samples + 1
        if sampled is not None:
            sampled.append(self.problem.prox(self._outward(total / samples), 0.0))

    def stretch(self, rows: np.ndarray, sizes: np.ndarray) -> Iterator[State]:
        """`advance`, a step at a time if the runner is watched."""
        if not self.settings.watched:
            return self.advance(rows, sizes)
        for t, size in enumerate(sizes.tolist()):
            self.advance(rows[t : t + 1], sizes[t : t + 1])
            yield SingleStep(self.position(), size)

    def _draw(self, count: int) -> np.ndarray:
        size = self.batch_size
        steps = ceil(count / self.batch_size)
        if not self.independent:
            return sampling.shuffled(self.rng, sampling.apportioned(self.rng, self.n, count, self.chances), self.run)
        if self.chances is None:
            return sampling.subsets(self.rng, self.n, size, steps).ravel()
        return self.rng.choice(self.n, steps * size, p=self.chances)

    def advance(self, rows: np.ndarray, sizes: np.ndarray) -> None:
        """One step for each batch in `rows`."""
        batches = self._index(rows)
        for t, size in enumerate(sizes.tolist()):
            if self.total is not None:
                self.total = self.total + self.x
            moved = self.optimizer.step(self.x, self.estimate(batches[t, :]), size, self.scale)
            self.x = moved if self.problem.smooth else self._prox(moved)

    def _prox(self, x: Array) -> Array:
        reach = self.optimizer.reach
        return self.problem.prox(x, reach if isinstance(reach, float) else 0.0)

    def estimate(self, rows: Array) -> Array:
        """An unbiased estimate of the gradient."""
        gradient = self._gradient(self.x, rows)
        if self.snapshot is not None:
            return gradient - self._gradient(self.snapshot, rows) + self.mean
        if self.table is None:
            return gradient
        i = int(rows[0])
        change = gradient - self.table[i]
        mean = self.mean
        self.table[i] = gradient
        self.mean = mean + self._share(i) * change
        return change + mean

    def _gradient(self, x: Array, rows: Array) -> Array:
        if self.terms is None or rows.shape[0] == self.n:
            return self.problem.evaluate(x).grad
        self.problem.ifo_calls += rows.shape[0]
        return self.terms.batch_grad(x, rows)

    def _index(self, rows: np.ndarray) -> Array:
        return namespace(self.x).asarray(rows, device=self.x.device)

    def calibrate(self, point: Point) -> float:
        """A step that is stable near this point. For a rule blind to the gradient's size, it is a length."""
        known = self.problem.L if self.terms is None else self.terms.L_max
        if known and self.n > 1:
            share = (self.n - self.batch_size) / (self.batch_size * (self.n - 1))
            known = share * known + (1 - share) * (self.problem.L or known)
        step = 1 / (known or self.probe(point))
        return (
            step * (norm(point.grad) or 1.0) / sqrt(prod(point.x.shape)) if "v" in self.settings.rule.memory else step
        )

    def probe(self, point: Point, count: int = PROBED_BATCHES) -> float:
        """The largest curvature that power iteration finds in some batches, by differences of gradients."""
        x = point.x
        size = self.batch_size
        largest = 0.0
        rows = self.rng.choice(self.n, (min(count, self.n // size), size), replace=False)
        batches = self._index(rows)
        radius = self.problem.precision**0.25 * (norm(x) or 1.0)
        for t in range(batches.shape[0]):
            here = direction = self._gradient(x, batches[t, :])
            for _ in range(POWER_STEPS):
                if not 0 < norm(direction) < inf:
                    direction = like(self.rng.standard_normal(tuple(x.shape)), x)
                there = self.problem.prox(x - radius / norm(direction) * direction, 0.0)
                direction = self._gradient(there, batches[t, :]) - here
                if isfinite(dot(direction, direction)) and norm(there - x):
                    largest = max(largest, norm(direction) / norm(there - x))
        return largest or (norm(point.grad) or 1.0) / (norm(x) or 1.0)
