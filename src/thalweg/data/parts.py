"""Dask collections as runs of rows, and row-by-row work that reads the same for them and for arrays.

Dask is imported only when one of its collections has been passed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from thalweg.data.row_order import COLUMNS, check_same_order, check_unmasked, compare_indexes, index_of

PLAIN_TYPES = {np.ndarray, type(None)}  # which say nothing of their rows but the order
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


def known_lengths(data: Any) -> Sequence[int] | None:
    lengths: Any = data.chunks[0] if _is_array(data) else [np.nan]
    return None if np.isnan(lengths).any() else lengths


def aligned(X: Any, *columns: Any, keep: bool = True) -> tuple[Any, ...]:
    """X and what goes with its rows, paired row for row, or an error. Whatever takes rows from a user calls this.

    If X is lazy they become `Parts` that match, and otherwise they are all in memory. None and numbers pass through.
    """
    if isinstance(X, Parts) or {type(X), *map(type, columns)} <= PLAIN_TYPES:
        return X, *columns
    check_unmasked(X, "X")
    for each in columns:
        check_unmasked(each)
    if is_lazy(X):
        return _aligned_lazily(X, columns, keep)
    paired = X, *(_computed(X, each) if is_lazy(each) else each for each in columns)
    if sum(index_of(each) is not None for each in paired) > 1:
        check_same_order([compare_indexes(*paired)])
    return paired


def _is_array(data: Any) -> bool:
    from dask.array import Array

    return isinstance(data, Array)


def _computed(X: Any, column: Any) -> Any:
    """A lazy column for an X in memory."""
    from thalweg.data.graphs import shuffles

    values = column.compute()
    check_unmasked(values)
    if np.ndim(values) and shuffles(column.__dask_graph__()):
        _check_labels_agree(index_of(X), [index_of(values)])
    return values


def _aligned_lazily(X: Any, columns: Sequence[Any], keep: bool) -> tuple[Any, ...]:
    if X.ndim != 2:
        raise ValueError(f"X must have a row for each sample and a column for each feature, not {X.ndim} axes.")
    given = [X, *(each.compute() if is_lazy(each) and not each.ndim else each for each in columns)]
    cut, shuffled = _cut({place: each for place, each in enumerate(given) if is_lazy(each)})
    if keep and _fits(X, cut[0]):
        cut = dict(zip(cut, _kept(list(cut.values())), strict=True))
    local = {place: each for place, each in enumerate(given) if place not in cut and np.ndim(each)}
    if local and shuffled:
        labels = gathered(index_of, cut[0])
        for each in local.values():
            _check_labels_agree(index_of(each), labels)
    if local:
        lengths = known_lengths(X) or gathered(lambda part: part.shape[0], cut[0])
        cut |= {place: _in_runs(each, lengths) for place, each in local.items()}
    labelled = [cut[place] for place in cut if index_of(getattr(given[place], "_meta", given[place])) is not None]
    if len(labelled) > 1:
        check_same_order(gathered(compare_indexes, *labelled))
    for place in cut.keys() - local.keys() - {0}:
        # After a shuffle, the lengths that Dask has been told may be those of another plan.
        if shuffled or known_lengths(X) is None or known_lengths(given[place]) is None:
            cut[place] = rowwise(_as_long_as, cut[place], cut[0], trailing=cut[place].trailing)
    return tuple(cut.get(place, each) for place, each in enumerate(given))


def _cut(given: dict[int, Any]) -> tuple[dict[int, Parts], bool]:
    """The collections, of which X is at place 0, as `Parts`; and whether X has been through a shuffle."""
    from thalweg.data.graphs import array_blocks, cut_by_columns, frame_blocks, shuffles

    X = given[0]
    arrays = {place: each for place, each in given.items() if _is_array(each)}
    frames = {place: each for place, each in given.items() if place not in arrays}
    tasks = {}
    moves = {place: shuffles(each.dask) for place, each in arrays.items()}
    if frames:
        _check_counts([each.npartitions for each in frames.values()])
        tasks = dict(zip(frames, frame_blocks(list(frames.values())), strict=True))
        moves |= dict.fromkeys(frames, shuffles(tasks[min(frames)][0].dask))
    if len(set(map(bool, moves.values()))) > 1:
        raise _no_fixed_order()
    if arrays:
        # Shuffles that were planned apart give the same rows only if the same blocks go in, and come out.
        if any(own != moves[0] for own in moves.values()) and any(
            cut_by_columns(each.dask) for each in arrays.values()
        ):
            raise _no_fixed_order()
        alike = [_like(each, X) if moves[place] == moves[0] else each for place, each in arrays.items()]
        tasks |= zip(arrays, array_blocks(alike), strict=True)
    _check_counts([len(tasks[place]) for place in given])
    names = {place: list(each.columns) for place, each in frames.items() if each.ndim == 2}
    trailing = {place: each.shape[1:] for place, each in arrays.items()}
    trailing |= {place: (len(each),) for place, each in names.items()}
    return {place: Parts(tasks[place], trailing.get(place, ()), names.get(place)) for place in given}, bool(moves[0])


def _like(column: Any, X: Any) -> Any:
    """A Dask array cut as X is, if the lengths of both are known."""
    own = known_lengths(column)
    lengths = known_lengths(X)
    if lengths is None or own is None:
        return column
    _check_rows(sum(lengths), sum(own))
    return column.rechunk({0: tuple(lengths)})


def _in_runs(column: Any, lengths: Sequence[int]) -> Parts:
    from dask import delayed

    column = np.asarray(column) if index_of(column) is None else column
    _check_rows(sum(lengths), len(column))
    rows = column if index_of(column) is None else column.iloc
    runs = pairwise(np.cumsum([0, *lengths]))
    return Parts([delayed(rows[start:stop], traverse=False) for start, stop in runs], column.shape[1:])


def _as_long_as(column: Any, X: Any) -> Any:
    _check_rows(X.shape[0], column.shape[0], " Take them from one frame, so that they share its index and partitions.")
    return column


def _check_rows(n: int, own: int, remedy: str = "") -> None:
    if own != n:
        raise ValueError(f"X has {n} rows, but {COLUMNS} have {own}.{remedy}")


def _check_counts(blocks: list[int]) -> None:
    if len(set(blocks)) > 1:
        counts = " and ".join(map(str, dict.fromkeys(blocks)))
        raise ValueError(f"X and {COLUMNS} come in {counts} blocks. Partition them alike, or take them from one frame.")


def _check_labels_agree(index: Any, runs: list[Any]) -> None:
    """Only labels can show that rows in memory are those of a shuffled collection, whose `runs` have these."""
    if index is None or runs[0] is None or not (index.is_unique and index.equals(runs[0].append(runs[1:]))):
        raise _no_fixed_order()


def _no_fixed_order() -> ValueError:
    return ValueError(
        "A Dask merge, sort, set_index or shuffle leaves rows in no fixed order, and no index shows which rows of X go "
        f"with those of {COLUMNS}. Pass them all as lazy columns of one frame, or take them from frame.persist()."
    )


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


def _kept(cut: list[Parts]) -> list[Parts]:
    import dask

    # All at once, so that what they share is computed once.
    held = iter(dask.persist(*(task for each in cut for task in each.tasks), optimize_graph=False))
    return [Parts([next(held) for _ in each.tasks], each.trailing, each.columns, True) for each in cut]
