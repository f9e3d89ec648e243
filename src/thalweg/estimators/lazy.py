"""Predictions block by block: lazily for Dask collections, and on all cores for large arrays."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from thalweg.core import threads
from thalweg.data.collecting import collected
from thalweg.data.parts import Parts, aligned, is_lazy, known_lengths, rowwise
from thalweg.data.scores import TILE_ENTRIES

UNUSED_BY_PREDICT = ("cv", "scoring", "_optimizer", "_training", "_callback", "_scoring_offset")
FEWEST_TILES = 8  # that are worth spreading over the cores
FEWEST_TILE_ROWS = 8

Predict = TypeVar("Predict", bound=Callable[..., Any])


def by_blocks(method: Predict) -> Predict:
    """Let a method of (X, offset) take a Dask array or dataframe, and return a Dask array."""

    @wraps(method)
    def predict(self: Any, X: Any, offset: Any = None) -> Any:
        if is_lazy(X):
            return _lazily(self, method.__name__, X, offset)
        if offset is not None:
            X, offset = aligned(X, offset)
        large = type(X) is np.ndarray and X.ndim == 2 and X.size > FEWEST_TILES * TILE_ENTRIES
        plain = offset is None and not vars(self).keys() & {"feature_names_in_", "_scoring_offset"}
        if large and plain and FEWEST_TILE_ROWS * X.shape[1] <= TILE_ENTRIES:
            step = TILE_ENTRIES // X.shape[1]
            # A tile's error would give the wrong row, so the whole of X is left to raise it.
            with suppress(ValueError), threads.serial_blas():
                tiles = [X[start : start + step] for start in range(0, len(X), step)]
                return np.concatenate(threads.spread(partial(method, self), tiles))
        return method(self, X, offset)

    return cast(Predict, predict)


def _lazily(estimator: Any, name: str, X: Any, offset: Any) -> Any:
    import dask
    import dask.array

    offset = vars(estimator).get("_scoring_offset") if offset is None else offset
    parts, offsets = aligned(X, offset, keep=False)
    # One row of zeros shows the answer's type and shape, and brings any error forward.
    row = np.zeros((1, X.shape[1]))
    row = type(X._meta)(row, columns=X.columns) if parts.columns else row
    sample = getattr(estimator, name)(row, None if offset is None else 0.0)[:0]
    shared = _snapshot(estimator, len(parts.tasks))
    tasks = rowwise(partial(_predict, name, sample), parts, offsets, shared).tasks
    lengths: Any = known_lengths(X) or [np.nan] * len(tasks)
    blocks = [
        dask.array.from_delayed(task, (length, *sample.shape[1:]), meta=sample)
        for task, length in zip(tasks, lengths, strict=True)
    ]
    return dask.array.concatenate(blocks)


def _snapshot(estimator: Any, blocks: int) -> Parts:
    """The estimator as it is now, for each block: it may be refitted before they are computed."""
    import dask

    fitted = object.__new__(type(estimator))
    # A splitter may be a generator, which cannot be copied; predictions need none of these.
    vars(fitted).update(
        deepcopy({name: value for name, value in vars(estimator).items() if name not in UNUSED_BY_PREDICT})
    )
    return Parts([dask.delayed(fitted, traverse=False, pure=False)] * blocks)


def beside_targets(estimator: Any, name: str, X: Any, y: Any, weights: Any, offset: Any) -> tuple[Any, ...]:
    """The answers of a method of (X, offset), then y, the weights and the offset: all paired, and in memory."""
    X, y, weights, offset = aligned(X, y, weights, offset, keep=False)
    if not isinstance(X, Parts):
        return getattr(estimator, name)(X, offset), y, weights, offset
    answers = rowwise(partial(_predict, name, np.empty(0)), X, offset, _snapshot(estimator, len(X.tasks)))
    return collected(answers, y, weights, offset)


def _predict(name: str, empty: np.ndarray, X: Any, offset: Any, estimator: Any) -> np.ndarray:
    return getattr(estimator, name)(X, offset) if X.shape[0] else empty
