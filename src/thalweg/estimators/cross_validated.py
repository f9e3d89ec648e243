"""The estimators that choose their own penalty."""

from dataclasses import field
from numbers import Integral
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.utils import Tags

from thalweg.estimators.base import Training, check_number, mixed, settings
from thalweg.estimators.classifiers import Logistic, ratio_of
from thalweg.estimators.labels import one_column
from thalweg.estimators.least_squares import LeastSquares, Sparse
from thalweg.estimators.tuning import CrossValidated, Grid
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, **params: Any) -> Self:
        began, data = perf_counter(), self._rows(X, y, sample_weight, offset)
        Cs = np.logspace(-4, 4, self.Cs) if isinstance(self.Cs, Integral) else _positive(self.Cs, "Cs", "(]")
        given: Any = None if isinstance(self.l1_ratios, str) else self.l1_ratios
        ratios = np.array(list(dict.fromkeys(ratio_of(self.penalty, ratio) for ratio in np.ravel(given))))
        order = np.argsort(Cs, kind="stable")  # a path runs from the strongest penalty
        search = self._search(data, X, y, [_grid(1 / Cs[order], ratio, True) for ratio in ratios], began, params)
        search.scores, search.coefs, search.n_iter = (each[:, :, np.argsort(order)] for each in vars(search).values())
        path, candidate = search.best
        C, ratio = Cs[candidate], ratios[path]
        if not self.refit:
            paths, candidates = np.unravel_index(
                search.scores.reshape(len(search.scores), -1).argmax(axis=1), search.scores.shape[1:]
            )
            C, ratio = Cs[candidates].mean(), ratios[paths].mean()
        chosen = {"Cs_": Cs, "l1_ratios_": ratios, "C_": float(C), "l1_ratio_": float(ratio)}
        self._refit(data, X, chosen, began, search.coefs[:, path, candidate].mean(axis=0))
        self._report(search.scores, search.coefs[..., : data.X.shape[1] + self.fit_intercept], search.n_iter, given)
        return self

    def _report(self, scores: np.ndarray, coefs: np.ndarray, n_iter: np.ndarray, given_ratios: Any) -> None:
        """scikit-learn has two layouts for these attributes."""
        self.scores_: Any = scores
        self.coefs_paths_: Any = coefs
        self.n_iter_ = n_iter
        if self.use_legacy_attributes:
            scores, coefs, n_iter = (
                each[:, 0] if given_ratios is None else each.swapaxes(1, 2) for each in (scores, coefs, n_iter)
            )
            classes = self.classes_[-len(self.coef_) :].tolist()
            self.scores_, self.n_iter_ = dict.fromkeys(classes, scores), n_iter[None]
            self.coefs_paths_ = {label: coefs[..., k, :] for k, label in enumerate(classes)}
            self.C_, self.l1_ratio_ = (np.full(len(classes), self.__dict__[name]) for name in ("C_", "l1_ratio_"))

    def _chosen(self, chosen: dict[str, Any], total_weight: float, task: int) -> tuple[float, float]:
        return mixed(1 / (np.ravel(chosen["C_"])[0] * total_weight), np.ravel(chosen["l1_ratio_"])[0])

    def _default_scores(self, z: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return np.average((z[:, :, 0] > 0 if z.shape[2] == 1 else z.argmax(axis=2)) == y, axis=0, weights=weights)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """By `scoring`, or accuracy."""
        if self.scoring in (None, "warn") or offset is not None:
            return super().score(X, y, sample_weight, offset)
        return check_scoring(self, self.scoring)(
            self, X, y, **({} if sample_weight is None else {"sample_weight": sample_weight})
        )


@settings
class LassoCV(CrossValidated, Sparse):
    """`Lasso` with the best of `alphas`: a list, or a count from the first that gives a zero fit to `eps` of it."""

    alphas: Any = 100
    eps: float = 1e-3

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, **params: Any) -> Self:
        y = y if y is None else one_column(y)
        began, data = perf_counter(), self._rows(X, y, sample_weight, offset)
        if len(data.tasks) > 1:
            raise ValueError(f"{type(self).__name__} takes one target. Fit each column of y on its own.")
        ratios, (model,) = _positive(getattr(self, "l1_ratio", 1.0), "l1_ratio", "[)"), self._models_of(data)
        alphas = np.array([alpha_grid(model, self.alphas, self.eps, ratio, Limits(self.tol)) for ratio in ratios])
        search = self._search(
            data, X, y, [_grid(*each, False) for each in zip(alphas, ratios, strict=True)], began, params
        )
        path, candidate = search.best
        chosen = {
            "alpha_": float(alphas[path, candidate]),
            "l1_ratio_": float(ratios[path]),
            "alphas_": alphas if len(ratios) > 1 and isinstance(self.alphas, Integral) else alphas[0],
            "mse_path_" if self.scoring is None else "scores_": np.squeeze(np.moveaxis(search.scores, 0, -1))
            * (-1 if self.scoring is None else 1),
        }
        return self._refit(data, X, chosen, began, search.coefs[:, path, candidate].mean(axis=0))

    def _chosen(self, chosen: dict[str, Any], total_weight: float, task: int) -> tuple[float, float]:
        return mixed(chosen["alpha_"], chosen["l1_ratio_"])

    def _default_scores(self, z: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return -np.average((z[:, :, 0] - y) ** 2, axis=0, weights=weights)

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, **params: Any) -> Self:
        began, data = perf_counter(), self._rows(X, y, sample_weight, offset)
        alphas = _positive(self.alphas, "alphas", "()" if self.cv is None else "[)")
        if self.cv is None:
            marks, chosen = self._leave_one_out(data, alphas, self._routed(data.weights, params)[1])
        elif self.store_cv_results or self.alpha_per_target:
            raise ValueError("store_cv_results and alpha_per_target need leave-one-out, which is cv=None.")
        else:
            order = np.argsort(-alphas, kind="stable")
            search = self._search(data, X, y, [_grid(alphas[order], 0.0, True)], began, params)
            marks, chosen = search.scores.mean(axis=(0, 1))[np.argsort(order)], {}
        chosen |= {"alpha_": alphas[np.argmax(marks, axis=-1)], "best_score_": np.max(marks, axis=-1)}
        return self._refit(data, X, chosen, began)

    def _leave_one_out(
        self, data: Training, alphas: np.ndarray, params: dict[str, Any]
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if self.positive or self.bounds is not None:
            raise ValueError("Leave-one-out errors have no closed form with bounds. Pass cv=5 for folds instead.")
        if data.X.shape[0] < 2:
            raise ValueError("Leave-one-out needs at least two rows, but n_samples=1.")
        errors = []
        for model in self._models_of(data):
            with model.resources():
                errors.append(
                    leave_one_out(
                        model.with_penalty(self._penalty(model.design.d, 0.0, 1.0)), alphas / model.total_weight
                    )
                )
        y, each_target = (np.column_stack([task.y for task in data.tasks]), self.alpha_per_target and len(errors) > 1)
        if self.scoring is None:
            results = np.stack(errors, axis=1) ** 2 * (1.0 if data.weights is None else data.weights[:, None, None])
            marks = -results.mean(axis=0 if each_target else (0, 1))
        else:
            results, scorer = y[:, :, None] - np.stack(errors, axis=1), check_scoring(self, self.scoring)
            targets = range(len(errors)) if each_target else [0 if len(errors) == 1 else slice(None)]
            marks = np.array(
                [
                    [scorer(_Predictions(), results[:, t, k], y[:, t], **params) for k in range(len(alphas))]
                    for t in targets
                ]
            )
            marks = marks if each_target else marks[0]
        return marks, {"cv_results_": results[:, 0] if len(errors) == 1 else results} if self.store_cv_results else {}

    def _chosen(self, chosen: dict[str, Any], total_weight: float, task: int) -> tuple[float, float]:
        alphas = np.ravel(chosen["alpha_"])
        return 0.0, alphas[task % len(alphas)] / total_weight

    def _default_scores(self, z: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """R², averaged over the targets."""
        left = np.average((z - y[:, None, :]) ** 2, axis=0, weights=weights)
        total = np.average((y - np.average(y, axis=0, weights=weights)) ** 2, axis=0, weights=weights)
        return np.mean(1 - np.divide(left, total, out=1.0 * (left > 0), where=total > 0), axis=1)
