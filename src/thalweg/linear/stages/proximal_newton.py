"""The method behind "auto" for linear models with an L1 penalty or bounds.

Each step minimises a quadratic model of the loss, plus the penalty itself, over a working set of columns
(Lee, Sun and Saunders). While that set is too large for a Hessian to pay, steps are L-BFGS steps within the
current orthant instead (Andrew and Gao).
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from thalweg.core.arrays import Array
from thalweg.core.method import Method, State
from thalweg.core.problem import Problem
from thalweg.linalg import quadratic_program
from thalweg.linear.hessian.preconditioner import Diagonal, has_moved
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.passes import Sampling
from thalweg.linear.stages.quasi_newton import FIRST_SCALE, Curvature
from thalweg.linear.stages.search import Path, search_path
from thalweg.linear.tuning import OVERHEAD

LEAST_WORKING_SET = 40
NEAR = 1.3  # a column joins the working set early if a gradient this many times its own would move it


class ProximalNewton(Method):
    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        assert isinstance(problem, LinearObjective)
        point = problem.evaluate(x)
        orthant, newton = _OrthantSteps(problem, point), _NewtonSteps(problem)
        rows, residual = _unsettled(problem, point)
        # What each orthant step puts by for Newton's. Dense columns are correlated, so there it saves many more steps.
        earned = problem.costs.iteration * (0.25 if problem.costs.sparse else 1.0)
        budget, stuck = earned * (16 if problem.costs.sparse else 40), False
        while len(rows):
            use_newton = newton.price(point, rows) <= (np.finfo(float).max if stuck else budget)
            path = newton.path(point) if use_newton else orthant.path(point, rows, residual)
            if not (found := search_path(problem, point, path)):
                if stuck or (use_newton and newton.rows_each == np.inf):
                    return
                if use_newton or not len(orthant.curvature.memory):
                    stuck, newton.rows_each = True, np.inf
                orthant.forget()
                continue
            previous, (point, step), stuck = point, found, False
            rows, residual = _unsettled(problem, point)
            point.estimate = _excess(problem, point, rows, residual)
            yield State(point.x, step, point=point)
            if use_newton:
                newton.review(previous, point)
            else:
                orthant.learn(previous, point)
                budget += earned


def _unsettled(model: LinearObjective, point: LinearPoint) -> tuple[np.ndarray, np.ndarray]:
    """The rows of x that are not held at zero, and the objective's smallest subgradient in them."""
    x, grad = model.table(point.x), model.table(point.grad)
    rows = model.penalty.live(x, np.abs(grad))
    return rows, model.penalty[rows].residual(x[rows], grad[rows])


def _excess(model: LinearObjective, point: LinearPoint, rows: np.ndarray, residual: np.ndarray) -> float:
    """A guess at objective minus optimum, as if the columns were uncorrelated."""
    mass = max(point.mass / model.outputs, 1e-300)
    curvature = mass * model.design.of(model.design.rms, None, 1.0)[rows] ** 2 + model.penalty.l2[rows, 0]
    return 0.5 * float(np.sum(residual**2 / (curvature[:, None] + 1e-300)))


class _NewtonSteps:
    def __init__(self, model: LinearObjective) -> None:
        self.model, self.costs = model, model.costs
        self.rows_each = 20.0  # sampled for each unknown
        # One Gram matrix of all the columns serves every step of a quadratic loss, and every penalty.
        whole = self.costs.hessian(model.design.d, model.outputs)
        self.takes_all = whole <= 3 * OVERHEAD or (
            model.loss.quadratic and model.n > model.design.d and whole <= 8 * self.costs.iteration
        )

    def working_set(self, point: LinearPoint) -> tuple[np.ndarray | None, bool]:
        """The columns in use, and some of those nearest to joining them. Also, whether any that would is left out."""
        if self.takes_all:
            return None, False
        model, d = self.model, self.model.design.d
        penalty, grad = model.penalty[:d], model.table(point.grad)[:d]
        used, pull = np.any(model.table(point.x)[:d], axis=1), penalty.pull_at_zero(NEAR * grad)
        joining = np.flatnonzero(~used & (pull > 0))
        room, left_out = max(LEAST_WORKING_SET, int(np.count_nonzero(used))), joining[:0]
        if len(joining) > room:
            order = np.argpartition(-pull[joining] / model.design.scale[joining], room)
            joining, left_out = joining[order[:room]], joining[order[room:]]
        used[joining] = True
        return np.flatnonzero(used), bool(np.any(pull[left_out] > (NEAR - 1) * penalty.l1[left_out, 0]))

    def share(self, columns: int) -> float:
        affordable = 0.5 * self.costs.iteration / self.costs.gram_row(columns, self.model.outputs)
        share = max(self.rows_each * (columns + 1) * self.model.outputs, affordable) / self.model.n
        return (
            share if share < 0.5 and not (self.takes_all and (self.model.loss.quadratic or self.model.polish)) else 1.0
        )

    def price(self, point: LinearPoint, unsettled: np.ndarray) -> float:
        """Of a step once the working set has grown. It seldom outgrows the rows, or a quarter of the candidates."""
        used = int(self.model.table(point.x)[unsettled].any(axis=1).sum())
        columns = min(
            len(unsettled), max(2 * used, LEAST_WORKING_SET, min(self.model.n, len(unsettled) // 4) * self.costs.sparse)
        )
        return 0.0 if self.takes_all else self.costs.hessian(columns, self.model.outputs, self.share(columns))

    def review(self, previous: LinearPoint, point: LinearPoint) -> None:
        """Slow progress where the curvature is steady is the sample's fault."""
        if (point.estimate or 0) > 0.05 * (previous.estimate or np.inf) and not has_moved(self.model, previous, point):
            self.rows_each *= 2

    def path(self, point: LinearPoint) -> Path:
        columns, rough = self.working_set(point)
        model, design, outputs = self.model, self.model.design, self.model.outputs
        index, curved = design.index(columns), None if model.loss.quadratic else point.curved
        H = design.gram(design.select(columns), curved, Sampling(self.share(len(index)), unbiased=True))
        penalty, scale = model.penalty[index], design.of(design.scale, columns, 1.0)
        # Beyond a kink a row has no curvature, so the others may be too few to hold every direction.
        floor = np.repeat(scale**2 * (point.mass or 1.0), outputs) * 1e-12 + 1e-300
        own = H.diagonal() + 1e3 * floor if model.loss.kinked else np.maximum(H.diagonal(), floor)
        H.flat[:: len(H) + 1] = own + np.repeat(penalty.l2, outputs)
        if outputs > 1:  # nothing else would stop all the classes of an unpenalised row from drifting together
            blocks, adrift = H.reshape(len(index), outputs, -1, outputs), np.flatnonzero(penalty.free & ~penalty.kinked)
            blocks[adrift, :, adrift, :] += own.reshape(-1, outputs)[adrift].mean(axis=1)[:, None, None] / outputs
        # The Gram matrix is of shifted columns, so the intercept there is that at the shift.
        start, grad = model.table(point.x)[index], model.table(point.grad)[index]
        if model.intercept:
            grad[:-1] -= design.of(design.shift, columns, 0.0)[:-1, None] * grad[-1]
        constant = design.constant_among(columns)
        grad[constant] = penalty.l2[constant] * start[constant]
        l1, lower, upper = (np.repeat(each, outputs) for each in (penalty.l1, penalty.lower, penalty.upper))
        end = quadratic_program.solve(H, grad.ravel(), start.ravel(), l1, lower, upper, rough).reshape(start.shape)
        move = design.unshifted(end - start, columns)
        end[design.d if columns is None else len(columns) :] = start[-1] + move[-1]

        def along(step: float) -> np.ndarray:
            x = point.x.copy()
            model.table(x)[index] = end if step == 1 else np.clip(start + step * move, penalty.lower, penalty.upper)
            return x

        return along


class _OrthantSteps:
    def __init__(self, model: LinearObjective, point: LinearPoint) -> None:
        self.model, self.curvature = model, Curvature(model, point)
        self.diagonal: Diagonal | None = None
        self.made_at, self.age = point, 0
        self.last_step: tuple[np.ndarray, np.ndarray] | None
        self.forget()

    def forget(self) -> None:
        self.curvature.forget()
        self.curvature.scale, self.last_step = FIRST_SCALE, None

    def learn(self, previous: LinearPoint, point: LinearPoint) -> None:
        move, change = self.curvature.step_between(previous, point)
        change *= move != 0  # what matters is the curvature among the coefficients that move
        self.last_step, self.age = (move, change), self.age + 1

    def path(self, point: LinearPoint, rows: np.ndarray, residual: np.ndarray) -> Path:
        model, start = self.model, self.model.table(point.x)[rows]
        # No L2 term steadies a rare column's curvature, so the diagonal is renewed until late.
        if self.diagonal is None or (self.age >= 4 and has_moved(model, self.made_at, point, 1e-4)):
            self.diagonal, self.made_at, self.age = Diagonal(model, point), point, 0
        penalty = model.penalty[rows]
        low, high = penalty.orthant(start, residual)
        diagonal = self.diagonal.restricted(rows, low < high)
        if self.last_step:
            self.curvature.learn(*self.last_step, diagonal)
        self.last_step = None
        slope: np.ndarray = np.zeros(model.shape, self.curvature.dtype)
        model.table(slope)[rows] = residual
        direction = model.table(self.curvature.descent(slope, diagonal))[rows]

        def along(step: float) -> np.ndarray:
            x = point.x.copy()
            end = np.clip(start + step * direction, low, high)
            model.table(x)[rows] = end if model.outputs == 1 else penalty.least_shift(end)
            return x

        return along
