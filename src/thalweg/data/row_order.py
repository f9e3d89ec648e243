"""What pandas indexes and NumPy masks say about rows and columns, which a plain conversion to an array would lose."""

import sys
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

COLUMNS = "y, the weights, the offset or the groups"


def check_unmasked(values: Any, name: str = COLUMNS) -> None:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        row = np.argwhere(np.atleast_1d(values.mask))[0, 0]
        raise ValueError(
            f"There are masked values in {name}, first in row {row}. "
            "Drop those rows from every input, or fill them in with .filled(value)."
        )


def index_of(values: Any) -> Any:
    """The row labels of a pandas frame or series, and otherwise None."""
    pandas = sys.modules.get("pandas")
    return values.index if pandas and isinstance(values, pandas.DataFrame | pandas.Series) else None


def compare_indexes(*inputs: Any) -> list[int | None]:
    """For each pair of inputs: None unless their indexes differ, and then by how much their labels' hashes do.

    The sum of these over all runs of rows is zero if the two hold the same labels.
    """
    pairs = combinations(map(index_of, inputs), 2)
    return [None if a is None or b is None or a.equals(b) else _hash(a) - _hash(b) for a, b in pairs]


def _hash(index: Any) -> int:
    from pandas import to_numeric
    from pandas.util import hash_pandas_object

    if index.dtype.kind in "Mm":
        index = index.as_unit("ns")
    elif index.dtype.kind in "iuf":
        index = to_numeric(index, downcast="signed")
        index = index.astype(np.int64) if index.dtype.kind == "i" and not index.hasnans else index
    return int(hash_pandas_object(index).to_numpy().sum())


def check_same_order(comparisons: Sequence[list[int | None]]) -> None:
    """From `compare_indexes` of each run of rows. Indexes with different labels say nothing, so they pass.

    The same labels in another order are refused, not followed: after a shuffle and `reset_index` on one side,
    the positions are right and the labels are wrong, and nothing tells that from the reverse.
    """
    for pair in zip(*comparisons, strict=True):
        differences = [each for each in pair if each is not None]
        if differences and sum(differences) % 2**64 == 0:
            raise ValueError(
                f"The indexes of X and of {COLUMNS} hold the same labels in different orders, so it is unclear which "
                "rows go together. To pair them by label, take them from one frame, or pass y.loc[X.index]. "
                "To pair them by position, pass y.to_numpy(). The same goes for the others."
            )


def in_column_order(values: Any, names: Sequence[Any] | None) -> Any:
    """A setting with an entry for each column. A pandas Series is matched to the columns' names."""
    index = index_of(values)
    if index is None or names is None or list(index) == list(names):
        return values
    if index.is_unique and set(index) == set(names):
        return values.loc[list(names)]
    if list(index) == list(range(len(names))):
        return values
    unmatched = sorted(map(str, set(index) ^ set(names)))
    raise ValueError(
        "A Series with an entry for each column must have the columns' names as its index, once each. "
        f"These differ: {unmatched}. To go by position, pass .to_numpy()."
    )


def bounds_in_column_order(bounds: Any, names: Sequence[Any] | None) -> Any:
    return [in_column_order(each, names) for each in bounds] if isinstance(bounds, tuple | list) else bounds
