"""Columns that say something of a row without being features: its weight, offset, exposure, group and time."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from thalweg.tables.options import quoted

ROLES = ("weights", "offset", "exposure", "group", "time")
# The values of some roles, for a run of rows. NaN is missing.
RoleValues = dict[str, np.ndarray]


class Extras(NamedTuple):
    """Each is None, or has one value for each row."""

    weights: np.ndarray | None = None
    offset: np.ndarray | None = None  # with the logarithm of the exposure
    groups: np.ndarray | None = None  # numbered from 0, as they first appear
    times: np.ndarray | None = None  # dates are days since 1970


def extras(values: RoleValues, columns: Mapping[str, str], used: np.ndarray, rows_before: int = 0) -> Extras:
    """Those of the rows that are `used`, which must all be valid."""
    for role, column in columns.items():
        _check(role, column, values[role], used, rows_before)
    kept = {role: values[role][used] for role in columns}
    offset = kept.get("offset")
    if "exposure" in kept:
        offset = np.log(kept["exposure"]) + kept.get("offset", 0.0)
    groups = _numbered(kept["group"]) if "group" in kept else None
    return Extras(kept.get("weights"), offset, groups, kept.get("time"))


def training_extras(parts: Iterable[RoleValues], columns: Mapping[str, str]) -> Extras:
    """Those of the rows that have a target. Without any such columns, `parts` is left unread."""
    if not columns:
        return Extras()
    gathered = list(parts)
    values = {role: np.concatenate([part[role] for part in gathered]) for role in gathered[0]}
    found = extras(values, columns, ~np.isnan(values["target"]))
    if found.weights is not None and not found.weights.any():
        raise ValueError(f"The weights in {quoted(columns['weights'])} are all zero.")
    return found


def _check(role: str, column: str, values: np.ndarray, used: np.ndarray, rows_before: int) -> None:
    faults = {"is missing": np.isnan(values)}
    if role == "weights":
        faults["is negative"] = values < 0
    if role == "exposure":
        faults["is zero or less"] = values <= 0
    for cause, bad in faults.items():
        rows = rows_before + 1 + np.flatnonzero(bad & used)
        if len(rows):
            others = f" and {len(rows) - 1:,} more" * (len(rows) > 1)
            raise ValueError(
                f"The {role} column {quoted(column)} {cause} in data row {rows[0]:,}{others}. "
                "Correct or remove such rows."
            )


def _numbered(keys: np.ndarray) -> np.ndarray:
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[places]
