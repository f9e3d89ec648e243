"""Inverse square roots of positive semidefinite matrices, by Cholesky's method."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from thalweg.core.arrays import EPS


class InverseRoot(NamedTuple):
    root: np.ndarray  # root @ root.T is the inverse
    # (Σ sqrt(A_jj · inverse_jj))². Errors of ε·sqrt(A_ii · A_jj) in the entries change any quadratic form
    # by a share of at most ε times this. It is infinite if the matrix had to be damped.
    sensitivity: float
    least_pivot: float  # with the diagonal scaled to 1


def inverse_root(matrix: np.ndarray) -> InverseRoot:
    """The inverse root, with as little added to the diagonal as lets the factorisation succeed."""
    size = len(matrix)
    diagonal = matrix.diagonal()
    if not size:
        return InverseRoot(np.empty((0, 0)), 0.0, 1.0)
    scale = np.where(diagonal > 1e-300, diagonal, 1.0) ** -0.5
    for attempt in range(10):
        damping = attempt and size * EPS * 100.0 ** (attempt - 1)
        scaled = matrix * scale
        scaled *= scale[:, None]
        if damping:
            scaled.flat[:: size + 1] += damping
        lower, failed = lapack.dpotrf(scaled.T, lower=True, overwrite_a=True)
        least = 0.0 if failed else float(lower.diagonal().min()) ** 2
        if least > size * EPS / 2:
            root = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T
            sensitivity = np.inf if damping else float(np.sqrt(np.einsum("ij,ij->i", root, root)).sum()) ** 2
            root *= scale[:, None]
            return InverseRoot(root, sensitivity, 0.0 if damping else least)
    return InverseRoot(np.diag(scale), np.inf, 0.0)


def damped_cholesky(matrix: np.ndarray) -> np.ndarray:
    """The lower factor, with the least damping that will do. The diagonal is positive."""
    for damping in 2 * EPS, 50 * EPS * len(matrix), EPS ** (2 / 3):
        damped = matrix.copy()
        damped.ravel()[:: len(matrix) + 1] *= 1 + damping
        lower, failed = lapack.dpotrf(damped.T, lower=True, overwrite_a=True)
        if not failed:
            return lower
    return np.diag(np.sqrt(len(matrix) * matrix.diagonal()))  # no step by this overshoots


def damped_solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Along a dependence the solution is very long."""
    return lapack.dpotrs(damped_cholesky(matrix), right, lower=True)[0]


def split_by_pivots(matrix: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Separate the directions whose pivots exceed `least` from the rest.

    Returns the indices of those pivots, a basis of their span that is orthonormal under the matrix, and
    for each other index a direction that is orthogonal to them all.
    """
    size = len(matrix)
    upper, pivots, rank, _ = lapack.dpstrf(matrix, tol=least)
    rank = rank if matrix.diagonal().max() > least else 0
    kept = pivots[:rank] - 1
    left = pivots[rank:] - 1
    strong = np.zeros((size, rank))
    weak = np.zeros((size, size - rank))
    if rank:
        strong[kept] = lapack.dtrtri(np.triu(upper[:rank, :rank]))[0]
        weak -= strong @ upper[:rank, rank:]
    weak[left, np.arange(size - rank)] = 1.0
    return kept, strong, weak
