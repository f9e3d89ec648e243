"""The data of a linear model: its rows, and what is known of its columns."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from thalweg.core.arrays import EPS, Array, to_numpy
from thalweg.data.inputs import check_finite, describe_column
from thalweg.data.matrix import Selection
from thalweg.data.rows import Rows
from thalweg.linear import passes
from thalweg.linear.block import Block
from thalweg.linear.passes import EXACT, Sampling

SPARE_ROUNDINGS = 10  # beyond a sum's own, for the operations that make its terms
TINY = 1e-290  # a mean square below this has lost digits to underflow
NEARLY_CONSTANT = 1e-4  # a variance that is this share of the mean square is measured again, about the mean
LEAST_SCALE = 1e-9  # times a column's size. It keeps one that is constant to rounding from looking alive
STIFF = 1e4  # times the median size: such a column needs more than the Hessian's diagonal
MOST_STIFF = 50


@dataclass
class Outline:
    """The shape of some blocks."""

    rows: int
    entries: int
    blocks: int
    sparse: bool
    longest_row: int
    longest_block: int
    longest_sum: int
    least_weight: float  # above zero

    def __add__(self, other: "Outline") -> "Outline":
        return Outline(
            self.rows + other.rows,
            self.entries + other.entries,
            self.blocks + other.blocks,
            self.sparse or other.sparse,
            max(self.longest_row, other.longest_row),
            max(self.longest_block, other.longest_block),
            max(self.longest_sum, other.longest_sum),
            min(self.least_weight, other.least_weight),
        )


def _first_look(block: Block) -> tuple[Any, ...]:
    """The outline, and each column's weighted sum and sum of squares."""
    matrix = block.matrix
    least = block.least_weight or float(matrix.xp.min(matrix.xp.where(block.s > 0, block.s, 1.0)))
    outline = Outline(
        matrix.n, matrix.entries, 1, matrix.sparse, matrix.longest_row, matrix.n, matrix.longest_sum, least
    )
    return outline, *matrix.raw_moments(block.s)


class Design:
    """Rows whose weights sum to 1, and their weighted column statistics.

    With an intercept, Gram matrices are formed from X - shift, or a clock column would swamp them. The shift is the
    `center`, but for sparse columns that are not stored in full. A `columns` argument of None means all of them.
    """

    def __init__(
        self,
        rows: Rows,
        intercept: bool,
        names: Sequence[Any] | None = None,
        precision: Any = EPS,
        total_weight: float = 1.0,
        classes: np.ndarray | None = None,
    ) -> None:
        """`precision` is that of the type in which the user gave X, or each column. `classes` have a score each."""
        self.classes = classes
        self.outputs = 1 if classes is None else len(classes)
        self.rows = rows
        self.intercept = intercept
        self.names = names
        self.precision = precision
        self.total_weight = total_weight
        self.known: dict[str, Any] = {}  # what has been worked out of X and the weights, which copies share
        outline, mean, squares = rows.total(_first_look)
        self.n = outline.rows
        self.d = len(mean)
        self.entries = outline.entries
        self.sparse = outline.sparse
        self.longest_row = outline.longest_row
        self.least_weight = outline.least_weight
        if not rows.remote and len(rows.blocks) == 1:
            self.whole = rows.blocks[0]
        self.compiled = not rows.remote and rows.blocks[0].matrix.compiled
        self.on_host = not rows.remote and rows.blocks[0].matrix.xp is np  # X is a NumPy array or a CSR matrix here
        # The most that rounding can cost a sum down a column, or along a row, as a share of its terms' sizes.
        self.compensated_rounding = (outline.blocks + SPARE_ROUNDINGS) * EPS
        self.column_rounding = outline.longest_block * EPS + self.compensated_rounding
        self.gradient_rounding = outline.longest_sum * EPS + self.compensated_rounding
        self.row_rounding = (self.longest_row + SPARE_ROUNDINGS) * EPS
        if not TINY <= squares[squares.argmin()] <= squares[squares.argmax()] < np.inf:
            self._check(mean, squares)
        self._describe(mean, squares)

    def _check(self, mean: np.ndarray, squares: np.ndarray) -> None:
        names = self.names
        if not np.isfinite(squares).all():
            self.rows.each(lambda block: check_finite(block.matrix.for_inspection(), names))
            culprit = describe_column(int(np.argmin(np.isfinite(squares))), names)
            raise ValueError(f"X has values in {culprit} so large that their squares overflow. Rescale it.")
        if len(tiny := np.flatnonzero((squares < TINY) & (mean != 0))):
            culprit = describe_column(int(tiny[0]), names)
            raise ValueError(f"X has values in {culprit} so small that their squares vanish. Rescale it, or drop it.")

    def _describe(self, mean: np.ndarray, squares: np.ndarray) -> None:
        self.rms = np.sqrt(squares)
        self.center = mean if self.intercept else np.zeros(self.d)
        self.shift = np.zeros(self.d) if self.sparse else self.center
        self.variance = squares  # about the center; an upper bound
        if self.intercept:
            self.variance = np.maximum(squares - mean * mean, 0.0) + 4 * self.column_rounding * squares
            if len(nearly_constant := (self.variance < NEARLY_CONSTANT * squares).nonzero()[0]):
                self._resurvey(nearly_constant)
        # A constant column says nothing that the intercept does not, so only its penalty sets its coefficient.
        self.constant = (self.variance == 0).nonzero()[0]
        self.varying_rms = self.rms * (self.variance > 0) if len(self.constant) else self.rms
        about_shift = self.variance + (self.center - self.shift) ** 2 if self.sparse else self.variance
        self.scale = np.sqrt(about_shift) + LEAST_SCALE * self.rms

    def _resurvey(self, columns: np.ndarray) -> None:
        """Measure again, about their means, the columns whose variance was lost in the subtraction."""
        shift = self.shift
        if self.sparse:
            columns = columns[self.rows.total(lambda block: block.matrix.stored(columns)) == self.n]
            shift[columns] = self.center[columns]
        # The first round may only correct the means. An exactly constant column then has no variance at all.
        for _ in range(2):
            if not len(columns):
                return
            excess, squares = (each[columns] for each in self.rows.total(_moments, shift))
            self.variance[columns] = squares * (1 + self.column_rounding)
            inexact = excess * excess > squares / 2
            columns = columns[inexact]
            self.center[columns] = shift[columns] = shift[columns] + excess[inexact]

    def with_rows(self, rows: Rows) -> Self:
        """For rows that differ only in their targets."""
        design = copy(self)
        design.rows = rows
        vars(design).pop("whole", None)
        return design

    def with_targets(self, y: np.ndarray) -> Self:
        return self.with_rows(self.rows.mapped(Block.with_targets, self.cut(y)))

    def on_rows(self, rows: Rows) -> "Design":
        """The design of other rows, or other weights, in the same columns."""
        return Design(rows, self.intercept, self.names, self.precision, self.total_weight, self.classes)

    @cached_property
    def whole(self) -> Block:
        """All rows as one block, if they are in this process. X is not copied."""
        first, *others = self.rows.blocks
        if not others:
            return first
        parts = zip(*((block.y, block.s, block.offset) for block in self.rows.blocks), strict=True)
        columns: Any = (None if each[0] is None else np.concatenate(each) for each in parts)
        return Block.of(type(first.matrix)(first.matrix.X), *columns)

    def cut(self, values: np.ndarray) -> list[np.ndarray]:
        """An array that has an entry for each row, in a part for each block."""
        return np.split(values, np.cumsum(self.rows.each(len))[:-1])

    def for_each_row(self, work: Callable[..., Array], *arguments: Any) -> np.ndarray:
        """work(block, *arguments), which has an answer for each row, joined on the host."""
        return np.concatenate(self.rows.each(lambda block: to_numpy(work(block, *arguments))))

    def multiply(self, w: np.ndarray) -> np.ndarray:
        return self.for_each_row(lambda block: block.matrix.multiply(w))

    def multiply_transposed(self, r: np.ndarray) -> np.ndarray:
        """X.T @ r, if X is on the host."""
        return self.rows.total(lambda block: block.matrix.multiply_transposed(r[block.matrix.first :][: len(block)]))

    def select(self, columns: np.ndarray | None, transform: np.ndarray | None = None) -> Selection:
        return Selection(columns, self.shift, self.intercept, transform)

    def index(self, columns: np.ndarray | None) -> np.ndarray:
        """The rows of x that hold these columns' coefficients, and the intercept."""
        if columns is None:
            return np.arange(self.d + self.intercept)
        return np.concatenate((columns, [self.d])) if self.intercept else columns

    def statistic(self, values: np.ndarray, columns: np.ndarray | None = None, ones: float = 1.0) -> np.ndarray:
        """A statistic of these columns, then its value for the intercept's column of ones if there is one."""
        chosen = values if columns is None else values[columns]
        return np.concatenate((chosen, [ones])) if self.intercept else chosen

    def shift_of(self, columns: np.ndarray | None) -> np.ndarray:
        return self.shift if columns is None else self.shift[columns]

    def constant_among(self, columns: np.ndarray | None) -> np.ndarray:
        """The positions, among these columns, of the constant ones."""
        if columns is None or not len(self.constant):
            return self.constant
        return np.flatnonzero(self.variance[columns] == 0)

    def widened(self, directions: np.ndarray, columns: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients of some columns as (w, b) for all of X."""
        w = chosen = directions[: len(directions) - self.intercept]
        if columns is not None:
            w = np.zeros((self.d, *directions.shape[1:]))
            w[columns] = chosen
        b = np.zeros(directions.shape[1:] or 1)
        return w, b + directions[-1] if self.intercept else b

    @cached_property
    def stiff(self) -> np.ndarray:
        """The few columns, if any, that are of a far larger scale than the rest."""
        sizes = self.varying_rms
        if sizes.max() < STIFF**0.5:
            return np.empty(0, dtype=np.intp)
        large = np.flatnonzero(sizes > STIFF * np.median(sizes[sizes > 0]))
        return np.sort(large[np.argsort(-sizes[large])[:MOST_STIFF]])

    @cached_property
    def standardising(self) -> passes.Standardising:
        return self.shift, np.divide(1.0, self.scale**2, out=np.zeros(self.d), where=self.scale**2 > TINY)

    @cached_property
    def radius(self) -> float:
        """The largest norm of a row, in shifted columns divided by their scales, with a 1 appended."""
        return max(self.rows.each(passes.largest_leverage, self.standardising)) ** 0.5

    def gram(self, selection: Selection, curved: Rows | None = None, sampling: Sampling = EXACT) -> np.ndarray:
        """The Gram matrix under the curvature of `curved`, or under the weights alone. The whole of that is kept."""
        if curved is None and sampling.share == 1 and not sampling.single and selection.transform is None:
            if selection.columns is None and "gram" not in self.known:
                self.known["gram"] = self.rows.total(passes.gram, selection)
            if selection.columns is None:
                return self.known["gram"].copy()
            if "gram" in self.known:
                index = self.index(selection.columns)
                return self.known["gram"][np.ix_(index, index)]
        standardising = self.standardising if sampling.share < 1 else None
        return (curved or self.rows).total(passes.gram, selection, sampling, standardising)


def _moments(block: Block, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return block.matrix.moments(shift, block.s)
