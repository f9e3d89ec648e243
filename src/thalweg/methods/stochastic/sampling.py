"""Which rows the steps of an epoch see."""

from collections.abc import Iterator
from mmap import PAGESIZE, mmap
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

READ_BYTES = 2**20
RUNS_IN_WINDOW = 32


def rows_in_a_read(X: Any) -> int | None:
    """How many neighbouring rows to visit together, if X is in a file that is too large to hop about in."""
    owner = values = X.data if sp.issparse(X) else X
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if not (isinstance(owner, mmap) and values.nbytes > READ_BYTES * RUNS_IN_WINDOW):
        return None
    least = 1 if values.flags.c_contiguous else PAGESIZE // values.itemsize
    return max(READ_BYTES * X.shape[0] // values.nbytes, least)


def subsets(rng: Generator, n: int, size: int, count: int) -> np.ndarray:
    """`count` independent subsets, one in each row, each uniform over all subsets of that size."""
    if size * size > n:
        return np.stack([rng.choice(n, size, replace=False, shuffle=False) for _ in range(count)])
    rows = rng.integers(n, size=(count, size))
    doubtful = np.arange(count if size > 1 else 0)
    while len(doubtful):  # a draw that repeats a row is made again, which leaves the others uniform
        doubtful = doubtful[(np.diff(np.sort(rows[doubtful]), axis=1) == 0).any(axis=1)]
        rows[doubtful] = rng.integers(n, size=(len(doubtful), size))
    return rows


def apportioned(rng: Generator, n: int, count: int, chances: np.ndarray | None) -> np.ndarray:
    """`count` rows in order, each as often as its chance says, rounded up or down at random."""
    if chances is None:
        whole, rest = divmod(count, n)
        return np.sort(np.append(np.tile(np.arange(n), whole), rng.choice(n, rest, replace=False)), kind="stable")
    ends = np.cumsum(chances)
    ends *= count / ends[-1]
    ends += rng.random()
    # Draw t belongs to the first row that ends after it, so its number is how many have ended by then.
    return np.cumsum(np.bincount(ends.astype(np.intp), minlength=count)[:count]).clip(max=n - 1)


def shuffled(rng: Generator, rows: np.ndarray, run: int | None) -> np.ndarray:
    """Sorted rows in a random order.

    With `run`, the order reads a file block by block: runs of that many neighbouring rows are dealt into
    windows, and rows are shuffled within a window. So each page is read once, and a file that is sorted by
    class is still well mixed.
    """
    if run is None:
        rng.shuffle(rows)
        return rows
    runs = np.split(rows, np.searchsorted(rows, np.arange(run, rows[-1] + 1, run)))
    windows = -(-len(runs) // RUNS_IN_WINDOW)
    hands = [rng.permutation(windows) + first for first in range(0, len(runs), windows)]
    dealt = (np.concatenate([runs[i] for i in window if i < len(runs)]) for window in zip(*hands, strict=True))
    return np.concatenate([rng.permutation(window) for window in dealt])


def pieces(rows: np.ndarray, size: int, steps: int) -> Iterator[np.ndarray]:
    """The rows as tables of at most `steps` batches. What is left over is a last, smaller batch."""
    whole = len(rows) // size
    batches = rows[: whole * size].reshape(whole, size)
    yield from (batches[first : first + steps] for first in range(0, whole, steps))
    if len(rows) % size:
        yield rows[None, whole * size :]
