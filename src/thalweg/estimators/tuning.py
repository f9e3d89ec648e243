"""Choosing a penalty by cross-validation: a warm-started path on each fold, then one fit to all the rows."""

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from time import perf_counter
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from joblib import Parallel, delayed
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from thalweg import threads
from thalweg.estimators.base import LinearEstimator
from thalweg.estimators.scoring import FoldScorer
from thalweg.estimators.settings import check_number, settings
from thalweg.estimators.tasks import Training
from thalweg.matrices.inputs import on_host
from thalweg.matrices.parts import is_lazy
from thalweg.problems.linear.model import LinearModel
from thalweg.solve.loop import Limits
from thalweg.solve.path import follow
from thalweg.solve.progress import progress_bar

# (l1, l2) for each candidate, given the total weight of the rows. One such run is a path.
Grid = Callable[[float], tuple[np.ndarray, np.ndarray]]
NEVER = -1e3  # the intercept of a class that a fold lacks


class Job(NamedTuple):
    """One call of `fit`. X and y are as the user gave them."""

    X: Any
    y: Any
    data: Training
    models: list[LinearModel]  # of all the rows; a penalty holds the factor on the strength for each column
    split_params: dict[str, Any]
    score_params: dict[str, Any]
    began: float


class Search(NamedTuple):
    """Each has the axes (folds, paths, candidates), and then its own."""

    scores: np.ndarray
    coefs: np.ndarray  # (outputs, columns + 1), with the intercept last
    n_iter: np.ndarray

    @property
    def means(self) -> np.ndarray:
        """Over the folds that could be scored at all: an AUC, for one, needs both classes."""
        scored = ~np.isnan(self.scores).all(axis=(1, 2))
        if not scored.any():
            raise ValueError("The scorer gave NaN on every fold. Choose another scoring, or fewer folds.")
        return self.scores[scored].mean(axis=0)

    @property
    def best(self) -> tuple[int, int]:
        """The path and candidate with the highest mean score; the first of any that tie."""
        return divmod(int(np.nanargmax(self.means)), self.scores.shape[2])

    @property
    def start(self) -> np.ndarray | None:
        """The best candidate's mean coefficients, over the folds that had every class."""
        tables = self.coefs[:, *self.best]
        tables = tables[(np.abs(tables[..., -1]) != -NEVER).all(axis=1)]
        return tables.mean(axis=0) if len(tables) else None


@settings
class CrossValidated(LinearEstimator):
    _default_scoring: ClassVar[str]

    cv: Any = None
    scoring: Any = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, **params: Any) -> Self:
        """Choose the penalty, then fit all the rows. `params`, such as `groups`, are for the splitter or scorer."""
        began = perf_counter()
        with threads.serial_blas():
            data = self._rows(X, y, sample_weight, offset)
            self._tune(Job(X, y, data, list(self._models_of(data)), *self._routed(data.weights, params), began))
        return self

    def _tune(self, job: Job) -> None:
        """Search, and end with `_refit`."""
        raise NotImplementedError

    def _chosen(self, chosen: dict[str, Any], total_weight: float, task: int) -> tuple[float, float]:
        """(l1, l2) from the fitted attributes that record the choice."""
        raise NotImplementedError

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        return 1.0, 1.0

    @property
    def _has_scoring(self) -> bool:
        return self.scoring not in (None, "warn")

    def _rows(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Training:
        """Splitters and scorers need y in memory, and folds need rows that can be picked by number."""
        if is_lazy(X):
            X = X.to_dask_array(lengths=True) if hasattr(X, "columns") else copy(X).compute_chunk_sizes()
        y, sample_weight, offset = (each.compute() if is_lazy(each) else each for each in (y, sample_weight, offset))
        return self._training_set(X, y, sample_weight, offset, by_number=True)

    def _search(self, job: Job, grids: Sequence[Grid]) -> Search:
        y, scoring = on_host(job.y), self.scoring if self._has_scoring else self._default_scoring
        folds, scorer = self._folds(job, y), FoldScorer(self, scoring, job.data, job.X, y, job.score_params)
        limits, done = Limits(check_number(self.tol, "tol"), self.max_iter, self._time_left(job.began)), []
        with progress_bar(bool(self.verbose), "cross-validating") as show:

            def run(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, ...]:
                coefs, n_iter, converged = self._paths(job.data.subset(train), grids, limits)
                marks = scorer(test, coefs.reshape(-1, *coefs.shape[2:]))
                done.append(converged)
                show(len(done) / len(folds), f"fold {len(done)} of {len(folds)}")
                return marks.reshape(coefs.shape[:2]), coefs, n_iter

            results = Parallel(self.n_jobs, require="sharedmem")(delayed(run)(*fold) for fold in folds)
        if not all(done):
            message = "Some fits of the cross-validation did not converge. Raise max_iter or max_time."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return Search(*map(np.array, zip(*results, strict=True)))

    def _folds(self, job: Job, y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Row numbers, even if the splitter gives masks."""
        cv, rows = self.cv, np.arange(len(y))
        if cv is None and is_classifier(self):  # five folds, unless no class has that many rows
            cv = int(np.clip(np.bincount(job.data.tasks[0].y.astype(np.intp)).max(), 2, 5))
        X = np.empty((len(y), 0)) if is_lazy(job.X) else job.X
        splits = check_cv(cv, y, classifier=is_classifier(self)).split(X, y, **job.split_params)
        if not (folds := [(rows[train], rows[test]) for train, test in splits]):
            raise ValueError("cv gave no folds.")
        return folds

    def _paths(self, fold: Training, grids: Sequence[Grid], limits: Limits) -> tuple[np.ndarray, np.ndarray, bool]:
        """The fold's coefficients and iterations, as `Search` holds them, and whether every fit converged."""
        classes = len(fold.learned.get("classes_", ()))
        if classes and np.ptp(numbers := fold.tasks[0].y) == 0:
            return _of_one_class(int(numbers[0]), classes, (len(grids), len(grids[0](1.0)[0])), fold.X.shape[1])
        tables, n_iter, converged = [], [], True
        for model in self._models_of(fold):
            stages = [list(follow(model, *grid(model.total_weight), limits)) for grid in grids]
            x = np.array([[model.table(stage.x).T for stage in path] for path in stages])
            tables.append(_in_full(x, model, classes))
            n_iter.append([[max(1, stage.n_iter) for stage in path] for path in stages])
            converged &= all(stage.converged for path in stages for stage in path)
        return np.concatenate(tables, axis=2), np.max(n_iter, axis=0), converged

    def _routed(self, weights: Any, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """What the splitter and the scorer are to be given."""
        weighted = {} if weights is None else {"sample_weight": weights}
        if not get_config()["enable_metadata_routing"]:
            if unknown := set(params) - {"groups"}:
                raise ValueError(
                    f"Passing {sorted(unknown)} to fit needs sklearn.set_config(enable_metadata_routing=True)."
                )
            return params, weighted
        routed = process_routing(self, "fit", **weighted, **params)
        return routed.splitter.split, routed.scorer.score if "scorer" in routed else weighted

    def get_metadata_routing(self) -> Any:
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(splitter=check_cv(self.cv), method_mapping=MethodMapping().add(caller="fit", callee="split"))
        if self._has_scoring:
            scorer = check_scoring(self, self.scoring)
            router.add(scorer=scorer, method_mapping=MethodMapping().add(caller="fit", callee="score"))
        return router

    def _refit(self, job: Job, chosen: dict[str, Any], start: np.ndarray | None = None) -> None:
        """The fit to all the rows. `chosen` are the fitted attributes that `_chosen` reads."""
        solved = []
        for task, model in enumerate(job.models):
            model = self._with_choice(model, chosen, task)
            x0 = None if start is None else self._as_x(start, model, task)
            solved.append(self._solve(model, x0, self._time_left(job.began)))
        self._finish(job.X, solved, job.data.learned | chosen)

    def _with_choice(self, model: LinearModel, chosen: dict[str, Any], task: int) -> LinearModel:
        return model.with_penalty(self._penalty(model.design.d, *self._chosen(chosen, model.total_weight, task)))

    def _as_fitted(self, model: LinearModel) -> LinearModel:
        return self._with_choice(model, self.__dict__, 0)


def _in_full(x: np.ndarray, model: LinearModel, classes: int) -> np.ndarray:
    """A fold's coefficients, with an intercept even if it has none, and a row for each class that it lacks."""
    outputs = slice(None) if model.classes is None else model.classes.astype(np.intp)
    table = np.zeros((*x.shape[:2], 1 if model.classes is None else classes, model.design.d + 1))
    table[..., -1] = NEVER
    table[:, :, outputs, -1] = 0.0
    table[:, :, outputs, : x.shape[-1]] = x
    return table


def _of_one_class(own: int, classes: int, shape: tuple[int, int], d: int) -> tuple[np.ndarray, np.ndarray, bool]:
    """With nothing to tell apart, every candidate predicts the fold's one class."""
    table = np.zeros((*shape, classes if classes > 2 else 1, d + 1))
    table[..., -1] = NEVER * (np.arange(classes) != own) if classes > 2 else NEVER * (-1) ** own
    return table, np.ones(shape, int), True
