"""`LinearModel`: the public problem."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from thalweg.core import threads
from thalweg.core.arrays import Array
from thalweg.core.limits import Limits
from thalweg.core.loop import Callback, Run
from thalweg.core.method import DEFAULT_MAX_ITER, Method
from thalweg.core.problem import Problem, StoppingRule
from thalweg.core.result import Result
from thalweg.data.centring import to_centred
from thalweg.data.devices import Home
from thalweg.data.inputs import column_names, column_precision
from thalweg.data.parts import aligned
from thalweg.data.row_order import bounds_in_column_order, in_column_order
from thalweg.linear import passes
from thalweg.linear.dependence.basis import PLAIN
from thalweg.linear.finite_sum import LinearSum
from thalweg.linear.plan import Plan, checked_start
from thalweg.linear.prepare import prepare
from thalweg.linear.proof.stopping import EstimateRule, GapRule
from thalweg.linear.tuning import MAX_UNKNOWNS
from thalweg.losses.base import Loss
from thalweg.losses.names import named_loss
from thalweg.penalties.base import Penalty
from thalweg.penalties.elastic_net import elastic_net

DENSE_SPECTRUM = 1000  # columns up to which eigenvalues come from the Gram matrix itself
SINGULAR = 1e-13  # an eigenvalue that is this share of the largest may be only rounding
LANCZOS_TOL = 1e-6


class LinearModel(LinearSum):
    """Minimise  weighted mean of loss(y, X w + b + offset) + l1·|w|₁ + l2/2·|w|².

    The intercept b is not penalised, and comes last in x. For softmax, x has a column for each class.

    loss: "squared"; "logistic", "probit" or "squared-hinge" (y as 0/1, ±1 or booleans); "softmax" (any labels);
        "poisson", "gamma" or "tweedie" (with `power`); or "huber" (with `threshold`).
    l1, l2: a number, or one for each column.
    bounds: (lower, upper) for w, each a number, one for each column, or None.
    names: of the columns, for messages; a frame has its own.
    compiled: whether to use compiled kernels. By default only large data do.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        loss: str | Loss = "squared",
        l2: Any = 0.0,
        l1: Any = 0.0,
        weights: Any = None,
        offset: Any = None,
        intercept: bool = True,
        *,
        bounds: tuple[Any, Any] | None = None,
        power: float = 1.5,
        threshold: float = 1.0,
        names: Sequence[Any] | None = None,
        compiled: bool | None = None,
    ) -> None:
        loss = named_loss(loss, power=power, threshold=threshold)
        self.layout = Home.of(X)
        with threads.serial_blas():
            columns: Any = aligned(X, y, weights, offset)
            design = prepare(columns, loss, bool(intercept), names or column_names(X), column_precision(X), compiled)
            l1, l2 = (in_column_order(each, design.names) for each in (l1, l2))
            penalty = elastic_net(design.d, design.intercept, l1, l2, bounds_in_column_order(bounds, design.names))
            super().__init__(design, loss, penalty, design.outputs)

    def __repr__(self) -> str:
        return f"LinearModel({self.loss.name} loss, {self.n} rows, {self.design.d} columns)"

    @property
    def classes(self) -> np.ndarray | None:
        """The label of each column of x, for softmax."""
        return self.design.classes

    def default_method(self, x0: Array | None, limits: Limits) -> tuple[Method, Array]:
        start = None if x0 is None else checked_start(self, x0, limits)
        return Plan(self, limits, warm=start is not None), self.constant_start() if start is None else start

    def solve(
        self,
        x0: Array | None,
        limits: Limits,
        rng: Any = None,
        callback: Callback | None = None,
        progress: bool = False,
    ) -> Result:
        """`minimize` by "auto", without its checks of the arguments. The answer stays on the host."""
        run = Problem.for_run(self)
        with self.resources():
            method, x = run.default_method(x0, limits)
            if limits.max_iter is None:
                limits = Limits(limits.tol, DEFAULT_MAX_ITER, limits.max_time, limits.began)
            return Run(run, method, x, limits, rng).finish(callback, progress)

    def stopping_rule(self, tol: float) -> StoppingRule:
        return GapRule(self, tol) if self.goal.proof else EstimateRule(tol)

    def own_runner(self, x: Array, settings: Any, rng: Any) -> Any:
        from thalweg.linear.online.local_sgd import LocalSGD
        from thalweg.linear.online.runner import LinearRunner

        self.goal = replace(self.goal, polish=False)  # digits beyond `tol` would cost this run many epochs
        plain_sgd = settings.tuned and not (settings.reduced or settings.rule.memory)
        return (LocalSGD if plain_sgd else LinearRunner)(self, x, settings, rng)

    def plus(self, penalty: Penalty) -> "LinearModel | None":
        if len(penalty.l1) != self.shape[0] or penalty.nonsmooth_rows[self.design.d :].any():
            return None
        return self.replace(penalty=penalty.with_ridge(penalty.l2 + self.penalty.l2))

    @property
    def rank(self) -> int | None:
        """How many columns of X are independent, of each other and of the intercept. None if X is too wide."""
        design = self.design
        space = design.known.get("row space")
        space = None if space and len(space.free) else space
        if (space and space.full) or design.d >= MAX_UNKNOWNS:
            return space and space.rank
        if self.known_basis(None) is PLAIN and len(self.free_columns) == design.d:
            return design.d
        unpenalised = self if self.penalty.free.all() else self.replace(penalty=elastic_net(design.d, self.intercept))
        with self.resources():
            return design.d - unpenalised.basis(None).dependences

    @property
    def L(self) -> float | None:
        if self.loss.max_curvature == inf:
            return None
        if self.quadratic:
            return self._spectrum[1]
        return self.loss.max_curvature * self._spectrum[1] + float(self.penalty.l2.max())

    @property
    def mu(self) -> float | None:
        return max(self._spectrum[0] if self.quadratic else 0.0, float(self.penalty.l2.min())) or None

    @cached_property
    def _spectrum(self) -> tuple[float, float]:
        """Bounds on the extreme eigenvalues of the weighted Gram matrix, with the penalty if the loss is squared."""
        design = self.design
        size = self.shape[0]
        l2 = self.penalty.l2[:, 0] * self.quadratic
        if size <= DENSE_SPECTRUM:
            centring = to_centred(np.eye(size), design.shift)
            values = np.linalg.eigvalsh(centring.T @ design.gram(design.select(None)) @ centring + np.diag(l2))
            return float(values[0]) * (values[0] > SINGULAR * values[-1]), float(values[-1])
        from scipy.sparse.linalg import LinearOperator, eigsh

        def product(v: np.ndarray) -> np.ndarray:
            g_w, g_b, _ = design.rows.total(passes.hessian_product, *design.widened(v.ravel(), None))
            return np.append(g_w, g_b)[:size] + l2 * v.ravel()

        operator = LinearOperator((size, size), product, dtype=float)
        start = np.random.default_rng(0).standard_normal(size)
        top = eigsh(operator, k=1, v0=start, tol=LANCZOS_TOL, return_eigenvectors=False)
        return 0.0, float(top[0]) * (1 + 10 * LANCZOS_TOL)
