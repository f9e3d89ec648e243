"""Predictions for Dask collections, made lazily, block by block."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from thalweg.matrices.parts import Parts, aligned, is_lazy, known_lengths, rowwise

Predict = TypeVar("Predict", bound=Callable[..., Any])


def by_blocks(method: Predict) -> Predict:
    """Let a method of (X, offset) take a Dask array or dataframe, and return a Dask array."""

    @wraps(method)
    def predict(self: Any, X: Any, offset: Any = None) -> Any:
        return _lazily(self, method.__name__, X, offset) if is_lazy(X) else method(self, X, offset)

    return cast(Predict, predict)


def _lazily(estimator: Any, name: str, X: Any, offset: Any) -> Any:
    import dask
    import dask.array

    parts, offsets = aligned(X, offset, keep=False)
    # One row of zeros shows the answer's type and shape, and brings any error forward.
    row = np.zeros((1, X.shape[1]))
    sample = getattr(estimator, name)(type(X._meta)(row, columns=X.columns) if parts.columns else row)[:0]
    shared = Parts([dask.delayed(estimator, traverse=False)] * len(parts.tasks))
    tasks = rowwise(partial(_predict, name, sample), parts, offsets, shared).tasks
    lengths: Any = known_lengths(X) or [np.nan] * len(tasks)
    blocks = [
        dask.array.from_delayed(task, (length, *sample.shape[1:]), meta=sample)
        for task, length in zip(tasks, lengths, strict=True)
    ]
    return dask.array.concatenate(blocks)


def _predict(name: str, empty: np.ndarray, X: Any, offset: Any, estimator: Any) -> np.ndarray:
    return getattr(estimator, name)(X, offset) if X.shape[0] else empty
