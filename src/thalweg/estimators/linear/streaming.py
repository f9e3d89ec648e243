"""The linear estimators that have `partial_fit`. A search needs all the rows for its folds, and Huber for a median."""

from math import inf
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier

from thalweg.core import threads
from thalweg.data import inputs
from thalweg.data.collecting import in_memory
from thalweg.estimators.labels import check_given, places_among
from thalweg.estimators.linear.base import LinearEstimator
from thalweg.estimators.linear.tasks import Task, offsets_of
from thalweg.linear.chunks import Chunk, advanced, new_stream, resumed_stream

# What `fit` learns that a further chunk makes untrue.
STALE = ("rank_", "objective_", "objective_history_", "status_", "plan_", "_training")
MESSAGE = "partial_fit sees each row once, so it approaches the optimum and proves no gap."


class Streaming(LinearEstimator):
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, *, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Learn from these rows, going on from the last `partial_fit` or `fit`.

        The model approaches that of `fit` on all the rows so far, if they come in a random order. A
        classifier needs all `classes` in the first call.
        """
        check_given(self, y)
        X, y, sample_weight, offset = in_memory(X, y, sample_weight, offset)
        matrix = inputs.as_matrix(X)
        n, d = matrix.shape
        if fitted := "coef_" in vars(self):
            self._check_columns(X, d)
        weights = inputs.as_weights(1.0 if sample_weight is None else sample_weight, n, "sample_weight", not fitted)
        if not weights.any():
            return self
        tasks, learned = self._chunk_tasks(y, classes, weights)
        outputs = len(learned["classes_"]) if tasks[0].loss.multiclass else 1
        if fitted and len(np.atleast_2d(self._dense_coef())) != len(tasks) * outputs:
            raise ValueError("y has a different number of targets than in the earlier calls.")
        chunks = (
            Chunk.checked(matrix, *task, own, outputs, bool(self.fit_intercept), inputs.column_names(X))
            for task, own in zip(tasks, offsets_of(offset, len(tasks)), strict=True)
        )
        with threads.serial_blas():
            streams = [self._advanced(task, chunk) for task, chunk in enumerate(chunks)]
        if not fitted:
            self._learn_columns(X, d)
        needs_offset = vars(self).get("needs_offset_") or (offset is not None and inputs.on_host(offset).any())
        self._keep(streams, learned | {"needs_offset_": bool(needs_offset)})
        return self

    def _chunk_tasks(self, y: Any, classes: Any, weights: np.ndarray) -> tuple[list[Task], dict[str, Any]]:
        if not is_classifier(self):
            if classes is not None:
                raise ValueError("A regressor takes no classes. Pass weights by name, as sample_weight=.")
            return self._tasks(y, weights, len(weights))
        known = self._classes(classes)
        n = len(weights)
        # y may lack a class, so the tasks are made with a row of no weight for each.
        padded = np.append(known[places_among(known, y, n)], known)
        tasks, learned = self._tasks(padded, np.append(weights, np.zeros(len(known))), len(padded))
        return [Task(task.y[:n], task.weights[:n], task.loss) for task in tasks], learned

    def _classes(self, given: Any) -> np.ndarray:
        known = vars(self).get("classes_")
        if given is None and known is None:
            raise ValueError("classes must be passed on the first call to partial_fit: a chunk may lack some.")
        if given is not None and known is not None and not np.array_equal(np.unique(given), known):
            raise ValueError(f"classes={given!r} is not the same as in the earlier calls: {known!r}.")
        if isinstance(self.class_weight, str):
            raise ValueError("partial_fit cannot count the classes for class_weight='balanced'. Pass a dict.")
        return np.unique(given) if known is None else known

    def _advanced(self, task: int, chunk: Chunk) -> Any:
        """The task's stream after this chunk."""
        stream = self._stream_of(task, chunk)
        if stream.x.shape != chunk.shape:
            raise ValueError("fit_intercept has changed since the earlier calls.")
        strengths = self._strengths(stream.weight + float(chunk.weights.sum()), task)
        return advanced(stream, chunk, self._penalty(chunk.X.shape[1], chunk.names, *strengths))

    def _stream_of(self, task: int, chunk: Chunk) -> Any:
        if vars(self).get("_optimizer"):
            return self._optimizer[task]
        seed = self.random_state
        seed = seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed or 0
        if "coef_" not in vars(self):
            return new_stream(chunk, seed)
        rows, weight = self.seen_[task] if "seen_" in vars(self) else (0, 0.0)
        return resumed_stream(chunk, self._solution(chunk.model(), task), seed, int(rows), float(weight))

    def _keep(self, streams: list[Any], learned: dict[str, Any]) -> None:
        coef, intercept = np.hsplit(np.vstack([stream.x.T for stream in streams]), [self.n_features_in_])
        self.__dict__.update(learned)
        self._store(coef.copy(), intercept.sum(axis=1))
        for name in STALE:
            self.__dict__.pop(name, None)
        self.converged_ = False
        self.gap_ = inf
        self.message_ = MESSAGE
        self.n_iter_ = self._iterations(1)
        self.seen_ = np.array([(stream.rows, stream.weight) for stream in streams])
        self._optimizer: list[Any] = streams
