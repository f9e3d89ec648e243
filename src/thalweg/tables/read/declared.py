"""The types that Parquet and Arrow declare, and that Polars would lose or refuse."""

import json
from typing import Any

import polars as pl
import pyarrow as pa

# pandas counts periods from 1970. For each frequency: NumPy's unit, its number in a period, and where period 0 begins.
PERIODS = {"Y": ("Y", 1, 0), "A": ("Y", 1, 0), "Q": ("M", 3, 0), "M": ("M", 1, 0), "W": ("D", 7, -10)}
PERIODS |= {"D": ("D", 1, 0), "h": ("h", 1, 0), "H": ("h", 1, 0), "min": ("m", 1, 0), "s": ("s", 1, 0)}


def categorical_columns(schema: Any) -> set[str]:
    """Categories of numbers are declared only in pandas's own metadata."""
    described = (schema.pandas_metadata or {}).get("columns", [])
    by_pandas = {each.get("field_name") for each in described if each["pandas_type"] == "categorical"}
    return {field.name for field in schema if pa.types.is_dictionary(field.type) or field.name in by_pandas}


def series(field: Any, array: Any) -> pl.Series:
    """A period is the date on which it begins. Any other extension type is what it is stored as."""
    frequency = _frequency(field)
    if isinstance(array.type, pa.BaseExtensionType):
        array = array.cast(array.type.storage_type)
    if pa.types.is_decimal256(array.type):
        array = array.cast(pa.string()).cast(pa.float64())  # a direct cast is not correctly rounded
    column = pl.Series(array)
    if frequency not in PERIODS:
        return column
    unit, length, start = PERIODS[frequency]
    moments = (column.fill_null(0).to_numpy() * length + start).astype(f"M8[{unit}]").astype("M8[us]")
    return pl.Series(moments).scatter(column.is_null().arg_true(), None)


def _frequency(field: Any) -> str | None:
    """Arrow knows the type of periods only once pandas has registered it."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return field.type.freq.partition("-")[0]
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return json.loads(metadata[b"ARROW:extension:metadata"])["freq"].partition("-")[0]
    return None
