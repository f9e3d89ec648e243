"""Applying an encoding to a table, a part at a time."""

from collections.abc import Callable, Iterator, Mapping
from hashlib import blake2b
from math import inf
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from thalweg.tables import cells
from thalweg.tables.arrays import by_value
from thalweg.tables.cells import Reading
from thalweg.tables.encode.features import Category, Encoding, Entry, Indexed
from thalweg.tables.encode.levels import UNSEEN, Levels
from thalweg.tables.options import Options
from thalweg.tables.roles import RoleValues

DENSE_UP_TO = 2**23  # entries; a matrix this small is quicker to fit dense, however many are zero


class Encoder:
    """An encoding, with the way in which one table's text is to be read."""

    def __init__(
        self,
        encoding: Encoding,
        readings: Mapping[str, Reading] | None = None,
        options: Options | None = None,
        rows: int = 1,
    ) -> None:
        self.encoding = encoding
        self.readings = readings or {}
        self.options = options or Options()
        self.roles = dict(encoding.roles)  # those that are to be read
        self.features = [feature for feature in encoding.features if not isinstance(feature, Indexed)]
        categories = [each for each in self.features if isinstance(each, Category)]
        self.levels = {each.column: Levels(each.levels, self.options.of(each.column)) for each in categories}
        if (labels := encoding.target.labels) and isinstance(labels[0], str):
            target = encoding.target.column
            self.levels[target] = Levels([*labels, ""], self.options.of(target))
        self.starts = np.cumsum([0] + [len(feature.terms()) for feature in self.features])
        self.stored = sum(feature.stored for feature in self.features)  # entries in a row, at most
        indexed = encoding.indexed
        self.width = indexed.last - indexed.first + 1 if indexed else int(self.starts[-1])
        self.dtype: np.dtype = np.dtype(np.float64)  # of a dense matrix
        self.sparse = indexed is not None or self.width > max(4 * self.stored, DENSE_UP_TO / rows)

    def term(self, j: int) -> str:
        """The name of a column of the matrix."""
        if self.encoding.indexed:
            return f"feature {self.encoding.indexed.first + j}"
        return self.features[self._owner(j)].terms()[j - self.starts[self._owner(j)]]

    def column(self, j: int) -> str:
        """The column of the table that a column of the matrix comes from."""
        return self.term(j) if self.encoding.indexed else self.features[self._owner(j)].column

    def _owner(self, j: int) -> int:
        return int(np.searchsorted(self.starts, j, side="right")) - 1

    def labelled(self, part: pa.RecordBatch) -> tuple[pa.RecordBatch, np.ndarray]:
        """The rows that have a target, and those targets. Classes are numbered."""
        y = self.targets(part)
        known = ~np.isnan(y)
        return (part, y) if known.all() else (part.filter(known), y[known])

    def role_values(self, part: pa.RecordBatch) -> RoleValues:
        """With the target's, if the part has one."""
        found = {"target": self.targets(part)} if self.encoding.target.column in part.schema.names else {}
        for role, name in self.roles.items():
            found[role] = by_value(part[name], _keys) if role == "group" else self._values(part, name)
        return found

    def examples(self, part: pa.RecordBatch) -> tuple[Any, np.ndarray]:
        part, y = self.labelled(part)
        return self.matrix(part), y

    def matrix(self, part: pa.RecordBatch, out: np.ndarray | None = None) -> Any:
        """A CSR matrix if `sparse`, and otherwise an array, which may be given."""
        if self.encoding.indexed:
            return self._indexed(part, self.encoding.indexed)
        if self.sparse:
            return self._sparse(part)
        out = np.empty((len(part), self.width), self.dtype) if out is None else out
        columns = np.zeros((self.width, len(part)), self.dtype)
        for place, value in self._entries(part):
            columns[(place, np.arange(len(part))) if np.ndim(place) else place] = value
        out[:] = columns.T
        return out

    def targets(self, part: pa.RecordBatch) -> np.ndarray:
        name = self.encoding.target.column
        labels = self.encoding.target.labels
        if name in self.levels:
            places = self.levels[name].places(part[name])
            return np.where(places == len(self.levels[name].labels) - 1, np.nan, places)
        y = self._values(part, name)
        if labels is None:
            return y
        places = np.where(np.isin(y, labels), np.searchsorted(labels, y), UNSEEN)
        return np.where(np.isnan(y), y, places)

    def _values(self, part: pa.RecordBatch, name: str) -> np.ndarray:
        return cells.values(part[name], self.readings.get(name, Reading()), self.options.of(name))

    def _entries(self, part: pa.RecordBatch) -> Iterator[Entry]:
        for start, feature in zip(self.starts, self.features, strict=False):
            name = feature.column
            entries = feature.entries(
                self.levels[name].places(part[name]) if name in self.levels else self._values(part, name)
            )
            yield from (Entry(start + place, value) for place, value in entries)

    def _sparse(self, part: pa.RecordBatch) -> Any:
        places = np.empty((self.stored, len(part)), np.int32)
        values = np.empty((self.stored, len(part)))
        for k, entry in enumerate(self._entries(part)):
            places[k], values[k] = entry
        by_row = values.T.ravel()
        return self._csr(by_row, places.T.ravel(), np.full(len(part), self.stored), by_row != 0)

    def _indexed(self, part: pa.RecordBatch, indexed: Indexed) -> Any:
        places, values = (part[name].flatten().to_numpy() for name in ("indices", "values"))
        known = (indexed.first <= places) & (places <= indexed.last)
        return self._csr(values, places - indexed.first, part["indices"].value_lengths().to_numpy(), known)

    def _csr(self, values: np.ndarray, places: np.ndarray, lengths: np.ndarray, kept: np.ndarray) -> Any:
        from scipy.sparse import csr_array

        ends = np.append(0, np.cumsum(kept))[np.append(0, np.cumsum(lengths, dtype=np.int64))]
        parts = values[kept], places[kept].astype(np.int32), ends.astype(np.int32)
        return csr_array(parts, shape=(len(lengths), self.width))


def _keys(text: pa.Array) -> list[float]:
    """A number for each text, on which all workers agree: its hash, cut to what a float holds."""
    hashes = (cell and blake2b(cell.encode(), digest_size=6).digest() for cell in cells.cleaned(text).to_pylist())
    return [float(int.from_bytes(each)) if each else np.nan for each in hashes]


class Examples(NamedTuple):
    X: Any
    y: Any
    take: Callable[[np.ndarray], tuple[Any, np.ndarray]]  # a copy in memory of these rows, given in order
    place: str
    spare: float = inf  # bytes that such copies may take
    # As in `Extras`. They are NumPy arrays, wherever X is.
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
