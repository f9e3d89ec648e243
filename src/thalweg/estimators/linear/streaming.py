"""`partial_fit` for the linear estimators."""

from copy import copy, deepcopy
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from thalweg.core import threads
from thalweg.data import inputs
from thalweg.data.collecting import in_memory
from thalweg.data.devices import is_foreign
from thalweg.data.split import split
from thalweg.estimators.labels import one_column
from thalweg.linear.block import blocks_of
from thalweg.linear.design import Design
from thalweg.linear.model import LinearModel
from thalweg.linear.online.recursive_newton import MOST_COEFFICIENTS, RecursiveNewton
from thalweg.linear.targets import summarise
from thalweg.losses.base import Loss
from thalweg.penalties.base import Penalty
from thalweg.penalties.elastic_net import elastic_net

# What `fit` learns that a further chunk makes untrue.
STALE = ("rank_", "objective_", "objective_history_", "status_", "plan_", "_training")
MESSAGE = "partial_fit sees each row once, so it approaches the optimum and proves no gap."


class Chunk(NamedTuple):
    """The checked rows of one call, for one task."""

    X: Any
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None
    loss: Loss
    outputs: int
    intercept: bool
    names: Any

    @property
    def shape(self) -> tuple[int, ...]:
        """Of x."""
        return (self.X.shape[1] + self.intercept, self.outputs)[: 1 + (self.outputs > 1)]

    def model(self) -> LinearModel:
        """A chunk may lack a class, so it has no best constant."""
        rows = blocks_of(split(self.X, self.outputs), self.y, self.weights / self.weights.sum(), self.offset)
        design = Design(rows, self.intercept, self.names)
        targets = summarise(design, self.loss, self.outputs, with_constant=False)
        return LinearModel.of(design, self.loss, elastic_net(design.d, self.intercept), self.outputs, targets=targets)


def _can_stream(estimator: Any) -> bool:
    """A search needs all the rows for its folds, and Huber's scale needs them for a median."""
    return not (hasattr(estimator, "cv") or hasattr(estimator, "epsilon"))


class Streaming:
    """A mixin for `LinearEstimator`."""

    @available_if(_can_stream)
    def partial_fit(
        self: Any, X: Any, y: Any, classes: Any = None, *, sample_weight: Any = None, offset: Any = None
    ) -> Any:
        """Learn from these rows, going on from the last `partial_fit` or `fit`.

        The model approaches that of `fit` on all the rows so far, if they come in a random order. A
        classifier needs all `classes` in the first call.
        """
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X, y, sample_weight, offset = in_memory(X, y, sample_weight, offset)
        matrix, names, fitted = inputs.as_matrix(X), inputs.column_names(X), hasattr(self, "coef_")
        (n, d), named = matrix.shape, X if hasattr(X, "shape") else matrix
        if fitted and (names or d != self.n_features_in_ or hasattr(self, "feature_names_in_")):
            validate_data(self, named, reset=False, skip_check_array=True)
        weights = inputs.as_weights(1.0 if sample_weight is None else sample_weight, n, "sample_weight", not fitted)
        if not weights.any():
            return self
        tasks, learned = _tasks(self, y, classes, weights)
        outputs = len(learned["classes_"]) if tasks[0].loss.multiclass else 1
        if fitted and len(np.atleast_2d(self._dense_coef())) != len(tasks) * outputs:
            raise ValueError("y has a different number of targets than in the earlier calls.")
        streams = []
        with threads.serial_blas():
            for index, task in enumerate(tasks):
                own = offset if len(tasks) == 1 or np.ndim(offset) < 2 else np.asarray(offset)[:, index]
                chunk = _chunk(matrix, task, own, outputs, bool(self.fit_intercept), names)
                streams.append(_advanced(self, index, chunk))
        if not fitted:
            validate_data(self, named, skip_check_array=True)
        needs_offset = vars(self).get("needs_offset_", False) or (offset is not None and inputs.on_host(offset).any())
        _keep(self, streams, learned | {"needs_offset_": bool(needs_offset)})
        return self


def _chunk(X: Any, task: Any, offset: Any, outputs: int, intercept: bool, names: Any) -> Chunk:
    n = X.shape[0]
    y = task.y[:n] if task.loss.categorical else task.y
    y, weights = task.loss.checked(inputs.as_numbers(y, "y", n)), task.weights[:n]
    inputs.check_some_weight(weights.sum())
    offset = None if offset is None else inputs.as_numbers(offset, "offset", n, (outputs,) * (outputs > 1))
    return Chunk(X, y, weights, offset, task.loss, outputs, intercept, names)


def _advanced(estimator: Any, task: int, chunk: Chunk) -> Any:
    """The task's stream after this chunk. It is a copy, so that a chunk that is refused changes nothing."""
    earlier = None if hasattr(estimator, "status_") else vars(estimator).get("_streams")  # a fit has come since
    stream = earlier[task] if earlier else _new_stream(estimator, task, chunk)
    if stream.x.shape != chunk.shape:
        raise ValueError("fit_intercept has changed since the earlier calls.")
    weight = float(chunk.weights.sum())
    penalty = estimator._penalty(chunk.X.shape[1], *estimator._strengths(stream.weight + weight, task))
    if isinstance(stream, RecursiveNewton):
        return _by_newton(copy(stream), chunk, penalty)
    stream = deepcopy(stream)
    stream.learn(chunk.model().replace(penalty=penalty), weight)
    return stream


def _by_newton(stream: RecursiveNewton, chunk: Chunk, penalty: Penalty) -> RecursiveNewton:
    X = inputs.on_host(chunk.X) if is_foreign(chunk.X) else chunk.X
    try:
        stream.learn(X, chunk.y, chunk.weights, chunk.offset, chunk.loss, penalty)
    except FloatingPointError:
        chunk.model()  # it names the cell, if one is at fault
        raise ValueError("The loss overflows on this chunk: its rows are far beyond all earlier ones.") from None
    return stream


def _new_stream(estimator: Any, task: int, chunk: Chunk) -> Any:
    """Newton's needs the curvature of every earlier row, which neither a fit nor a model file keeps."""
    seed, fitted = estimator.random_state, hasattr(estimator, "coef_")
    seed = seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed or 0
    if not fitted and prod(chunk.shape) <= MOST_COEFFICIENTS and not is_foreign(chunk.X):
        first = chunk.X[np.flatnonzero(chunk.weights)[:101]]
        middle = np.median(first if isinstance(first, np.ndarray) else first.toarray(), axis=0)
        return RecursiveNewton(chunk.shape, middle.astype(np.float64) * chunk.intercept, seed)
    from thalweg.linear.online.stream import Stream

    model = chunk.model()
    if (x := estimator._solution(model, task) if fitted else None) is None:
        return Stream(_level(model), seed)
    rows, weight = estimator.seen_[task] if hasattr(estimator, "seen_") else (0, 0.0)
    return Stream(np.array(x, dtype=np.float64), seed, int(rows), float(weight))


def _level(model: LinearModel) -> np.ndarray:
    """No coefficients, and a regression's intercept at the level of y, which steps would be slow to reach."""
    x, rows = np.zeros(model.shape), model.all_rows
    if model.intercept and not model.loss.categorical and rows.s @ rows.y:
        x[-1:] = summarise(model.design, model.loss, 1).best_constant
    return x


def _keep(estimator: Any, streams: list[Any], learned: dict[str, Any]) -> None:
    state, d = vars(estimator), estimator.n_features_in_
    table = np.vstack([stream.x.T for stream in streams])
    state.update(learned)
    estimator._store(table[:, :d].copy(), table[:, d:].sum(axis=1))
    for name in STALE:
        state.pop(name, None)
    state.update(converged_=False, gap_=inf, message_=MESSAGE, n_iter_=estimator._iterations(1))
    state.update(_streams=streams, seen_=np.array([(stream.rows, stream.weight) for stream in streams]))


def _tasks(estimator: Any, y: Any, classes: Any, weights: np.ndarray) -> tuple[list[Any], dict[str, Any]]:
    """The estimator's tasks. A classifier's end with a row of no weight for each class, which y may lack."""
    if not isinstance(estimator, ClassifierMixin):
        if classes is not None:
            raise ValueError("A regressor takes no classes. Pass weights by name, as sample_weight=.")
        return estimator._tasks(y, weights, len(weights))
    known, labels = _classes(estimator, classes), one_column(y)
    inputs.check_length(labels, "y", len(weights))
    if not (found := np.isin(labels, known)).all():
        stranger = labels[~found].tolist()[0]
        raise ValueError(f"y holds {stranger!r}, which is not among the classes {known.tolist()!r}.")
    padded = np.concatenate([labels.astype(known.dtype), known])
    return estimator._tasks(padded, np.append(weights, np.zeros(len(known))), len(padded))


def _classes(classifier: Any, given: Any) -> np.ndarray:
    known = getattr(classifier, "classes_", None)
    if given is None and known is None:
        raise ValueError("classes must be passed on the first call to partial_fit: a chunk may lack some.")
    if given is not None and known is not None and not np.array_equal(np.unique(given), known):
        raise ValueError(f"classes={given!r} is not the same as in the earlier calls: {known!r}.")
    if isinstance(classifier.class_weight, str):
        raise ValueError("partial_fit cannot count the classes for class_weight='balanced'. Pass a dict.")
    return np.unique(given) if known is None else known
