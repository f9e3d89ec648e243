"""Scoring every candidate of a search on one fold's held-out rows."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing

from thalweg.data.inputs import column_names, on_host, take_rows
from thalweg.data.parts import is_lazy
from thalweg.data.scores import scores
from thalweg.estimators.decisions import LEAST_PROBABILITY
from thalweg.estimators.linear.tasks import Training
from thalweg.losses.softmax import log_probabilities

TILE_SCORES = 2**18  # that are held at once, so that they stay in the cache


def _right(z: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (z > 0 if z.shape[2] == 1 else z.argmax(axis=2, keepdims=True)) == y


def _log_likelihood(z: np.ndarray, y: np.ndarray) -> np.ndarray:
    logs = log_probabilities(z.ravel() if z.shape[2] == 1 else z.reshape(-1, z.shape[2])).reshape(*z.shape[:2], -1)
    return np.maximum(np.take_along_axis(logs, y.astype(np.intp), axis=2), np.log(LEAST_PROBABILITY))


def _less_squared_error(z: np.ndarray, y: np.ndarray) -> np.ndarray:
    return -((z - y) ** 2)


# The usual scorers, as each row's mark. z is (rows, candidates, outputs), and y is (rows, 1, tasks).
OF_CLASSES = {"accuracy": _right, "neg_log_loss": _log_likelihood}
OF_AMOUNTS = {"neg_mean_squared_error": _less_squared_error, "r2": _less_squared_error}


def for_rows(params: dict[str, Any], rows: np.ndarray, n: int) -> dict[str, Any]:
    """A scorer's parameters for some of the n rows."""
    return {name: _safe_indexing(each, rows) if np.shape(each)[:1] == (n,) else each for name, each in params.items()}


@dataclass
class FoldScorer:
    """X and y are as the user gave them, and `params` are what the scorer is to be given."""

    estimator: Any
    scoring: Any
    data: Training
    X: Any
    y: np.ndarray
    params: dict[str, Any]
    variance: np.ndarray | None = None  # of y, for R², if the folds' own will not do

    def prepare(self, tests: list[np.ndarray]) -> None:
        """A fold whose y does not vary, such as one row, has no R². Then all use the variance over all of them."""
        if self.scoring == "r2" and not all(self._variance(test).all() for test in tests):
            self.variance = self._variance(np.concatenate(tests))

    def __call__(self, test: np.ndarray, tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's score and loss. `tables` is (candidates, outputs, columns + 1), with the intercept last."""
        classifies = is_classifier(self.estimator)
        usual, less_loss = (OF_CLASSES, _log_likelihood) if classifies else (OF_AMOUNTS, _less_squared_error)
        mark = usual.get(self.scoring) if isinstance(self.scoring, str) else None
        means = self._all_at_once({less_loss, mark or less_loss}, test, tables)
        losses = -means[less_loss].mean(axis=1)
        if mark is None:
            return self._one_by_one(test, tables), losses
        marks = means[mark]
        if self.scoring == "r2":
            variance = self._variance(test) if self.variance is None else self.variance
            marks = 1 + np.divide(marks, variance, out=-1.0 * (marks < 0), where=variance > 0)
        return marks.mean(axis=1), losses

    def _all_at_once(self, marks: set[Any], test: np.ndarray, tables: np.ndarray) -> dict[Any, np.ndarray]:
        """The mean of each mark, as (candidates, tasks)."""
        flat = tables.reshape(-1, tables.shape[-1])
        weights = self.weights(test)
        coef = np.ascontiguousarray(flat[:, :-1].T)
        y = self._targets(test)
        step = len(test) if is_lazy(self.data.X) else 1 + TILE_SCORES // len(flat)
        totals = dict.fromkeys(marks, np.zeros(()))
        for tile in (slice(start, start + step) for start in range(0, len(test), step)):
            z = self._scores(test[tile], coef, flat[:, -1], len(tables))
            for mark in marks:
                totals[mark] = totals[mark] + np.tensordot(weights[tile], mark(z, y[tile, None]), 1)
        return {mark: total / weights.sum() for mark, total in totals.items()}

    def _targets(self, rows: np.ndarray) -> np.ndarray:
        return np.column_stack([task.y[rows] for task in self.data.tasks])

    def _variance(self, rows: np.ndarray) -> np.ndarray:
        y = self._targets(rows)
        weights = self.weights(rows)
        y = y - y[weights.argmax()]  # so that a constant gives exactly zero
        return np.average((y - np.average(y, axis=0, weights=weights)) ** 2, axis=0, weights=weights)

    def _scores(self, rows: np.ndarray, coef: np.ndarray, intercept: np.ndarray, candidates: int) -> np.ndarray:
        X = take_rows(self.data.X, rows)
        X = X.compute() if is_lazy(X) else X
        z = on_host(scores(X, coef, intercept, X)).reshape(len(rows), candidates, -1)
        if self.data.offsets[0] is not None:
            z += self._offset(rows)[:, None, :]
        return z

    def _offset(self, rows: np.ndarray) -> np.ndarray:
        return np.column_stack([offset[rows] for offset in self.data.offsets])

    def weights(self, rows: np.ndarray) -> np.ndarray:
        weights = self.params.get("sample_weight")
        return np.ones(len(rows)) if weights is None else weights[rows]

    def _one_by_one(self, test: np.ndarray, tables: np.ndarray) -> np.ndarray:
        rows = np.append(test, self._stand_ins(test))
        template = self._template()
        params = for_rows(self.params, rows, len(self.y))
        if len(rows) > len(test):
            params["sample_weight"] = self.weights(rows) * (np.arange(len(rows)) < len(test))
        is_frame = column_names(self.X) and not is_lazy(self.X)
        X = _safe_indexing(self.X, rows) if is_frame else take_rows(self.data.X, rows)
        if self.data.offsets[0] is not None:
            offset = self._offset(rows)
            template._scoring_offset = offset[:, 0] if offset.shape[1] == 1 else offset
        scorer = check_scoring(template, self.scoring)
        marks = []
        for table in tables:
            candidate = copy(template)
            candidate._store(table[:, :-1], table[:, -1])
            marks.append(scorer(candidate, X, self.y[rows], **params))
        return np.array(marks, dtype=np.float64)

    def _stand_ins(self, test: np.ndarray) -> np.ndarray:
        """A row of each class that the fold lacks. With no weight, it only tells a named scorer of the class."""
        if not (is_classifier(self.estimator) and isinstance(self.scoring, str)):
            return test[:0]
        classes, firsts = np.unique(self.data.tasks[0].y, return_index=True)
        return firsts[~np.isin(classes, self.data.tasks[0].y[test])]

    def _template(self) -> Any:
        """The estimator as it would be after a fit, but for its coefficients."""
        template = copy(self.estimator)
        names = self.data.names
        vars(template).pop("feature_names_in_", None)
        vars(template).pop("needs_offset_", None)
        vars(template).update(self.data.learned, n_features_in_=self.data.X.shape[1])
        if names and not is_lazy(self.X) and all(isinstance(name, str) for name in names):
            template.feature_names_in_ = np.array(names, dtype=object)
        return template
