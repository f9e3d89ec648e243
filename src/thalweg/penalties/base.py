"""What every penalty offers. This class itself is a ridge term alone; a subclass adds a norm, or bounds."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import inf
from typing import Any, ClassVar, Self

import numpy as np

from thalweg.linalg.factor import damped_solve


@dataclass(frozen=True, eq=False)
class Penalty:
    """A nonsmooth part plus Σ l2·x²/2, on a table x that has a row for each coefficient and a column for each output.

    Each field has shape (rows, 1). The ridge term counts as smooth, so every `grad` here includes it. The nonsmooth
    part is a sum over *blocks* of rows.
    """

    l2: np.ndarray
    l1: np.ndarray  # the weight of each row in the norm
    lower: np.ndarray
    upper: np.ndarray

    smooth: ClassVar[Any] = True
    entrywise: ClassVar[bool] = True  # the fields say all: each entry has its own L1 term and bounds

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        """The penalty on these rows, with the others at zero."""
        arrays = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(each[rows] if isinstance(rows, slice) else each.take(rows, axis=0) for each in arrays))

    def scaled(self, l1: float | np.ndarray, l2: float | np.ndarray) -> Self:
        return replace(self, l1=l1 * self.l1, l2=l2 * self.l2)

    def with_ridge(self, l2: np.ndarray) -> Self:
        return replace(self, l2=l2)

    def without(self, rows: np.ndarray) -> Self:
        """With no penalty and no bounds on these rows."""
        kept = np.ones(self.l1.shape, dtype=bool)
        kept[rows] = False
        lower = np.where(kept, self.lower, -inf)
        upper = np.where(kept, self.upper, inf)
        return replace(self, l2=self.l2 * kept, l1=self.l1 * kept, lower=lower, upper=upper)

    @cached_property
    def nonsmooth_rows(self) -> np.ndarray:
        """A mask of the rows that are in the norm, or have a bound."""
        return ((self.l1 > 0) | (self.lower > -inf) | (self.upper < inf))[:, 0]

    @cached_property
    def bounded(self) -> bool:
        return bool(np.count_nonzero(self.upper - self.lower < inf) or np.count_nonzero(self.upper != -self.lower))

    @cached_property
    def unpenalised(self) -> np.ndarray:
        """A mask of the rows that have at most bounds."""
        return (self.l1 + self.l2)[:, 0] == 0

    @cached_property
    def free(self) -> np.ndarray:
        """A mask of the rows that nothing holds back, in one direction at least."""
        return (
            self.unpenalised
            if self.smooth or not self.bounded
            else self.unpenalised & np.isinf(self.upper - self.lower)[:, 0]
        )

    def whole_blocks(self, rows: np.ndarray) -> np.ndarray:
        """These rows, and all that share a block with them, in order."""
        return rows

    def value(self, x: np.ndarray) -> float:
        return self.nonsmooth(x) + 0.5 * float(np.vdot(self.l2 * x, x))

    def nonsmooth(self, x: np.ndarray) -> float:
        return 0.0

    def increase(self, old: np.ndarray, new: np.ndarray) -> float:
        """nonsmooth(new) - nonsmooth(old), without the cancellation."""
        return 0.0

    def prox(self, x: np.ndarray, step: float | np.ndarray) -> np.ndarray:
        """The proximal step of the nonsmooth part."""
        return x

    def newton_point(self, H: np.ndarray, grad: np.ndarray, start: np.ndarray) -> np.ndarray:
        """The x that minimises grad·δ + δ·Hδ/2 + nonsmooth(x), for δ = x - start. H has a positive diagonal."""
        return start - damped_solve(H, grad.ravel()).reshape(start.shape)

    def subgradient(self, x: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The subgradient of the nonsmooth part at x that is nearest to `wanted`."""
        return np.zeros(x.shape)

    def residual(self, x: np.ndarray, grad: np.ndarray) -> np.ndarray:
        """The optimality residual: the objective's smallest subgradient. It is zero at the optimum."""
        return grad + self.subgradient(x, -grad)

    def active(self, x: np.ndarray, grad_size: np.ndarray) -> np.ndarray:
        """The rows of the blocks that are not zero, or that a gradient of that size could move from zero."""
        return np.arange(len(x))

    def violation(self, grad: np.ndarray) -> np.ndarray:
        """For each row, were its block zero: by how much the gradient outweighs the norm, in an open direction."""
        return np.abs(grad).max(axis=1)

    def conjugate_gap(self, x: np.ndarray, grad: np.ndarray, error: np.ndarray) -> tuple[float, float]:
        """The Fenchel-Young gap, equation (5) of docs/certificate.md, if the gradient is `grad` give or take `error`.

        Also the factor α of equation (6): the largest, up to 1, that brings the gradient within the norm's reach
        wherever nothing else holds a block. The gap leaves that condition out.
        """
        worst = np.abs(grad) + error
        held = self.l2 > 0
        gap = 0.5 * float(np.sum(worst * worst / np.where(held, self.l2, inf)))
        return gap, float(held.all() or not np.any(worst * ~held))

    def zero_sum(self, x: np.ndarray, subgradient: np.ndarray) -> tuple[np.ndarray, float]:
        """For several outputs: a vector near `subgradient` that a loss's gradient can cancel, and what that costs.

        A loss's gradient sums to zero over the outputs.
        """
        return subgradient, float(self._imbalance(x, subgradient).sum())

    def _imbalance(self, x: np.ndarray, subgradient: np.ndarray) -> np.ndarray:
        """What each row's ridge term pays to make up a sum that is not zero. A row without one cannot."""
        l2 = self.l2[:, 0]
        mean = np.mean(self.l2 * x + subgradient, axis=1)
        return np.divide(x.shape[1] / 2 * mean**2, l2, out=np.zeros(len(x)), where=l2 > 0)
