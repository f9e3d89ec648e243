"""The fit of wide data in the span of their rows. The proof that follows is on all the columns."""

from collections.abc import Iterator

import numpy as np

from thalweg.core.method import State
from thalweg.linear.row_space import span_of_rows
from thalweg.linear.stages.base import Stage
from thalweg.penalties.elastic_net import elastic_net

TIGHTER = 1e-4  # the proof on all the columns is looser than the one in the span


class InRowSpace(Stage):
    name = "row-space"

    def states(self, start: State) -> Iterator[State]:
        model = self.model
        space = span_of_rows(model.design, model.penalty.l2[: model.design.d, 0])
        if not space.rank:
            return
        l2 = np.repeat([model.penalty.l2.max(), 0.0], [space.rank, len(space.free)])
        penalty = elastic_net(len(l2), model.intercept, l2=l2)
        reduced = model.replace(design=space.reduced(model.design, model.outputs), penalty=penalty)
        x0 = space.project(start.x) if self.warm else None
        x = space.lift(self.fit(reduced, x0, TIGHTER * self.limits.tol, polish=model.goal.polish).x)
        model.ifo_calls += (2 + self.warm) * model.n  # the inner products, and the ways there and back
        state = self.result(x, worth_a_proof=True)
        if self.point_of(state).value <= model.value(
            start.x
        ):  # the way back may lose all digits, if scales differ widely
            yield state
