"""Regression with the squared loss, for one target or several."""

from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import MultiOutputMixin
from sklearn.utils.metadata_routing import UNUSED

from thalweg.core.checks import check_number
from thalweg.estimators.linear import bare
from thalweg.estimators.linear.base import LinearRegressor
from thalweg.estimators.linear.streaming import Streaming
from thalweg.estimators.settings import mixed, settings


@settings
class LinearRegression(MultiOutputMixin, Streaming, LinearRegressor, bare.Squares):
    """Ordinary least squares. Dependent columns get the coefficients of least norm, and lower `rank_`."""

    n_jobs: int | None = None

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        return 0.0, 0.0

    def _store(self, coef: np.ndarray, intercept: np.ndarray) -> None:
        super()._store(coef, intercept)
        if np.ndim(self.intercept_):  # unlike the others, it keeps the axis of a y of one column
            self.coef_ = coef


@settings
class Ridge(MultiOutputMixin, Streaming, LinearRegressor, bare.Ridge):
    """Minimises  Σ weight·residual² + alpha·|w|².  `alpha` may have an entry for each target."""


@settings
class Sparse(LinearRegressor, bare.Squares):
    """What the estimators with an L1 penalty share."""

    # These concern only scikit-learn's solver.
    precompute: Any = False
    selection: str = "cyclic"

    l1_ratio = 1.0  # the elastic nets make it a setting

    @property
    def dual_gap_(self) -> float:
        return self.gap_

    @property
    def sparse_coef_(self) -> sp.csr_matrix:
        return sp.csr_matrix(np.atleast_2d(self.coef_))


@settings
class Lasso(MultiOutputMixin, Streaming, Sparse):
    """Minimises  weighted mean of residual²/2 + alpha·|w|₁."""

    alpha: float = field(default=1.0, kw_only=False)

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, check_input: bool = True) -> Self:
        return super().fit(X, y, sample_weight, offset)

    def _strengths(self, total_weight: float, task: int) -> tuple[float, float]:
        return mixed(check_number(self.alpha, "alpha"), self.l1_ratio)


@settings
class ElasticNet(Lasso):
    """Minimises  weighted mean of residual²/2 + alpha·(l1_ratio·|w|₁ + (1 - l1_ratio)/2·|w|²)."""

    l1_ratio: float = 0.5
