"""Matching the text of cells to the levels of a category."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from thalweg.files import cells

MAX_LEVELS = 100_000  # distinct values that are counted in one column
UNSEEN = -1
WHOLE = re.compile(r"(-?\d+)\.0+")
WORD = re.compile(r"[^\W\d_]{3}|^no\.?$", re.IGNORECASE)  # in short codes, case often matters


def key(label: str, loose: bool) -> str:
    """What labels are matched by. 3.0 is 3 and, if `loose`, so are Male, MALE and "male." one word."""
    if whole := WHOLE.fullmatch(label):
        return whole[1]
    return " ".join(label.lower().removesuffix(".").split()) if loose and WORD.search(label) else label


class Levels:
    """Finds cells among the labels: loosely, unless the labels differ only so. A missing value is the label ""."""

    def __init__(self, labels: Sequence[str], missing: Sequence[str] = ()) -> None:
        self.labels, self.missing, absent = labels, missing, {word.strip().lower() for word in missing}
        # Every spelling met so far, so that each is cleaned only once.
        self._met: dict[str | None, int] = {each: j for j, each in enumerate(labels) if each.lower() not in absent}

    def place(self, cleaned: str) -> int:
        loose, places = self._keys
        return places.get(key(cleaned, loose), UNSEEN)

    def places(self, column: pl.Series) -> np.ndarray:
        written, met = cells.as_text(column).to_list(), self._met
        try:
            return np.fromiter(map(met.__getitem__, written), np.int32, len(written))
        except KeyError:
            new = list(set(written).difference(met))
        cleaned = cells.cleaned(pl.Series(new, dtype=pl.String), self.missing).to_list()
        met.update({each: self.place(text or "") for each, text in zip(new, cleaned, strict=True)})
        if len(met) > 3 * MAX_LEVELS:  # new rows may bring new values without end
            self._met = {}
        return np.fromiter(map(met.__getitem__, written), np.int32, len(written))

    @cached_property
    def _keys(self) -> tuple[bool, dict[str, int]]:
        loosely = {key(label, True): j for j, label in enumerate(self.labels)}
        if len(loosely) == len(self.labels):
            return True, loosely
        return False, {key(label, False): j for j, label in enumerate(self.labels)}
