"""Dependent and nearly dependent columns.

A Gram matrix squares the condition number, so it cannot tell a dependence of 1e-9 from an exact one.
The directions that it finds weak are therefore measured again on the rows themselves.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from thalweg.core.arrays import EPS
from thalweg.linalg.factor import split_by_pivots
from thalweg.linear import passes
from thalweg.linear.design import Design
from thalweg.linear.hessian.cancellation import holds_in_every_row
from thalweg.penalties.elastic_net import Penalty

WEAK = 1e-7  # a pivot of the scaled Gram matrix that is too small to trust
NEGLIGIBLE = 1e-20  # an L2 penalty this small beside a column's mean square cannot settle a dependence
AT_ONCE = 32  # directions measured in one pass


@dataclass(frozen=True)
class Basis:
    """How to work with some columns (and the intercept, last) so that their Gram matrix is well-conditioned."""

    kept: np.ndarray | None = None  # an independent subset, if that is enough
    transform: np.ndarray | None = None  # otherwise, orthonormal combinations of the shifted columns
    null: np.ndarray | None = None  # coefficients, for the user's columns, that change no score
    metric: np.ndarray | None = None  # the weight of each coefficient in the norm that settles them
    doubtful: bool = False  # a few huge rows hide that the columns differ in the others, so nothing is proven
    leftover: np.ndarray | None = None  # the root mean square of each null direction's scores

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
        """A gradient in the `involved` columns, less the part that no loss of the scores could have."""
        assert self.null is not None
        return gradient - self._null_part.T @ (self.null[self.involved].T @ gradient)

    def distortion(self, directions: np.ndarray) -> float:
        """A bound on the root mean square change of the scores that `shortest` makes to a unit mixture of these."""
        if self.leftover is None:
            return 0.0
        return float(self.leftover @ np.linalg.norm(self._null_part @ directions[self.involved], axis=1))

    def shortest(self, coefficients: np.ndarray) -> np.ndarray:
        """The coefficients of least norm that give the same scores."""
        if self.null is None:
            return coefficients
        return coefficients - self.null @ (self._null_part @ coefficients[self.involved])


PLAIN = Basis()


def find_basis(design: Design, columns: np.ndarray | None, penalty: Penalty, sample_first: bool) -> Basis:
    """The basis for these columns. `penalty` is that on each of them, and on the intercept."""
    l2 = penalty.l2[:, 0]
    # A penalty keeps coefficients from fitting the rounding of a narrow type. Without one, that must count as zero.
    precision = np.where(penalty.free, design.of(np.broadcast_to(design.precision, design.d), columns, EPS), EPS)
    rms, scale = design.of(design.rms, columns, 1.0), design.of(design.scale, columns, 1.0)
    metric = np.sqrt(l2 / l2.max() + 1e-30) if l2.any() else design.of(np.ones(design.d), columns, 0.0)
    l2 = np.where(l2 > NEGLIGIBLE * rms**2, l2, 0.0)
    scale = np.sqrt(scale**2 + l2)
    scale[scale == 0] = 1.0
    share = 30 * len(scale) / design.n
    # Columns that are independent on some rows are independent on all.
    for part in (share, 1.0) if sample_first and share < 0.2 else (1.0,):
        gram = design.gram(design.select(columns), sampling=passes.Sampling(part)) + np.diag(l2)
        kept, strong, weak = split_by_pivots(gram / scale / scale[:, None], WEAK)
        if not weak.size:
            return PLAIN
    strong, null = _settle(design, columns, l2, precision, strong / scale[:, None], weak / scale[:, None])
    # Rounding dust in a column of small scale is a large coefficient, and would distort the least norm.
    dust = 1e-12 * _sizes(design, columns, null)
    null[np.abs(null) * scale[:, None] < dust] = 0.0
    null = design.unshifted(null, columns)
    null[np.abs(null) * np.maximum(rms, scale)[:, None] < dust / 100] = 0.0
    enough = strong.shape[1] == len(kept)
    basis = Basis(np.sort(kept) if enough else None, None if enough else strong, metric=metric)
    if not null.size:
        return basis
    if not holds_in_every_row(design, columns, null, precision):
        if precision.max() > EPS:
            return find_basis(design.exact(), columns, penalty, sample_first=False)
        return replace(basis, null=null, doubtful=True)
    if precision.max() == EPS:
        return replace(basis, null=null)
    squares = _measure(design, columns, 0 * l2, design.shifted(null.copy(), columns))[1]
    return replace(basis, null=null, leftover=np.sqrt(squares))


def _settle(
    design: Design,
    columns: np.ndarray | None,
    l2: np.ndarray,
    precision: np.ndarray,
    strong: np.ndarray,
    weak: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Move each weak direction to the strong ones, or to the null space. Returns both."""
    null = weak[:, :0]
    while weak.size:
        for _ in range(2):
            weak = weak - strong @ (strong.T @ _measure(design, columns, l2, weak)[0])
        sizes = _sizes(design, columns, weak)
        rounding = (2 + design.longest_row**0.5 / 2) * EPS  # of a score, as it usually is
        noise = rounding * sizes + _sizes(design, columns, weak, precision - EPS)
        vanishes = _measure(design, columns, l2, weak)[1] <= noise**2
        null, weak = np.hstack([null, weak[:, vanishes]]), weak[:, ~vanishes] / sizes[~vanishes]
        if weak.size:
            gram = design.gram(design.select(columns, weak)) + weak.T @ (l2[:, None] * weak)
            _, firm, rest = split_by_pivots(gram, WEAK * gram.diagonal().max())
            if not firm.size:
                return strong, np.hstack([null, weak])
            strong, weak = np.hstack([strong, weak @ firm]), weak @ rest
    return strong, null


def _sizes(design: Design, columns: np.ndarray | None, directions: np.ndarray, factors: Any = 1.0) -> np.ndarray:
    """The size of the terms that each direction's scores are sums of, with a factor for each column."""
    terms = design.unshifted(directions.copy(), columns) * (factors * design.of(design.rms, columns, 1.0))[:, None]
    return np.linalg.norm(terms, axis=0)


def _measure(
    design: Design, columns: np.ndarray | None, l2: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The penalised Gram matrix times the directions, and their squared norms under it, from the rows."""
    products, squares = l2[:, None] * directions, l2 @ directions**2
    for start in range(0, directions.shape[1], AT_ONCE):
        some = slice(start, start + AT_ONCE)
        w, b = design.widened(design.unshifted(directions[:, some].copy(), columns), columns)
        g_w, g_b, inner = design.rows.total(passes.hessian_product, w, b)
        products[:, some] += np.vstack([g_w - np.outer(design.shift, g_b), g_b])[design.index(columns)]
        squares[some] += inner.diagonal()
    return products, squares
