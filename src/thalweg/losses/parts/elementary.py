"""The functions that loss formulas are made of.

These are the array-API versions. `compiled.vector_math` gives Numba a scalar version of each.
"""

import numpy as np

from thalweg.core.arrays import Array, namespace


def exp(x: Array) -> Array:
    return np.exp(x) if type(x) is np.ndarray else namespace(x).exp(x)


def expm1(x: Array) -> Array:
    return np.expm1(x) if type(x) is np.ndarray else namespace(x).expm1(x)


def log(x: Array) -> Array:
    return np.log(x) if type(x) is np.ndarray else namespace(x).log(x)


def log1p(x: Array) -> Array:
    return np.log1p(x) if type(x) is np.ndarray else namespace(x).log1p(x)


def where(condition: Array, yes: Array, no: Array) -> Array:
    return (np if type(condition) is np.ndarray else namespace(condition)).where(condition, yes, no)


def indicator(condition: Array, model: Array) -> Array:
    """1 where the condition holds and 0 elsewhere, in the type of `model`."""
    return namespace(condition).astype(condition, model.dtype)
