"""Arrow's arrays as text, and as NumPy's arrays."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

Columns = Sequence[pa.Array]


def is_typed(column: pa.Array) -> bool:
    """Whether it holds numbers or times, and not their text."""
    return pa.types.is_decimal(column.type) or (pa.types.is_primitive(column.type) and column.type != pa.bool_())


def is_text(column: pa.Array) -> bool:
    return pa.types.is_string(column.type)


def as_floats(numbers: pa.Array) -> np.ndarray:
    """With NaN for null."""
    if pa.types.is_decimal(numbers.type):
        numbers = numbers.cast(pa.string())  # a direct cast is not correctly rounded
    if is_text(numbers):
        numbers = numbers.cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)


def as_mask(truths: pa.Array) -> np.ndarray:
    """Null is false."""
    return (truths.fill_null(False) if truths.null_count else truths).to_numpy(zero_copy_only=False)


def as_text(column: pa.Array) -> pa.Array:
    """Whole floats are written as Python writes them, and not as 2 or 1.2e+10."""
    text = column if is_text(column) else column.cast(pa.string())
    if pa.types.is_floating(column.type):
        return pa.array([cell and str(float(cell)) for cell in text.to_pylist()], pa.string())
    return pc.replace_substring_regex(text, r"\.0+$", "") if pa.types.is_time(column.type) else text


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return as_mask(pc.match_substring_regex(text, pattern))


def by_value(column: pa.Array, convert: Callable[[pa.Array], ArrayLike]) -> np.ndarray:
    """`convert` of the column's text, with each distinct value converted once."""
    encoded = column.dictionary_encode(null_encoding="encode")
    return np.asarray(convert(as_text(encoded.dictionary)))[encoded.indices.to_numpy()]
