"""Coordinate descent on a quadratic with an L1 term and bounds. Plain Python, which Numba can compile."""

import numpy as np


def sweep(
    H: np.ndarray, grad: np.ndarray, x: np.ndarray, l1: np.ndarray, lower: np.ndarray, upper: np.ndarray, most: int
) -> None:
    """Minimise along each coordinate in turn, in place, until no sign changes or `most` sweeps are done."""
    for _ in range(most):
        settled = True
        for j in range(len(x)):
            old = x[j]
            pull = H[j, j] * x[j] - grad[j]
            new = min(max((pull - min(max(pull, -l1[j]), l1[j])) / H[j, j], lower[j]), upper[j])
            if new != old:
                add_multiple(grad, new - old, H[j])
                x[j] = new
                settled = settled and new * old > 0 and lower[j] < old < upper[j] and lower[j] < new < upper[j]
        if settled:
            return


def add_multiple(total: np.ndarray, factor: float, row: np.ndarray) -> None:
    total += factor * row
