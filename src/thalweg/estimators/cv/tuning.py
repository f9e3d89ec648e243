"""Choosing a penalty by cross-validation: a warm-started path on each fold, then one fit to all the rows."""

import warnings
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from thalweg.core import threads
from thalweg.core.checks import check_number
from thalweg.core.limits import Limits
from thalweg.data.collecting import numbered
from thalweg.data.inputs import column_names, column_precision, on_host
from thalweg.data.parts import is_lazy
from thalweg.estimators.cv.folds import Fold, Folds
from thalweg.estimators.cv.scoring import FoldScorer
from thalweg.estimators.cv.search import Search, winner
from thalweg.estimators.linear.base import LinearEstimator
from thalweg.estimators.linear.tasks import Training
from thalweg.estimators.settings import settings
from thalweg.linear import grids
from thalweg.linear.model import LinearModel


class Job(NamedTuple):
    """One call of `fit`. X is as the user gave it, and y is too, but in memory."""

    X: Any
    y: Any
    data: Training
    models: list[LinearModel]  # of all the rows; a penalty holds the factor on the strength for each column
    split_params: dict[str, Any]
    score_params: dict[str, Any]
    limits: Limits


@settings
class CrossValidated(LinearEstimator):
    _default_scoring: ClassVar[str]

    cv: Any = None
    scoring: Any = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, **params: Any) -> Self:
        """Choose the penalty, then fit all the rows. `params`, such as `groups`, are for the splitter or scorer."""
        limits = self._limits()
        with threads.serial_blas():
            by_row = [name for name, each in params.items() if is_lazy(each) or np.ndim(each)]
            rows, y, sample_weight, offset, *others = numbered(X, y, sample_weight, offset, *map(params.get, by_row))
            params |= zip(by_row, others, strict=True)
            data = self._training_set(rows, y, sample_weight, offset, by_number=True)
            data = data._replace(names=column_names(X), precision=column_precision(X))
            self._tune(Job(X, y, data, list(self._models_of(data)), *self._routed(data.weights, params), limits))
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

    def _search(self, job: Job, strengths: np.ndarray, ratios: Any, summed: bool, extend: bool) -> Search:
        """`strengths` has a path for each L1 ratio, strongest first. With `extend`, they go on as far as they must."""
        y = on_host(job.y)
        scoring = self.scoring if self._has_scoring else self._default_scoring
        scorer = FoldScorer(self, scoring, job.data, job.X, y, job.score_params)
        ratios = np.array([check_number(ratio, "l1_ratio", 0, 1, "[]") for ratio in ratios])
        folds = Folds(
            job.data,
            self._folds(job, y),
            scorer,
            self._models_of,
            ratios,
            summed,
            job.limits,
            self.n_jobs,
            bool(self.verbose),
        )
        search = folds.search(strengths)
        if is_classifier(self) and not self._has_scoring:
            search = search._replace(to_beat=folds.majority_accuracy())
        if extend and strengths.shape[1] > 1 and strengths[0, 0] > strengths[0, 1]:
            search = self._extended(job.models[0], folds, search)
        if not search.converged:
            message = "Some fits of the cross-validation did not converge. Raise max_iter or max_time."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return search

    def _extended(self, model: LinearModel, folds: Folds, search: Search) -> Search:
        for weaker, goes_on in ((False, self._needs_stronger), (True, self._needs_weaker)):
            for turn in range(grids.MOST_ROUNDS):
                paths = np.flatnonzero(~np.isnan(search.means).all(axis=1)).tolist()
                if folds.limits.spent(0) or not any(goes_on(model, folds, search, path) for path in paths):
                    break
                decades = min(1 + turn // 2, grids.MOST_DECADES)
                more = folds.search(grids.beyond(search.strengths, decades, weaker))
                search = search.joined(more) if weaker else more._replace(to_beat=search.to_beat).joined(search)
        return search

    def _needs_stronger(self, model: LinearModel, folds: Folds, search: Search, path: int) -> bool:
        losses = search.mean_losses[path]
        if winner(search.ranking[path], losses) != (0,) and not grids.flat_at_the_top(losses):
            return False
        strongest = search.strengths[path, 0] / model.design.total_weight**folds.summed
        return bool(strongest < (1 - grids.LEVEL) * grids.ceiling(model, folds.ratios[path], folds.limits))

    def _needs_weaker(self, model: LinearModel, folds: Folds, search: Search, path: int) -> bool:
        strengths = search.strengths[path]
        losses = search.mean_losses[path]
        classifies = is_classifier(self)
        if losses[-1] <= (grids.PERFECT_CLASSES if classifies else grids.PERFECT_FIT) * losses.max():
            return False
        if winner(search.ranking[path], losses) == (len(losses) - 1,) and grids.still_changing(strengths, losses):
            return True
        if (table := search.mean_coefs(path, -1)) is None or (x := self._as_x(table, model, 0)) is None:
            return False
        weakest = strengths[-1] / model.design.total_weight**folds.summed
        ratio = folds.ratios[path]
        return grids.holds_back_signal(model, x, ratio * weakest, (1 - ratio) * weakest, classifies)

    def _folds(self, job: Job, y: np.ndarray) -> list[Fold]:
        """Row numbers, even if the splitter gives masks."""
        cv = self.cv
        rows = np.arange(len(y))
        if cv is None and is_classifier(self):  # five folds, unless no class has that many rows
            cv = int(np.clip(np.bincount(job.data.tasks[0].y.astype(np.intp)).max(), 2, 5))
        X = np.empty((len(y), 0)) if is_lazy(job.X) else job.X
        splits = check_cv(cv, y, classifier=is_classifier(self)).split(X, y, **job.split_params)
        if not (folds := [(rows[train], rows[test]) for train, test in splits]):
            raise ValueError("cv gave no folds.")
        return folds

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
            solved.append(self._solve(model, x0, job.limits))
        self._finish(job.X, solved, job.data.learned | chosen)

    def _with_choice(self, model: LinearModel, chosen: dict[str, Any], task: int) -> LinearModel:
        l1, l2 = self._chosen(chosen, model.design.total_weight, task)
        return model.replace(penalty=self._penalty(model.design.d, model.design.names, l1, l2))

    def _as_fitted(self, model: LinearModel) -> LinearModel:
        return self._with_choice(model, self.__dict__, 0)
