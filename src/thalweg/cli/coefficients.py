"""A linear model's coefficients, taken back from the standardised matrix to the data's own units."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from thalweg.tables.encode.features import Category, Date, Encoding, Number
from thalweg.tables.table_model import TableModel

INTERCEPT = "(intercept)"
SCHEMA = {
    "term": pl.String,
    "column": pl.String,
    "level": pl.String,
    "unit": pl.String,
    "mean": pl.Float64,
    "deviation": pl.Float64,
}


class Term(NamedTuple):
    """A column of the matrix. With a mean and a deviation, it was standardised by them."""

    term: str
    column: str | None = None
    level: str | None = None
    unit: str | None = None
    mean: float | None = None
    deviation: float | None = None


def coefficients(model: TableModel) -> pl.DataFrame:
    """A row for the intercept and for each term. A model with several scores has those rows for each score."""
    estimator = model.estimator
    if "coef_" not in vars(estimator):
        raise ValueError(
            "This model is a network, which has no coefficient for each column. "
            "The report of 'thalweg fit' gives the effects of the linear model nearest to it."
        )
    stored = estimator.coef_
    weights = np.atleast_2d(stored if isinstance(stored, np.ndarray) else stored.toarray())
    terms = _terms(model.encoding)
    slopes = weights / terms["deviation"].fill_null(1.0).to_numpy()
    intercepts = estimator.intercept_ - slopes @ terms["mean"].fill_null(0.0).to_numpy()
    if not model.encoding.target.column:  # an estimator that was fitted in Python knows neither
        terms = terms.clear(len(terms)).with_columns(terms["term"], terms["column"])
    terms = pl.concat([pl.DataFrame([Term(INTERCEPT)], SCHEMA, orient="row"), terms])
    tables = (
        terms.select("term", pl.Series("coefficient", np.append(intercept, own)), *score, pl.exclude("term"))
        for score, intercept, own in zip(_scores(model, len(slopes)), intercepts, slopes, strict=True)
    )
    return pl.concat(tables)


def _scores(model: TableModel, count: int) -> list[list[Any]]:
    """The column, if any is needed, that says which score a row belongs to."""
    if labels := model.encoding.target.labels:
        return [[pl.lit(str(label)).alias("class")] for label in labels[-count:]]
    return [[pl.lit(str(k + 1)).alias("output")] for k in range(count)] if count > 1 else [[]]


def _terms(encoding: Encoding) -> pl.DataFrame:
    if indexed := encoding.indexed:
        names = "feature " + pl.int_range(indexed.first, indexed.last + 1, eager=True).cast(pl.String)
        return pl.DataFrame(schema=SCHEMA).clear(len(names)).with_columns(term=names, column=names)
    return pl.DataFrame([term for feature in encoding.features for term in _terms_of(feature)], SCHEMA, orient="row")


def _terms_of(feature: Any) -> Iterator[Term]:
    names, column = feature.terms(), feature.column
    if isinstance(feature, Category):
        yield from (Term(name, column, level or None) for name, level in zip(names, feature.levels, strict=True))
        return
    if isinstance(feature, Number | Date):
        unit = "days since 1970-01-01" if isinstance(feature, Date) else feature.unit or None
        yield Term(column, column, None, unit, feature.mean, feature.scale)
        names = names[1:]
    yield from (Term(name, column) for name in names)
