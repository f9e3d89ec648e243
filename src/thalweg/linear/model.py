"""`LinearModel`: the public problem."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from math import inf
from typing import Any, Self

import numpy as np

from thalweg.core.problem import StoppingRule
from thalweg.data.devices import Home
from thalweg.data.inputs import as_numbers, column_names, column_precision
from thalweg.data.parts import aligned
from thalweg.linear import passes
from thalweg.linear.design import Design
from thalweg.linear.finite_sum import LinearSum
from thalweg.linear.objective import LinearObjective
from thalweg.linear.prepare import prepare
from thalweg.linear.proof.stopping import EstimateRule, GapRule
from thalweg.linear.targets import check_range, summarise
from thalweg.linear.tuning import MAX_UNKNOWNS
from thalweg.losses.base import Loss, named_loss
from thalweg.penalties.elastic_net import Penalty

DENSE_SPECTRUM = 1000  # columns up to which eigenvalues come from the Gram matrix itself


class LinearModel(LinearSum):
    """Minimise  weighted mean of loss(y, X w + b + offset) + l1·|w|₁ + l2/2·|w|².

    The intercept b is not penalised, and comes last in x. For softmax, x has a column for each class.

    loss: "squared", "logistic" or "squared-hinge" (y as 0/1, ±1 or booleans), "softmax" (any labels),
        "poisson", "gamma", "tweedie" (with `power`), or "huber" (with `threshold`).
    l1, l2: a number, or one for each column.
    bounds: (lower, upper) for w, each a number, one for each column, or None.
    names: of the columns, for messages; a frame has its own.
    compiled: whether to use compiled kernels. By default only large data do.
    precision: the relative rounding of X's entries, or of each column's. By default, that of their type.
    """

    classes: np.ndarray | None = None  # the label of each column of x, for softmax
    may_polish = True  # false for the many fits of a search, whose coefficients nobody compares
    may_narrow = True  # false for a fit to a working set of the columns
    needs_proof = True  # false for a fit that is only a start for another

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
        precision: Any = None,
    ) -> None:
        loss, names, self.layout = named_loss(loss, power, threshold), names or column_names(X), Home.of(X)
        precision = column_precision(X) if precision is None else precision
        compiled = compiled if loss.in_kernels else False
        with self.resources():
            X, y, weights, offset = aligned(X, y, weights, offset)
            rows, self.total_weight, self.classes = prepare(X, y, weights, offset, loss, compiled)
            design, outputs = (
                Design(rows, bool(intercept), names, precision),
                1 if self.classes is None else len(self.classes),
            )
            super().__init__(design, loss, make_penalty(design.d, design.intercept, l1, l2, bounds), outputs)

    @classmethod
    def of(cls, design: Design, loss: Loss, penalty: Penalty, outputs: int) -> Self:
        """A model on rows that are already prepared."""
        model = cls.__new__(cls)
        LinearObjective.__init__(model, design, loss, penalty, outputs)
        return model

    def with_penalty(self, penalty: Penalty, loss: Loss | None = None) -> Self:
        """The same data under another penalty, and perhaps another threshold. It costs no pass."""
        model = self._copy()
        if loss:
            model.loss, model.handed_on = loss, None
        if not (penalty.smooth and self.smooth and np.array_equal(penalty.l2, self.penalty.l2)):
            model.bases, model.constant_factors = {}, {}
        model.penalty = penalty
        return model

    def with_targets(self, y: Any) -> Self:
        """The same X, weights and penalty for another target. All that is known of X is shared."""
        model = self._copy()
        model.design = self.design.with_rows(
            self.design.rows.with_targets(check_range(as_numbers(y, "y", self.n), self.loss))
        )
        model.handed_on = None
        model.targets = summarise(model.design.rows, self.loss, self.outputs, self.intercept)
        return model

    def for_itself(self) -> Self:
        """A copy that shares nothing that a run may come to know."""
        model = self._copy()
        model.design, model.bases, model.constant_factors = copy(self.design), {}, {}
        return model

    def _copy(self) -> Self:
        model = copy(self)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(model, name)
        return model

    def __repr__(self) -> str:
        return f"LinearModel({self.loss.name} loss, {self.n} rows, {self.design.d} columns)"

    def stopping_rule(self, tol: float) -> StoppingRule:
        return GapRule(self, tol) if self.needs_proof else EstimateRule(tol)

    @property
    def rank(self) -> int | None:
        """How many columns of X are independent, of each other and of the intercept. None if X is too wide."""
        design = self.design
        if design.row_space and design.row_space.full:
            return design.row_space.rank
        if design.d >= MAX_UNKNOWNS:
            return design.row_space and design.row_space.rank
        unpenalised = (
            self
            if not self.penalty.l2.any()
            else self.of(design, self.loss, make_penalty(design.d, design.intercept), self.outputs)
        )
        with self.resources():
            basis = unpenalised.basis(None)
        return design.d - basis.dependences

    @property
    def L(self) -> float | None:
        if self.loss.max_curvature == inf:
            return None
        if self.loss.quadratic:
            return self._spectrum[1]
        return self.loss.max_curvature * self._spectrum[1] + float(self.penalty.l2.max())

    @property
    def mu(self) -> float | None:
        least = max(self._spectrum[0] if self.loss.quadratic else 0.0, float(self.penalty.l2.min()))
        return least or None

    @cached_property
    def _spectrum(self) -> tuple[float, float]:
        """Bounds on the extreme eigenvalues of the weighted Gram matrix, with the penalty if the loss is squared."""
        design, size = self.design, self.shape[0]
        l2 = self.penalty.l2[:, 0] * self.loss.quadratic
        if size <= DENSE_SPECTRUM:
            back = np.eye(size)
            back[design.d :, : design.d] = design.shift
            values = np.linalg.eigvalsh(back.T @ design.gram(design.select(None)) @ back + np.diag(l2))
            return float(values[0]) * (values[0] > 1e-13 * values[-1]), float(values[-1])
        from scipy.sparse.linalg import LinearOperator, eigsh

        def product(v: np.ndarray) -> np.ndarray:
            g_w, g_b, _ = design.rows.total(passes.hessian_product, *design.widened(v.ravel(), None))
            return np.append(g_w, g_b)[:size] + l2 * v.ravel()

        start = np.random.default_rng(0).standard_normal(size)
        top = eigsh(
            LinearOperator((size, size), product, dtype=float), k=1, v0=start, tol=1e-6, return_eigenvectors=False
        )
        return 0.0, float(top[0]) * (1 + 1e-5)


def make_penalty(
    d: int, intercept: bool, l1: Any = 0.0, l2: Any = 0.0, bounds: tuple[Any, Any] | None = None
) -> Penalty:
    def per_row(value: Any, name: str, default: float) -> np.ndarray:
        rows = np.full((d + intercept, 1), default)
        if value is not None:
            if np.shape(value) not in ((), (d,)):
                raise ValueError(
                    f"{name} must be a number, or one for each of the {d} columns, not shape {np.shape(value)}."
                )
            rows[:d, 0] = value
        return rows

    if bounds is not None and len(bounds) != 2:
        raise ValueError("bounds must be a pair (lower, upper), each a number, one for each column, or None.")
    lower, upper = bounds or (None, None)
    penalty = Penalty(
        per_row(l1, "l1", 0.0),
        per_row(l2, "l2", 0.0),
        per_row(lower, "A lower bound", -inf),
        per_row(upper, "An upper bound", inf),
    )
    for name, strength in (("l1", penalty.l1), ("l2", penalty.l2)):
        if not 0 <= strength.min() <= strength.max() < inf:
            raise ValueError(f"The penalty {name} must be finite, and zero or more.")
    if bounds is not None and not np.all(
        (penalty.lower <= penalty.upper) & (penalty.lower < inf) & (penalty.upper > -inf)
    ):
        raise ValueError("Each lower bound must be at most its upper bound, and neither may be NaN.")
    return penalty
