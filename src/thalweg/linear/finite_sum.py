"""A linear model as a finite sum: f_i is n times row i's weight times its loss, plus the L2 penalty."""

from functools import cached_property
from math import inf

import numpy as np

from thalweg.core.arrays import Array, dot, to_numpy
from thalweg.data.matrix import Matrix
from thalweg.functions.finite_sum import FiniteSum
from thalweg.linear import passes
from thalweg.linear.block import Block
from thalweg.linear.objective import LinearObjective, LinearPoint


class LinearSum(LinearObjective, FiniteSum):
    exact_variance = True

    @property
    def remote(self) -> bool:  # type: ignore[override]
        return self.design.rows.remote

    @property
    def all_rows(self) -> Block:
        """The data as one block, from which any row can be drawn."""
        if self.remote:
            raise ValueError(
                "A stochastic method draws single rows, so it needs X as one array in this process, and "
                "these rows are on Dask's workers. Use method='auto', or partial_fit on each part."
            )
        return self.design.whole

    def batch(self, x: Array, rows: Array) -> tuple[float, Array]:
        x = np.asarray(x, dtype=np.float64)
        X, y, s, offset = self.all_rows.take(np.asarray(rows))
        batch = Block.of(Matrix(X.astype(np.float64, copy=False)), y, s * (self.n / len(y)), offset)
        totals, _ = batch.evaluate(self.loss, *self.split(x))
        ridge = self.ridge_gradient(x)
        return totals.loss + 0.5 * dot(ridge, x), self.add_data_term(ridge, totals.g_w, totals.g_b)

    def row_squares(self, shift: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """The squared norm of each row of X - shift with the intercept's 1, under a factor for each."""
        d = self.design.d
        with self.resources():
            squares = self.design.for_each_row(lambda block: block.matrix.row_squares(shift, factors[:d]))
        return squares + factors[d:].sum()

    def slopes(self, x: np.ndarray) -> np.ndarray:
        """The derivative of each row's loss in its scores, and zero for a row of no weight."""
        with self.resources():
            return self.design.for_each_row(passes.slopes, self.loss, *self.split(x))

    @staticmethod
    def row_curvatures(point: LinearPoint) -> np.ndarray:
        """Each row's weight times the curvature of its loss at this point; for several scores, a bound on that."""
        return np.concatenate(point.curved.each(lambda block: to_numpy(block.curvature.largest())))

    @cached_property
    def _norms(self) -> np.ndarray:
        return self.row_squares(np.zeros(self.design.d), np.ones(self.shape[0]))

    @property
    def L_max(self) -> float | None:
        if self.loss.max_curvature == inf:
            return None
        heaviest = float(np.max(to_numpy(self.all_rows.s) * self._norms))
        return self.n * heaviest * self.loss.max_curvature + float(self.penalty.l2.max())

    def _term_variance(self, x: Array, sample: int | None) -> float:
        slopes = self.slopes(x).reshape(self.n, -1) * to_numpy(self.all_rows.s)[:, None]
        mean = self._evaluate(x).grad - self.ridge_gradient(x)
        return max(self.n * dot(np.sum(slopes * slopes, axis=1), self._norms) - dot(mean, mean), 0.0)
