"""The estimators that choose their own penalty."""

from copy import copy
from dataclasses import field
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import check_scoring

from thalweg.core.checks import check_number
from thalweg.core.limits import Limits
from thalweg.data.collecting import numbered
from thalweg.data.inputs import column_names
from thalweg.data.parts import is_lazy
from thalweg.estimators.cv.scoring import for_rows
from thalweg.estimators.cv.search import Search, winner
from thalweg.estimators.cv.tuning import CrossValidated, Job
from thalweg.estimators.labels import one_column
from thalweg.estimators.linear.bare import Logistic, Squares, ratio_of
from thalweg.estimators.linear.base import LinearClassifier, LinearRegressor
from thalweg.estimators.linear.least_squares import Sparse
from thalweg.estimators.linear.tasks import Task, Training
from thalweg.estimators.settings import mixed, settings
from thalweg.linear import grids
from thalweg.linear.model import LinearModel
from thalweg.linear.ridge_errors import ridge_errors
from thalweg.study.path import alpha_grid


def _positive(values: Any, name: str, closed: str = "()") -> np.ndarray:
    if not np.size(values):
        raise ValueError(f"{name} is empty.")
    return np.array([check_number(value, name, closed=closed) for value in np.ravel(values)])


@settings
class LogisticRegressionCV(CrossValidated, LinearClassifier, Logistic):
    """`LogisticRegression` with the best of `Cs` and `l1_ratios`.

    `Cs` is a list, or a count from 1e-4 to 1e4, which goes on beyond them if the best may lie there.
    """

    Cs: Any = 10
    l1_ratios: Any = None
    penalty: str | None = "deprecated"
    refit: bool = True
    use_legacy_attributes: Any = True

    _default_scoring: ClassVar = "accuracy"
    _kept = ("C_", "l1_ratio_", "Cs_", "l1_ratios_", "scores_", "coefs_paths_")

    def _tune(self, job: Job) -> None:
        Cs = np.logspace(-4, 4, self.Cs) if isinstance(self.Cs, Integral) else self.Cs
        Cs = _positive(Cs, "Cs", "(]")
        given = None if isinstance(self.l1_ratios, str) else self.l1_ratios
        ratios = np.array(list(dict.fromkeys(ratio_of(self.penalty, each) for each in np.asarray(given).ravel())))
        order = np.argsort(Cs, kind="stable")  # a path runs from the strongest penalty
        strengths = np.tile(1 / Cs[order], (len(ratios), 1))
        extend = isinstance(self.Cs, Integral)
        search = self._search(job, strengths, ratios, summed=True, extend=extend)
        if search.strengths.shape == strengths.shape:
            search = search.reordered(np.argsort(order))
        else:
            Cs = 1 / search.strengths[0]
        path, candidate = search.best
        C = Cs[candidate]
        ratio = ratios[path]
        if not self.refit:
            paths, candidates = np.transpose(search.each_folds_best)
            C = Cs[candidates].mean()
            ratio = ratios[paths].mean()
        chosen = {"Cs_": Cs, "l1_ratios_": ratios, "C_": float(C), "l1_ratio_": float(ratio)}
        self._refit(job, chosen, search.mean_coefs(path, candidate))
        self._report(search, given)

    def _report(self, search: Search, given_ratios: Any) -> None:
        """scikit-learn has two layouts for these attributes."""
        attributes: Any = search.scores, search.coefs[..., : self.n_features_in_ + self.fit_intercept], search.n_iter
        if self.use_legacy_attributes:
            scores, coefs, n_iter = (each[:, 0] if given_ratios is None else each.swapaxes(1, 2) for each in attributes)
            classes = self.classes_[-len(self.coef_) :].tolist()
            paths = {label: coefs[..., k, :] for k, label in enumerate(classes)}
            attributes = dict.fromkeys(classes, scores), paths, n_iter[None]
            self.C_, self.l1_ratio_ = (np.full(len(classes), vars(self)[name]) for name in ("C_", "l1_ratio_"))
        self.scores_, self.coefs_paths_, self.n_iter_ = attributes

    def _chosen(self, chosen: dict[str, Any], total_weight: float, task: int) -> tuple[float, float]:
        return mixed(1 / (np.ravel(chosen["C_"])[0] * total_weight), np.ravel(chosen["l1_ratio_"])[0])

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """By `scoring`, or accuracy."""
        if not self._has_scoring:
            return super().score(X, y, sample_weight, offset)
        self._check_offset(offset)
        rows, y, sample_weight, offset = numbered(X, y, sample_weight, offset)
        scored: Any = copy(self)
        vars(scored).update(_scoring_offset=offset)
        if is_lazy(X) and column_names(X):  # the scorer gets an array, so the names are checked here
            self._check_columns(X, X.shape[1])
            vars(scored).pop("feature_names_in_", None)
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        return check_scoring(self, self.scoring)(scored, rows, y, **weighted)


@settings
class LassoCV(CrossValidated, Sparse):
    """`Lasso` with the best of `alphas`.

    They are a list, or a count from the first that gives a zero fit to `eps` of it, which goes on if the best may
    lie beyond.
    """

    alphas: Any = 100
    eps: float = 1e-3

    _default_scoring: ClassVar = "neg_mean_squared_error"
    _kept = ("alpha_", "l1_ratio_", "alphas_", "scores_", "mse_path_")

    def _tasks(self, y: Any, weights: Any, n: Any) -> tuple[list[Task], dict[str, Any]]:
        if (y := one_column(y)).ndim > 1:
            raise ValueError(f"{type(self).__name__} takes one target. Fit each column of y on its own.")
        return super()._tasks(y, weights, n)

    def _tune(self, job: Job) -> None:
        ratios = _positive(self.l1_ratio, "l1_ratio", "[)")
        limits = Limits(self.tol)
        alphas = np.array([alpha_grid(job.models[0], self.alphas, self.eps, ratio, limits) for ratio in ratios])
        search = self._search(job, alphas, ratios, summed=False, extend=isinstance(self.alphas, Integral))
        alphas = search.strengths
        path, candidate = search.best
        scores = np.squeeze(np.moveaxis(search.scores, 0, -1))
        chosen = {
            "alpha_": float(alphas[path, candidate]),
            "l1_ratio_": float(ratios[path]),
            "alphas_": alphas if len(ratios) > 1 and isinstance(self.alphas, Integral) else alphas[0],
            **({"scores_": scores} if self._has_scoring else {"mse_path_": -scores}),
        }
        self._refit(job, chosen, search.mean_coefs(path, candidate))

    def _chosen(self, chosen: dict[str, Any], total_weight: float, task: int) -> tuple[float, float]:
        return mixed(chosen["alpha_"], chosen["l1_ratio_"])


@settings
class ElasticNetCV(LassoCV):
    """`ElasticNet` with the best of `alphas` and of `l1_ratio`, which may be a list."""

    l1_ratio: Any = 0.5


class _Predictions(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions


@settings
class RidgeCV(MultiOutputMixin, CrossValidated, LinearRegressor, Squares):
    """`Ridge` with the best of `alphas`, by exact leave-one-out errors unless `cv` is given.

    Without `alphas` it tries powers of ten, over a range that suits the sizes of the columns.
    """

    alphas: Any = field(default=None, kw_only=False)
    store_cv_results: bool = False
    alpha_per_target: bool = False
    gcv_mode: str | None = None  # scikit-learn's; it changes nothing

    _default_scoring: ClassVar = "r2"
    _kept = ("alpha_", "alphas_", "best_score_", "cv_results_")

    def _tune(self, job: Job) -> None:
        given = grids.ridge_alphas(job.models[0]) if self.alphas is None else self.alphas
        alphas = _positive(given, "alphas", "()" if self.cv is None else "[)")
        self._refit(job, self._by_single_rows(job, alphas) if self.cv is None else self._by_folds(job, alphas))

    def _by_folds(self, job: Job, alphas: np.ndarray) -> dict[str, Any]:
        if self.store_cv_results or self.alpha_per_target:
            raise ValueError("store_cv_results and alpha_per_target need leave-one-out, which is cv=None.")
        search = self._search(job, np.sort(alphas)[None, ::-1], [0.0], summed=True, extend=self.alphas is None)
        tried = search.strengths[0, ::-1] if self.alphas is None else alphas
        return {"alpha_": search.strengths[search.best], "best_score_": search.means[search.best], "alphas_": tried}

    def _by_single_rows(self, job: Job, alphas: np.ndarray) -> dict[str, Any]:
        if self.positive or self.bounds is not None:
            raise ValueError("Leave-one-out errors have no closed form with bounds. Pass cv=5 for folds instead.")
        n = job.data.X.shape[0]
        weights = job.data.weights
        rows = np.arange(n) if weights is None else np.flatnonzero(weights)
        if len(rows) < 2:
            raise ValueError("Leave-one-out needs at least two rows with weight, but n_samples=1.")
        data = job.data if len(rows) == n else job.data.subset(rows)
        models = job.models if len(rows) == n else list(self._models_of(data))
        errors = self._errors(data, models, alphas)
        while True:
            scores, losses, results = self._marks(job, rows, errors)
            best = np.array([winner(*each)[0] for each in zip(scores, losses, strict=True)])
            unfinished = (
                own[0] > grids.PERFECT_FIT * own.max() and grids.still_changing(alphas[::-1], own[::-1])
                for own in losses[best == 0]
            )
            if self.alphas is not None or not any(unfinished):
                break
            more = grids.beyond(alphas[None, ::-1], grids.MOST_DECADES, weaker=True)[0, ::-1]
            alphas = np.append(more, alphas)
            errors = np.concatenate([self._errors(data, models, more), errors], axis=2)
        each = slice(None) if len(best) > 1 else 0
        chosen = {"alpha_": alphas[best][each], "best_score_": np.nanmax(scores, axis=1)[each], "alphas_": alphas}
        if self.store_cv_results:
            chosen["cv_results_"] = np.full((n, *results.shape[1:]), 0.0 if self.scoring is None else np.nan)
            chosen["cv_results_"][rows] = results
        return chosen

    def _errors(self, data: Training, models: list[LinearModel], alphas: np.ndarray) -> np.ndarray:
        def reweighted(task: int, weights: np.ndarray) -> LinearModel:
            return self._model(data._replace(tasks=[each._replace(weights=weights) for each in data.tasks]), task, None)

        Y = np.column_stack([task.y for task in data.tasks])
        if data.offsets[0] is not None:
            Y = Y - np.column_stack(data.offsets)
        weights = np.ones(len(Y)) if data.tasks[0].weights is None else data.tasks[0].weights
        return ridge_errors(models, data.X, Y, weights, alphas, reweighted)

    def _marks(self, job: Job, rows: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each alpha's score and squared error, in one row or in one for each target; and these rows' `cv_results_`."""
        _, count, alphas = errors.shape
        weights = job.data.weights
        together = 0 if count == 1 else slice(None)
        squares = errors**2 if weights is None else errors**2 * weights[rows, None, None]
        losses = squares.sum(axis=0) / job.data.X.shape[0]
        losses = losses if self.alpha_per_target else losses.mean(axis=0, keepdims=True)
        if self.scoring is None:
            return -losses, losses, squares[:, together]
        y = np.column_stack([task.y[rows] for task in job.data.tasks])
        scorer = check_scoring(self, self.scoring)
        predicted = y[:, :, None] - errors
        params = for_rows(job.score_params, rows, job.data.X.shape[0])
        scores = [
            [scorer(_Predictions(), predicted[:, target, k], y[:, target], **params) for k in range(alphas)]
            for target in (range(count) if self.alpha_per_target else [together])
        ]
        return np.array(scores, dtype=np.float64), losses, predicted[:, together]

    def _chosen(self, chosen: dict[str, Any], total_weight: float, task: int) -> tuple[float, float]:
        alphas = np.ravel(chosen["alpha_"])
        return 0.0, alphas[task % len(alphas)] / total_weight
