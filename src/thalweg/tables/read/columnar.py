"""Tables whose columns have types already: Parquet files, and data frames in memory."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import polars as pl

from thalweg.tables.read.declared import categorical_columns, series
from thalweg.tables.read.streams import File

PART_CELLS = 2**22


@dataclass
class RowGroups:
    """A run of a Parquet file's row groups."""

    file: File
    groups: list[int]
    names: list[str]

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[pl.DataFrame]:
        wanted = [self.names[j] for j in columns]
        with _parquet(self.file) as reader:
            for batch in reader.iter_batches(1 + PART_CELLS // len(wanted), self.groups, wanted):
                yield _frame(batch.select(wanted), columns)


def open_parquet(file: File) -> tuple[list[RowGroups], set[str]]:
    """Its runs, and the columns that it declares to be categories."""
    with _parquet(file) as parquet:
        schema, metadata = parquet.schema_arrow, parquet.metadata
    if len(set(schema.names)) < len(schema):
        raise ValueError(f"{file} has two columns of the same name. Rename one.")
    runs: list[list[int]] = [[]]
    cells = 0
    for group in range(metadata.num_row_groups):
        if cells >= PART_CELLS // 2:
            runs.append([])
            cells = 0
        runs[-1].append(group)
        cells += metadata.row_group(group).num_rows * len(schema)
    return [RowGroups(file, groups, schema.names) for groups in runs], categorical_columns(schema)


@contextmanager
def _parquet(file: File) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    with file.open() as stream:
        yield ParquetFile(stream if stream.seekable() else BytesIO(stream.read()), pre_buffer=False, buffer_size=2**16)


class Frame:
    """A pandas, Polars or Arrow table."""

    file = "The data frame"

    def __init__(self, frame: Any) -> None:
        import narwhals

        self.frame = narwhals.from_native(frame, eager_only=True)
        self.names = list(map(str, self.frame.columns))

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[pl.DataFrame]:
        yield _frame(self.frame[:, list(columns)].to_arrow(), columns)


def _frame(arrow: Any, columns: Sequence[int]) -> pl.DataFrame:
    return pl.DataFrame({str(j): series(arrow.field(k), arrow.column(k)) for k, j in enumerate(columns)})
