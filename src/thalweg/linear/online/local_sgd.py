"""Default SGD on two cores: local SGD (Stich), in which each steps its own copy of x for a while.

In flat directions the two moves should be added, and in steep ones, where each core alone arrives, averaged.
So the runner reports their mean, and sets out again from further along. Beyond twice the mean move that would
be unstable, which is why more cores would gain little.
"""

from collections.abc import Iterator
from copy import copy
from functools import cached_property

import numpy as np

from thalweg.core import threads
from thalweg.core.arrays import Array
from thalweg.core.method import State
from thalweg.linear.online.runner import LinearRunner

LEAD = 0.8  # of the mean move
# In an epoch, or waking a thread costs more than it saves.
LEAST_WORK = 2**21
LEAST_STEPS = 2**13


class LocalSGD(LinearRunner):
    """Both halves of a stretch come from one shuffle of all the rows, so sorted data do no harm."""

    def restart(self, x: Array) -> None:
        super().restart(x)
        self._origin: np.ndarray | None = None

    @cached_property
    def _members(self) -> list[LinearRunner]:
        large = self.epoch_steps >= max(LEAST_STEPS, LEAST_WORK / self.step_work)
        if not (large and self.block.matrix.compiled and threads.count() > 1):
            return []
        from thalweg.linear.online.compiled_steps import apart

        members: list[LinearRunner] = [copy(self), copy(self)]
        for member in members:
            member.problem = self.problem.for_run()
            member.optimizer = copy(self.optimizer)
            member._compiled = self._compiled.twin()
            member.x = apart(self.x.size).reshape(self.x.shape, order="C" if self.block.matrix.sparse else "F")
        return members

    def stretch(self, rows: np.ndarray, sizes: np.ndarray) -> Iterator[State]:
        if len(rows) < 2 or not self._members:
            yield from super().stretch(rows, sizes)
            return
        origin = self.x if self._origin is None else self._origin
        middle = len(rows) // 2

        def half(member: LinearRunner, own: slice) -> Iterator[State]:
            member.x[...] = origin
            member.scale = self.scale
            member.factors = self.factors
            yield from LinearRunner.stretch(member, rows[own], sizes[own])

        first, second = self._members
        halves = half(first, slice(middle)), half(second, slice(middle, None))
        for steps in halves if self.settings.watched else threads.spread(list, halves):
            yield from steps
        self.problem.ifo_calls += rows.size
        self._meet(first.x, second.x)

    def _meet(self, first: np.ndarray, second: np.ndarray) -> None:
        """In place, as a wide x costs as much to allocate as to add."""
        np.add(first, second, out=self.x)
        self.x /= 2
        if self._origin is None:  # the first move is mostly along steep directions
            self._origin = self.x.copy(order="K")
            return
        self._origin -= self.x
        self._origin *= -LEAD
        self._origin += self.x
        self._origin = self.problem.prox(self._origin, 0.0)
