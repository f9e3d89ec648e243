"""The objective of a linear model: its value, its derivatives and their rounding."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from math import inf, sqrt
from typing import Any, cast

import numpy as np

from thalweg.core import threads
from thalweg.core.arrays import EPS, Array, dot, norm
from thalweg.core.problem import Point, Problem
from thalweg.data.inputs import on_host
from thalweg.data.matrix import Totals
from thalweg.data.rows import Rows
from thalweg.linear import passes
from thalweg.linear.design import Design
from thalweg.linear.hessian.basis import Basis, find_basis
from thalweg.linear.targets import summarise
from thalweg.linear.tuning import Costs
from thalweg.losses.base import Loss
from thalweg.penalties.elastic_net import Penalty


@dataclass(slots=True)
class LinearPoint(Point):
    """A point, with what the same pass found that preconditioners and certificates use."""

    objective: float  # the value, with the L1 term
    totals: Totals
    curved: Rows  # the rows, with their curvature here
    estimate: float | None = None  # the method's own, unproven guess at the excess
    factors: dict[Any, Any] = field(default_factory=dict)  # exact Hessian factors already made here

    @property
    def mass(self) -> float:
        """The weighted mean curvature of the rows. For softmax the slopes' variance stands in for it."""
        return self.totals.curvature if self.x.ndim == 1 else self.totals.slope_squares


class LinearObjective(Problem):
    """weighted mean of loss(y, X w + b + offset) + penalty(w), where x is w with b after it.

    x has a column for each class if the loss is softmax, and is otherwise a vector.
    """

    total_weight = 1.0
    polish: float | None = None  # see `GapRule`
    start_may_do = True  # whether a proof is worth trying before the first step
    handed_on: LinearPoint | None = None  # where the stage before this one, on a path, ended

    def __init__(self, design: Design, loss: Loss, penalty: Penalty, outputs: int = 1) -> None:
        self.design, self.loss, self.penalty, self.outputs = design, loss, penalty, outputs
        self.n, self.intercept, self.quadratic = design.n, design.intercept, loss.quadratic
        self.shape = (design.d + design.intercept, outputs)[: 1 if outputs == 1 else 2]
        self.targets = summarise(design.rows, loss, outputs, design.intercept)
        self.offset_size = self.targets.offset_size
        self.costs = Costs(design, outputs)
        self.bases: dict[bytes | None, Basis] = {}
        self.constant_factors: dict[Any, Any] = {}  # a quadratic loss has the same ones at every point

    @property
    def smooth(self) -> bool:
        return self.penalty.smooth

    @property
    def convex(self) -> bool:
        return True

    def resources(self) -> AbstractContextManager[None]:
        return threads.serial_blas()

    def evaluate(self, x: Array) -> LinearPoint:
        return cast(LinearPoint, super().evaluate(x))

    def table(self, x: np.ndarray) -> np.ndarray:
        """x with a column for each output, even if there is one."""
        return x.reshape(self.shape[0], self.outputs)

    def split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and an intercept for each output."""
        return x[: self.design.d], self.table(x)[-1] if self.intercept else np.zeros(self.outputs)

    def start(self, x0: Array | None) -> Array:
        x = np.zeros(self.shape) if x0 is None else np.array(on_host(x0), dtype=np.float64)
        if x.shape != self.shape:
            last = ", with the intercept last" if self.intercept else ""
            raise ValueError(f"x0 has shape {x.shape}, but this model's x has shape {self.shape}{last}.")
        if not np.isfinite(x).all():
            raise ValueError("x0 contains NaN or infinity.")
        return self.prox(x, 0.0)

    def constant_start(self) -> np.ndarray:
        """Zero coefficients, and the intercept that suits them."""
        x = np.zeros(self.shape)
        if self.intercept:
            self.table(x)[-1] = self.targets.best_constant
        return self.prox(x, 0.0)

    def tidied(self, x: np.ndarray) -> np.ndarray:
        """x with the intercept doing the work of any constant columns, and no shift common to softmax's classes."""
        x, constant, design = x.copy(), self.design.constant, self.design
        table, least = self.table(x), self.table(self.prox(0 * x, 0.0))[constant]
        table[design.d :] += design.center[constant] @ (table[constant] - least)
        table[constant] = least
        if self.outputs > 1 and self.smooth:
            table -= table.mean(axis=1, keepdims=True)
        return x

    def _evaluate(self, x: Array) -> LinearPoint:
        x = np.asarray(on_host(x), dtype=np.float64)
        if self.handed_on and np.array_equal(x, self.handed_on.x):
            return self.point(x, self.handed_on.totals, self.handed_on.curved)
        return self.evaluate_with(self.loss, x)

    def evaluate_with(self, loss: Loss, x: np.ndarray) -> LinearPoint:
        return self.point(x, *self.design.rows.advance(passes.evaluate, loss, *self.split(x)))

    def evaluate_all(self, trials: Sequence[np.ndarray]) -> list[LinearPoint]:
        """`evaluate` for each. Remote rows are visited once for them all."""
        rows: Any = self.design.rows
        if len(trials) <= 1 or not rows.remote:
            return [self.evaluate(x) for x in trials]
        self.ifo_calls += len(trials) * self.n
        loss, parts = self.loss, [self.split(x) for x in trials]
        sums = rows.total(lambda block: tuple(block.evaluate(loss, *part)[0] for part in parts))
        return [
            self.point(x, totals, rows.after(passes.evaluate, loss, *self.split(x)))
            for x, totals in zip(trials, sums, strict=True)
        ]

    def point(self, x: np.ndarray, totals: Totals, curved: Rows) -> LinearPoint:
        with np.errstate(over="ignore", invalid="ignore"):
            grad = self._ridge(x)
            value = totals.loss + 0.5 * dot(grad, x)
            return LinearPoint(
                x, value, self._add_parts(grad, totals.g_w, totals.g_b), value + self.nonsmooth(x), totals, curved
            )

    def hessp(self, point: Point, v: Array) -> Array:
        assert isinstance(point, LinearPoint)
        g_w, g_b, _ = point.curved.total(passes.hessian_product, *self.split(v))
        return self._add_parts(self._ridge(v), g_w, g_b)

    def _ridge(self, x: np.ndarray) -> np.ndarray:
        if self._common_l2 is None:
            return (self.penalty.l2 * self.table(x)).reshape(self.shape)
        product = self._common_l2 * x
        product[self.design.d :] = 0.0
        return product

    @cached_property
    def _common_l2(self) -> float | None:
        l2 = self.penalty.l2[: self.design.d]
        return float(l2[0, 0]) if l2.min() == l2.max() else None

    def _add_parts(self, total: np.ndarray, g_w: np.ndarray, g_b: np.ndarray) -> np.ndarray:
        if len(constant := self.design.constant):  # so that centring cancels these exactly
            g_w[constant] = np.multiply.outer(self.design.center[constant], g_b).reshape(-1, *g_w.shape[1:])
        total[: self.design.d] += g_w
        total[self.design.d :] += g_b
        return total

    def prox(self, x: Array, step: float) -> Array:
        return x if self.smooth else self.penalty.prox(self.table(x), step).reshape(self.shape)

    def nonsmooth(self, x: Array) -> float:
        return 0.0 if self.smooth else self.penalty.nonsmooth(self.table(on_host(x)))

    def score_size(self, x: np.ndarray, tight: bool = True) -> float:
        """A bound on the root mean square, over the rows, of the sum of a score's terms' sizes."""
        (w, b), design = self.split(x), self.design
        size = norm(design.rms @ np.abs(w).reshape(design.d, -1))
        if tight and design.longest_row < design.d / 10:
            size = min(size, sqrt(design.longest_row * float(np.sum(design.rms**2 @ (w * w)))))
        # An exponential's own rounding acts like that of a score of size 1.
        return size + sqrt(dot(b, b)) + self.offset_size + self.loss.exponential

    def noise(self, point: Point) -> float:
        assert isinstance(point, LinearPoint)
        score_error = 2 * EPS * self.score_size(point.x, tight=False)
        return 64 * EPS * point.value + sqrt(point.totals.slope_squares) * score_error

    def largest_curvature(self, point: LinearPoint) -> float:
        if self.loss.max_curvature < inf:
            return self.loss.max_curvature
        return max(point.curved.each(passes.largest_curvature))

    @cached_property
    def free_columns(self) -> np.ndarray:
        """The columns that no penalty holds back."""
        return np.flatnonzero(self.penalty.free[: self.design.d])

    def known_basis(self, columns: np.ndarray | None) -> Basis | None:
        return self.bases.get(key_of(columns))

    def basis(self, columns: np.ndarray | None) -> Basis:
        if key_of(columns) not in self.bases:
            penalty = self.penalty[self.design.index(columns)]
            self.bases[key_of(columns)] = find_basis(self.design, columns, penalty, sample_first=not self.quadratic)
        return self.bases[key_of(columns)]


def key_of(columns: np.ndarray | None) -> bytes | None:
    return None if columns is None else columns.tobytes()
