"""Tables whose columns have types already: Parquet files, and data frames in memory."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any

import pyarrow as pa

from thalweg.tables.arrays import Columns, as_mask
from thalweg.tables.read.source import Source
from thalweg.tables.read.streams import File

PART_CELLS = 2**22
TEXT = (pa.string(), pa.large_string(), pa.string_view())
# pandas counts periods from 1970. For each frequency: NumPy's unit, its number in a period, and where period 0 begins.
PERIODS = {"Y": ("Y", 1, 0), "A": ("Y", 1, 0), "Q": ("M", 3, 0), "M": ("M", 1, 0), "W": ("D", 7, -10)}
PERIODS |= {"D": ("D", 1, 0), "h": ("h", 1, 0), "H": ("h", 1, 0), "min": ("m", 1, 0), "s": ("s", 1, 0)}


@dataclass
class RowGroups(Source):
    """A run of a Parquet file's row groups."""

    groups: list[int]

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[Columns]:
        wanted = [self.names[j] for j in columns]
        with _parquet(self.file) as reader:
            for batch in reader.iter_batches(1 + PART_CELLS // len(wanted), self.groups, wanted):
                yield [_plain(batch.field(name), batch[name]) for name in wanted]


@dataclass
class Frame(Source):
    """A pandas, Polars or Arrow table, as Narwhals wraps it."""

    frame: Any

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[Columns]:
        table = self.frame[:, list(columns)].to_arrow().combine_chunks()
        for batch in table.to_batches(1 + PART_CELLS // len(columns)):
            yield list(map(_plain, batch.schema, batch.columns))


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
    textual = {field.name for field in schema if field.type in TEXT}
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


def _plain(field: Any, array: pa.Array) -> pa.Array:
    """With text of one type. A period is the date on which it begins, and another extension is what it is stored as."""
    frequency = _frequency(field).partition("-")[0]
    if isinstance(array.type, pa.BaseExtensionType):
        array = array.storage
    if pa.types.is_dictionary(array.type):
        array = _plain(field, array.dictionary).take(array.indices)
    elif frequency in PERIODS:
        unit, length, start = PERIODS[frequency]
        moments = (array.fill_null(0).to_numpy() * length + start).astype(f"M8[{unit}]").astype("M8[us]")
        array = pa.array(moments, mask=as_mask(array.is_null()))
    return array.cast(pa.string()) if array.type in (*TEXT, pa.null()) else array


def _frequency(field: Any) -> str:
    """Arrow knows the type of periods only once pandas has registered it."""
    if isinstance(field.type, pa.BaseExtensionType) and field.type.extension_name == "pandas.period":
        return field.type.freq
    if (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        return json.loads(field.metadata[b"ARROW:extension:metadata"])["freq"]
    return ""
