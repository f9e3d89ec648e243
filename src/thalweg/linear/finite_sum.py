"""A linear model as a finite sum: f_i is n times row i's weight times its loss, plus the L2 penalty."""

from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from thalweg.core.arrays import Array, dot, namespace, to_numpy
from thalweg.data.matrix import Block
from thalweg.functions.finite_sum import FiniteSum
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.losses.base import Loss


class LinearSum(LinearObjective, FiniteSum):
    @cached_property
    def all_rows(self) -> Block:
        """The data as one block, from which any row can be drawn. X is not copied."""
        blocks = () if self.design.rows.remote else self.design.rows.blocks
        if not blocks:
            raise ValueError(
                "A stochastic method draws single rows, so it needs X as one array in this process, and "
                "these rows are on Dask's workers. Use method='auto', or partial_fit on each part."
            )
        if len(blocks) == 1:
            return blocks[0]
        return type(blocks[0])(blocks[0].X, *self.design.rows.columns())

    def batch(self, x: Array, rows: Array) -> tuple[float, Array]:
        x, rows = np.asarray(x, dtype=np.float64), np.asarray(rows)
        X, y, s, offset = self.all_rows.take(rows)
        X = X.astype(np.float64, copy=False)
        totals, _ = Block(X, y, s * (self.n / len(rows)), offset).evaluate(self.loss, *self.split(x))
        ridge = self._ridge(x)
        return totals.loss + 0.5 * dot(ridge, x), self._add_parts(ridge, totals.g_w, totals.g_b)

    def each_row(self, work: Any, *arguments: Any) -> np.ndarray:
        """work(block, *arguments), which has an answer for each row, joined on the host."""
        with self.resources():
            return np.concatenate([to_numpy(part) for part in self.design.rows.each(work, *arguments)])

    def row_squares(self, shift: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """The squared norm of each row of X - shift with the intercept's 1, under a factor for each."""
        d = self.design.d
        return self.each_row(lambda block: block.row_squares(shift, factors[:d])) + factors[d:].sum()

    def slopes(self, x: np.ndarray) -> np.ndarray:
        """The derivative of each row's loss in its scores, and zero for a row of no weight."""
        return self.each_row(_slopes, self.loss, *self.split(x))

    @staticmethod
    def row_curvatures(point: LinearPoint) -> np.ndarray:
        """Each row's weight times the curvature of its loss at this point; for softmax, a bound on that."""
        return np.concatenate([to_numpy(part) for part in point.curved.each(_curvatures)])

    @cached_property
    def _norms(self) -> np.ndarray:
        return self.row_squares(np.zeros(self.design.d), np.ones(self.shape[0]))

    @property
    def L_max(self) -> float | None:
        if self.loss.max_curvature == inf:
            return None
        heaviest = float(np.max(to_numpy(self.all_rows.s) * self._norms))
        return self.n * heaviest * self.loss.max_curvature + float(self.penalty.l2.max())

    def _spread(self, x: Array, sample: int | None) -> float:
        """Exact, as all the rows cost only a pass."""
        slopes = self.slopes(x).reshape(self.n, -1) * to_numpy(self.all_rows.s)[:, None]
        mean = self._evaluate(x).grad - self._ridge(x)
        return max(self.n * dot(np.sum(slopes * slopes, axis=1), self._norms) - dot(mean, mean), 0.0)


def _slopes(block: Block, loss: Loss, w: np.ndarray, b: np.ndarray) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        slopes = loss(block.scores(w, b), block.y)[1]
    return namespace(slopes).where(block.s > 0, slopes, 0.0) if w.ndim == 1 else slopes


def _curvatures(block: Block) -> Array:
    assert block.curvature is not None
    if block.curvature.ndim == 1:
        return block.curvature
    xp = namespace(block.s)
    top = xp.max(block.curvature, axis=1)
    return block.s * xp.minimum(top, 2 * top * (1 - top))  # the second by Gershgorin's discs
