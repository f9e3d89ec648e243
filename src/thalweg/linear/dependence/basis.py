"""Dependent and nearly dependent columns.

A Gram matrix squares the condition number, so it cannot tell a dependence of 1e-9 from an exact one. The directions
that it finds weak are therefore measured again on the rows themselves.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from thalweg.core.arrays import EPS
from thalweg.data.centring import centred_gradient, to_centred, to_raw
from thalweg.linalg.factor import split_by_pivots
from thalweg.linear import passes
from thalweg.linear.dependence.cancellation import holds_in_every_row
from thalweg.linear.design import Design
from thalweg.penalties.base import Penalty

WEAK = 1e-7  # a pivot of the scaled Gram matrix that is too small to trust
# An L2 penalty this small beside a column's mean square is lost in a Gram matrix, so dependences are sought without it.
NEGLIGIBLE = 1e-12
NEGLIGIBLE_BESIDE_L1 = 1e-20  # there the proof must pay for all of it
PRINTED = 4e-15  # the rounding of numbers that were written with 15 digits, as R and spreadsheets write them
DUST = 1e-12  # the share of a computed dependence that may be only rounding
ROWS_EACH = 30  # for each column, in the sample that is tried first
MOST_SAMPLED = 0.2  # a larger share of the rows is not worth trying first
AT_ONCE = 32  # directions measured in one pass


@dataclass(frozen=True)
class Basis:
    """How to work with some columns (and the intercept, last) so that their Gram matrix is well-conditioned."""

    kept: np.ndarray | None = None  # an independent subset, if that is enough
    transform: np.ndarray | None = None  # otherwise, orthonormal combinations of the shifted columns
    null: np.ndarray | None = None  # coefficients, for the user's columns, that change no score
    metric: np.ndarray | None = None  # the weight of each coefficient in the norm that settles them
    doubtful: bool = False  # a few huge rows hide that the columns differ in the others, so nothing is proven
    leftover: np.ndarray | None = None  # the root mean square of each null direction's scores, in a narrow type

    @property
    def plain(self) -> bool:
        return self.kept is None and self.transform is None

    @property
    def dependences(self) -> int:
        return 0 if self.null is None else self.null.shape[1]

    @cached_property
    def involved(self) -> np.ndarray:
        """The positions of the columns that take part in a dependence."""
        return np.empty(0, dtype=np.intp) if self.null is None else np.flatnonzero(self.null.any(axis=1))

    @cached_property
    def _null_part(self) -> np.ndarray:
        assert self.null is not None and self.metric is not None
        weighted = self.null[self.involved] * self.metric[self.involved, None]
        sizes = np.linalg.norm(weighted, axis=0) + 1e-300
        return np.linalg.pinv(weighted / sizes) / sizes[:, None] * self.metric[self.involved]

    def consistent(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient less the part that no loss of the scores could have."""
        assert self.null is not None
        gradient = gradient.copy()
        gradient[self.involved] -= self._null_part.T @ (self.null.T @ gradient)
        return gradient

    def shortest(self, coefficients: np.ndarray) -> np.ndarray:
        """The coefficients of least norm that give the same scores."""
        if self.null is None:
            return coefficients
        return coefficients - self.null @ (self._null_part @ coefficients[self.involved])

    def distortion(self, directions: np.ndarray) -> float:
        """A bound on the root mean square change of the scores that `shortest` makes to a unit mixture of these."""
        if self.leftover is None:
            return 0.0
        return float(self.leftover @ np.linalg.norm(self._null_part @ directions[self.involved], axis=1))


PLAIN = Basis()


def find_basis(design: Design, columns: np.ndarray | None, penalty: Penalty, sample_first: bool) -> Basis:
    """The basis for these columns. `penalty` is that on each of them, and on the intercept."""
    search = _Search(design, columns, penalty.l2[:, 0], NEGLIGIBLE if penalty.smooth else NEGLIGIBLE_BESIDE_L1)
    share = ROWS_EACH * len(search.scale) / design.n
    # Columns that are independent on some rows are independent on all.
    if sample_first and share < MOST_SAMPLED and not search.by_pivots(share)[2].size:
        return PLAIN
    pivots = search.by_pivots(1.0)
    if not pivots[2].size:
        return PLAIN
    # A penalty keeps coefficients from fitting the rounding of a narrow type. Without one, that must count as zero.
    precision = np.where(penalty.free, design.statistic(np.broadcast_to(design.precision, design.d), columns, EPS), EPS)
    basis = search.basis(*pivots, precision)
    return search.basis(*pivots, np.full(len(precision), EPS)) if basis.doubtful and precision.max() > EPS else basis


class _Search:
    """Directions are coefficients of the shifted columns, unless they are called raw."""

    def __init__(self, design: Design, columns: np.ndarray | None, l2: np.ndarray, negligible: float) -> None:
        self.design = design
        self.columns = columns
        self.shift = design.shift_of(columns)
        self.rms = design.statistic(design.rms, columns)
        self.metric = np.sqrt(l2 / l2.max() + 1e-30) if l2.any() else design.statistic(np.ones(design.d), columns, 0.0)
        self.l2 = np.where(l2 > negligible * self.rms**2, l2, 0.0)
        self.scale = np.sqrt(design.statistic(design.scale, columns) ** 2 + self.l2)[:, None]
        self.scale[self.scale == 0] = 1.0

    def by_pivots(self, share: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From that share of the rows: the columns that are kept, the strong directions, and the weak ones."""
        gram = self.design.gram(self.design.select(self.columns), sampling=passes.Sampling(share)) + np.diag(self.l2)
        kept, strong, weak = split_by_pivots(gram / self.scale / self.scale.T, WEAK)
        return kept, strong / self.scale, weak / self.scale

    def basis(self, kept: np.ndarray, strong: np.ndarray, weak: np.ndarray, precision: np.ndarray) -> Basis:
        strong, null = self._settle(strong, weak, precision)
        basis = Basis(np.sort(kept)) if strong.shape[1] == len(kept) else Basis(transform=strong)
        if not null.size:
            return basis
        raw = self._raw_without_dust(null, precision)
        basis = replace(basis, null=raw, metric=self.metric)
        if not holds_in_every_row(self.design, self.columns, raw, precision):
            return replace(basis, doubtful=True)
        if precision.max() == EPS:
            return basis
        return replace(basis, leftover=np.sqrt(self._measure(to_centred(raw.copy(), self.shift))[1]))

    def _settle(self, strong: np.ndarray, weak: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Move each weak direction to the strong ones, or to the null space. Returns both."""
        design = self.design
        rounding = PRINTED + design.longest_row**0.5 / 2 * EPS  # of a score, as it usually is
        null = weak[:, :0]
        while weak.size:
            for _ in range(2):
                weak = weak - strong @ (strong.T @ self._measure(weak)[0])
            sizes = self._sizes(weak)
            vanishes = self._measure(weak)[1] <= (rounding * sizes + self._sizes(weak, precision - EPS)) ** 2
            null = np.hstack([null, weak[:, vanishes]])
            weak = weak[:, ~vanishes] / sizes[~vanishes]
            if weak.size:
                gram = design.gram(design.select(self.columns, weak)) + weak.T @ (self.l2[:, None] * weak)
                _, firm, rest = split_by_pivots(gram, WEAK * gram.diagonal().max())
                if not firm.size:
                    return strong, np.hstack([null, weak])
                strong = np.hstack([strong, weak @ firm])
                weak = weak @ rest
        return strong, null

    def _raw_without_dust(self, null: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """Rounding dust in a column of small scale is a large coefficient, and would distort the least norm."""
        dust = DUST * self._sizes(null)
        noise = self._sizes(null, precision - EPS)  # of a narrow type, to which any column is fitted a little
        null[np.abs(null) * self.scale < dust + noise] = 0.0
        raw = to_raw(null, self.shift)
        raw[np.abs(raw) * np.maximum(self.rms[:, None], self.scale) < dust / 100 + noise / 100] = 0.0
        return raw

    def _sizes(self, directions: np.ndarray, factors: np.ndarray | float = 1.0) -> np.ndarray:
        """The size of the terms that each direction's scores are sums of, with a factor for each column."""
        return np.linalg.norm(to_raw(directions.copy(), self.shift) * (factors * self.rms)[:, None], axis=0)

    def _measure(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The penalised Gram matrix times the directions, and their squared norms under it, from the rows."""
        design = self.design
        products = self.l2[:, None] * directions
        squares = self.l2 @ directions**2
        for start in range(0, directions.shape[1], AT_ONCE):
            some = slice(start, start + AT_ONCE)
            raw = design.widened(to_raw(directions[:, some].copy(), self.shift), self.columns)
            g_w, g_b, inner = design.rows.total(passes.hessian_product, *raw)
            products[:, some] += centred_gradient(np.vstack([g_w, g_b]), design.shift)[design.index(self.columns)]
            squares[some] += inner.diagonal()
        return products, squares
