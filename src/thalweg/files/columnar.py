"""Tables whose columns have types already: Parquet files, and data frames in memory."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from thalweg.files.streams import open_bytes

PART_CELLS = 2**22


@dataclass
class RowGroups:
    """A run of a Parquet file's row groups."""

    path: Path
    groups: list[int]
    names: list[str]

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[pl.DataFrame]:
        from pyarrow.parquet import ParquetFile

        wanted = [self.names[j] for j in columns]
        with open_bytes(self.path) as file:
            reader = ParquetFile(file, pre_buffer=False, buffer_size=2**16)
            for batch in reader.iter_batches(1 + PART_CELLS // len(wanted), self.groups, wanted):
                yield pl.DataFrame(batch.select(wanted).rename_columns(list(map(str, columns))))


def open_parquet(path: Path) -> list[RowGroups]:
    from pyarrow.parquet import ParquetFile

    with open_bytes(path) as file:
        parquet = ParquetFile(file)
        names, metadata = parquet.schema_arrow.names, parquet.metadata
    if len(set(names)) < len(names):
        raise ValueError(f"{path} has two columns of the same name. Rename one.")
    runs: list[list[int]] = [[]]
    cells = 0
    for group in range(metadata.num_row_groups):
        if cells >= PART_CELLS // 2:
            runs.append([])
            cells = 0
        runs[-1].append(group)
        cells += metadata.row_group(group).num_rows * len(names)
    return [RowGroups(path, groups, names) for groups in runs]


class Frame:
    """A pandas, Polars or Arrow table."""

    path = "The data frame"

    def __init__(self, frame: Any) -> None:
        import narwhals

        self.frame = narwhals.from_native(frame, eager_only=True)
        self.names = list(map(str, self.frame.columns))

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[pl.DataFrame]:
        yield pl.DataFrame({str(j): self.frame[:, j].to_polars() for j in columns})
