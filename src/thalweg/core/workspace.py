"""Where the arrays of a pass are put."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import Array, namespace


class Workspace:
    """`space(function, *args)` is `function(*args)`, as a new array of any library."""

    def __call__(self, function: Callable[..., Array], *args: Any, **options: Any) -> Array:
        return function(*args, **options)

    def rewind(self) -> None:
        """Begin another pass."""

    def product(self, a: Any, b: Array) -> Array:
        """a @ b. Beside `matmul`, NumPy's `dot` is several times faster when the inner size is 1."""
        return self(np.dot, a, b) if isinstance(a, np.ndarray) else a @ b

    def rows(self, array: Any, rows: Array) -> Any:
        return array[rows] if sp.issparse(array) else namespace(array).take(array, rows, axis=0)


class Reused(Workspace):
    """For NumPy passes that all ask for the same arrays in the same order: each overwrites the last one's."""

    def __init__(self) -> None:
        self._arrays: list[np.ndarray] = []
        self._next = 0

    def __call__(self, function: Callable[..., Array], *args: Any, **options: Any) -> Array:
        place = self._next
        self._next = self._next + 1
        if place < len(self._arrays):
            return function(*args, **options, out=self._arrays[place])
        self._arrays.append(function(*args, **options))
        return self._arrays[place]

    def rewind(self) -> None:
        self._next = 0

    def rows(self, array: Any, rows: Array) -> Any:
        # The rows are known to exist, and NumPy would check them by writing to a temporary array.
        return array[rows] if sp.issparse(array) else self(array.take, rows, axis=0, mode="clip")


FRESH = Workspace()
