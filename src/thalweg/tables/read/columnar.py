"""Tables whose columns have types already: Parquet files, and data frames in memory."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any

import polars as pl
import pyarrow as pa

from thalweg.tables.read.source import Source
from thalweg.tables.read.streams import File

PART_CELLS = 2**22
# pandas counts periods from 1970. For each frequency: NumPy's unit, its number in a period, and where period 0 begins.
PERIODS = {"Y": ("Y", 1, 0), "A": ("Y", 1, 0), "Q": ("M", 3, 0), "M": ("M", 1, 0), "W": ("D", 7, -10)}
PERIODS |= {"D": ("D", 1, 0), "h": ("h", 1, 0), "H": ("h", 1, 0), "min": ("m", 1, 0), "s": ("s", 1, 0)}


@dataclass
class RowGroups(Source):
    """A run of a Parquet file's row groups."""

    groups: list[int]

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[pl.DataFrame]:
        wanted = [self.names[j] for j in columns]
        with _parquet(self.file) as reader:
            for batch in reader.iter_batches(1 + PART_CELLS // len(wanted), self.groups, wanted):
                yield _frame(batch.select(wanted), columns)


@dataclass
class Frame(Source):
    """A pandas, Polars or Arrow table, as Narwhals wraps it."""

    frame: Any

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[pl.DataFrame]:
        yield _frame(self.frame[:, list(columns)].to_arrow(), columns)


def open_frame(native: Any) -> Frame:
    import narwhals

    frame = narwhals.from_native(native, eager_only=True)
    return Frame(frame, file="The data frame", names=list(map(str, frame.columns)), format="frame")


def open_parquet(file: File) -> list[Source]:
    with _parquet(file) as parquet:
        schema = parquet.schema_arrow
        metadata = parquet.metadata
    if len(set(schema.names)) < len(schema):
        raise ValueError(f"{file} has two columns of the same name. Rename one.")
    described = (schema.pandas_metadata or {}).get("columns", [])  # only there are categories of numbers declared
    categorical = {each.get("field_name") for each in described if each["pandas_type"] == "categorical"}
    categorical |= {field.name for field in schema if pa.types.is_dictionary(field.type)}
    textual = {field.name for field in schema if field.type in (pa.string(), pa.large_string(), pa.string_view())}
    runs = [RowGroups([], file=file, names=schema.names, format="Parquet", categorical=categorical, textual=textual)]
    cells = 0
    for group in range(metadata.num_row_groups):
        if cells >= PART_CELLS // 2:
            runs.append(replace(runs[0], groups=[]))
            cells = 0
        runs[-1].groups.append(group)
        cells += metadata.row_group(group).num_rows * len(schema)
    return list(runs)


@contextmanager
def _parquet(file: File) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    with file.open() as stream:
        yield ParquetFile(stream if stream.seekable() else BytesIO(stream.read()), pre_buffer=False, buffer_size=2**16)


def _frame(arrow: Any, columns: Sequence[int]) -> pl.DataFrame:
    return pl.DataFrame({str(j): _series(arrow.field(k), arrow.column(k)) for k, j in enumerate(columns)})


def _series(field: Any, array: Any) -> pl.Series:
    """A period is the date on which it begins. Any other extension type is what it is stored as."""
    frequency = _frequency(field).partition("-")[0]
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


def _frequency(field: Any) -> str:
    """Arrow knows the type of periods only once pandas has registered it."""
    if isinstance(field.type, pa.BaseExtensionType) and field.type.extension_name == "pandas.period":
        return field.type.freq
    if (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        return json.loads(field.metadata[b"ARROW:extension:metadata"])["freq"]
    return ""
