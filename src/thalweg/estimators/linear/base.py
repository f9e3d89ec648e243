"""What the linear estimators share: the settings, the fit, and the scores."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from math import inf
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from thalweg.core import threads
from thalweg.core.arrays import Array, like
from thalweg.core.limits import Limits
from thalweg.core.result import Result
from thalweg.data.devices import Home, to_device
from thalweg.data.inputs import as_matrix, as_numbers, as_weights, column_names, column_precision, on_host
from thalweg.data.parts import aligned, is_lazy
from thalweg.data.scores import readable, scores
from thalweg.estimators.labels import column_of
from thalweg.estimators.lazy import beside_targets, by_blocks
from thalweg.estimators.linear.outcome import outcome
from thalweg.estimators.linear.streaming import Streaming
from thalweg.estimators.linear.summary import Summarising
from thalweg.estimators.linear.tasks import Task, Training
from thalweg.estimators.settings import check_number, settings
from thalweg.functions.minimize import minimize
from thalweg.linear.model import LinearModel
from thalweg.linear.prepare import prepare
from thalweg.linear.several import Solved, fit_each
from thalweg.penalties.base import Penalty
from thalweg.penalties.elastic_net import elastic_net

NO_OFFSET = (
    "This model was fitted with an offset, so it needs one for these rows too: pass offset=, or offset=0 for none. "
    "In scikit-learn's searches, call sklearn.set_config(enable_metadata_routing=True) and leave scoring unset: "
    "other scorers cannot pass an offset on."
)


@settings
class LinearEstimator(Streaming, Summarising, BaseEstimator):
    """The settings and results of every linear estimator. docs/estimators.md describes them."""

    fit_intercept: bool = True
    tol: float = 1e-6
    max_iter: int | None = None
    max_time: float | None = None
    warm_start: bool = False
    penalty_factor: Any = None
    positive: bool = False
    bounds: tuple[Any, Any] | None = None
    device: Any = None
    verbose: int = 0
    random_state: Any = None

    # With metadata routing on, an offset reaches every method that needs it unasked.
    __metadata_request__fit: ClassVar = {"offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"offset": True}

    def _tasks(self, y: Any, weights: Any, n: Any) -> tuple[list[Task], dict[str, Any]]:
        """The problems to solve, and the fitted attributes that follow from y alone."""
        raise NotImplementedError

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        """(l1, l2) beside the weighted *mean* of the loss."""
        raise NotImplementedError

    def _store(self, coef: np.ndarray, intercept: np.ndarray) -> None:
        """Set `coef_` and `intercept_` in scikit-learn's shapes, from a row for each output."""
        self.coef_, self.intercept_ = coef, intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model. `offset` is added to each row's score: for exposure, pass its logarithm."""
        limits = self._limits()
        data = self._training_set(X, y, sample_weight, offset)
        with threads.serial_blas():  # once, rather than for each model and each run
            solved = self._solve_all(data, limits)
        return self._finish(X, solved, data.learned)

    def _limits(self) -> Limits:
        max_time = self.max_time if self.max_time is None else check_number(self.max_time, "max_time", closed="[]")
        return Limits(check_number(self.tol, "tol"), self.max_iter, max_time)

    def _solve_all(self, data: Training, limits: Limits) -> list[Solved]:
        first = self._model(data, 0, None)
        count = len(data.tasks)
        alike = count > 1 and data.offsets[0] is None
        alike = alike and len({self._strengths(first.design.total_weight, k) for k in range(count)}) == 1
        return fit_each(
            lambda task: self._model(data, task, first) if task else first,
            lambda model, task: self._solve(model, self._previous(model, task), limits),
            count,
            [task.y for task in data.tasks] if alike else None,
            limits,
        )

    def _models(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> tuple[Iterator[LinearModel], dict[str, Any]]:
        data = self._training_set(X, y, sample_weight, offset)
        return self._models_of(data), data.learned

    def _training_set(self, X: Any, y: Any, sample_weight: Any, offset: Any, by_number: bool = False) -> Training:
        """With `by_number`, a lazy X of known length stays a Dask array, and the rest is in memory."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        names = column_names(X)
        precision = column_precision(X)
        if not by_number:
            X, y, sample_weight, offset = aligned(X, y, sample_weight, offset)
        X = X if is_lazy(X) else to_device(as_matrix(X), self.device)
        n = X.shape[0]  # None for `Parts`, whose blocks are checked where they are
        weights = sample_weight if sample_weight is None or n is None else as_weights(sample_weight, n, "sample_weight")
        tasks, learned = self._tasks(y, weights, n)
        if offset is not None and n is not None:
            offset = as_numbers(offset, "offset", n, np.shape(offset)[1:])
        offsets = [offset] * len(tasks)
        if len(tasks) > 1 and np.ndim(offset) == 2:
            offsets = [column_of(offset, j) for j in range(len(tasks))]
        return Training(X, names, weights, tasks, offsets, learned, precision)

    def _models_of(self, data: Training) -> Iterator[LinearModel]:
        yield (first := self._model(data, 0, None))
        yield from (self._model(data, index, first) for index in range(1, len(data.tasks)))

    def _model(self, data: Training, index: int, first: LinearModel | None) -> LinearModel:
        """The problem of one task. It shares all that it can with the first task's."""
        task = data.tasks[index]
        offset = data.offsets[index]
        if first and task.weights is data.tasks[0].weights and offset is data.offsets[0] and not is_lazy(data.X):
            design = first.design.with_targets(task.loss.checked(as_numbers(task.y, "y", first.n)))
        else:
            columns: Any = data.X, task.y, task.weights, offset
            columns = aligned(*columns) if is_lazy(data.X) else columns
            design = prepare(columns, task.loss, bool(self.fit_intercept), data.names, data.precision)
        penalty = self._penalty(design.d, *self._strengths(design.total_weight, index))
        return LinearModel.of(design, task.loss, penalty, design.outputs)

    def _penalty(self, d: int, l1: float, l2: float) -> Penalty:
        factor: Any = 1.0
        if self.penalty_factor is not None:
            factor = np.asarray(self.penalty_factor, dtype=np.float64)
            if factor.shape not in ((), (d,)) or not 0 <= factor.min() <= factor.max() < inf:
                raise ValueError(
                    f"penalty_factor must hold a finite number, zero or more, for each of the {d} columns."
                )
        if self.positive and self.bounds is not None:
            raise ValueError("Give either positive=True or bounds, not both. positive=True is bounds=(0, None).")
        return elastic_net(
            d, bool(self.fit_intercept), l1 * factor, l2 * factor, (0, None) if self.positive else self.bounds
        )

    def _solve(self, model: LinearModel, x0: np.ndarray | None, limits: Limits) -> Solved:
        settings: Any = {"tol": limits.tol, "max_iter": limits.max_iter, "max_time": limits.time_left()}
        # Only one progress bar can be shown at a time.
        progress = bool(self.verbose) and threading.current_thread() is threading.main_thread()
        return model, minimize(model, x0, progress=progress, **settings)

    def _previous(self, model: LinearModel, task: int) -> np.ndarray | None:
        """The last fit's solution, if a warm start is asked for and it has the right shape."""
        return self._solution(model, task) if self.warm_start and hasattr(self, "coef_") else None

    def _solution(self, model: LinearModel, task: int) -> np.ndarray | None:
        coef = np.atleast_2d(self._dense_coef())
        return self._as_x(np.column_stack([coef, np.broadcast_to(on_host(self.intercept_), len(coef))]), model, task)

    def _as_x(self, table: np.ndarray, model: LinearModel, task: int) -> np.ndarray | None:
        """From a row of coefficients and an intercept for each output, if those suit the model."""
        x = (table.T if model.outputs > 1 else table[min(task, len(table) - 1)])[: None if model.intercept else -1]
        return x if x.shape == model.shape else None

    def _finish(self, X: Any, solved: Sequence[tuple[LinearModel, Result]], learned: dict[str, Any]) -> Self:
        """Keep the results. Until here nothing has changed, so a fit that fails leaves the last one whole."""
        models = [model for model, _ in solved]
        if hasattr(X, "columns"):
            validate_data(self, X._meta if is_lazy(X) else X, skip_check_array=True)
        else:
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = models[0].design.d
        self.__dict__.update(learned)
        parts = [model.split(model.table(np.asarray(result.x))) for model, result in solved]
        self._store(np.vstack([w.T for w, _ in parts]), np.concatenate([b for _, b in parts]))
        if home := Home.of(X):
            self.coef_, self.intercept_ = home.unflatten(self.coef_), home.unflatten(self.intercept_)
        self.__dict__.update(outcome(solved))
        self.needs_offset_ = any(model.targets.offset_size > 0 for model in models)
        self.n_iter_: Any = self._iterations(self.n_iter_)
        unpenalised = models[0].penalty.unpenalised.all()
        self.__dict__.pop("rank_", None)
        if unpenalised:
            self.rank_ = models[0].rank
        self._training = models if unpenalised and len(models) == 1 else None  # for `summary`
        if not self.converged_:
            warnings.warn(f"{type(self).__name__} did not converge. {self.message_}", ConvergenceWarning, stacklevel=3)
        return self

    def _dense_coef(self) -> np.ndarray:
        coef: Any = self.coef_
        return coef.toarray() if hasattr(coef, "toarray") else on_host(coef)

    def _iterations(self, count: int) -> Any:
        return count

    @by_blocks
    def _scores(self, X: Any, offset: Any = None) -> Array:
        """X @ coef_.T + intercept_, with a column for each row of a 2-D `coef_`."""
        if "coef_" not in self.__dict__:
            check_is_fitted(self, "coef_")
        matrix = readable(X)
        named = hasattr(X, "columns") or "feature_names_in_" in self.__dict__
        if named or matrix.shape[1] != self.__dict__.get("n_features_in_"):
            validate_data(self, X if hasattr(X, "shape") else matrix, reset=False, skip_check_array=True)
        # A scorer cannot pass an offset, so the copy that it is given carries one.
        offset = self.__dict__.get("_scoring_offset") if offset is None else offset
        self._check_offset(offset)
        z = scores(matrix, self._dense_coef().T, on_host(self.intercept_), X)
        if offset is not None:
            trailing = tuple(z.shape[1:]) if np.ndim(offset) == 2 else ()
            offset = as_numbers(offset, "offset", z.shape[0], trailing)
            z += like(offset.reshape(-1, 1) if offset.ndim < z.ndim else offset, z)
        return z

    def _to_score(self, method: str, X: Any, y: Any, weights: Any, offset: Any) -> tuple[Any, ...]:
        self._check_offset(offset)  # before any block is computed
        return beside_targets(self, method, X, y, weights, offset)

    def _check_offset(self, offset: Any) -> None:
        if offset is None and self.__dict__.get("needs_offset_"):
            raise ValueError(NO_OFFSET)

    def _as_fitted(self, model: LinearModel) -> LinearModel:
        """The model with whatever the fit chose for itself."""
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_training"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@settings
class LinearRegressor(RegressorMixin, LinearEstimator):
    def _store(self, coef: np.ndarray, intercept: np.ndarray) -> None:
        self.coef_, self.intercept_ = coef[0], intercept[0]

    def predict(self, X: Any, offset: Any = None) -> Array:
        return self._scores(X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R²."""
        predictions, y, weights, _ = self._to_score("predict", X, y, sample_weight, offset)
        return judged(r2_score, y, predictions, weights)


def judged(metric: Callable[..., float], y: Any, predictions: Array, weights: Any) -> float:
    return metric(on_host(y), on_host(predictions), sample_weight=None if weights is None else on_host(weights))
