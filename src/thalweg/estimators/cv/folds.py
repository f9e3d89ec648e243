"""The folds of one search: a warm-started path on each, scored on its held-out rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from thalweg.core.limits import Limits
from thalweg.core.progress import progress_bar
from thalweg.estimators.cv.scoring import FoldScorer
from thalweg.estimators.cv.search import NEVER, Search
from thalweg.estimators.linear.tasks import Training
from thalweg.linear.model import LinearModel
from thalweg.linear.path import follow

Fold = tuple[np.ndarray, np.ndarray]  # the numbers of the rows to train on, and of those held out


@dataclass
class Folds:
    """A strength is beside the mean of the loss or, with `summed`, beside its sum. There is a path for each ratio."""

    data: Training
    folds: list[Fold]
    scorer: FoldScorer
    models_of: Callable[[Training], Iterator[LinearModel]]
    ratios: np.ndarray
    summed: bool
    limits: Limits
    n_jobs: int | None
    verbose: bool

    def __post_init__(self) -> None:
        # A row of no weight is as good as absent, and a fold of nothing else has no say.
        if (weights := self.data.tasks[0].weights) is not None:
            self.folds = [(train[weights[train] > 0], test) for train, test in self.folds]
        held = [self.scorer.weights(test) for _, test in self.folds]
        self.usable = np.array([len(train) > 0 and own.any() for (train, _), own in zip(self.folds, held, strict=True)])
        if not self.usable.any():
            raise ValueError("No fold has rows with weight both to train on and to score. Choose another cv.")
        self.tests = [test for (_, test), usable in zip(self.folds, self.usable, strict=True) if usable]
        # The mean over a fold of one row has lost that row's weight.
        single = all(np.count_nonzero(own) <= 1 for own in held)
        self.votes = np.array([own.sum() if single else 1.0 for own in held])
        self.scorer.prepare(self.tests)

    def search(self, strengths: np.ndarray) -> Search:
        """`strengths` is (paths, candidates), strongest first."""
        done: list[bool] = []
        with progress_bar(self.verbose, "cross-validating") as show:

            def run(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, ...]:
                coefs, n_iter, converged = self._paths(self.data.subset(train), strengths)
                scores, losses = self.scorer(test, coefs.reshape(-1, *coefs.shape[2:]))
                done.append(converged)
                show(len(done) / len(self.tests), f"fold {len(done)} of {len(self.tests)}")
                return scores.reshape(strengths.shape), losses.reshape(strengths.shape), coefs, n_iter

            jobs = (delayed(run)(*fold) for fold, usable in zip(self.folds, self.usable, strict=True) if usable)
            results = Parallel(self.n_jobs, require="sharedmem")(jobs)
        scores, losses, coefs, n_iter = map(self._for_all_folds, zip(*results, strict=True))
        return Search(scores, losses, coefs, n_iter, strengths, self.votes, all(done))

    def majority_accuracy(self) -> float:
        """The mean accuracy of always naming the commonest class."""
        numbers = self.data.tasks[0].y.astype(np.intp)
        totals = np.array([np.bincount(numbers[t], self.scorer.weights(t), numbers.max() + 1) for t in self.tests])
        shares = totals / totals.sum(axis=1, keepdims=True)
        return float(np.average(shares, axis=0, weights=self.votes[self.usable]).max())

    def _for_all_folds(self, found: Any) -> np.ndarray:
        found = np.array(found)
        if self.usable.all():
            return found
        whole = np.full((len(self.folds), *found.shape[1:]), np.nan if found.dtype.kind == "f" else 0)
        whole[self.usable] = found
        return whole

    def _paths(self, fold: Training, strengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
        """The fold's coefficients and iterations, as `Search` holds them, and whether every fit converged."""
        classes = len(fold.learned.get("classes_", ()))
        if classes and np.ptp(numbers := fold.tasks[0].y) == 0:
            return _of_one_class(int(numbers[0]), classes, strengths.shape, fold.X.shape[1])
        tables = []
        n_iter = []
        converged = True
        for model in self.models_of(fold):
            paths = zip(strengths / model.design.total_weight**self.summed, self.ratios, strict=True)
            stages = [list(follow(model, ratio * path, (1 - ratio) * path, self.limits)) for path, ratio in paths]
            x = np.array([[model.table(stage.x).T for stage in path] for path in stages])
            tables.append(_in_full(x, model, classes))
            n_iter.append([[max(1, stage.n_iter) for stage in path] for path in stages])
            converged &= all(stage.converged for path in stages for stage in path)
        return np.concatenate(tables, axis=2), np.max(n_iter, axis=0), converged


def _in_full(x: np.ndarray, model: LinearModel, classes: int) -> np.ndarray:
    """A fold's coefficients, with an intercept even if it has none, and a row for each class that it lacks."""
    outputs = slice(None) if model.classes is None else model.classes.astype(np.intp)
    table = np.zeros((*x.shape[:2], 1 if model.classes is None else classes, model.design.d + 1))
    table[..., -1] = NEVER
    table[:, :, outputs, -1] = 0.0
    table[:, :, outputs, : x.shape[-1]] = x
    return table


def _of_one_class(own: int, classes: int, shape: tuple[int, ...], d: int) -> tuple[np.ndarray, np.ndarray, bool]:
    """With nothing to tell apart, every candidate predicts the fold's one class."""
    table = np.zeros((*shape, classes if classes > 2 else 1, d + 1))
    table[..., -1] = NEVER * (np.arange(classes) != own) if classes > 2 else NEVER * (-1) ** own
    return table, np.ones(shape, int), True
