"""A linear model's coefficients, taken back from the standardised matrix to the data's own units."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from thalweg.tables.encode.features import Category, Date, Encoding, Number
from thalweg.tables.table_model import TableModel

INTERCEPT = "(intercept)"


class Term(NamedTuple):
    """A column of the matrix. With a mean and a deviation, it was standardised by them."""

    term: str
    column: str | None = None
    level: str | None = None
    unit: str | None = None
    mean: float | None = None
    deviation: float | None = None


def coefficients(model: TableModel) -> list[list[dict[str, Any]]]:
    """For each of the model's scores: a row for the intercept, and one for each term."""
    estimator = model.estimator
    if "coef_" not in vars(estimator):
        raise ValueError(
            "This model is a network, which has no coefficient for each column. "
            "The report of 'thalweg fit' gives the effects of the linear model nearest to it."
        )
    stored = estimator.coef_
    weights = np.atleast_2d(stored if isinstance(stored, np.ndarray) else stored.toarray())
    terms = _terms(model.encoding)
    slopes = weights / [term.deviation or 1.0 for term in terms]
    intercepts = estimator.intercept_ - slopes @ [term.mean or 0.0 for term in terms]
    if not model.encoding.target.column:  # an estimator that was fitted in Python knows neither
        terms = [Term(term.term, term.column) for term in terms]
    fields = [term._asdict() for term in (Term(INTERCEPT), *terms)]
    return [
        [{"term": term["term"], "coefficient": value} | score | term for term, value in zip(fields, own, strict=True)]
        for score, own in zip(_scores(model, len(slopes)), np.column_stack([intercepts, slopes]).tolist(), strict=True)
    ]


def _scores(model: TableModel, count: int) -> list[dict[str, str]]:
    """The field, if any is needed, that says which score a row belongs to."""
    if labels := model.encoding.target.labels:
        return [{"class": str(label)} for label in labels[-count:]]
    return [{"output": str(k + 1)} for k in range(count)] if count > 1 else [{}]


def _terms(encoding: Encoding) -> list[Term]:
    if indexed := encoding.indexed:
        return [Term(f"feature {j}", f"feature {j}") for j in range(indexed.first, indexed.last + 1)]
    return [term for feature in encoding.features for term in _terms_of(feature)]


def _terms_of(feature: Any) -> Iterator[Term]:
    names = feature.terms()
    column = feature.column
    if isinstance(feature, Category):
        yield from (Term(name, column, level or None) for name, level in zip(names, feature.levels, strict=True))
        return
    if isinstance(feature, Number | Date):
        unit = "days since 1970-01-01" if isinstance(feature, Date) else feature.unit or None
        yield Term(column, column, None, unit, feature.mean, feature.scale)
        names = names[1:]
    yield from (Term(name, column) for name in names)
