"""Signs that a training table is not what it seems: a total among its rows, or the target among its features."""

from collections.abc import Iterator
from math import isclose
from typing import Any

import numpy as np

from thalweg.tables.encode.encoder import Encoder, Examples
from thalweg.tables.encode.features import Category, Number
from thalweg.tables.infer.summary import Survey
from thalweg.tables.options import listed, quoted
from thalweg.tables.read.summaries import TOTAL

FEWEST_ROWS = 20  # in fewer, such coincidences are common
SAMPLE_ROWS = 2000
SAMPLE_ENTRIES = 2**19
# The share of the target's variance that a copy leaves unexplained, and that an exact formula does.
COPY = 1e-3
FORMULA = 1e-8
TERMS = 6  # columns in a formula, at most
ALL_BUT = 0.01  # the share of the errors of the commonest class that a copy of the classes makes


def check_for_total(survey: Survey, encoder: Encoder) -> None:
    """A row that is the sum of all the others is a total, however it is labelled."""
    moments = {name: survey[name].readings[each] for name, each in encoder.readings.items() if survey[name].filled}
    sums = [
        name
        for name, each in moments.items()
        if each.count > FEWEST_ROWS
        and each.high > each.count
        and isclose(2 * each.high, each.mean * each.count, rel_tol=1e-4)
    ]
    if (encoder.encoding.target.column in sums or 2 * len(sums) > len(moments)) and encoder.options.footer is None:
        raise ValueError(
            f"One row is the sum of all the others in {listed(sums, 3)}, so it looks like a total. Remove it, or "
            "give --footer N to pass over the last N lines, or --footer 0 to keep it."
        )


def suspicions(encoder: Encoder, examples: Examples, rows: int) -> Iterator[str]:
    for feature in encoder.features:
        if isinstance(feature, Category) and (totals := list(filter(TOTAL.fullmatch, feature.levels))):
            yield f"Rows whose {quoted(feature.column)} is {listed(totals)} are fitted as data. Remove any sums."
    if encoder.encoding.indexed or rows < FEWEST_ROWS:
        return
    size = min(rows, SAMPLE_ROWS, max(5 * FEWEST_ROWS, SAMPLE_ENTRIES // encoder.stored))
    X, y = examples.take(np.linspace(0, rows - 1, size).astype(np.intp))
    if not np.ptp(y):
        return
    labels = encoder.encoding.target.labels
    target = quoted(encoder.encoding.target.column)
    amounts = np.array(labels, float)[y.astype(np.intp)] if labels and not isinstance(labels[0], str) else y
    for names in filter(None, [_formula(encoder, X, amounts), *_copies_of_classes(encoder, X, y)]):
        subject = f"A weighted sum of {listed(names)}" if names[1:] else f"Column {listed(names)}"
        yield f"{subject} all but equals the target {target}. If that is not known before the target is, give --drop."


def _formula(encoder: Encoder, X: Any, y: np.ndarray) -> list[str]:
    """The few numbers that give the target, found one at a time by orthogonal matching pursuit."""
    places = [start for start, each in zip(encoder.starts, encoder.features, strict=False) if isinstance(each, Number)]
    numbers = (X[:, places].toarray() if encoder.sparse else X[:, places]).astype(np.float64)
    numbers -= numbers.mean(axis=0)
    numbers /= np.maximum(np.linalg.norm(numbers, axis=0), np.finfo(float).eps)
    y = y - y.mean()
    residual = y = y / np.sqrt(np.sum(y * y))
    chosen: list[int] = []
    for _ in range(min(TERMS, len(places))):  # by einsum, since waking BLAS's threads would cost more than the work
        chosen.append(int(np.abs(np.einsum("i,ij", residual, numbers)).argmax()))
        some = numbers[:, chosen]
        weights = np.linalg.lstsq(np.einsum("ij,ik", some, some), np.einsum("i,ij", y, some))[0]
        residual = y - np.einsum("ij,j", some, weights)
        if np.sum(residual * residual) < (FORMULA if chosen[1:] else COPY):
            return [
                encoder.column(places[j])
                for j, weight in sorted(zip(chosen, weights, strict=True))
                if weight**2 > FORMULA
            ]
    return []


def _copies_of_classes(encoder: Encoder, X: Any, y: np.ndarray) -> Iterator[list[str]]:
    """The categories with few levels, of which each has a single class."""
    if not (classes := len(encoder.encoding.target.labels or ())):
        return
    members = (y[:, None] == np.unique(y)).astype(X.dtype)
    counts = X.T @ members if encoder.sparse else np.einsum("ij,ik", X, members)  # of each level in each class
    allowed = ALL_BUT * (len(y) - members.sum(axis=0).max())
    for start, feature in zip(encoder.starts, encoder.features, strict=False):
        if isinstance(feature, Category) and len(feature.levels) <= min(2 * classes, len(y) / 5):
            own = slice(start, start + len(feature.levels))
            if len(y) - counts[own].max(axis=1).sum() <= allowed:
                yield [feature.column]
