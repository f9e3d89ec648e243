"""The stage for a penalty that is not smooth.

Each step minimises a quadratic model of the loss, plus the penalty itself, over a working set of columns (Lee, Sun and
Saunders, 2014). While that set is too large for a Hessian to pay, the steps are those of `orthant.py` or
`coordinates.py` instead.
"""

from collections.abc import Iterator
from math import inf
from typing import Any

import numpy as np

from thalweg.core.arrays import TINY
from thalweg.core.method import State
from thalweg.data.centring import centred_gradient, to_raw
from thalweg.linear.hessian.positive import positive_hessian
from thalweg.linear.hessian.preconditioner import SLOW, has_moved
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.passes import Sampling
from thalweg.linear.stages.base import Stage
from thalweg.linear.stages.orthant import OrthantSteps
from thalweg.linear.stages.search import Path, search_path
from thalweg.linear.tuning import TRIVIAL, whole_share

LEAST_WORKING_SET = 40
NEAR = 1.3  # a column joins the working set early if a gradient this many times its own would move it
ROWS_EACH = 20.0  # sampled for each unknown, at first
WHOLE_GRAM = 8  # iterations' worth, up to which one Gram matrix of all columns serves a quadratic loss
# In iterations' worth, what Newton's steps may cost at first, and the share of each cheap step's price that it adds to
# that. Dense columns are correlated, so there Newton's steps save many more.
DENSE_BUDGET = 40, 1.0
SPARSE_BUDGET = 4, 0.25
ORTHANT_STEPS = 40  # on tall sparse data, before coordinate descent takes over. They use every core


class ProximalNewton(Stage):
    name = "proximal-newton"
    needs_gradient = True

    def states(self, start: State) -> Iterator[State]:
        model = self.model
        point = self.point_of(start)
        newton = _NewtonSteps(model)
        cheap: Any = None
        iterations, earning = SPARSE_BUDGET if model.costs.sparse else DENSE_BUDGET
        budget = iterations * model.costs.iteration
        rows, residual = _unsettled(model, point)
        estimate = inf
        stuck = False
        while len(rows):
            price = newton.price(point, rows)
            use_newton = price <= budget or (price < inf and (stuck or not model.penalty.entrywise))
            if not (use_newton or model.penalty.entrywise):
                return
            cheap = cheap if use_newton else self._cheap_steps(cheap, point)
            path = newton.path(point) if use_newton else cheap.path(point, rows, residual)
            if not (found := search_path(model, point, path)):
                if stuck or (use_newton and newton.rows_each == inf):
                    return
                if use_newton or not cheap.forget():
                    stuck = True
                    newton.rows_each = inf
                continue
            before = point
            earlier = estimate
            point, step = found
            stuck = False
            rows, residual = _unsettled(model, point)
            estimate = _excess(model, point, rows, residual)
            yield State(point.x, step, point=point, estimate=estimate)
            if not use_newton:
                cheap.learn(before, point, step)
                budget += earning * cheap.price
            elif estimate > SLOW * earlier and not has_moved(model, before, point):  # so the sample is at fault
                newton.rows_each *= 2

    def _cheap_steps(self, current: Any, point: LinearPoint) -> Any:
        """The kind of step, of those that need no Hessian, that should come next."""
        model = self.model
        if model.design.sparse and model.design.compiled:
            from thalweg.linear.stages.coordinates import CoordinateSteps

            worn_out = isinstance(current, OrthantSteps) and current.taken >= ORTHANT_STEPS
            if worn_out or (current is None and model.n < model.design.d * model.outputs):
                return CoordinateSteps(model)
        return current or OrthantSteps(model, point)


def _unsettled(model: LinearObjective, point: LinearPoint) -> tuple[np.ndarray, np.ndarray]:
    """The rows of x that are not held at zero, and the optimality residual in them."""
    x = model.table(point.x)
    grad = model.table(point.grad)
    rows = model.penalty.active(x, np.abs(grad))
    return rows, model.penalty[rows].residual(x[rows], grad[rows])


def _excess(model: LinearObjective, point: LinearPoint, rows: np.ndarray, residual: np.ndarray) -> float:
    """A guess at objective minus optimum, as if the columns were uncorrelated."""
    mass = max(point.mass / model.outputs, 1e-300)
    curvature = mass * model.design.statistic(model.design.rms)[rows] ** 2 + model.penalty.l2[rows, 0]
    return 0.5 * float(np.sum(residual**2 / (curvature[:, None] + 1e-300)))


class _NewtonSteps:
    def __init__(self, model: LinearObjective) -> None:
        self.model = model
        self.costs = model.costs
        self.rows_each = ROWS_EACH
        whole = self.costs.whole_hessian
        reusable = model.quadratic and model.n > model.design.d and whole <= WHOLE_GRAM * self.costs.iteration
        self.takes_all = whole <= TRIVIAL or reusable

    def working_set(self, point: LinearPoint) -> np.ndarray | None:
        """The columns in use, and some of those nearest to joining them."""
        if self.takes_all:
            return None
        model = self.model
        d = model.design.d
        penalty = model.penalty[:d]
        used = np.any(model.table(point.x)[:d], axis=1)
        violation = penalty.violation(NEAR * model.table(point.grad)[:d])
        joining = np.flatnonzero(~used & (violation > 0))
        room = max(LEAST_WORKING_SET, int(np.count_nonzero(used)))
        if len(joining) > room:
            pulls = penalty.violation(model.table(point.grad)[:d])[joining] / (model.design.scale[joining] + TINY)
            joining = joining[np.argpartition(-pulls, room)[:room]]
        used[joining] = True
        return penalty.whole_blocks(np.flatnonzero(used))

    def share(self, columns: int) -> float:
        model = self.model
        if self.takes_all and (model.quadratic or model.polish):
            return 1.0
        affordable = 0.5 * self.costs.iteration / self.costs.gram_row(columns, model.outputs)
        return whole_share(max(self.rows_each * (columns + 1) * model.outputs, affordable) / model.n)

    def price(self, point: LinearPoint, unsettled: np.ndarray) -> float:
        """Of a step once the working set has grown. It seldom outgrows the rows, or a quarter of the candidates."""
        if self.takes_all:
            return 0.0
        used = int(self.model.table(point.x)[unsettled].any(axis=1).sum())
        likely = min(self.model.n, len(unsettled) // 4) if self.costs.sparse else 0
        columns = min(len(unsettled), max(2 * used, LEAST_WORKING_SET, likely))
        return self.costs.hessian(columns, self.model.outputs, self.share(columns))

    def path(self, point: LinearPoint) -> Path:
        model = self.model
        design = model.design
        columns = self.working_set(point)
        index = design.index(columns)
        penalty = model.penalty[index]
        shift = design.shift_of(columns)
        start = model.table(point.x)[index]
        grad = centred_gradient(model.table(point.grad)[index], shift)
        constant = design.constant_among(columns)
        grad[constant] = penalty.l2[constant] * start[constant]
        sampling = Sampling(self.share(len(index)), unbiased=True)
        H = positive_hessian(model, point.curved, point.mass, columns, penalty.l2, sampling)
        end = penalty.newton_point(H, grad, start)
        move = to_raw(end - start, shift)
        end[len(shift) :] = (start + move)[len(shift) :]

        def along(step: float) -> np.ndarray:
            x = point.x.copy()
            model.table(x)[index] = end if step == 1 else penalty.prox(start + step * move, 0.0)
            return x

        return along
