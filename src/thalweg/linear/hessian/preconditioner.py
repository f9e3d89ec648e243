"""Approximate inverse Hessians for a linear model, and the plan for when to make a new or a better one."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from math import inf

import numpy as np

from thalweg.core import threads
from thalweg.linear import passes
from thalweg.linear.hessian.factor import Factor, exact_factor, factor, has_exact_factor
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.passes import EXACT, Sampling
from thalweg.linear.tuning import MAX_UNKNOWNS, OVERHEAD

Operator = Callable[[np.ndarray], np.ndarray]

OPENING_BUDGET = 12  # iterations' worth that the first preconditioner may cost
FLOAT32_FROM = 200  # unknowns; below, forming the tiles costs more than multiplying them


def direction_type(model: LinearObjective, point: LinearPoint) -> type:
    """float32 where the vectors are long enough to cost as much as the pass, and of ordinary magnitudes."""
    design = model.design
    if not design.sparse or design.d < MAX_UNKNOWNS or design.shift.any() or not 1e-6 < point.value < 1e6:
        return np.float64
    return (
        np.float32
        if design.rms.max() < 1e4 and model.penalty.l2.max() < 1e4 and np.all((design.rms > 1e-8) | (design.rms == 0))
        else np.float64
    )


class Diagonal:
    """The inverse of the Hessian's diagonal, in columns centred so that the intercept is independent of them."""

    def __init__(self, model: LinearObjective, point: LinearPoint) -> None:
        design, d, self.model = model.design, model.design.d, model
        self.rows: np.ndarray | slice = slice(d)
        if model.loss.quadratic or not (point.x[:d].any() or model.offset_size or model.loss.kinked):
            # Every row has the same curvature, so the columns' own statistics serve.
            self.mass = np.reshape(point.curved.total(passes.curvature_mass), -1) + 1e-300
            self.center, spread = design.center[:, None], design.variance[:, None] * self.mass
        else:
            mass, sums, squares = point.curved.total(passes.curvature_moments, design.shift)
            self.mass, sums = mass.reshape(-1) + 1e-300, sums.reshape(d, -1)
            self.center = sums * (design.intercept / self.mass)
            spread = squares.reshape(d, -1) - (1 - 1e-9) * self.center * sums
            self.center += design.shift[:, None]
        if model.loss.kinked:  # a column's rows may all be beyond a kink, for now
            spread += 1e-3 * design.variance[:, None] * max(point.mass, 1e-3)
            self.mass += 1e-6
        # With few rows for each column, the others can undo most of a column's effect, so it is softer than it
        # looks, and a common one more so. The exponent was measured on text; the cap keeps it blind to units.
        l2, overlap = model.penalty.l2[:d], d / (design.n + d)
        spread *= max(0.15, 1 - overlap)
        spread += l2
        if overlap > 0.5 and model.outputs == 1 and l2.all():
            spread /= np.sqrt(np.sqrt(np.minimum(spread / l2, 1e4)))
        if design.n < len(model.free_columns):  # one scale for all keeps the steps in the span of the rows
            spread = np.full_like(spread, spread.mean())
        alive = spread > np.where(design.variance > 0, 1e-28 * self.mass.max() * design.rms**2, inf)[:, None]
        dtype = direction_type(model, point)
        self.inverse = np.divide(1.0, spread, out=np.zeros(spread.shape, dtype), where=alive, casting="same_kind")
        self.center = self.center.astype(dtype, copy=False)

    def restricted(self, rows: np.ndarray, free: np.ndarray) -> "Diagonal":
        """One that moves only the `free` entries in these rows of x, and the intercept."""
        part, columns = copy(self), rows < self.model.design.d
        part.rows = rows[columns]
        part.center, part.inverse = self.center[part.rows], self.inverse[part.rows] * free[columns]
        return part

    def __call__(self, grad: np.ndarray) -> np.ndarray:
        model, grad = self.model, self.model.table(grad)
        whole = isinstance(self.rows, slice)
        step = (np.empty if whole else np.zeros)(grad.shape, grad.dtype)
        own = step[self.rows]
        if model.intercept:
            np.multiply(self.center, -grad[-1], out=own)
            own += grad[self.rows]
            own *= self.inverse
            step[-1] = grad[-1] / self.mass - _column_products(self.center, own)
        else:
            np.multiply(grad[self.rows], self.inverse, out=own)
        if not whole:
            step[self.rows] = own
        return (_zero_sum(step) if model.smooth else step).reshape(model.shape)


def diagonal(model: LinearObjective, point: LinearPoint, share: float) -> Operator:
    """The diagonal, but with a block of the Hessian for a few raw columns among many small ones."""
    inverse, stiff = Diagonal(model, point), model.design.stiff
    if len(stiff) < 2 or len(stiff) * model.outputs > FLOAT32_FROM:
        return inverse
    inverse.inverse[stiff], block = 0.0, exact_factor(model, point, stiff)

    def apply(grad: np.ndarray) -> np.ndarray:
        step = inverse(grad)
        step[block.index] += block.solve(grad[block.index])
        return step

    return apply


def _column_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[:, 0] @ b if a.shape[1] == 1 else np.einsum("jk,jk->k", a, b)


def has_moved(model: LinearObjective, old: LinearPoint, new: LinearPoint, ratio: float = 0.01) -> bool:
    """Whether the curvature has changed much: the scores' mean square change is about twice the ratio."""
    return not model.loss.quadratic and old.objective - new.objective > ratio * new.mass


def by_class(model: LinearObjective, point: LinearPoint, share: float) -> Operator:
    """Each class's own block of the softmax Hessian."""

    def one(output: int) -> Factor:
        return factor(model, point, None, Sampling(share, True, model.shape[0] >= FLOAT32_FROM, output))

    first = one(0)  # before the others, so that any basis is found once
    if point.x[: model.design.d].any() or model.offset_size:
        roots = [first.root, *(each.root for each in threads.spread(one, range(1, model.outputs)))]
    else:  # every class has the same block, but for its scale
        mass = point.curved.total(passes.curvature_mass)
        roots = [first.root * ratio for ratio in np.sqrt(mass[0] / mass)]
    design = model.design
    # Reading the blocks costs as much as a pass, and float32 will do unless the intercept must cancel much.
    ordinary = np.all((design.varying_rms <= 30 * design.scale) & (design.rms < 1e6)) and point.value > 1e-6
    if ordinary and model.shape[0] >= FLOAT32_FROM and not len(model.free_columns):
        roots = [root.astype(np.float32) for root in roots]

    def apply(grad: np.ndarray) -> np.ndarray:
        slopes = grad.T.astype(roots[0].dtype, order="C")
        steps = [root @ (slope @ root) for root, slope in zip(roots, slopes, strict=True)]
        return _zero_sum(np.stack(steps, axis=1, dtype=np.float64))

    return apply


def whole(model: LinearObjective, point: LinearPoint, share: float) -> Operator:
    single = model.shape[0] * model.outputs >= FLOAT32_FROM and not (model.loss.quadratic and share == 1)
    dear = single and model.costs.hessian(model.design.d, model.outputs) > 100 * OVERHEAD
    exact = share == 1 and (has_exact_factor(model, point) or not dear)
    sampling = EXACT if exact else Sampling(share, True, single)
    made = exact_factor(model, point, None) if exact else factor(model, point, None, sampling)
    if made.singular:
        made = factor(model, point, None, sampling, damping=1e-5)
    return made.solve


def _zero_sum(step: np.ndarray) -> np.ndarray:
    """Softmax scores gain nothing from a common shift, and an L2 penalty is least without one."""
    if step.shape[1] > 1:
        step -= (step @ np.full(step.shape[1], 1 / step.shape[1], step.dtype))[:, None]
    return step


@dataclass
class Level:
    """A kind of preconditioner, with the share of the rows that it is made from."""

    make: Callable[[LinearObjective, LinearPoint, float], Operator]
    price: Callable[[float], float]
    share: float = 1.0

    @property
    def cost(self) -> float:
        return self.price(self.share)


class Preconditioner:
    """Starts with the best kind that costs a few iterations, and renews it when the curvature has changed.

    When progress is slow, it samples more rows, and buys the next kind once iterating has cost as much.
    So no fit takes more than a small multiple of the time of the best fixed choice.
    """

    apply: Operator
    made_at: LinearPoint
    age: int  # in steps
    given: bool  # rather than made by the current level

    def __init__(self, model: LinearObjective, point: LinearPoint, first: Operator | None) -> None:
        self.model, self.levels = model, _levels(model)
        # Sparse columns overlap little, so there the diagonal often does, and a Hessian must wait longer.
        self.spent, self.patience = OPENING_BUDGET * model.costs.iteration / (3 if model.design.sparse else 1), 1.0
        # A proof without a penalty needs a Hessian anyway, and only a Hessian finds the least-norm step.
        if len(model.free_columns) and len(self.levels) > 1:
            del self.levels[0]
        self._upgrade()
        self._make(point, first)

    @property
    def whole(self) -> bool:
        return self.levels[0].make is whole

    @property
    def diagonal(self) -> bool:
        return self.levels[0].make is diagonal

    @property
    def exact(self) -> bool:
        return self.whole and self.levels[0].share == 1

    @property
    def always_new(self) -> bool:
        """Whether an exact Hessian is so cheap that this is Newton's method."""
        return self.exact and self.levels[0].cost < 3 * OVERHEAD and not self.model.loss.quadratic

    def renew(self, previous: LinearPoint, point: LinearPoint, step: float) -> bool:
        """After a step: make a new one if that should pay."""
        model, level = self.model, self.levels[0]
        self.age, self.spent = self.age + 1, self.spent + model.costs.iteration / (1 + model.design.sparse)
        earned, slow = (self.age * model.costs.iteration, (point.estimate or 0.0) > 0.05 * (previous.estimate or 0.0))
        if model.loss.quadratic and self.exact:
            return False
        if self.whole and has_exact_factor(model, point):  # a proof has paid for it
            return self._make(point, whole(model, point, 1.0))
        if self.age == 1 and step < 0.1 and level.share < 1:  # the sample missed some direction's curvature
            level.share = _rounded(3 * level.share)
            return self._make(point)
        if (slow and self._upgrade()) or self.always_new:
            return self._make(point)
        if 2 * earned >= level.cost and has_moved(model, self.made_at, point):
            return self._make(point)
        if slow and earned >= self.patience * level.cost and not (model.loss.quadratic and level.share == 1):
            self.patience *= 1.0 if self.whole else 2.0
            level.share = _rounded(1.5 * level.share)
            return self._make(point)
        return False

    def strengthen(self, point: LinearPoint) -> bool:
        """After a step has failed: the best that can be had here. False if that was already in use."""
        if self.made_at is point and self.levels[0].share == 1 and len(self.levels) == 1 and not self.given:
            return False
        self.levels = self.levels[-1:]
        self.levels[0].share = 1.0
        return self._make(point)

    def _make(self, point: LinearPoint, given: Operator | None = None) -> bool:
        self.apply = given or self.levels[0].make(self.model, point, self.levels[0].share)
        self.age, self.made_at, self.given = 0, point, given is not None
        return True

    def _upgrade(self) -> bool:
        before = len(self.levels)
        while len(self.levels) > 1 and self.levels[1].cost <= self.spent:
            del self.levels[0]
            self.patience = 1.0
        return len(self.levels) < before


def _levels(model: LinearObjective) -> list[Level]:
    """The kinds that fit in memory, weakest first."""
    costs, d, outputs = model.costs, model.design.d, model.outputs

    def share(classes: int, copies: int) -> float:
        """Ten rows for each unknown, and more while they cost little beside an iteration."""
        unknowns = (d + 1) * classes
        affordable = max(0.4 * costs.iteration, 2 * OVERHEAD) / (copies * costs.gram_row(d, classes))
        return _rounded(max(8 * unknowns, min(affordable, max(300 * unknowns, 4000))) / model.n)

    levels = [Level(diagonal, lambda share: 8 * costs.iteration)]
    if outputs > 1 and outputs * (d + 1) ** 2 <= 2**25:
        levels.append(Level(by_class, lambda share: outputs * costs.hessian(d, 1, share), share(1, outputs)))
    levels.append(Level(whole, partial(costs.hessian, d, outputs), share(outputs, 1)))
    # An exact Hessian solves a quadratic in one step, then proves it and gives its rank. It also polishes fastest.
    cheap = costs.hessian(d, outputs) < levels[-1].cost + 8 * costs.iteration
    if (cheap or len(model.free_columns)) if model.loss.quadratic else (cheap and model.polish):
        levels[-1].share = 1.0
    return [level for level in levels if level.cost < inf]


def _rounded(share: float) -> float:
    return share if share < 0.5 else 1.0
