"""L-BFGS steps within the current orthant of an entrywise penalty (Andrew and Gao, 2007)."""

from typing import Any

import numpy as np

from thalweg.linear.hessian.diagonal import FIRST_SCALE, Diagonal
from thalweg.linear.hessian.preconditioner import has_moved
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.stages.quasi_newton import Secants
from thalweg.linear.stages.search import Path

# No L2 term steadies a rare column's curvature, so the diagonal is renewed until late.
RENEW_AFTER = 4  # steps
SLIGHTLY = 1e-4  # see `has_moved`


class OrthantSteps:
    def __init__(self, model: LinearObjective, point: LinearPoint) -> None:
        self.model = model
        self.secants = Secants(model, point, FIRST_SCALE)
        self.diagonal: Diagonal | None = None
        self.made_at = point
        self.age = 0
        self.taken = 0
        self.price = model.costs.iteration  # of the last step
        self.last_step: tuple[np.ndarray, np.ndarray] | None = None

    def forget(self) -> bool:
        """After a failed step. False if the next would be no different."""
        had_any = len(self.secants.memory) > 0
        self.secants.forget(FIRST_SCALE)
        self.last_step = None
        return had_any

    def learn(self, before: LinearPoint, point: LinearPoint, step: float) -> None:
        self.taken += 1
        move, change = self.secants.step_between(before, point)
        change *= move != 0  # what matters is the curvature among the coefficients that move
        self.last_step = move, change
        self.age += 1

    def path(self, point: LinearPoint, rows: np.ndarray, residual: np.ndarray) -> Path:
        model = self.model
        if self.diagonal is None or (self.age >= RENEW_AFTER and has_moved(model, self.made_at, point, SLIGHTLY)):
            self.diagonal = Diagonal(model, point)
            self.made_at = point
            self.age = 0
        start = model.table(point.x)[rows]
        penalty: Any = model.penalty[rows]
        low, high = penalty.orthant(start, residual)
        diagonal = self.diagonal.restricted(rows, low < high)
        if self.last_step:
            self.secants.learn(*self.last_step, diagonal)
        self.last_step = None
        slope: np.ndarray = np.zeros(model.shape, self.secants.dtype)
        model.table(slope)[rows] = residual
        direction = model.table(self.secants.descent(slope, diagonal))[rows]

        def along(step: float) -> np.ndarray:
            x = point.x.copy()
            end = np.clip(start + step * direction, low, high)
            model.table(x)[rows] = penalty.least_shift(end) if model.loss.multiclass else end
            return x

        return along
