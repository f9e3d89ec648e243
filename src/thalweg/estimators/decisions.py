"""From a classifier's scores to its labels. Two classes may have one score, that of the second."""

import numpy as np

from thalweg.core.arrays import Array, namespace, to_numpy

LEAST_PROBABILITY = np.finfo(float).eps  # where scikit-learn's log-loss stops


def by_class(z: Array) -> Array:
    """The scores as scikit-learn gives them: a single column is a vector."""
    return z[:, 0] if z.shape[1:] == (1,) else z


def labels_of(z: Array, classes: np.ndarray) -> Array:
    """In the library of z, if it can hold them."""
    xp = namespace(z)
    numbers = xp.astype(z > 0, xp.asarray(0).dtype) if z.ndim == 1 else xp.argmax(z, axis=1)
    if xp is np or classes.dtype.kind not in "biuf":
        return classes.take(to_numpy(numbers))
    return xp.take(xp.asarray(classes, device=z.device), numbers)
