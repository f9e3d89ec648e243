"""Newton's method on a small dense copy of the data, with as few calls into NumPy as it can make.

Its last factorisation is most of its proof. Whatever is hard, such as dependent columns or separation, it hands on.
"""

from collections.abc import Iterator
from math import isfinite

import numpy as np

from thalweg.core.method import State
from thalweg.core.status import Verdict
from thalweg.data.centring import to_raw
from thalweg.linalg.backtracking import shrinking
from thalweg.linear.objective import VALUE_NOISE
from thalweg.linear.small import Small
from thalweg.linear.stages.base import Stage
from thalweg.linear.tuning import POLISH_NEWTON

STEPS = 60  # more are a sign of separation
EXACT_FIT = 1e-24  # the share of the objective that one step leaves, if only rounding is left
UNPROVEN = Verdict()


class Newton(Stage):
    name = "newton"

    small: Small | None = None

    def opening(self, x: np.ndarray) -> State:
        self.small = Small(self.model, x)
        return State(x, known=(self.small.objective, UNPROVEN)) if isfinite(self.small.objective) else State(x)

    def states(self, start: State) -> Iterator[State]:
        model = self.model
        small = self.small or Small(model, start.x)
        tol = self.limits.tol
        # The last step squares the excess. It needs no pass, since the proof covers it.
        goal = POLISH_NEWTON**0.5 if model.goal.polish else tol
        for _ in range(STEPS):
            before = small.objective
            u = small.u
            step = small.step(goal * before)
            model.ifo_calls += model.n
            if step is None:
                return
            if small.excess <= goal * before:
                x = to_raw(u + step, model.design.shift)
                if not (model.quadratic or model.loss.self_concordant):  # the loop's rule has the proof for these
                    yield State(x, 1.0)
                    return
                if verdict := small.verdict(x, tol):
                    yield State(x, 1.0, known=(before - small.excess, verdict))
                    return
            length = 1.0
            small.evaluate(u + step)
            if not small.objective <= before * (1 + VALUE_NOISE) and not (
                length := self._search(small, u, step, before)
            ):
                return
            if small.objective <= EXACT_FIT * before:  # the loop's rule knows what to make of that
                yield State(to_raw(small.u, model.design.shift), length)
                return
            yield State(to_raw(small.u.copy(), model.design.shift), length, known=(small.objective, UNPROVEN))
            if not small.objective < before:
                return

    def _search(self, small: Small, u: np.ndarray, step: np.ndarray, before: float) -> float:
        """Evaluate at the first shorter length that does not raise the objective. 0 if there is none."""
        for length in shrinking(0.5):
            small.evaluate(u + length * step)
            self.model.ifo_calls += self.model.n
            if small.objective <= before * (1 + VALUE_NOISE):
                return length
        return 0.0
