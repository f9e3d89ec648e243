"""Dask collections as delayed blocks whose rows come in the same order, in each of them and in each pass.

A merge, sort, `set_index` or shuffle moves rows between blocks. Dask plans that anew for each selection of columns,
and without a cluster the rows then arrive in the order in which threads happen to finish.
"""

from collections.abc import Sequence
from operator import getitem
from typing import Any

import dask
from dask.base import tokenize
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

# How Dask's names begin: for the tasks that end a shuffle, and for those that append a block to its files.
SHUFFLES = ("diskshuffle-", "taskshuffle-", "simpleshuffle-", "p2pshuffle-", "hashjoinp2p-")
APPEND = "shuffle-partition-"
# Steps whose blocks depend on which columns are used: small Parquet files are merged, and sizes are measured.
CUT_BY_COLUMNS = ("parquet", "repartitionsize")
NUMBERED = "numbered-rows-"  # ours, for blocks that are already paired with columns in memory


def shuffles(graph: Any) -> set[str]:
    """Those that leave the order of the rows in doubt."""
    if any(_is_named(key, NUMBERED) for key in graph):
        return set()
    return {key[0] for key in graph if _is_named(key, SHUFFLES)}


def cut_by_columns(graph: Any) -> bool:
    names = {key[0] for key in graph if _is_named(key, "")}
    return any(step in name for name in names for step in CUT_BY_COLUMNS)


def _is_named(key: Any, start: str | tuple[str, ...]) -> bool:
    return isinstance(key, tuple) and isinstance(key[0], str) and key[0].startswith(start)


def frame_blocks(frames: Sequence[Any]) -> list[list[Delayed]]:
    """The blocks of frames with equally many partitions. They are planned as one, so they share their shuffles."""
    first, *others = (frame.clear_divisions() for frame in frames)
    joint = first.map_partitions(_bundle, *others, meta=first._meta, enforce_metadata=False, align_dataframes=False)
    # Full optimisation merges small files, so that the blocks would no longer be the user's. This only drops columns.
    tasks = joint.simplify().to_delayed(optimize_graph=False)
    bundles = _delayed(tasks[0].dask, [task.key for task in tasks])
    return [[dask.delayed(getitem)(bundle, place) for bundle in bundles] for place in range(len(frames))]


def _bundle(*blocks: Any) -> tuple[Any, ...]:
    return blocks


def array_blocks(arrays: Sequence[Any]) -> list[list[Delayed]]:
    """The blocks of rows of each array. They are optimised as one, so that what they share is computed once."""
    arrays = [each.rechunk(dict.fromkeys(range(1, each.ndim), -1)) if each.ndim > 1 else each for each in arrays]
    keys = [list(flatten(each.__dask_keys__())) for each in arrays]
    graph = HighLevelGraph.merge(*(each.dask for each in arrays))
    wanted = list(flatten(keys))
    if not shuffles(graph):  # fusing would rename their tasks
        graph = arrays[0].__dask_optimize__(graph, wanted)
    tasks = iter(_delayed(graph, wanted))
    return [[next(tasks) for _ in own] for own in keys]


def _delayed(graph: Any, keys: list[Any]) -> list[Delayed]:
    """With each shuffle's blocks appended to its files in turn, which fixes the order of the rows."""
    tasks = dict(graph)
    appends = [key for key in tasks if _is_named(key, APPEND)]
    for name, number in appends:
        if (name, number - 1) in tasks:
            tasks[name, number] = (_after, (name, number - 1), tasks[name, number])
    layer = f"blocks-{tokenize(keys, appends)}"
    ordered = HighLevelGraph.from_collections(layer, tasks, dependencies=())
    return [Delayed(key, ordered, layer=layer) for key in keys]


def _after(earlier: Any, result: Any) -> Any:
    return result
