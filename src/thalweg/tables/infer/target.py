"""What the target means: amounts, or classes with their labels."""

import re
from collections import Counter

from thalweg.tables.cells import FEW
from thalweg.tables.encode.levels import MAX_LEVELS, key
from thalweg.tables.options import quoted

DIGITS = 10  # up to this many, whole numbers are classes without a doubt
ROWS_PER_CLASS = 10
MAX_CLASSES = 1000
WHOLE = re.compile(r"[-+]?(0|[1-9]\d{0,14})(\.0+)?")
FRACTION = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9]|\.0)?")  # as a program writes one


def task_of(name: str, counts: Counter[str] | None, numbered_classes: bool) -> tuple[str, str]:
    """The task for a target of numbers, and the reason."""
    values = {key(value, False) for value in counts or ()}
    count = len(values) or MAX_LEVELS
    whole = bool(values) and all(map(WHOLE.fullmatch, values))
    few = whole and counts and count <= min(FEW, counts.total() / ROWS_PER_CLASS)
    if count <= 2 or (few and (count <= DIGITS or numbered_classes)):
        return "classification", f"it has {count} values" + "; --task regression takes them as amounts" * (count > 2)
    if few and set(map(int, values)) in (set(range(count)), set(range(1, count + 1))):
        raise ValueError(
            f"The target {quoted(name)} has {count} whole numbers in a row, which may be amounts or classes. "
            "Give --task regression or --task classification."
        )
    return "regression", "it holds amounts" + "; --task classification takes them as labels" * (whole and count < 200)


def classes(name: str, labels: list[str] | None, rows: int) -> list:
    """Sorted as scikit-learn sorts them. They are numbers, unless that would change how one is written."""
    if labels is None or len(labels) > min(MAX_CLASSES, max(FEW, rows / 2)):
        count = f"over {MAX_LEVELS:,}" if labels is None else f"{len(labels):,}"
        raise ValueError(
            f"The target {quoted(name)} has {count} distinct values in {rows:,} rows: too many to be classes. "
            f"The limit is {MAX_CLASSES:,}, with two rows for each. If the columns are cut wrongly, give --separator."
        )
    found: list = sorted(labels)
    if all(map(WHOLE.fullmatch, labels)):
        found = sorted({int(float(label)) for label in labels})
    elif all(map(FRACTION.fullmatch, labels)):
        found = sorted(set(map(float, labels)))
    if len(found) < 2:
        raise ValueError(f"The target {quoted(name)} is {found[0]!r} in every row, so there is nothing to learn.")
    return found
