"""The fit and the scores of every linear estimator. Nothing here loads scikit-learn."""

import threading
from collections.abc import Iterator, Sequence
from math import inf
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import Array, like
from thalweg.core.checks import check_number
from thalweg.core.limits import Limits
from thalweg.data.devices import Home, to_device
from thalweg.data.inputs import as_matrix, as_numbers, as_weights, column_names, column_precision, on_host
from thalweg.data.parts import aligned, is_lazy
from thalweg.data.row_order import bounds_in_column_order, in_column_order
from thalweg.data.scores import readable, scores
from thalweg.data.split import blas_for
from thalweg.estimators.labels import check_given
from thalweg.estimators.lazy import by_blocks
from thalweg.estimators.linear.tasks import Task, Training, offsets_of
from thalweg.estimators.settings import settings
from thalweg.linear.identification.undetermined import CUT_SHORT, undetermined
from thalweg.linear.model import LinearModel
from thalweg.linear.prepare import prepare
from thalweg.linear.several import Solved, fit_each
from thalweg.linear.tuning import OVERHEAD
from thalweg.penalties.base import Penalty
from thalweg.penalties.elastic_net import elastic_net

CHEAP = 20 * OVERHEAD  # the price of a Hessian that nobody notices, even after a limit has ended the fit
NO_OFFSET = (
    "This model was fitted with an offset, so it needs one for these rows too: pass offset=, or offset=0 for none. "
    "In scikit-learn's searches, call sklearn.set_config(enable_metadata_routing=True) and leave scoring unset: "
    "other scorers cannot pass an offset on."
)


@settings
class LinearFit:
    """docs/estimators.md describes the settings and the results."""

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

    # The command sets these for its own fits: `compiled` as for `LinearModel`, and `callback` as for `minimize`.
    _compiled = None
    _callback = None

    _kept: ClassVar[tuple[str, ...]] = (
        *("coef_", "intercept_", "n_features_in_", "feature_names_in_", "needs_offset_", "rank_", "seen_"),
        *("converged_", "status_", "message_", "gap_", "objective_", "objective_history_", "n_iter_", "plan_"),
    )

    def _tasks(self, y: Any, weights: Any, n: Any) -> tuple[list[Task], dict[str, Any]]:
        """The problems to solve, and the fitted attributes that follow from y alone."""
        raise NotImplementedError

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        """(l1, l2) beside the weighted *mean* of the loss."""
        raise NotImplementedError

    def _store(self, coef: np.ndarray, intercept: np.ndarray) -> None:
        """Set `coef_` and `intercept_` in scikit-learn's shapes, from a row for each output."""
        self.coef_: Any = coef[0]
        self.intercept_: Any = intercept[0]

    def _learn_columns(self, X: Any, d: int) -> None:
        self.n_features_in_ = d

    def _check_columns(self, X: Any, d: int) -> None:
        """The public estimators compare them with those of the fit."""

    def _warn(self, message: str) -> None:
        """The public estimators warn of a fit that did not converge."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model. `offset` is added to each row's score: for exposure, pass its logarithm."""
        limits = self._limits()
        data = self._training_set(X, y, sample_weight, offset)
        n, d = data.X.shape
        with blas_for(n or inf, d + 1):  # once, rather than for each model and each run
            first = self._model(data, 0, None)
            if len(data.tasks) > 1:
                solved = self._solve_all(first, data, limits)
            else:
                solved = [self._solve(first, self._previous(first, 0) if self.warm_start else None, limits)]
        return self._finish(X, solved, data.learned)

    def predict(self, X: Any, offset: Any = None) -> Array:
        return self._scores(X, offset)

    def _limits(self) -> Limits:
        max_time = self.max_time if self.max_time is None else check_number(self.max_time, "max_time", closed="[]")
        return Limits(check_number(self.tol, "tol"), self.max_iter, max_time)

    def _solve_all(self, first: LinearModel, data: Training, limits: Limits) -> list[Solved]:
        count = len(data.tasks)
        strengths = {self._strengths(first.design.total_weight, k) for k in range(count)}
        alike = data.offsets[0] is None and len(strengths) == 1
        return fit_each(
            lambda task: self._model(data, task, first) if task else first,
            lambda model, task: self._solve(model, self._previous(model, task), limits),
            count,
            [task.y for task in data.tasks] if alike else None,
            limits,
        )

    def _training_set(self, X: Any, y: Any, sample_weight: Any, offset: Any, by_number: bool = False) -> Training:
        """With `by_number`, a lazy X of known length stays a Dask array, and the rest is in memory."""
        check_given(self, y)
        names = column_names(X)
        precision = column_precision(X)
        if not by_number:
            X, y, sample_weight, offset = aligned(X, y, sample_weight, offset)
        if not is_lazy(X):
            X = as_matrix(X) if self.device is None else to_device(as_matrix(X), self.device)
        n = X.shape[0]  # None for `Parts`, whose blocks are checked where they are
        weights = sample_weight if sample_weight is None or n is None else as_weights(sample_weight, n, "sample_weight")
        tasks, learned = self._tasks(y, weights, n)
        if offset is not None and n is not None:
            offset = as_numbers(offset, "offset", n, np.shape(offset)[1:])
        return Training(X, names, weights, tasks, offsets_of(offset, len(tasks)), learned, precision)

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
            design = prepare(columns, task.loss, bool(self.fit_intercept), data.names, data.precision, self._compiled)
        penalty = self._penalty(design.d, design.names, *self._strengths(design.total_weight, index))
        return LinearModel.of(design, task.loss, penalty, design.outputs)

    def _penalty(self, d: int, names: Any, l1: float, l2: float) -> Penalty:
        factor: Any = 1.0
        if self.penalty_factor is not None:
            factor = np.asarray(in_column_order(self.penalty_factor, names), dtype=np.float64)
            if factor.shape not in ((), (d,)) or not 0 <= factor.min() <= factor.max() < inf:
                raise ValueError(
                    f"penalty_factor must hold a finite number, zero or more, for each of the {d} columns."
                )
        if self.positive and self.bounds is not None:
            raise ValueError("Give either positive=True or bounds, not both. positive=True is bounds=(0, None).")
        bounds = (0, None) if self.positive else self.bounds
        bounds = None if bounds is None else bounds_in_column_order(bounds, names)
        return elastic_net(d, bool(self.fit_intercept), l1 * factor, l2 * factor, bounds)

    def _solve(self, model: LinearModel, x0: np.ndarray | None, limits: Limits) -> Solved:
        # Only one progress bar can be shown at a time.
        progress = bool(self.verbose) and threading.current_thread() is threading.main_thread()
        return model, model.solve(x0, limits, callback=self._callback, progress=progress)

    def _previous(self, model: LinearModel, task: int) -> np.ndarray | None:
        """The last fit's solution, if a warm start is asked for and it has the right shape."""
        return self._solution(model, task) if self.warm_start and "coef_" in vars(self) else None

    def _solution(self, model: LinearModel, task: int) -> np.ndarray | None:
        coef = np.atleast_2d(self._dense_coef())
        return self._as_x(np.column_stack([coef, np.broadcast_to(on_host(self.intercept_), len(coef))]), model, task)

    def _as_x(self, table: np.ndarray, model: LinearModel, task: int) -> np.ndarray | None:
        """From a row of coefficients and an intercept for each output, if those suit the model."""
        x = table.T if model.outputs > 1 else table[min(task, len(table) - 1)]
        x = x if model.intercept else x[:-1]
        return x if x.shape == model.shape else None

    def _finish(self, X: Any, solved: Sequence[Solved], learned: dict[str, Any]) -> Self:
        """Keep the results. Until here nothing has changed, so a fit that fails leaves the last one whole."""
        models = [model for model, _ in solved]
        self._learn_columns(X, models[0].design.d)
        vars(self).update(learned)
        d = models[0].design.d
        table = np.concatenate([result.x.reshape(len(result.x), -1).T for _, result in solved])
        self._store(table[:, :d].copy(), table[:, d].copy() if models[0].intercept else np.zeros(len(table)))
        if type(X) is not np.ndarray and (home := Home.of(X)):
            self.coef_ = home.unflatten(self.coef_)
            self.intercept_ = home.unflatten(self.intercept_)
        self.needs_offset_ = any(model.targets.offset_size > 0 for model in models)
        self.seen_ = np.array([(model.n, model.design.total_weight) for model in models])  # for `partial_fit`
        for stale in ("rank_", "_training", "_optimizer"):
            vars(self).pop(stale, None)
        if np.count_nonzero(models[0].penalty.unpenalised[:d]) == d:
            self.rank_ = models[0].rank
            self._training = models if len(models) == 1 else None  # for `summary`
        self._record(solved)
        if not self.converged_:
            self._warn(self.message_)
        return self

    def _record(self, solved: Sequence[Solved]) -> None:
        """Several tasks' objectives and gaps are added, and the first that did not converge speaks for all."""
        results = [result for _, result in solved]
        model, worst = next((each for each in solved if not each[1].converged), solved[0])
        free = ""
        if np.count_nonzero(model.penalty.unpenalised[: model.design.d]):
            affordable = worst.status not in CUT_SHORT or model.costs.whole_hessian <= CHEAP
            free = undetermined(model, worst.x, worst.status, affordable).message(model)
        steps = max(result.n_iter for result in results)
        self.converged_ = worst.converged
        self.status_ = str(worst.status)
        self.message_ = worst.message if free in worst.message else f"{worst.message} {free}"
        self.gap_ = sum(result.gap for result in results)
        self.objective_ = sum(result.fun for result in results)
        histories = [each.trace.fun for each in results]
        if len(histories) > 1:
            histories = [np.sum([np.pad(each, (0, steps + 1 - len(each)), "edge") for each in histories], axis=0)]
        self.objective_history_ = histories[0]
        self.plan_ = tuple(dict.fromkeys(stage for result in results for stage in result.plan))
        self.n_iter_ = self._iterations(max(1, steps))

    def _dense_coef(self) -> np.ndarray:
        return self.coef_.toarray() if sp.issparse(self.coef_) else on_host(self.coef_)

    def _iterations(self, count: int) -> Any:
        return count

    @by_blocks
    def _scores(self, X: Any, offset: Any = None) -> Array:
        """X @ coef_.T + intercept_, with a column for each row of a 2-D `coef_`."""
        matrix = readable(X)
        self._check_columns(X, matrix.shape[1])
        # A scorer cannot pass an offset, so the copy that it is given carries one.
        offset = vars(self).get("_scoring_offset") if offset is None else offset
        self._check_offset(offset)
        z = scores(matrix, self._dense_coef().T, on_host(self.intercept_), X)
        if offset is not None:
            trailing = tuple(z.shape[1:]) if np.ndim(offset) == 2 else ()
            offset = as_numbers(offset, "offset", z.shape[0], trailing)
            z += like(offset.reshape(-1, 1) if offset.ndim < z.ndim else offset, z)
        return z

    def _check_offset(self, offset: Any) -> None:
        if offset is None and vars(self).get("needs_offset_"):
            raise ValueError(NO_OFFSET)


def posed(estimator: LinearFit, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> list[LinearModel]:
    """The problem of each of the estimator's tasks."""
    return list(estimator._models_of(estimator._training_set(X, y, sample_weight, offset)))
