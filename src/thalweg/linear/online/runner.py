"""The single steps of one run on a linear model.

A row's gradient is its slope times the row, so variance is reduced on slopes alone. With no step given, the
runner also centres and scales the columns, and draws rows by their curvature. On sparse rows it then moves only
the columns that a row stores, and makes up for that by giving each a larger share of the penalty and of the
mean gradient, which keeps the step unbiased (as Leblond, Pedregosa and Lacoste-Julien do for SAGA).
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from thalweg.core.arrays import TINY, Array, like, namespace, to_numpy
from thalweg.core.problem import Point
from thalweg.data.centring import centred_gradient, centred_operator, to_centred, to_raw
from thalweg.data.matrix import Selection
from thalweg.data.split import can_compile
from thalweg.linear.finite_sum import LinearSum
from thalweg.linear.objective import LinearPoint
from thalweg.linear.online.scaling import ColumnSizes, StepScaling, typical_curvature
from thalweg.methods.stochastic.adagrad import Normalised
from thalweg.methods.stochastic.runner import EpochRunner, EpochSettings
from thalweg.methods.stochastic.sampling import rows_in_a_read

INTERPRETED_STEPS = 3000  # on small data, before compiling: they take less time than importing Numba
FEW_EPOCHS = 10
MANY_ROWS = 1000  # too many to take one at a time with no kernels
PIECE_WORK = 2**27  # entries between returns to Python, so that Ctrl-C is seen soon
# See `StepScaling`. Noise hides the flattest directions from a run that has no variance reduction.
COLLINEARITY = 3000.0
NOISY_COLLINEARITY = 100.0
STREAM_COLLINEARITY = 3.0


class LinearRunner(EpochRunner):
    local = True
    takes_scaled_steps = True
    _sizes: np.ndarray | float = 0.0  # of each column's gradient, when last measured
    _unreached = np.empty(0, dtype=np.intp)
    rarity: np.ndarray | None = None  # for each sparse column, 1 over the weight of the rows that store it

    def __init__(
        self, model: LinearSum, x: Array, settings: EpochSettings, rng: Generator, survey: ColumnSizes | None = None
    ) -> None:
        """`survey` stands in for the model's own, if the model is one chunk of a stream."""
        self.model = model
        self.block = model.all_rows
        design = model.design
        self.on_host = namespace(self.block.s) is np
        self.run = rows_in_a_read(self.block.matrix.X)
        self.weights = np.asarray(to_numpy(self.block.s), dtype=np.float64)
        self.factors = model.n * self.weights
        self.shift = np.zeros(design.d)
        self.scale = self._by_row(np.ones(model.shape[0]))
        self.interpreted = 0 if design.compiled else INTERPRETED_STEPS
        if settings.tuned:
            collinearity = COLLINEARITY if settings.reduced else STREAM_COLLINEARITY if survey else NOISY_COLLINEARITY
            self.scaling = StepScaling(model, survey or ColumnSizes.of(model), collinearity, rng)
            self.shift = self.scaling.survey.shift
            self.rarity = self.scaling.rarity
        if self.rarity is not None and survey is None:  # no step will reach a column that no row stores
            unreached = (self.rarity == 0) & (model.penalty.l1 + model.penalty.l2 > 0)[:, 0]
            self._unreached = np.flatnonzero(unreached)
        super().__init__(model, x, settings, rng)
        entries = self.batch_size * (design.entries // self.n + 100) + (design.d if settings.rule.memory else 0)
        self.step_work = entries * model.outputs
        self.piece = int(np.clip(PIECE_WORK // self.step_work, 1, 2**17))
        if survey is None and FEW_EPOCHS * self.epoch_steps > self.interpreted:
            self.interpreted = 0  # the run would end up compiled anyway
        if not self.interpreted:  # each is a return from the kernel, and a pass over x
            self.checkpoints = int(np.clip(design.entries * model.outputs / (8 * x.size + 500_000), 4, 16))

    def _usual_batch(self) -> int:
        if not self.on_host or (self.n > MANY_ROWS and not can_compile()):
            return max(super()._usual_batch(), min(self.n // 128, 4096))
        return super()._usual_batch() if self.settings.rule.memory else 1

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        return values if self.model.outputs == 1 else values[:, None]

    def _inward(self, x: Array) -> Array:
        x = np.array(x)
        if len(self._unreached):
            x[self._unreached] = self.model.prox(np.zeros_like(x), 0.0)[self._unreached]
        return to_centred(x, self.shift)

    def _outward(self, x: Array) -> Array:
        return to_raw(np.array(x, order="C"), self.shift)

    def anchor(self, point: Point) -> None:
        self.restart(point.x)
        self.snapshot = self._inward(point.x)
        self.mean = self._loss_gradient(point)

    def tabulate(self, point: Point) -> None:
        self.restart(point.x)
        self.problem.ifo_calls += self.n
        self.table = self.model.slopes(point.x).astype(np.float64)
        self.mean = self._loss_gradient(point)

    def _loss_gradient(self, point: Point) -> np.ndarray:
        """The gradient without the penalty, in the shifted columns."""
        assert isinstance(point, LinearPoint)
        grad = self.model.add_data_term(np.zeros(self.model.shape), point.totals.g_w, point.totals.g_b)
        return centred_gradient(grad, self.shift)

    def _draw(self, count: int) -> np.ndarray:
        if self.interpreted or self.independent or self.run or self.chances is None or not self._has_kernels:
            return super()._draw(count)
        return self._compiled.deal(self.chances, self.rng.random(count + 1))

    def advance(self, rows: np.ndarray, sizes: np.ndarray) -> None:
        self.problem.ifo_calls += rows.size * (1 if self.snapshot is None else 2)
        slow = self.interpreted if self.interpreted < len(rows) and self._has_kernels else len(rows)
        self.interpreted = max(0, self.interpreted - slow)
        if slow:
            with np.errstate(all="ignore"):  # the objective will show an overflow
                super().advance(rows[:slow], sizes[:slow])
        if slow < len(rows):
            self._compiled.advance(self, rows[slow:], sizes[slow:], self.factors, self.rarity)

    @cached_property
    def _has_kernels(self) -> bool:
        return self.on_host and self.model.penalty.entrywise and can_compile()

    @cached_property
    def _compiled(self) -> Any:
        from thalweg.linear.online.compiled_steps import CompiledSteps

        return CompiledSteps(self.model, self.shift, in_file=self.run is not None)

    def estimate(self, rows: Array) -> Array:
        block = self.block
        xp = namespace(self.block.s)
        index = xp.asarray(rows, device=block.s.device)
        factors = self.factors[rows]
        y = xp.take(block.y, index)
        if self.on_host and block.matrix.sparse and not block.matrix.compiled and len(rows) > 1:
            A = centred_operator(block.matrix.X[rows], self.shift, self.model.intercept)
        else:
            A = block.matrix.dense(index, Selection(None, self.shift, self.model.intercept), xp.ones_like(y))
        offset = 0.0 if block.offset is None else xp.take(block.offset, index, axis=0)

        def slopes_at(x: np.ndarray) -> np.ndarray:
            slopes = to_numpy(self.model.loss(A @ like(x, block.s) + offset, y)[1])
            return np.where(self._by_row(factors) > 0, slopes, 0.0)  # a row of no weight may have overflowed

        slopes = slopes_at(self.x)
        common = self._by_row(self.model.penalty.l2[:, 0]) * self.x + (0.0 if self.mean is None else self.mean)
        if self.snapshot is not None:
            slopes = slopes - slopes_at(self.snapshot)
        if self.table is not None:
            slopes, self.table[rows] = slopes - self.table[rows], slopes
            self.mean = self.mean + to_numpy(A.T @ like(self._by_row(self.weights[rows]) * slopes, block.s))
        return to_numpy(A.T @ like(self._by_row(factors / len(rows)) * slopes, block.s)) + common

    def _prox(self, x: Array) -> Array:
        reach = np.broadcast_to(self.optimizer.reach, x.shape)
        return self.model.penalty.prox(self.model.table(x), self.model.table(reach)).reshape(x.shape)

    def calibrate(self, point: Point, typical: float | None = None) -> float:
        assert isinstance(point, LinearPoint)
        curvatures = self.model.row_curvatures(point)
        typical = typical or typical_curvature(self.model, point, curvatures)
        chances, self.horizon = self.scaling.measure(curvatures, typical, self.batch_size)
        if self.batch_size < self.n:
            self.chances = chances
            self.factors = self.weights / (chances + TINY)
        self.scale = self._by_row(self.scaling.units)
        if self.optimizer.v is not None:
            self._adapt(self.scaling.gradient_sizes(point, self._loss_gradient(point), self.batch_size))
        return 1 / self.horizon

    def _adapt(self, sizes: np.ndarray) -> None:
        """For a rule that divides by the gradient's size. It must forget sizes that are long past."""
        sizes = self._by_row(sizes)
        optimizer = self.optimizer
        fall = np.divide(sizes, self._sizes, out=np.ones_like(sizes), where=sizes < self._sizes)
        optimizer.v = optimizer.v * fall**2
        optimizer.m = None if optimizer.m is None else optimizer.m * fall
        self.scale = self.scale * sizes
        self._sizes = sizes
        if not optimizer.count:
            self._prime()

    def restart(self, x: Array) -> None:
        super().restart(x)
        self._prime()

    def _prime(self) -> None:
        """From v = 0 the first steps would be many times too long, and v would never forget the blow-up."""
        if isinstance(rule := self.settings.rule, Normalised):
            self.optimizer.v += self._sizes**2 * rule.add / max(1 - rule.keep, 4 / self.epoch_steps)
