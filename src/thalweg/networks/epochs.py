"""Epochs of a network's training. Unlike those of `minimize`, they never pay for a full gradient."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from math import ceil, isfinite
from typing import NamedTuple

import numpy as np

from thalweg.core import threads
from thalweg.core.arrays import Array, namespace
from thalweg.core.status import Status, Stop
from thalweg.core.workspace import Reused, Workspace
from thalweg.data.split import can_compile
from thalweg.methods.soap import SOAP, Layerwise
from thalweg.methods.stochastic.minibatch import Minibatch
from thalweg.methods.stochastic.schedule import Schedule, lengths
from thalweg.networks.model import Network

WORTH_COMPILING = 5e7  # weights times steps; a smaller job is over before Numba has loaded
WORTH_THREADS = 1e7  # weights times rows in a batch; below it BLAS's threads only get in the way
CHECKPOINTS = 8  # iterates of an epoch that are averaged
PROBED_ROWS = 128
RETREAT = 0.2  # what the steps are multiplied by after an epoch diverges
MAX_RETREATS = 12
FULL_PACE_INPUTS = 100
DEAD = 1e-18  # the weights of a dead unit decay towards subnormal numbers, which are very slow
UNSOUND = 3.0  # times the earlier loss: the epoch has diverged
DIVERGED = (
    "Training diverged at every step size that was tried, so the weights are those of the last sound epoch. "
    "Look for extreme values in the data, or leave the solver and its step at their defaults."
)


class Epoch(NamedTuple):
    loss: float  # the mean over its batches
    mean: Array  # of its iterates, which is nearly what a falling step would have reached


@dataclass
class Stepper:
    """An iterate and its optimizer. An epoch that diverges is undone, and taken again with shorter steps."""

    method: Minibatch
    shapes: list[tuple[int, int]]
    x: Array
    rng: np.random.Generator
    shuffle: bool
    expected_steps: int
    retreats: int = 0
    taken: int = 0  # steps of the schedule

    def __post_init__(self) -> None:
        self.restart(self.x)

    def restart(self, x: Array) -> None:
        """Go on from x, with no memory."""
        self.x = _copy(x)
        fused = isinstance(x, np.ndarray) and x.size * self.expected_steps > WORTH_COMPILING and can_compile()
        # A rule that is blind to the gradient's size moves a unit further the more inputs it has. The first
        # layer is exempt, as its inputs have been scaled to a fixed length.
        blind = "v" in self.method.rule.memory
        paces = [min(1.0, FULL_PACE_INPUTS / inputs) ** 0.5 if blind else 1.0 for inputs, _ in self.shapes[1:]]
        soap = self.method if isinstance(self.method, SOAP) else None
        self.optimizer = Layerwise(self.method.rule, self.x, self.shapes, soap, fused, [1.0, *paces])

    def suits(self, method: Minibatch, x: Array) -> bool:
        """Whether its memory serves this method and this kind of array."""
        same_arrays = type(x) is type(self.x) and _form(x) == _form(self.x)
        return same_arrays and (type(method), method.rule) == (type(self.method), self.method.rule)

    def steps_for(self, n: int) -> int:
        return ceil(n / (self.method.batch_size or n))

    @contextmanager
    def resources(self) -> Iterator[None]:
        """What is held while epochs run. An overflow only undoes one."""
        serial = isinstance(self.x, np.ndarray) and self.x.size * (self.method.batch_size or 1) < WORTH_THREADS
        with np.errstate(all="ignore"), threads.serial_blas() if serial else nullcontext():
            yield

    def epoch(self, network: Network, rows: np.ndarray, schedule: Schedule) -> Epoch:
        """It leaves the array that was x as it is, so that can be kept."""
        start = self.x
        self.x = _copy(self.x)
        probe = rows[:: ceil(len(rows) / PROBED_ROWS)]
        sizes = lengths(schedule, self.taken, self.steps_for(len(rows)))
        for _ in range(MAX_RETREATS):
            epoch = self._steps(*network.evened(rows), sizes * RETREAT**self.retreats)
            losses = (epoch.loss, rows), (network.objective_on(self.x, probe), probe)
            if all(_sound(loss, partial(network.objective_on, start, seen)) for loss, seen in losses):
                self.taken += len(sizes)
                return epoch
            self.retreats += 1
            self.restart(start)
        raise Stop(Status.DIVERGED, DIVERGED)

    def _steps(self, network: Network, rows: np.ndarray, sizes: np.ndarray) -> Epoch:
        order = network.index(self.rng.permutation(rows) if self.shuffle else rows)
        ends = np.linspace(0, len(rows), len(sizes) + 1).round().astype(int).tolist()  # so no batch is a stub
        spaces: dict[int, Workspace] = defaultdict(Reused if isinstance(self.x, np.ndarray) else Workspace)
        xp = namespace(self.x)
        spacing = ceil(len(sizes) / CHECKPOINTS)
        loss = 0.0
        total = xp.zeros_like(self.x)
        for k, length in enumerate(sizes.tolist()):
            begin = ends[k]
            end = ends[k + 1]
            value, grad = network.batch_in(spaces[end - begin], self.x, order[begin:end])
            self.x = self.optimizer.step(self.x, grad, length)
            loss = loss + value
            if (len(sizes) - 1 - k) % spacing == 0:
                total += self.x
        self.x = xp.where(abs(self.x) < DEAD, 0.0, self.x)
        return Epoch(float(loss) / len(sizes), total / ceil(len(sizes) / spacing))


def _sound(loss: float, before: Callable[[], float]) -> bool:
    """On scaled targets a network that knows nothing has a loss near 1, so `before` is seldom needed."""
    return isfinite(loss) and (loss < UNSOUND or loss < UNSOUND * before())


def _form(x: Array) -> tuple[object, ...]:
    return x.shape, x.dtype, x.device


def _copy(x: Array) -> Array:
    return namespace(x).asarray(x, copy=True)
