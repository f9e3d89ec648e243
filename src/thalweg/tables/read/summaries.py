"""Rows that sum up other rows. A label makes one a suspect, and its numbers decide."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thalweg.tables.arrays import Columns, by_value, is_text, is_typed, matches
from thalweg.tables.cells import STYLES, Reading, values
from thalweg.tables.options import quoted

TOTAL = re.compile(r"(?i)\b((sub-?)?totals?|sum|(zwischen)?summe|gesamt)\b")
SUMMARY = re.compile(rf"{TOTAL.pattern}|\b(average|avg|mean|mittelwert)\b|^(median|min|max|m..imum|count|std|sd)$")
LABEL_COLUMNS = 3  # a summary has its label in one of the first
JUDGED = 20  # groups and columns of a part, at most
SUM_ROUNDING = 0.01  # of the sum
MEAN_ROUNDING = 0.05  # of the deviation, at most
DECIMALS = range(7)  # to which a mean may be rounded


def check_for_summaries(part: Columns) -> None:
    """Raise if most numbers of the suspects are the sums or the means of the groups above them, or below them."""
    for labels in filter(is_text, part[:LABEL_COLUMNS]):
        suspect = by_value(labels, lambda distinct: matches(distinct, SUMMARY.pattern))
        if not suspect.any():
            continue
        suspect = suspect[: np.searchsorted(np.cumsum(suspect), 3 * JUDGED)]
        for numbers in _numbers([column[: len(suspect)] for column in part[:JUDGED]]):
            if _sum_up(numbers, suspect) or _sum_up(numbers[::-1], suspect[::-1]):
                label = labels[int(suspect.argmax())].as_py()
                raise ValueError(
                    f"Rows such as {quoted(label)} hold sums or means of other rows. Remove them, or give "
                    "--footer N to pass over the last N lines, or --footer 0 to keep every row."
                )


def is_total(row: list[str], above: list[list[str]], whole: bool) -> bool:
    """Whether the row is the sum of those `above` in some column. Unless they are `whole`, it need only exceed it."""
    for numbers in _numbers(list(map(pa.array, zip(row, *above, strict=True)))):
        sums = np.nansum(numbers[1:], axis=0)
        fits = np.isclose(numbers[0], sums, rtol=SUM_ROUNDING) if whole else abs(numbers[0]) > abs(sums)
        if np.any(fits & (sums != 0)):
            return True
    return False


def _numbers(part: Columns) -> list[np.ndarray]:
    """A matrix for each decimal mark."""
    columns = [pc.replace_substring_regex(column, r"[\p{Sc}%]", "") for column in part if is_text(column)]
    columns += [column for column in part if is_typed(column) and not pa.types.is_temporal(column.type)]
    return [np.column_stack([values(each, Reading("number", style)) for each in columns]) for style in STYLES["number"]]


def _sum_up(numbers: np.ndarray, suspect: np.ndarray) -> bool:
    """Whether the runs of suspects sum up the rows since the run before."""
    numbers = np.where(np.isfinite(numbers) & (abs(numbers) < 1e150), numbers, np.nan)  # or squares would overflow
    edges = np.flatnonzero(np.diff(suspect, prepend=False, append=False))[: 2 * JUDGED]
    runs = np.split(numbers, edges)
    verdicts = []
    for rows, suspects in zip(runs[::2], runs[1::2], strict=False):
        for group, claimed in zip(rows.T, suspects.T, strict=True):
            group = group[~np.isnan(group)]
            if len(np.unique(group)) > 1 and not np.isnan(claimed).all():
                verdicts.append(_is_sum_or_mean(claimed, group))
    return sum(verdicts) > max(1, len(verdicts) / 2)  # one may agree by chance


def _is_sum_or_mean(claimed: np.ndarray, group: np.ndarray) -> bool:
    mean = group.mean()
    roundings = [mean, *(mean.round(places) for places in DECIMALS)]
    means = [each for each in roundings if each and abs(each - mean) <= MEAN_ROUNDING * group.std()]
    is_sum = np.count_nonzero(group) > 1 and np.isclose(claimed, group.sum(), rtol=SUM_ROUNDING, atol=0).any()
    return bool(is_sum or np.isclose(claimed[:, None], means, atol=0).any())
