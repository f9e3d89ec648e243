"""A fitted estimator together with the encoding of its table."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike, fspath
from typing import Any

import numpy as np

from thalweg.tables.cells import STYLES
from thalweg.tables.encode.encoder import Encoder
from thalweg.tables.encode.features import Encoding, Number, Target
from thalweg.tables.local import Local
from thalweg.tables.matching import Batch, NewRows
from thalweg.tables.options import Expected, Options
from thalweg.tables.read.columnar import open_frame
from thalweg.tables.read.table import Table, expand, open_table, table_of


@dataclass(repr=False)
class TableModel:
    """What `thalweg fit` saves. `data` holds the raw columns: a path, or a pandas, Polars or Arrow table."""

    estimator: Any  # of the encoded matrix; its classes are numbered
    encoding: Encoding

    @classmethod
    def around(cls, estimator: Any) -> "TableModel":
        """An estimator that was fitted in Python takes its columns as they are: by name, or else in order."""
        if not hasattr(estimator, "n_features_in_"):
            raise ValueError("The estimator in the model file has not been fitted.")
        named = hasattr(estimator, "feature_names_in_")
        numbered = (f"column {j + 1}" for j in range(estimator.n_features_in_))
        names = list(vars(estimator).pop("feature_names_in_", numbered))
        labels = estimator.classes_.tolist() if hasattr(estimator, "classes_") else None
        if labels:
            estimator.classes_ = np.arange(len(labels))
        features: list = [Number(name, 0.0, 1.0, False) for name in names]
        return cls(estimator, Encoding(features, Target("", labels), names, named, None, {}, []))

    def __repr__(self) -> str:
        return f"TableModel({self.estimator!r}, target={self.encoding.target.column!r})"

    @property
    def classes_(self) -> np.ndarray:
        if self.encoding.target.labels is None:
            raise AttributeError("A regression has no classes.")
        return np.array(self.encoding.target.labels)

    def predict(self, data: Any) -> np.ndarray:
        return np.concatenate([self.predict_encoded(each.X, each.offset) for each in self._batches(data)])

    def predict_proba(self, data: Any) -> np.ndarray:
        """A column for each of `classes_`."""
        return np.concatenate([self.predict_proba_encoded(each.X, each.offset) for each in self._batches(data)])

    def predict_proba_encoded(self, X: Any, offset: np.ndarray | None = None) -> np.ndarray:
        return self.estimator.predict_proba(X) if offset is None else self.estimator.predict_proba(X, offset=offset)

    def predict_encoded(self, X: Any, offset: np.ndarray | None = None) -> np.ndarray:
        predicted = self.estimator.predict(X) if offset is None else self.estimator.predict(X, offset=offset)
        return predicted if self.encoding.target.labels is None else self.classes_[predicted.astype(np.intp)]

    def check(self) -> None:
        """Raise unless the encoding and the estimator belong together."""
        self.encoding.check()
        classes = len(getattr(self.estimator, "classes_", ()))
        if Encoder(self.encoding).width != self.estimator.n_features_in_:
            raise ValueError("the encoding and the estimator differ in width")
        if len(self.encoding.target.labels or ()) != classes:
            raise ValueError("the labels and the classes differ in number")

    def open(self, patterns: list[str], options: Options) -> Table:
        encoding = self.encoding
        if not encoding.has_header and all(each.kind == "category" for each in encoding.features):
            options = replace(options, header=bool(options.header))  # a few rows of words can pass for a header
        decimals = {encoding.conventions.get("number", ""), *encoding.styles.values()}.intersection(STYLES["number"])
        lone_separator = encoding.separator or "," if len(encoding.inputs) == 1 else None
        expected = Expected(encoding.inputs * encoding.has_header, decimals, lone_separator, encoding.has_units)
        return open_table(expand(patterns), options, expected)

    def _batches(self, data: Any) -> Iterator[Batch]:
        """What the command prints as notes are warnings here."""
        table = (
            self.open([fspath(data)], Options()) if isinstance(data, str | PathLike) else table_of([open_frame(data)])
        )
        rows = NewRows(self.encoding, table, Options(), Local())
        if not getattr(self.estimator, "converged_", True):
            rows.notes.append("The model's fit did not converge, so its predictions may be poor.")
        for note in rows.notes:
            warnings.warn(note, stacklevel=3)
        return rows.batches()
