"""The data of a linear model: its rows, and what is known of its columns."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from thalweg.core.arrays import EPS
from thalweg.data.inputs import describe_column
from thalweg.data.matrix import Selection
from thalweg.data.rows import Rows
from thalweg.linear import passes
from thalweg.linear.passes import EXACT, Sampling


class Design:
    """Rows whose weights sum to 1, and their weighted column statistics.

    With an intercept, Gram matrices are formed from X - shift, or a clock column would swamp them. Sparse
    columns are shifted only if they are stored in full.
    """

    row_space: Any = None  # kept by `reduced.span_of_rows`, for the next penalty on the same data

    def __init__(self, rows: Rows, intercept: bool, names: Sequence[Any] | None = None, precision: Any = EPS) -> None:
        self.precision = precision  # of the type in which the user gave X, or each column
        self.rows, self.intercept, self.names = rows, intercept, names
        outline, mean, squares = rows.total(passes.first_look)
        self.n, self.d, self.entries, self.sparse = outline.rows, len(mean), outline.entries, outline.sparse
        self.longest_row, self.least_weight = outline.longest_row, outline.least_weight
        # The most that rounding can cost a sum down a column, or along a row, as a share of its terms' sizes.
        self.column_rounding = (outline.longest_block + outline.blocks + 10) * EPS
        self.gradient_rounding = (outline.longest_sum + outline.blocks + 10) * EPS
        self.compensated_rounding = (outline.blocks + 10) * EPS
        self.row_rounding = (self.longest_row + 10) * EPS
        self._check(mean, squares)
        self._describe(mean, squares)

    def _check(self, mean: np.ndarray, squares: np.ndarray) -> None:
        if not np.isfinite(squares).all():
            self.rows.each(passes.check_finite, self.names)
            culprit = describe_column(int(np.argmin(np.isfinite(squares))), self.names)
            raise ValueError(f"X has values in {culprit} so large that their squares overflow. Rescale it.")
        if len(tiny := np.flatnonzero((squares < 1e-290) & (mean != 0))):
            culprit = describe_column(int(tiny[0]), self.names)
            raise ValueError(f"X has values in {culprit} so small that their squares vanish. Rescale it, or drop it.")

    def _describe(self, mean: np.ndarray, squares: np.ndarray) -> None:
        self.rms, self.shift, self.center = np.sqrt(squares), np.zeros(self.d), np.zeros(self.d)
        self.variance = squares  # about the center, which is the mean if there is an intercept; an upper bound
        if self.intercept:
            self.center, self.shift = mean, np.zeros(self.d) if self.sparse else mean
            self.variance = np.maximum(squares - mean * mean, 0.0) + 4 * self.column_rounding * squares
            self._resurvey(np.flatnonzero(self.variance < 1e-4 * squares))
        # Such a column says nothing that the intercept does not, so only its penalty sets its coefficient.
        self.constant = np.flatnonzero(self.variance == 0)
        self.varying_rms = np.where(self.variance == 0, 0.0, self.rms)
        # The size of each shifted column. The last term keeps one that is constant to rounding from looking alive.
        self.scale = np.sqrt(self.variance + (self.center - self.shift) ** 2) + 1e-9 * self.rms

    def _resurvey(self, nearly_constant: np.ndarray) -> None:
        """Measure again, about their means, the columns whose variance was lost in the subtraction."""
        if self.sparse and len(nearly_constant):
            nearly_constant = nearly_constant[self.rows.total(passes.stored, nearly_constant) == self.n]
            self.shift[nearly_constant] = self.center[nearly_constant]
        # The first round may only correct the means. An exactly constant column then has no variance at all.
        for _ in range(2):
            if not len(nearly_constant):
                return
            excess, squares = (each[nearly_constant] for each in self.rows.total(passes.survey, self.shift))
            self.variance[nearly_constant] = squares * (1 + self.column_rounding)
            inexact = excess * excess > squares / 2
            nearly_constant = nearly_constant[inexact]
            self.center[nearly_constant] = self.shift[nearly_constant] = self.shift[nearly_constant] + excess[inexact]

    def with_rows(self, rows: Rows) -> Self:
        """For rows that differ only in their targets."""
        design = copy(self)
        design.rows = rows
        design.row_space = self.row_space and self.row_space.on(design)
        return design

    def exact(self) -> Self:
        """The same design, with X taken as exact to float64's precision."""
        design = copy(self)
        design.precision = EPS
        return design

    def select(self, columns: np.ndarray | None, transform: np.ndarray | None = None) -> Selection:
        return Selection(columns, self.shift, self.intercept, transform)

    def index(self, columns: np.ndarray | None) -> np.ndarray:
        """The rows of x that hold these columns' coefficients, and the intercept."""
        if columns is None:
            return np.arange(self.d + self.intercept)
        return np.concatenate((columns, [self.d])) if self.intercept else columns

    def of(self, statistic: np.ndarray, columns: np.ndarray | None, ones: float) -> np.ndarray:
        """A statistic of these columns, then its value for the column of ones if there is one."""
        chosen = statistic if columns is None else statistic[columns]
        return np.concatenate((chosen, [ones])) if self.intercept else chosen

    def constant_among(self, columns: np.ndarray | None) -> np.ndarray:
        """The positions, among these columns, of the constant ones."""
        return (
            self.constant if columns is None or not len(self.constant) else np.flatnonzero(self.variance[columns] == 0)
        )

    def shifted(self, directions: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
        """The reverse of `unshifted`, in place."""
        if self.intercept:
            directions[-1] += (self.shift if columns is None else self.shift[columns]) @ directions[:-1]
        return directions

    def unshifted(self, directions: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
        """Coefficients of the shifted columns as coefficients of the user's own, in place."""
        if self.intercept:
            directions[-1] -= (self.shift if columns is None else self.shift[columns]) @ directions[:-1]
        return directions

    def widened(self, directions: np.ndarray, columns: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients of some columns as (w, b) for all of X."""
        w, b = directions[: len(directions) - self.intercept], np.zeros(directions.shape[1:] or 1)
        if columns is not None:
            w, chosen = np.zeros((self.d, *directions.shape[1:])), w
            w[columns] = chosen
        return w, b + directions[-1] if self.intercept else b

    @cached_property
    def stiff(self) -> np.ndarray:
        """The few columns, if any, that are of a far larger scale than the rest."""
        sizes = self.varying_rms
        if sizes.max() < 1e2:
            return np.empty(0, dtype=np.intp)
        large = np.flatnonzero(sizes > 1e4 * np.median(sizes[sizes > 0]))
        return np.sort(large[np.argsort(-sizes[large])[:50]])

    @cached_property
    def leverage_factors(self) -> np.ndarray:
        return np.divide(1.0, self.scale**2, out=np.zeros(self.d), where=self.scale > 1e-150)

    @cached_property
    def radius(self) -> float:
        """The largest norm of a row, in shifted columns divided by their scales, with a 1 appended."""
        return max(self.rows.each(passes.largest_leverage, self.shift, self.leverage_factors)) ** 0.5

    def gram(self, selection: Selection, curved: Rows | None = None, sampling: Sampling = EXACT) -> np.ndarray:
        """The Gram matrix under the curvature of `curved`, or under the weights alone."""
        if curved is None and sampling.share == 1 and not sampling.single and selection.transform is None:
            if selection.columns is None:
                return self._whole_gram.copy()
            if self.has_gram:
                index = self.index(selection.columns)
                return self._whole_gram[np.ix_(index, index)]
        standardising = (self.shift, self.leverage_factors) if sampling.share < 1 else None
        return (curved or self.rows).total(passes.gram, selection, sampling, standardising)

    @property
    def has_gram(self) -> bool:
        return "_whole_gram" in vars(self)

    def gram_with_targets(self, level: float) -> np.ndarray:
        """For dense X, the plain Gram matrix with the targets as a last column. See `Selection`."""
        gram = self.rows.total(passes.gram, self.select(None)._replace(level=level))
        self._whole_gram = gram[:-1, :-1].copy()
        return gram

    @cached_property
    def _whole_gram(self) -> np.ndarray:
        return self.rows.total(passes.gram, self.select(None))
