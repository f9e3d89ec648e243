"""The cone of the directions d with A d ≥ 0."""

import numpy as np

ROUNDING = 1e-13  # of a combination of unit rows, as a share of the sum of its factors


def strict_rows(matrix: np.ndarray) -> np.ndarray:
    """Which rows some direction in the cone makes positive. The others are zero on all of it.

    The shortest combination of the rows with factors of 1 or more lies in the cone. If it vanishes, no row can be
    positive (Stiemke's lemma). Otherwise the rows that it makes positive no longer bind, and the rest are tried again.
    """
    from scipy.optimize import nnls

    strict = np.zeros(len(matrix), dtype=bool)
    left = np.flatnonzero(matrix.any(axis=1))
    while len(left):
        rows = _balanced(matrix[left])
        extra, _ = nnls(rows.T, -rows.sum(axis=0), maxiter=50 * sum(rows.shape))
        factors = 1 + extra
        positive = rows @ (factors @ rows) > ROUNDING * factors.sum()
        if not positive.any():
            break
        strict[left[positive]] = True
        left = left[~positive]
    return strict


def _balanced(rows: np.ndarray) -> np.ndarray:
    """With typical entries alike in each column, and rows of unit length. Neither changes which rows are strict."""
    sizes = np.abs(rows[:, rows.any(axis=0)])
    typical = np.array([np.median(column[column > 0]) for column in sizes.T])
    scaled = rows[:, rows.any(axis=0)] / typical
    return scaled / np.linalg.norm(scaled, axis=1, keepdims=True)
