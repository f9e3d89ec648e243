"""Under L1 most coefficients of wide data stay at zero. So fit a copy of the other columns, until they settle."""

from collections.abc import Iterator
from math import inf

import numpy as np

from thalweg.core.method import State
from thalweg.core.status import Status
from thalweg.linear.narrowed import narrowed
from thalweg.linear.objective import LinearPoint
from thalweg.linear.stages.base import Stage

ROUNDS = 12
NEAR = 1.5  # a column is copied if a gradient this many times its own would move it
FIRST_TOL = 1e-2  # and each round's is this share of the last
SETTLED = 0.05  # the share of the columns in use that may be joining, for a round to go to the full tolerance
SPARE = 0.9  # of that tolerance


class WorkingSets(Stage):
    name = "working-sets"
    needs_gradient = True

    def states(self, start: State) -> Iterator[State]:
        tol = self.limits.tol
        point = self.point_of(start)
        for rounds in range(1, ROUNDS + 1):
            columns, used, joining = self._survey(point)
            if not 0 < len(columns) < self.model.design.d / 2:
                return
            final = bool(joining < SETTLED * used or FIRST_TOL**rounds < tol)
            part, index = narrowed(self.model, columns)
            result = self.fit(
                part, point.x[index], SPARE * tol if final else FIRST_TOL**rounds, polish=False, proof=final
            )
            x = point.x.copy()
            x[index] = result.x
            point = self.model.evaluate(x)
            done = result.converged and not self._survey(point)[2]
            yield State(x, point=point, estimate=None if done else inf)
            if done or not (result.converged or result.status in (Status.MAX_ITER, Status.UNPROVEN)):
                return

    def _survey(self, point: LinearPoint) -> tuple[np.ndarray, int, int]:
        """The columns to copy, how many are in use, and how many more would join."""
        model = self.model
        penalty = model.penalty[: model.design.d]
        w = model.table(point.x)[: model.design.d]
        grad_size = np.abs(model.table(point.grad)[: model.design.d])
        used = len(penalty.whole_blocks(np.flatnonzero(w.any(axis=1))))
        return penalty.active(w, NEAR * grad_size), used, len(penalty.active(w, grad_size)) - used
