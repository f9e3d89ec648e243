"""Bringing paired rows from Dask into this process, all in one computation."""

from typing import Any
from uuid import uuid4

import numpy as np
import scipy.sparse as sp

from thalweg.data.inputs import as_matrix
from thalweg.data.parts import Parts, aligned, compute, rowwise
from thalweg.data.row_order import check_unmasked, index_of


def in_memory(X: Any, *columns: Any) -> tuple[Any, ...]:
    """`aligned`, for work that needs all of X in one process."""
    return collected(*aligned(X, *columns, keep=False))


def numbered(X: Any, *columns: Any) -> tuple[Any, ...]:
    """`aligned`, for work that picks rows by number: a lazy X is a Dask array of known length, the rest in memory."""
    parts, *others = aligned(X, *columns)
    if not isinstance(parts, Parts):
        return parts, *others
    import dask.array as da

    from thalweg.data.graphs import NUMBERED

    lengths, *others = collected(rowwise(lambda part: np.array(part.shape[:1]), parts), *others)
    if not lengths.any():
        raise ValueError("X has no rows.")
    meta = X._meta if parts.columns is None else np.empty((0, 0))
    tasks = parts.tasks if parts.columns is None else rowwise(as_matrix, parts).tasks
    runs = zip(tasks, lengths.tolist(), strict=True)
    blocks = [
        da.from_delayed(task, (n, *parts.trailing), meta=meta, name=f"{NUMBERED}{uuid4()}") for task, n in runs if n
    ]
    return da.concatenate(blocks), *others


def collected(*columns: Any) -> tuple[Any, ...]:
    """Those that are `Parts` in one piece, and the others as they are."""
    tasks = [task for each in columns if isinstance(each, Parts) for task in each.tasks]
    if not tasks:
        return columns
    blocks = iter(compute(*tasks))
    return tuple(_joined([next(blocks) for _ in each.tasks]) if isinstance(each, Parts) else each for each in columns)


def _joined(blocks: list[Any]) -> Any:
    blocks = [block for block in blocks if block.shape[0]] or blocks[:1]  # an empty block may have any type
    if index_of(blocks[0]) is not None:
        import pandas

        return pandas.concat(blocks)
    if sp.issparse(blocks[0]):
        return sp.vstack(blocks, format="csr")
    for block in blocks:
        check_unmasked(block, "a block of the data")
    return np.concatenate(blocks)
