"""What every format gives: a source of rows."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from thalweg.tables.arrays import Columns


@dataclass(kw_only=True)
class Source(ABC):
    """A file, or a stretch of one, that one worker can read."""

    file: Any
    names: list[str]
    format: str = "text"  # or "Excel", "Parquet", "LIBSVM" or "frame"
    has_header: bool = True
    has_units: bool = False
    separator: str | None = None
    decimal: str | None = None  # the mark that its first rows show
    categorical: Collection[str] = ()  # the columns that it declares to be categories
    textual: Collection[str] = ()  # and to be text
    notes: list[str] = field(default_factory=list)

    @property
    def likely_decimal(self) -> str:
        return self.decimal or ("comma" if self.separator == ";" else "point")

    @abstractmethod
    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[Columns]:
        """These columns, a run of rows at a time. Those in `text` stay as they are written."""
