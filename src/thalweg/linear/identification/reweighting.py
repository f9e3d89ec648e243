"""Numbers for each row, brought to this process and given back, wherever the rows themselves are held."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import like, to_numpy
from thalweg.data.matrix import Block
from thalweg.data.rows import Rows


def for_each_row(rows: Rows, work: Callable[[Block], Any]) -> np.ndarray:
    """The blocks' answers, which have an entry for each row, joined."""
    return np.concatenate(rows.each(lambda block: to_numpy(work(block))))


def reweighted(rows: Rows, weights: np.ndarray, offset: np.ndarray | None = None) -> Rows:
    """The same X and y under these weights, and with `offset` added to any that they have. X is not copied."""
    cuts = np.cumsum(rows.each(len))[:-1]
    offsets = [None] * (len(cuts) + 1) if offset is None else np.split(offset, cuts)
    parts = zip(np.split(weights, cuts), offsets, strict=True)
    if not rows.remote:
        return Rows([_changed(block, *part) for block, part in zip(rows.blocks, parts, strict=True)])
    import dask

    from thalweg.data.remote import RemoteRows

    assert isinstance(rows, RemoteRows)
    tasks = [dask.delayed(_changed)(task, *part) for task, part in zip(rows.tasks, parts, strict=True)]
    return RemoteRows(tasks, rows.numbers)


def _changed(block: Block, weights: np.ndarray, offset: np.ndarray | None) -> Block:
    changed = copy(block)
    changed.notes = {}
    changed.s = _as_held(weights, block)
    if offset is not None:
        changed.offset = _as_held(offset if block.offset is None else offset + to_numpy(block.offset), block)
    return changed


def _as_held(values: np.ndarray, block: Block) -> Any:
    if not block.compiled:
        return like(values, block.s)
    from thalweg.data.storage.compiled import frozen

    return frozen(values)


def chosen_rows(rows: Rows, chosen: np.ndarray) -> Any:
    """A copy of the rows of X that this mask marks, as an array or a CSR matrix."""
    parts = reweighted(rows, chosen.astype(np.float64)).each(_rows_with_weight)
    if any(map(sp.issparse, parts)):
        return sp.vstack([sp.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def _rows_with_weight(block: Block) -> Any:
    return block.take(np.flatnonzero(to_numpy(block.s)))[0]
