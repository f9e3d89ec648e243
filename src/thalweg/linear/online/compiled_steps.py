"""How a runner on a linear model hands its steps to the kernel."""

from copy import copy
from typing import Any, Self

import numpy as np

from thalweg.core.arrays import Array
from thalweg.data.kernels.access import frozen, kernel_view
from thalweg.linear.finite_sum import LinearSum
from thalweg.linear.online import epochs
from thalweg.linear.online.coefficients import Columns, Data, Memory
from thalweg.linear.online.lazy import Composed, Geometric
from thalweg.losses.compiled.kernels import SLOPE
from thalweg.methods.stochastic.adagrad import Normalised
from thalweg.methods.stochastic.runner import EpochRunner


def apart(size: int) -> np.ndarray:
    """Zeros that begin a cache line and share none, or two cores would fight over it in every step."""
    room = np.zeros(size + 48)
    first = 16 + -room.ctypes.data % 128 // 8
    return room[first : first + size]


class CompiledSteps:
    def __init__(self, model: LinearSum, shift: np.ndarray, in_file: bool) -> None:
        block = model.all_rows
        self.penalty = penalty = model.penalty
        self.sparse = block.matrix.sparse
        self.arranged: Any = np.ascontiguousarray if self.sparse else np.asfortranarray
        # Rows of a column-major X, as data frames give, would cost a cache miss for each entry.
        self.X = kernel_view(block.matrix.X if self.sparse or in_file else np.ascontiguousarray(block.matrix.X))
        l2 = penalty.l2[:, 0]
        kinks = (
            None if penalty.smooth else np.array(each[:, 0]) for each in (penalty.l1, penalty.lower, penalty.upper)
        )
        self.columns = Columns(
            model.design.d, model.shape[0], model.outputs if model.outputs > 1 else None,
            None if self.sparse and not shift.any() else np.array(shift), None, None,
            float(l2[0]) if np.ptp(l2[:model.design.d]) == 0 else np.array(l2), *kinks,
        )  # fmt: skip
        offset = None if block.offset is None else frozen(block.offset.ravel())
        self.weights = frozen(block.s)
        self.data = Data(SLOPE.handle(model.loss), frozen(block.y), offset, None, None, None)
        self._make_scratch(model.outputs)

    def _make_scratch(self, outputs: int) -> None:
        self.slopes = apart(outputs), apart(outputs)
        self.g = apart(self.columns.size * outputs)
        self.shares = apart(self.columns.d)
        self.touched = apart(self.columns.d + 1).view(np.uint64)

    def twin(self) -> Self:
        """The same data, for another thread."""
        twin = copy(self)
        twin._make_scratch(len(self.slopes[0]))
        return twin

    @staticmethod
    def deal(chances: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        rows = np.zeros(len(uniforms) - 1, dtype=np.int64)
        epochs.deal(chances, uniforms, rows)
        return rows

    def advance(
        self, runner: EpochRunner, rows: np.ndarray, sizes: np.ndarray, factors: np.ndarray, rarity: Array
    ) -> None:
        optimizer = runner.optimizer
        lag, everywhere = self._idle_steps(runner, sizes) if self.sparse and rarity is None else (None, not self.sparse)
        batch = None
        if rows.shape[1] > 1 or (everywhere and self.sparse):
            batch = epochs.BatchScratch(self.g, *((None, None) if everywhere else (self.shares, self.touched)))
        scale = runner.scale.reshape(-1) if runner.settings.tuned or not self.sparse else None
        columns = self.columns._replace(scale=scale, rarity=rarity)
        memory = Memory(*(self._flat(optimizer if name in ("m", "v") else runner, name) for name in Memory._fields))
        data = self.data._replace(factors=factors)
        if runner.table is not None:
            data = data._replace(weights=self.weights, table=runner.table.reshape(-1))
        epochs.take_steps(
            self.X, np.ravel(rows).view(np.uint64), sizes, optimizer.count, optimizer.rule, data,
            columns, memory, lag, batch, *self.slopes,
        )  # fmt: skip
        optimizer.count += len(sizes)

    def _flat(self, owner: Any, name: str) -> np.ndarray | None:
        """A flat view of the owner's array, which is first put in the kernel's order."""
        if getattr(owner, name) is None:
            return None
        setattr(owner, name, array := self.arranged(getattr(owner, name)))
        return array.ravel(order="K")

    def _idle_steps(self, runner: EpochRunner, sizes: np.ndarray) -> tuple[Geometric | Composed | None, bool]:
        """How columns that a batch does not store catch up, and whether instead all move in every step."""
        rule = runner.settings.rule
        d = self.columns.d
        if "v" in rule.memory:
            inert = isinstance(rule, Normalised) and rule.keep == 1 and not rule.weight_decay
            return None, not (inert and self.penalty.smooth and not self.penalty.l2.any() and runner.total is None)
        if not rule.memory and sizes.min() == sizes.max():
            return Geometric(np.zeros(d, np.int64), float(sizes[0])), False
        if self.penalty.smooth and isinstance(self.columns.l2, float):
            return Composed(np.zeros(d, np.int64), np.empty(len(sizes), np.int64), np.empty((len(sizes), 3, 3))), False
        return None, True
