"""Matching the text of cells to the levels of a category."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from thalweg.tables import cells
from thalweg.tables.arrays import by_value
from thalweg.tables.options import Options

MAX_LEVELS = 100_000  # distinct values that are counted in one column
UNSEEN = -1
WHOLE = re.compile(r"(-?\d+)\.0+")
WORD = re.compile(r"[^\W\d_]{3}|^no\.?$", re.IGNORECASE)  # in short codes, case often matters


def key(label: str, loose: bool) -> str:
    """What labels are matched by. 3.0 is 3 and, if `loose`, so are Male, MALE and "male." one word."""
    if whole := WHOLE.fullmatch(label):
        return whole[1]
    return " ".join(label.lower().removesuffix(".").split()) if loose and WORD.search(label) else label


def _relaxed(label: str) -> str:
    """A spreadsheet also drops the zeros before a code."""
    return key(label, True).lstrip("0") or "0" if key(label, False).isdecimal() else key(label, True)


class Levels:
    """Finds cells among the labels: as written, or else loosely, where only one fits. A missing value is ""."""

    def __init__(self, labels: Sequence[str], options: Options = cells.DEFAULTS) -> None:
        self.labels = labels
        self.options = options
        # Every spelling met so far, so that each is cleaned only once.
        self._met: dict[str | None, int] = {} if options.missing else {each: j for j, each in enumerate(labels)}

    def place(self, cleaned: str) -> int:
        exact, loose = self._keys
        return exact.get(key(cleaned, False), loose.get(_relaxed(cleaned), UNSEEN))

    def places(self, column: pa.Array) -> np.ndarray:
        return by_value(column, self._places)

    def _places(self, distinct: pa.Array) -> np.ndarray:
        written = distinct.to_pylist()
        met = self._met
        if new := [each for each in written if each not in met]:
            cleaned = cells.cleaned(pa.array(new, pa.string()), self.options).to_pylist()
            met.update({each: self.place(text or "") for each, text in zip(new, cleaned, strict=True)})
        if len(met) > 3 * MAX_LEVELS:  # new rows may bring new values without end
            self._met = {}
        return np.fromiter(map(met.__getitem__, written), np.int32, len(written))

    @cached_property
    def _keys(self) -> tuple[dict[str, int], dict[str, int]]:
        loose: dict[str, int] = {}
        for j, relaxed in enumerate(map(_relaxed, self.labels)):
            loose[relaxed] = UNSEEN if relaxed in loose else j
        return {key(label, False): j for j, label in enumerate(self.labels)}, loose
