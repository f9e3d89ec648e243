"""Choosing a penalty by cross-validation: a warm-started path on each fold, then one fit to all the rows."""

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from thalweg.estimators.base import LinearEstimator, Training, check_number, settings
from thalweg.matrices.inputs import on_host
from thalweg.matrices.parts import is_lazy
from thalweg.matrices.scores import scores
from thalweg.solve.loop import Limits
from thalweg.solve.path import follow
from thalweg.solve.progress import progress_bar

# (l1, l2) for each candidate, given the total weight of the rows. One such run is a path.
Grid = Callable[[float], tuple[np.ndarray, np.ndarray]]


@dataclass
class Search:
    """Each has the axes (folds, paths, candidates), and then its own."""

    scores: np.ndarray
    coefs: np.ndarray  # (outputs, columns + 1), with the intercept last
    n_iter: np.ndarray

    @property
    def best(self) -> tuple[int, int]:
        """The path and candidate with the highest mean score; the first of any that tie."""
        mean = self.scores.mean(axis=0)
        path, candidate = np.unravel_index(np.nanargmax(mean), mean.shape)
        return int(path), int(candidate)


@settings
class CrossValidated(LinearEstimator):
    cv: Any = None
    scoring: Any = None
    n_jobs: int | None = None

    def _default_scores(self, z: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """The score of each candidate when no scorer is named. z is (rows, candidates, outputs); y (rows, tasks)."""
        raise NotImplementedError

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        return 1.0, 1.0  # so that a model's penalty holds the factor for each column

    def _rows(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Training:
        """Splitters and scorers need y in memory, and folds need rows that can be picked by number."""
        if is_lazy(X):
            X = X.to_dask_array(lengths=True) if hasattr(X, "columns") else copy(X).compute_chunk_sizes()
        y, sample_weight, offset = (each.compute() if is_lazy(each) else each for each in (y, sample_weight, offset))
        return self._training_set(X, y, sample_weight, offset, by_number=True)

    def _search(
        self, data: Training, X: Any, y: Any, grids: Sequence[Grid], began: float, params: dict[str, Any]
    ) -> Search:
        y = on_host(y)
        split_params, score_params = self._routed(data.weights, params)
        cv = self.cv
        if cv is None and is_classifier(self):  # five folds, unless no class has that many rows
            cv = int(np.clip(np.bincount(data.tasks[0].y.astype(np.intp)).max(), 2, 5))
        splitter = check_cv(cv, y, classifier=is_classifier(self))
        folds = list(splitter.split(np.empty((len(y), 0)) if is_lazy(X) else X, y, **split_params))
        if not folds:
            raise ValueError("cv gave no folds.")
        limits = Limits(check_number(self.tol, "tol"), self.max_iter, self._time_left(began))
        template, done = self._unfitted(data), []

        with progress_bar(bool(self.verbose), "cross-validating") as show:

            def run(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, ...]:
                train, test = np.arange(len(y))[train], np.arange(len(y))[test]
                coefs, n_iter, converged = self._paths(data.subset(train), data, grids, limits)
                flat = coefs.reshape(-1, *coefs.shape[2:])
                if self.scoring in (None, "warn"):
                    marks = self._marks(data, test, flat, score_params.get("sample_weight"))
                else:
                    marks = self._scorer_marks(template, data, X, y, test, flat, score_params)
                done.append(converged)
                show(len(done) / len(folds), f"fold {len(done)} of {len(folds)}")
                return marks.reshape(coefs.shape[:2]), coefs, n_iter

            jobs = Parallel(self.n_jobs, require="sharedmem")(delayed(run)(*fold) for fold in folds)
        if not all(done):
            message = "Some fits of the cross-validation did not converge. Raise max_iter or max_time."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return Search(*map(np.array, zip(*jobs, strict=True)))

    def _paths(
        self, fold: Training, whole: Training, grids: Sequence[Grid], limits: Limits
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        tables, n_iter, converged = [], [], True
        for model in self._models_of(fold):
            stages = [list(follow(model, *grid(model.total_weight), limits)) for grid in grids]
            x = np.array([[model.table(stage.x).T for stage in path] for path in stages])
            table = np.concatenate([x, 0 * x[..., :1]], axis=-1)[..., : model.design.d + 1]
            if model.classes is not None and len(model.classes) < len(whole.learned["classes_"]):
                table, present = (np.zeros((*x.shape[:2], len(whole.learned["classes_"]), table.shape[-1])), table)
                table[..., -1] = -1e3  # a class that the fold lacks is never predicted
                table[:, :, model.classes.astype(np.intp)] = present
            tables.append(table)
            n_iter.append([[max(1, stage.n_iter) for stage in path] for path in stages])
            converged &= all(stage.converged for path in stages for stage in path)
        return np.concatenate(tables, axis=2), np.max(n_iter, axis=0), converged

    def _marks(self, data: Training, test: np.ndarray, tables: np.ndarray, weights: Any) -> np.ndarray:
        """The default score of every candidate, from one product."""
        held, flat = data.subset(test), tables.reshape(-1, tables.shape[-1])
        X = held.X.compute() if is_lazy(held.X) else held.X
        z = on_host(scores(X, flat[:, :-1].T, flat[:, -1], X)).reshape(len(test), *tables.shape[:2])
        if held.offsets[0] is not None:
            z += np.column_stack(held.offsets)[:, None, :]
        return self._default_scores(
            z, np.column_stack([task.y for task in held.tasks]), None if weights is None else weights[test]
        )

    def _unfitted(self, data: Training) -> Any:
        template = copy(self)
        template.__dict__.pop("feature_names_in_", None)
        template.__dict__.update(data.learned, n_features_in_=data.X.shape[1])
        if data.names and all(isinstance(name, str) for name in data.names):
            template.feature_names_in_ = np.array(data.names, dtype=object)
        return template

    def _scorer_marks(
        self,
        template: Any,
        data: Training,
        X: Any,
        y: np.ndarray,
        test: np.ndarray,
        tables: np.ndarray,
        params: dict[str, Any],
    ) -> np.ndarray:
        if data.offsets[0] is not None:
            raise ValueError("A scorer cannot be given offsets. Leave scoring unset, or fit without an offset.")
        scorer = check_scoring(template, self.scoring)
        X_test = _safe_indexing(X, test) if hasattr(X, "columns") and not is_lazy(X) else data.subset(test).X
        own = {
            name: _safe_indexing(each, test) if np.shape(each)[:1] == y.shape[:1] else each
            for name, each in params.items()
        }
        marks = []
        for table in tables:
            candidate = copy(template)
            candidate._store(table[:, :-1], table[:, -1])
            marks.append(scorer(candidate, X_test, y[test], **own))
        return np.array(marks)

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
        if self.scoring not in (None, "warn"):
            router.add(
                scorer=check_scoring(self, self.scoring),
                method_mapping=MethodMapping().add(caller="fit", callee="score"),
            )
        return router

    def _refit(
        self, data: Training, X: Any, chosen: dict[str, Any], began: float, start: np.ndarray | None = None
    ) -> Any:
        """The fit to all the rows. `chosen` are the fitted attributes that `_chosen` reads."""
        solved = []
        for task, model in enumerate(self._models_of(data)):
            model = self._with_choice(model, chosen, task)
            x0 = None if start is None else self._as_x(start, model, task)
            solved.append(self._solve(model, x0, self._time_left(began)))
        return self._finish(X, solved, data.learned | chosen)

    def _chosen(self, chosen: dict[str, Any], total_weight: float, task: int) -> tuple[float, float]:
        raise NotImplementedError

    def _with_choice(self, model: Any, chosen: dict[str, Any], task: int) -> Any:
        return model.with_penalty(self._penalty(model.design.d, *self._chosen(chosen, model.total_weight, task)))

    def _as_fitted(self, model: Any) -> Any:
        return self._with_choice(model, self.__dict__, 0)
