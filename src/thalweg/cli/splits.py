"""Which rows are held out, and which others a fit may see before it is scored on them."""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

FOLDS = 5
FEWEST_ROWS = 10
# A fifth of fewer rows, or groups, than this is too few to score a model on, whatever five fits cost.
FEW_UNITS = 500
# Up to this many entries, five fits take about as long as starting the command does.
CHEAP_ENTRIES = 100_000
LATE_SHARE = 0.5  # of a small table's rows, scored in order of time; the rest are the least that a fit sees


class Split(NamedTuple):
    """Numbers of rows."""

    seen: np.ndarray
    held: np.ndarray


def held_out_splits(
    y: np.ndarray,
    classifying: bool,
    width: int,
    rng: np.random.Generator,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> list[Split]:
    """One split, or several if the table is small. No row is held out twice."""
    if len(y) < FEWEST_ROWS:
        return []
    units = len(y) if groups is None else int(np.count_nonzero(np.bincount(groups)))
    small = units < FEW_UNITS or len(y) * width <= CHEAP_ENTRIES
    if times is not None:
        splits = _by_time(times, _late_shares(FOLDS) if small else np.array([1 - 1 / FOLDS]))
    else:
        folds = _row_folds(y, classifying, rng) if groups is None else _group_folds(y, groups, rng)
        splits = [_split(folds != fold, folds == fold) for fold in range(FOLDS if small else 1)]
    return _usable(splits)


def tuning_splits(count: int, rng: np.random.Generator, groups: Any, times: Any) -> list[Split]:
    """The folds that choose a penalty, with whole groups held out or, if there are no groups, later times."""
    if groups is None:
        splits = _by_time(times, _late_shares(count))
    else:
        folds = _group_folds(np.zeros(len(groups)), groups, rng, count)
        splits = [_split(folds != fold, folds == fold) for fold in range(count)]
    if not (usable := _usable(splits)):
        raise ValueError(f"Choosing the penalty needs at least two {'times' if groups is None else 'groups'}. Set it.")
    return usable


def _usable(splits: list[Split]) -> list[Split]:
    return [split for split in splits if len(split.seen) and len(split.held)]


def _late_shares(count: int) -> np.ndarray:
    return np.linspace(1 - LATE_SHARE, 1, count, endpoint=False)


def _split(seen: np.ndarray, held: np.ndarray) -> Split:
    return Split(np.flatnonzero(seen), np.flatnonzero(held))


def _row_folds(y: np.ndarray, classifying: bool, rng: np.random.Generator) -> np.ndarray:
    if not classifying:
        return _dealt(y, rng)
    classes = y.astype(np.int16)  # which NumPy sorts in linear time
    folds = np.empty(len(y), np.intp)
    folds[_ordered(classes, rng)] = np.arange(len(y)) % FOLDS
    folds[np.bincount(classes)[classes] == 1] = -1  # a class's only row is needed to learn it
    return folds


def _group_folds(y: np.ndarray, groups: np.ndarray, rng: np.random.Generator, count: int = FOLDS) -> np.ndarray:
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return _dealt(np.bincount(numbers, y) / sizes, rng, count)[numbers]


def _dealt(values: np.ndarray, rng: np.random.Generator, count: int = FOLDS) -> np.ndarray:
    """A fold for each value. Each run of `count` neighbours in size has one in every fold, at random."""
    runs = np.tile(np.arange(count), (ceil(len(values) / count), 1))
    folds = np.empty(len(values), np.intp)
    folds[_ordered(values, rng)] = rng.permuted(runs, axis=1).ravel()[: len(values)]
    return folds


def _ordered(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As `argsort`, with ties in a random order."""
    shuffled = rng.permutation(len(values))
    return shuffled[np.argsort(values[shuffled], kind="stable")]


def _by_time(times: np.ndarray, shares: np.ndarray) -> list[Split]:
    """Each fit sees one of these shares of the rows, and is scored on the next. Rows of one time stay together."""
    ordered = np.sort(times)
    places = np.round(shares * len(times)).astype(np.intp)
    second_time = np.searchsorted(ordered, ordered[0], side="right")  # the first has nothing before it
    starts = np.append(ordered, np.inf)[np.maximum(places, second_time)]
    ends = np.append(starts[1:], np.inf)
    return [_split(times < start, (start <= times) & (times < end)) for start, end in zip(starts, ends, strict=True)]
