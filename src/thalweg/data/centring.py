"""Between the user's columns and centred ones, X - shift. Both give the same scores if the intercept makes up for it.

Each array has a row for each column and then, if there is one, a row for the intercept. All work in place.
"""

from typing import Any

import numpy as np


def to_centred(x: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Coefficients of the user's columns as coefficients of the centred ones."""
    x[len(shift) :] += shift @ x[: len(shift)]
    return x


def to_raw(x: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The reverse of `to_centred`."""
    x[len(shift) :] -= shift @ x[: len(shift)]
    return x


def centred_gradient(grad: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """A gradient in the user's columns as a gradient in the centred ones."""
    if len(grad) > len(shift):
        grad[:-1] -= np.multiply.outer(shift, grad[-1])
    return grad


def centred_operator(X: Any, shift: np.ndarray, intercept: bool) -> Any:
    """X - shift, and a column of ones for an intercept, as a `LinearOperator`. A sparse X stays sparse."""
    from scipy.sparse.linalg import LinearOperator

    n, d = X.shape

    def times(x: np.ndarray) -> np.ndarray:
        return X @ x[:d] - shift @ x[:d] + x[d:].sum(axis=0)

    def transposed_times(r: np.ndarray) -> np.ndarray:
        return centred_gradient(np.concatenate([X.T @ r, [r.sum(axis=0)]]), shift)[: d + intercept]

    return LinearOperator((n, d + intercept), times, transposed_times, times, np.float64, transposed_times)
