"""The estimators that choose their own penalty."""

from dataclasses import field
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.utils import Tags

from thalweg.estimators.classifiers import Logistic, ratio_of
from thalweg.estimators.labels import one_column
from thalweg.estimators.least_squares import LeastSquares, Sparse
from thalweg.estimators.settings import check_number, mixed, settings
from thalweg.estimators.tasks import Training
from thalweg.estimators.tuning import CrossValidated, Grid, Job, Search
from thalweg.problems.linear.leave_one_out import leave_one_out
from thalweg.solve.loop import Limits
from thalweg.study.path import alpha_grid


def _positive(values: Any, name: str, closed: str = "()") -> np.ndarray:
    if not np.size(values):
        raise ValueError(f"{name} is empty.")
    return np.array([check_number(value, name, closed=closed) for value in np.ravel(values)])


def _grid(strengths: np.ndarray, ratio: float, per_weight: bool) -> Grid:
    l1, l2 = mixed(1.0, ratio)
    return lambda weight: (l1 * strengths / weight**per_weight, l2 * strengths / weight**per_weight)


@settings
class LogisticRegressionCV(CrossValidated, Logistic):
    """`LogisticRegression` with the best of `Cs` (a list, or a count from 1e-4 to 1e4) and `l1_ratios`."""

    Cs: Any = 10
    l1_ratios: Any = None
    penalty: str | None = "deprecated"
    refit: bool = True
    use_legacy_attributes: Any = True

    _default_scoring: ClassVar = "accuracy"

    def _tune(self, job: Job) -> None:
        Cs = np.logspace(-4, 4, self.Cs) if isinstance(self.Cs, Integral) else self.Cs
        Cs, given = _positive(Cs, "Cs", "(]"), None if isinstance(self.l1_ratios, str) else self.l1_ratios
        ratios = np.array(list(dict.fromkeys(ratio_of(self.penalty, each) for each in np.asarray(given).ravel())))
        order = np.argsort(Cs, kind="stable")  # a path runs from the strongest penalty
        search = self._search(job, [_grid(1 / Cs[order], ratio, True) for ratio in ratios])
        search = Search(*(each[:, :, np.argsort(order)] for each in search))
        path, candidate = search.best
        C, ratio = Cs[candidate], ratios[path]
        if not self.refit:
            paths, candidates = np.divmod(search.scores.reshape(len(search.scores), -1).argmax(axis=1), len(Cs))
            C, ratio = Cs[candidates].mean(), ratios[paths].mean()
        chosen = {"Cs_": Cs, "l1_ratios_": ratios, "C_": float(C), "l1_ratio_": float(ratio)}
        self._refit(job, chosen, search.start)
        self._report(search._replace(coefs=search.coefs[..., : self.n_features_in_ + self.fit_intercept]), given)

    def _report(self, search: Search, given_ratios: Any) -> None:
        """scikit-learn has two layouts for these attributes."""
        attributes: Any = search
        if self.use_legacy_attributes:
            scores, coefs, n_iter = (each[:, 0] if given_ratios is None else each.swapaxes(1, 2) for each in search)
            classes = self.classes_[-len(self.coef_) :].tolist()
            paths = {label: coefs[..., k, :] for k, label in enumerate(classes)}
            attributes = dict.fromkeys(classes, scores), paths, n_iter[None]
            self.C_, self.l1_ratio_ = (np.full(len(classes), vars(self)[name]) for name in ("C_", "l1_ratio_"))
        self.scores_, self.coefs_paths_, self.n_iter_ = attributes

    def _chosen(self, chosen: dict[str, Any], total_weight: float, task: int) -> tuple[float, float]:
        return mixed(1 / (np.ravel(chosen["C_"])[0] * total_weight), np.ravel(chosen["l1_ratio_"])[0])

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """By `scoring`, or accuracy."""
        if not self._has_scoring or offset is not None:
            return super().score(X, y, sample_weight, offset)
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        return check_scoring(self, self.scoring)(self, X, y, **weighted)


@settings
class LassoCV(CrossValidated, Sparse):
    """`Lasso` with the best of `alphas`: a list, or a count from the first that gives a zero fit to `eps` of it."""

    alphas: Any = 100
    eps: float = 1e-3

    _default_scoring: ClassVar = "neg_mean_squared_error"

    def _rows(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Training:
        data = super()._rows(X, y if y is None else one_column(y), sample_weight, offset)
        if len(data.tasks) > 1:
            raise ValueError(f"{type(self).__name__} takes one target. Fit each column of y on its own.")
        return data

    def _tune(self, job: Job) -> None:
        ratios, limits = _positive(getattr(self, "l1_ratio", 1.0), "l1_ratio", "[)"), Limits(self.tol)
        alphas = np.array([alpha_grid(job.models[0], self.alphas, self.eps, ratio, limits) for ratio in ratios])
        search = self._search(job, [_grid(*each, False) for each in zip(alphas, ratios, strict=True)])
        (path, candidate), scores = search.best, np.squeeze(np.moveaxis(search.scores, 0, -1))
        chosen = {
            "alpha_": float(alphas[path, candidate]),
            "l1_ratio_": float(ratios[path]),
            "alphas_": alphas if len(ratios) > 1 and isinstance(self.alphas, Integral) else alphas[0],
            **({"scores_": scores} if self._has_scoring else {"mse_path_": -scores}),
        }
        self._refit(job, chosen, search.start)

    def _chosen(self, chosen: dict[str, Any], total_weight: float, task: int) -> tuple[float, float]:
        return mixed(chosen["alpha_"], chosen["l1_ratio_"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


@settings
class ElasticNetCV(LassoCV):
    """`ElasticNet` with the best of `alphas` and of `l1_ratio`, which may be a list."""

    l1_ratio: Any = 0.5


class _Predictions(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions


@settings
class RidgeCV(CrossValidated, LeastSquares):
    """`Ridge` with the best of `alphas`, by exact leave-one-out errors unless `cv` is given."""

    alphas: Any = field(default=(0.1, 1.0, 10.0), kw_only=False)
    store_cv_results: bool = False
    alpha_per_target: bool = False
    gcv_mode: str | None = None  # scikit-learn's; it changes nothing

    _default_scoring: ClassVar = "r2"

    def _tune(self, job: Job) -> None:
        alphas = _positive(self.alphas, "alphas", "()" if self.cv is None else "[)")
        if self.cv is None:
            marks, results = self._marks(job, self._errors(job, alphas))
            chosen = {"cv_results_": results} if self.store_cv_results else {}
        elif self.store_cv_results or self.alpha_per_target:
            raise ValueError("store_cv_results and alpha_per_target need leave-one-out, which is cv=None.")
        else:
            order = np.argsort(-alphas, kind="stable")
            marks, chosen = self._search(job, [_grid(alphas[order], 0.0, True)]).means[0, np.argsort(order)], {}
        self._refit(job, chosen | {"alpha_": alphas[np.argmax(marks, axis=-1)], "best_score_": np.max(marks, axis=-1)})

    def _errors(self, job: Job, alphas: np.ndarray) -> np.ndarray:
        """(rows, targets, alphas): each row's residual under the fit to all the others."""
        if self.positive or self.bounds is not None:
            raise ValueError("Leave-one-out errors have no closed form with bounds. Pass cv=5 for folds instead.")
        if job.data.X.shape[0] < 2:
            raise ValueError("Leave-one-out needs at least two rows, but n_samples=1.")
        penalty = self._penalty(job.data.X.shape[1], 0.0, 1.0)
        errors = [leave_one_out(model.with_penalty(penalty), alphas / model.total_weight) for model in job.models]
        return np.stack(errors, axis=1)

    def _marks(self, job: Job, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score of each alpha, with a row for each target if each has its own; and `cv_results_`."""
        (_, count, alphas), weights = errors.shape, job.data.weights
        each_target, together = self.alpha_per_target and count > 1, 0 if count == 1 else slice(None)
        if self.scoring is None:
            squares = errors**2 * (1.0 if weights is None else weights[:, None, None])
            return -squares.mean(axis=0 if each_target else (0, 1)), squares[:, together]
        y, scorer = np.column_stack([task.y for task in job.data.tasks]), check_scoring(self, self.scoring)
        predicted = y[:, :, None] - errors

        def marks(t: int | slice) -> list[float]:
            return [scorer(_Predictions(), predicted[:, t, k], y[:, t], **job.score_params) for k in range(alphas)]

        return np.array(list(map(marks, range(count))) if each_target else marks(together)), predicted[:, together]

    def _chosen(self, chosen: dict[str, Any], total_weight: float, task: int) -> tuple[float, float]:
        alphas = np.ravel(chosen["alpha_"])
        return 0.0, alphas[task % len(alphas)] / total_weight
