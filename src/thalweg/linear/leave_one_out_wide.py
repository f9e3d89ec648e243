"""Ridge regression's leave-one-out residuals where the fit can pass through every row.

With U and s the left singular vectors and the singular values of X, less what the unpenalised columns explain,
I - H = U diag(alpha / (s² + alpha)) Uᵀ. Its diagonal is a sum of positive terms, so nothing cancels.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack, null_space

from thalweg.core.arrays import EPS
from thalweg.linear.design import Design

BAND = 1e2  # the range of sizes among columns that share a Gram matrix, which squares it
JACOBI_FROM = 1e8  # the range of sizes beyond which the usual SVD loses the small columns
CHUNK_ENTRIES = 2**20


def wide_leave_one_out(
    X: Any, design: Design, factors: np.ndarray, weights: np.ndarray, Y: np.ndarray, alphas: np.ndarray
) -> np.ndarray:
    """(rows, targets, alphas), for Σ weight·residual² + alpha·Σ factor·w². Each weight is above zero."""
    roots = np.sqrt(weights)[:, None]
    varies = design.variance > 0
    free = _columns(X, np.flatnonzero(varies & (factors == 0)), design.center)
    free = roots * np.hstack([free, np.ones((len(Y), int(design.intercept)))])
    rest = null_space((free / np.linalg.norm(free, axis=0)).T)
    if not rest.size:
        raise ValueError("The unpenalised columns alone fit every row, so leave-one-out cannot compare the alphas.")
    penalised = np.flatnonzero(varies & (factors > 0))
    sizes = np.sqrt(design.variance[penalised] / factors[penalised])
    bands = np.log(sizes.max(initial=0.0) / sizes) // np.log(BAND)
    grams = (_gram(X, penalised[bands == band], design, factors) for band in np.unique(bands))
    projection = roots * rest
    U, squares = _spectrum([projection.T @ gram @ projection for gram in grams], rest.shape[1], bands)
    U = rest @ U
    damping = 1 / (squares[:, None] + alphas)
    # Repeated rows leave directions that no column reaches. Over a tiny alpha, their rounding would swamp other rows.
    unreached = squares <= EPS * weights.sum() * sizes.min(initial=np.inf) ** 2
    U[np.ix_(np.sum(U[:, unreached] ** 2, axis=1) < EPS, unreached)] = 0.0
    levelled = Y - np.average(Y, axis=0, weights=weights) * design.intercept
    residuals = np.tensordot(U, (U.T @ (roots * levelled))[:, :, None] * damping[:, None, :], 1)
    return residuals / (roots * ((U * U) @ damping))[:, None, :]


def _columns(X: Any, columns: np.ndarray, center: np.ndarray) -> np.ndarray:
    return (X[:, columns].toarray() if sp.issparse(X) else X[:, columns]) - center[columns]


def _gram(X: Any, columns: np.ndarray, design: Design, factors: np.ndarray) -> np.ndarray:
    """Of the rows, in these columns. The intercept is projected out later, so centring only serves accuracy."""
    n = X.shape[0]
    gram = np.zeros((n, n))
    if sp.issparse(X):
        unshifted = columns[design.shift[columns] == 0]
        part = X[:, unshifted].multiply(factors[unshifted] ** -0.5).tocsr()
        gram += (part @ part.T).toarray()
        columns = np.setdiff1d(columns, unshifted)
    step = max(1, CHUNK_ENTRIES // n)
    for some in (columns[start : start + step] for start in range(0, len(columns), step)):
        part = _columns(X, some, design.center) * factors[some] ** -0.5
        gram += part @ part.T
    return gram


def _spectrum(grams: list[np.ndarray], size: int, bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvectors and eigenvalues of the sum of these matrices, which are of very different sizes."""
    if not grams:
        return np.eye(size), np.zeros(size)
    if len(grams) == 1:
        return _eigen(grams[0])
    factor = np.vstack([(vectors * np.sqrt(values)).T[values > 0] for vectors, values in map(_eigen, grams)])
    factor = np.vstack([factor, np.zeros((max(0, size - len(factor)), size))])
    if BAND ** bands.max() < JACOBI_FROM:
        _, values, transposed = np.linalg.svd(factor, full_matrices=False)
        return transposed.T, values**2
    # Drmač and Veselić's Jacobi SVD, with row pivoting, and for the right singular vectors alone.
    values, _, vectors, work, _, failed = lapack.dgejsv(factor, joba=2, jobu=3, jobv=0)
    if failed:
        raise ValueError("The columns' sizes are too far apart for leave-one-out. Pass cv=5 for folds instead.")
    return vectors, (values * work[0] / work[1]) ** 2


def _eigen(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An eigenvalue that is only rounding becomes zero, or it would swamp a small alpha."""
    values, vectors = np.linalg.eigh(gram)
    return vectors, np.where(values > 10 * len(gram) * EPS * values[-1], values, 0.0)
