"""The second derivatives of some rows' losses in their scores, under the rows' weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.core.arrays import Array, namespace


@dataclass(slots=True)
class Curvature:
    """One number for each row. A loss with several scores has a subclass."""

    h: Array

    def own(self) -> Array:
        """Each score's second derivative with respect to itself."""
        return self.h

    def trace(self) -> Array:
        """For each row, the sum of those."""
        return self.h

    def largest(self) -> Array:
        """For each row, a bound on its largest eigenvalue."""
        return self.h

    def of_output(self, output: int) -> "Curvature":
        """That of one score alone."""
        return self

    def times(self, z: Array) -> Array:
        """The change of the weighted slopes for a change z of the scores, or for each column of z."""
        return self.h * z if z.ndim == 1 else self.h[:, None] * z

    def moves(self, z: Array) -> Array:
        """For each row, the size of a change of its scores, as self-concordance measures it."""
        return abs(z)

    def gram(self, matrix: Any, rows: Array, selection: Any, factors: Array, single: bool) -> np.ndarray:
        """The Hessian in the selected columns of a `Matrix`, from these rows, each counted `factors` times."""
        return matrix.gram(rows, selection, namespace(self.h).take(self.h, rows) * factors, single)

    def dense_gram(self, A: np.ndarray) -> np.ndarray:
        """The Hessian in the columns of a NumPy array."""
        B = A * np.sqrt(self.h)[:, None]
        return B.T @ B
