"""`partial_fit` for the linear estimators."""

from copy import deepcopy
from math import inf
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from thalweg.estimators.labels import one_column
from thalweg.matrices.inputs import as_matrix, as_numbers, as_weights, check_length, check_some_weight, column_names
from thalweg.matrices.split import split
from thalweg.problems.linear.design import Design
from thalweg.problems.linear.model import LinearModel, make_penalty
from thalweg.problems.linear.targets import check_range, summarise
from thalweg.terms.losses import LOSSES

# What `fit` learns that a further chunk makes untrue.
STALE = ("rank_", "objective_", "objective_history_", "status_", "_training")
MESSAGE = "partial_fit sees each row once, so it approaches the optimum and proves no gap."


def _can_stream(estimator: Any) -> bool:
    """A search needs all the rows for its folds, and Huber's scale needs them for a median."""
    return not (hasattr(estimator, "cv") or hasattr(estimator, "epsilon"))


class Streaming:
    """A mixin for `LinearEstimator`."""

    @available_if(_can_stream)
    def partial_fit(
        self: Any, X: Any, y: Any, classes: Any = None, *, sample_weight: Any = None, offset: Any = None
    ) -> Any:
        """Take one pass of averaged SGD over these rows, going on from the last `partial_fit` or `fit`.

        The model approaches that of `fit` on all the rows so far, if they come in a random order. A
        classifier needs all `classes` in the first call.
        """
        from thalweg.methods.stochastic.stream import Stream

        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        matrix, fitted = as_matrix(X), hasattr(self, "coef_")
        named = X if hasattr(X, "shape") else matrix
        if fitted:
            validate_data(self, named, reset=False, skip_check_array=True)
        n, d = matrix.shape
        given = np.ones(n) if sample_weight is None else sample_weight
        weights = as_weights(given, n, "sample_weight", whole=not fitted)
        if not weights.any():
            return self
        tasks, learned = _tasks(self, y, classes, weights)
        outputs = len(learned["classes_"]) if tasks[0].loss.targets == "classes" else 1
        if fitted and len(np.atleast_2d(self._dense_coef())) != len(tasks) * outputs:
            raise ValueError("y has a different number of targets than in the earlier calls.")
        # Work on a copy, so that a chunk that is refused leaves the model as it was.
        streams, parts = deepcopy(_streams(self)), []
        for index, task in enumerate(tasks):
            own = offset if len(tasks) == 1 or np.ndim(offset) < 2 else np.asarray(offset)[:, index]
            chunk = _chunk(self, matrix, task, outputs, own, column_names(X))
            if index == len(streams):
                streams.append(Stream(*_start(self, chunk, index)))
            stream, weight = streams[index], float(np.sum(task.weights[:n]))
            if stream.x.shape != chunk.shape:
                raise ValueError("fit_intercept has changed since the earlier calls.")
            penalty = self._penalty(d, *self._strengths(stream.weight + weight, index))
            stream.learn(chunk.with_penalty(penalty), weight)
            parts.append(chunk.split(chunk.table(stream.x)))
        if not fitted:
            validate_data(self, named, skip_check_array=True)
        vars(self).update(learned)
        self._store(np.vstack([w.T for w, _ in parts]), np.concatenate([b for _, b in parts]))
        for name in STALE:
            vars(self).pop(name, None)
        self.converged_, self.gap_, self.message_, self.n_iter_ = False, inf, MESSAGE, self._iterations(1)
        self._streams, self.seen_ = streams, np.array([(each.rows, each.weight) for each in streams])
        return self


def _chunk(estimator: Any, X: Any, task: Any, outputs: int, offset: Any, names: Any) -> LinearModel:
    """A chunk may lack a class, so it is made under the squared loss, which asks nothing of the targets."""
    n, d = X.shape
    y = np.asarray(task.y[:n], dtype=np.float64) if is_classifier(estimator) else as_numbers(task.y, "y", n)
    shares = task.weights[:n] / check_some_weight(float(np.sum(task.weights[:n])))
    offset = None if offset is None else as_numbers(offset, "offset", n, (outputs,) * (outputs > 1))
    design = Design(split(X, check_range(y, task.loss), shares, offset, outputs), estimator.fit_intercept, names)
    penalty = make_penalty(d, design.intercept)
    return LinearModel.of(design, LOSSES["squared"], penalty, outputs).with_penalty(penalty, task.loss)


def _streams(estimator: Any) -> list[Any]:
    """Those of the last call, unless a `fit` has come since."""
    return [] if hasattr(estimator, "status_") else vars(estimator).get("_streams", [])


def _start(estimator: Any, chunk: LinearModel, task: int) -> tuple[np.ndarray, int | None, int, float]:
    """A new stream's start, its seed, and the rows and the weight that the start was fitted to."""
    seed = estimator.random_state
    seed = seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed or 0
    x = estimator._solution(chunk, task) if hasattr(estimator, "coef_") else None
    if x is None:
        return _level(chunk), seed, 0, 0.0
    rows, weight = estimator.seen_[task] if hasattr(estimator, "seen_") else (0, 0.0)
    return np.array(x, dtype=np.float64), seed, int(rows), float(weight)


def _level(chunk: LinearModel) -> np.ndarray:
    """No coefficients, and a regression's intercept at the level of y, which steps would be slow to reach."""
    x, rows = np.zeros(chunk.shape), chunk.all_rows
    if chunk.intercept and chunk.loss.targets not in ("binary", "classes") and rows.s @ rows.y:
        x[-1:] = summarise(chunk.design.rows, chunk.loss, 1, intercept=True).best_constant
    return x


def _tasks(estimator: Any, y: Any, classes: Any, weights: np.ndarray) -> tuple[list[Any], dict[str, Any]]:
    """The estimator's tasks. A classifier's end with a row of no weight for each class, which y may lack."""
    if not is_classifier(estimator):
        if classes is not None:
            raise ValueError("A regressor takes no classes. Pass weights by name, as sample_weight=.")
        return estimator._tasks(y, weights, len(weights))
    known = getattr(estimator, "classes_", None)
    if classes is None and known is None:
        raise ValueError("classes must be passed on the first call to partial_fit: a chunk may lack some.")
    if classes is not None and known is not None and not np.array_equal(np.unique(classes), known):
        raise ValueError(f"classes={classes!r} is not the same as in the earlier calls: {known!r}.")
    if isinstance(estimator.class_weight, str):
        raise ValueError("partial_fit cannot count the classes for class_weight='balanced'. Pass a dict.")
    known, labels = np.unique(classes) if known is None else known, one_column(y)
    check_length(labels, "y", len(weights))
    if not (found := np.isin(labels, known)).all():
        stranger = labels[~found].tolist()[0]
        raise ValueError(f"y holds {stranger!r}, which is not among the classes {known.tolist()!r}.")
    padded = np.concatenate([labels.astype(known.dtype), known])
    return estimator._tasks(padded, np.append(weights, np.zeros(len(known))), len(padded))
