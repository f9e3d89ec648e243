"""Between the user's columns and centred ones, X - shift. Both give the same scores if the intercept makes up for it.

Each array has a row for each column and then, if there is one, a row for the intercept. All work in place.
"""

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
