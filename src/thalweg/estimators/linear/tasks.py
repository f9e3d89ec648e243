"""The data of a fit, and the problems that it makes."""

from typing import Any, NamedTuple

import numpy as np

from thalweg.data.inputs import take_rows
from thalweg.estimators.labels import column_of
from thalweg.losses.base import Loss


class Task(NamedTuple):
    """One problem of a fit. Several targets, or classes against the rest, make several."""

    y: Any
    weights: Any
    loss: Loss


def offsets_of(offset: Any, tasks: int) -> list[Any]:
    """Each task's own, if there is a column for each."""
    if tasks > 1 and np.ndim(offset) == 2:
        return [column_of(offset, j) for j in range(tasks)]
    return [offset] * tasks


class Training(NamedTuple):
    """The checked data of a fit."""

    X: Any
    names: list[Any] | None
    weights: Any  # as the user gave them, before any class weights
    tasks: list[Task]
    offsets: list[Any]  # for each task
    learned: dict[str, Any]  # the fitted attributes that follow from y alone
    precision: Any  # of the columns of X, as the user gave them

    def subset(self, rows: np.ndarray) -> "Training":
        picked: dict[int, Any] = {}  # what the tasks share stays shared

        def pick(values: Any) -> Any:
            return None if values is None else picked.setdefault(id(values), values[rows])

        tasks = [Task(pick(task.y), pick(task.weights), task.loss) for task in self.tasks]
        return self._replace(X=take_rows(self.X, rows), tasks=tasks, offsets=list(map(pick, self.offsets)))
