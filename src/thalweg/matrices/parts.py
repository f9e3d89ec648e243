"""Dask collections as runs of rows, and row-by-row work that reads the same for them and for arrays.

Dask is imported only when one of its collections has been passed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

KEPT_SHARE = 0.3  # of the memory, up to which the data are held there and not read again for each pass


def is_lazy(data: Any) -> bool:
    return isinstance(data, Parts) or hasattr(data, "__dask_graph__")


@dataclass(frozen=True)
class Parts:
    """A delayed array or frame for each run of rows."""

    tasks: Sequence[Any]
    trailing: tuple[int, ...] = ()
    columns: Any = None
    kept: bool = False  # whether the data are held in memory

    @property
    def shape(self) -> tuple[Any, ...]:
        return (None, *self.trailing)

    @property
    def ndim(self) -> int:
        return len(self.shape)


def in_block(number: int, work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return work(*arguments)
    except (TypeError, ValueError) as error:
        raise ValueError(f"In block {number} of the data: {error}") from error


def rowwise(work: Callable[..., Any], *columns: Any, trailing: tuple[int, ...] = ()) -> Any:
    """work(*columns), for a function that treats each row on its own. Lazily, if the first is `Parts`."""
    if not isinstance(columns[0], Parts):
        return work(*columns)
    from dask import delayed

    tasks = [
        delayed(partial(in_block, number, work))(
            *(each.tasks[number] if isinstance(each, Parts) else each for each in columns)
        )
        for number in range(len(columns[0].tasks))
    ]
    return Parts(tasks, trailing, kept=columns[0].kept)


def gathered(work: Callable[..., Any], *columns: Any) -> list[Any]:
    """The small answer of work(*columns) for each run of rows. Arrays in memory are one run."""
    answers = rowwise(work, *columns)
    return list(compute(*answers.tasks)) if isinstance(answers, Parts) else [answers]


def compute(*tasks: Any) -> tuple[Any, ...]:
    """One round trip."""
    import dask

    return dask.compute(*tasks, optimize_graph=False)


def aligned(X: Any, *columns: Any, keep: bool = True) -> tuple[Any, ...]:
    """If X is lazy, it and what goes with its rows as `Parts` that match. Otherwise all of them in memory."""
    if isinstance(X, Parts):
        return X, *columns
    if not is_lazy(X):
        return X, *(each.compute() if is_lazy(each) else each for each in columns)
    if X.ndim != 2:
        raise ValueError(f"X must have a row for each sample and a column for each feature, not {X.ndim} axes.")
    lengths = known_lengths(X)
    if lengths is None and any(each is not None and np.ndim(each) and not is_lazy(each) for each in columns):
        lengths = gathered(lambda part: part.shape[0], _parts(X))
    cut = [_parts(X), *(each if each is None or not np.ndim(each) else _like(each, lengths) for each in columns)]
    if counts := {len(each.tasks) for each in cut if isinstance(each, Parts)} - {len(cut[0].tasks)}:
        raise ValueError(
            f"X has {len(cut[0].tasks)} blocks, but y, the weights or the offset have {counts.pop()}. "
            "Partition them alike."
        )
    return tuple(_kept(cut) if keep and _fits(X, cut[0]) else cut)


def known_lengths(data: Any) -> Sequence[int] | None:
    lengths = getattr(data, "chunks", [[np.nan]])[0]
    return None if np.isnan(lengths).any() else lengths


def _parts(data: Any) -> Parts:
    if not hasattr(data, "chunks"):
        columns = list(data.columns) if data.ndim == 2 else None
        # Full optimisation merges small files, and differently for X and for y. This only drops unused columns.
        tasks = data.simplify().to_delayed(optimize_graph=False)
        return Parts(tasks, (len(columns),) if columns is not None else (), columns)
    data = data.rechunk({1: -1}) if data.ndim == 2 and data.numblocks[1] > 1 else data
    return Parts(list(data.to_delayed().ravel()), data.shape[1:])


def _like(column: Any, lengths: Sequence[int] | None) -> Parts:
    """A column cut as X is, if the lengths of both are known."""
    own = known_lengths(column) if is_lazy(column) else [len(column)]
    if lengths is None or own is None:
        return _parts(column)
    if sum(own) != sum(lengths):
        raise ValueError(f"X has {sum(lengths)} rows, but y, the weights or the offset have {sum(own)}.")
    if is_lazy(column):
        return _parts(column.rechunk({0: tuple(lengths)}))
    from dask import delayed

    column = np.asarray(column)
    runs = pairwise(np.cumsum([0, *lengths]))
    return Parts([delayed(column[start:stop], traverse=False) for start, stop in runs], column.shape[1:])


def _fits(X: Any, parts: Parts) -> bool:
    from dask import delayed
    from dask.sizeof import sizeof

    room = KEPT_SHARE * _memory()
    if known_lengths(X) is not None and 8 * X.size <= room:
        return True
    some = parts.tasks[:: max(1, len(parts.tasks) // 3)]
    return bool(np.mean(compute(*map(delayed(sizeof), some))) * len(parts.tasks) <= room)


def _memory() -> float:
    """The bytes that the cluster's workers may use, or without a cluster this process."""
    from distributed import get_client, system

    try:
        workers = get_client().scheduler_info(n_workers=-1)["workers"].values()
    except ValueError:
        return system.MEMORY_LIMIT
    return sum(worker["memory_limit"] or system.MEMORY_LIMIT for worker in workers)


def _kept(cut: list[Any]) -> list[Any]:
    import dask

    # All at once, so that what they share is computed once.
    held = iter(
        dask.persist(*(task for each in cut if isinstance(each, Parts) for task in each.tasks), optimize_graph=False)
    )
    return [
        Parts([next(held) for _ in each.tasks], each.trailing, each.columns, True) if isinstance(each, Parts) else each
        for each in cut
    ]
