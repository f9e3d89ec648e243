"""Regression with the squared loss, for one target or several."""

from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from thalweg.data.inputs import as_numbers, on_host
from thalweg.data.parts import Parts
from thalweg.estimators.labels import column_of
from thalweg.estimators.linear.base import LinearRegressor
from thalweg.estimators.linear.tasks import Task
from thalweg.estimators.settings import check_number, mixed, settings
from thalweg.losses.names import named_loss


@settings
class LeastSquares(LinearRegressor):
    # Only scikit-learn's solvers need this; X is never modified.
    copy_X: bool = True

    def _tasks(self, y: Any, weights: Any, n: Any) -> tuple[list[Task], dict[str, Any]]:
        if not isinstance(y, Parts):
            y = y.toarray() if sp.issparse(y) else on_host(y)
            y = as_numbers(y, "y", n, y.shape[1:2])
        if y.shape[1:] == (0,):
            raise ValueError("y has no columns.")
        targets = [y] if y.ndim == 1 else [column_of(y, j) for j in range(y.shape[1])]
        return [Task(target, weights, named_loss("squared")) for target in targets], {"_y_ndim": y.ndim}

    def _store(self, coef: np.ndarray, intercept: np.ndarray) -> None:
        self.coef_ = coef[0] if len(coef) == 1 else coef
        self.intercept_ = intercept if self.__dict__.pop("_y_ndim") == 2 else intercept[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@settings
class LinearRegression(LeastSquares):
    """Ordinary least squares. Dependent columns get the coefficients of least norm, and lower `rank_`."""

    n_jobs: int | None = None

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        return 0.0, 0.0

    def _store(self, coef: np.ndarray, intercept: np.ndarray) -> None:
        self.coef_, self.intercept_ = (
            (coef, intercept) if self.__dict__.pop("_y_ndim") == 2 else (coef[0], intercept[0])
        )


@settings
class Ridge(LeastSquares):
    """Minimises  Σ weight·residual² + alpha·|w|².  `alpha` may have an entry for each target."""

    alpha: Any = field(default=1.0, kw_only=False)
    solver: str = "auto"

    def _tasks(self, y: Any, weights: Any, n: Any) -> tuple[list[Task], dict[str, Any]]:
        tasks, learned = super()._tasks(y, weights, n)
        if np.size(self.alpha) not in (1, len(tasks)):
            raise ValueError(f"alpha has {np.size(self.alpha)} entries, but y has {len(tasks)} targets.")
        return tasks, learned

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        alphas = np.ravel(self.alpha)
        return 0.0, check_number(alphas[task % len(alphas)], "alpha") / total_weight


@settings
class Sparse(LeastSquares):
    """What the estimators with an L1 penalty share."""

    # These concern only scikit-learn's solver.
    precompute: Any = False
    selection: str = "cyclic"

    @property
    def dual_gap_(self) -> float:
        return self.gap_

    @property
    def sparse_coef_(self) -> sp.csr_matrix:
        return sp.csr_matrix(np.atleast_2d(self.coef_))


@settings
class Lasso(Sparse):
    """Minimises  weighted mean of residual²/2 + alpha·|w|₁."""

    alpha: float = field(default=1.0, kw_only=False)

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, check_input: bool = True) -> Self:
        return super().fit(X, y, sample_weight, offset)

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        return mixed(check_number(self.alpha, "alpha"), getattr(self, "l1_ratio", 1.0))


@settings
class ElasticNet(Lasso):
    """Minimises  weighted mean of residual²/2 + alpha·(l1_ratio·|w|₁ + (1 - l1_ratio)/2·|w|²)."""

    l1_ratio: float = 0.5
