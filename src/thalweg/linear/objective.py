"""The objective of a linear model: its value, its derivatives and their rounding."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from math import hypot, inf, sqrt
from typing import Any, Self, cast

import numpy as np

from thalweg.core.arrays import EPS, Array, dot, norm
from thalweg.core.problem import Point, Problem
from thalweg.data.centring import to_centred, to_raw
from thalweg.data.inputs import on_host
from thalweg.data.rows import Rows
from thalweg.data.split import blas_for
from thalweg.linear import passes, tuning
from thalweg.linear.block import Block, Totals
from thalweg.linear.dependence.basis import Basis, find_basis
from thalweg.linear.design import Design
from thalweg.linear.targets import Targets, summarise
from thalweg.linear.tuning import SMALL, Costs, Goal
from thalweg.losses.base import Loss
from thalweg.penalties.base import Penalty

VALUE_NOISE = 64 * EPS  # the usual relative error of a sum of losses
DEFAULT_GOAL = Goal()


@dataclass(slots=True)
class LinearPoint(Point):
    """A point, with what the same pass found that preconditioners and proofs use."""

    objective: float  # the value, with the nonsmooth part
    totals: Totals
    curved: Rows  # the rows, with their curvature here
    factors: dict[Any, Any] = field(default_factory=dict)  # exact Hessian factors already made here

    @property
    def mass(self) -> float:
        """The weighted mean curvature of the rows. With several scores the slopes' variance stands in for it."""
        return self.totals.curvature if self.x.ndim == 1 else self.totals.slope_squares


@dataclass
class Memo:
    """What is known of a design under one penalty, for each set of columns."""

    penalty: Penalty
    bases: dict[bytes | None, Basis] = field(default_factory=dict)
    factors: dict[bytes | None, Any] = field(default_factory=dict)  # of a quadratic loss, at any point


class LinearObjective(Problem):
    """weighted mean of loss(y, X w + b + offset) + penalty(w), where x is w with b after it.

    x has a column for each class if the loss has a score for each, and is otherwise a vector.
    """

    def __init__(
        self,
        design: Design,
        loss: Loss,
        penalty: Penalty,
        outputs: int = 1,
        goal: Goal = DEFAULT_GOAL,
        targets: Targets | None = None,
        known: LinearPoint | None = None,
    ) -> None:
        """`known` is a point of these data under this loss. To evaluate it again costs no pass."""
        self.design = design
        self.loss = loss
        self.penalty = penalty
        self.outputs = outputs
        self.goal = goal
        self.known = known
        self.n = design.n
        self.intercept = design.intercept
        self.quadratic = loss.quadratic
        self.shape = (design.d + design.intercept, outputs)[: 1 + loss.multiclass]
        self.targets = targets or summarise(design, loss, outputs)
        self.costs = Costs(design, outputs)
        self.free_columns = penalty.free[: design.d].nonzero()[0]  # that no penalty holds back

    @classmethod
    def of(cls, *parts: Any, **named: Any) -> Self:
        """A model on rows that are already prepared. It takes what `LinearObjective` does."""
        model = cls.__new__(cls)
        LinearObjective.__init__(model, *parts, **named)
        return model

    def replace(self, **changes: Any) -> Self:
        """A new model with other parts, named as in `LinearObjective`. It shares all that is known of its design."""
        parts = {name: getattr(self, name) for name in ("design", "loss", "penalty", "outputs", "goal")}
        return self.of(**parts | {"targets": None if "design" in changes else self.targets} | changes)

    def afresh(self) -> Self:
        design = copy(self.design)
        design.known = {}
        return self.replace(design=design, targets=self.targets)

    @property
    def smooth(self) -> bool:
        return self.penalty.smooth

    @property
    def convex(self) -> bool:
        return True

    @property
    def polish(self) -> float | None:
        """The share of the objective to go on to. People compare coefficients, and small problems can afford it."""
        hessian = self.costs.whole_hessian
        # Without a penalty the coefficients are what is wanted, and their standard errors follow from them.
        room = SMALL * (10 if len(self.free_columns) else 1)
        if not self.goal.polish:
            return None
        if self.quadratic and hessian <= 30 * SMALL:
            return tuning.POLISH_QUADRATIC
        if self.costs.iteration > room:
            return None
        return tuning.POLISH_NEWTON if hessian <= 4 * room or not self.smooth else tuning.POLISH_SECANT

    def resources(self) -> AbstractContextManager[None]:
        return blas_for(self.n, self.shape[0] * self.outputs)

    def table(self, x: np.ndarray) -> np.ndarray:
        """x with a column for each output, even if there is one."""
        return x.reshape(self.shape[0], self.outputs)

    def split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and an intercept for each output."""
        return x[: self.design.d], x[-1:].reshape(-1) if self.intercept else np.zeros(self.outputs)

    def start(self, x0: Array | None) -> Array:
        x = np.zeros(self.shape) if x0 is None else np.array(on_host(x0), dtype=np.float64)
        if x.shape != self.shape:
            last = ", with the intercept last" if self.intercept else ""
            raise ValueError(f"x0 has shape {x.shape}, but this model's x has shape {self.shape}{last}.")
        if not np.isfinite(x).all():
            raise ValueError("x0 contains NaN or infinity.")
        return self.prox(x, 0.0)

    def constant_start(self) -> np.ndarray:
        """Coefficients as near zero as the bounds allow, and the intercept that suits them."""
        x = np.zeros(self.shape)
        x[self.design.d :] = self.targets.best_constant
        return x if self.penalty.smooth or not self.penalty.bounded else to_raw(self.prox(x, 0.0), self.design.center)

    def canonical(self, x: np.ndarray) -> np.ndarray:
        """x with the intercept doing the work of any constant columns, and with no part that changes no loss."""
        design = self.design
        table = self.table(x.copy())
        least = self.table(self.prox(0 * x, 0.0))[design.constant]
        moved = np.vstack([table[design.constant] - least, table[design.d :]])
        table[design.d :] = to_centred(moved, design.center[design.constant])[len(least) :]
        table[design.constant] = least
        return (self.loss.centred(table) if self.smooth else table).reshape(self.shape)

    def value(self, x: Array) -> float:
        w, b = self.split(x := np.asarray(on_host(x), dtype=np.float64))
        if w.any():
            return self._evaluate(x).objective
        return self.design.rows.advance(Block.evaluate, self.loss, None, b)[0].loss

    def evaluate(self, x: Array) -> LinearPoint:
        return cast(LinearPoint, super().evaluate(x))

    def _evaluate(self, x: Array) -> LinearPoint:
        x = np.asarray(on_host(x), dtype=np.float64)
        if self.known and np.array_equal(x, self.known.x):
            return self.point(x, self.known.totals, self.known.curved)
        return self.evaluate_with(self.loss, x)

    def evaluate_with(self, loss: Loss, x: np.ndarray) -> LinearPoint:
        return self.point(x, *self.design.rows.advance(Block.evaluate, loss, *self.split(x)))

    def evaluate_all(self, trials: Sequence[np.ndarray]) -> list[LinearPoint]:
        """`evaluate` for each. Remote rows are visited once for them all."""
        rows: Any = self.design.rows
        if len(trials) <= 1 or not rows.remote:
            return [self.evaluate(x) for x in trials]
        self.ifo_calls += len(trials) * self.n
        loss = self.loss
        parts = [self.split(x) for x in trials]
        sums = rows.total(lambda block: tuple(block.evaluate(loss, *part)[0] for part in parts))
        curved = [rows.after(Block.evaluate, loss, *part) for part in parts]
        return list(map(self.point, trials, sums, curved))

    def point(self, x: np.ndarray, totals: Totals, curved: Rows) -> LinearPoint:
        with np.errstate(over="ignore", invalid="ignore"):
            grad = self.ridge_gradient(x)
            value = totals.loss + 0.5 * dot(grad, x)
            self.add_data_term(grad, totals.g_w, totals.g_b)
            return LinearPoint(x, value, grad, value + self.nonsmooth(x), totals, curved)

    def hessp(self, point: Point, v: Array) -> Array:
        assert isinstance(point, LinearPoint)
        g_w, g_b, _ = point.curved.total(passes.hessian_product, *self.split(v))
        return self.add_data_term(self.ridge_gradient(v), g_w, g_b)

    def ridge_gradient(self, x: np.ndarray) -> np.ndarray:
        if self._common_l2 is None:
            return (self.penalty.l2 * self.table(x)).reshape(self.shape)
        product = self._common_l2 * x
        product[self.design.d :] = 0.0
        return product

    @cached_property
    def _common_l2(self) -> float | None:
        l2 = self.penalty.l2[: self.design.d]
        return float(l2[0, 0]) if l2.min() == l2.max() else None

    def add_data_term(self, total: np.ndarray, g_w: np.ndarray, g_b: np.ndarray) -> np.ndarray:
        if len(constant := self.design.constant):  # so that centring cancels these exactly
            g_w[constant] = np.multiply.outer(self.design.center[constant], g_b).reshape(-1, *g_w.shape[1:])
        total[: self.design.d] += g_w
        total[self.design.d :] += g_b
        return total

    def prox(self, x: Array, step: float) -> Array:
        return x if self.penalty.smooth else self.penalty.prox(self.table(x), step).reshape(self.shape)

    def nonsmooth(self, x: Array) -> float:
        return 0.0 if self.penalty.smooth else self.penalty.nonsmooth(self.table(on_host(x)))

    def score_size(self, x: np.ndarray, tight: bool = True) -> float:
        """A bound on the root mean square, over the rows, of the sum of a score's terms' sizes."""
        design = self.design
        w = x[: design.d]
        terms = design.rms.dot(np.abs(w))
        size = float(terms) if x.ndim == 1 else norm(terms)
        if tight and design.longest_row < design.d / 10:
            size = min(size, sqrt(design.longest_row * float(np.sum(design.rms**2 @ (w * w)))))
        # The rounding of an exponential in the loss acts like that of a score of size 1.
        return (
            size + hypot(*x[design.d :].flat) + self.targets.offset_size + (not (self.quadratic or self.loss.piecewise))
        )

    def noise(self, point: Point) -> float:
        assert isinstance(point, LinearPoint)
        score_error = 2 * EPS * self.score_size(point.x, tight=False)
        return VALUE_NOISE * point.value + sqrt(point.totals.slope_squares) * score_error

    def largest_curvature(self, point: LinearPoint) -> float:
        if self.loss.max_curvature < inf:
            return self.loss.max_curvature
        return max(point.curved.each(passes.largest_curvature))

    @cached_property
    def memo(self) -> Memo:
        """The design keeps the latest, for the next model with the same penalty."""
        memo = self.design.known.get("memo")
        same = memo and self.smooth and memo.penalty.smooth and np.array_equal(memo.penalty.l2, self.penalty.l2)
        if not (memo and (same or memo.penalty is self.penalty)):
            memo = self.design.known["memo"] = Memo(self.penalty)
        return memo

    def known_basis(self, columns: np.ndarray | None) -> Basis | None:
        return self.memo.bases.get(key_of(columns))

    def basis(self, columns: np.ndarray | None) -> Basis:
        if not (basis := self.known_basis(columns)):
            penalty = self.penalty[self.design.index(columns)]
            basis = self.memo.bases[key_of(columns)] = find_basis(self.design, columns, penalty, not self.quadratic)
        return basis


def key_of(columns: np.ndarray | None) -> bytes | None:
    return None if columns is None else columns.tobytes()
