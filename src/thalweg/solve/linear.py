"""What "auto" does for a linear model: a cheap, close start, and the method that finishes from there."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

from thalweg.arrays import Array
from thalweg.matrices import passes
from thalweg.matrices.split import split
from thalweg.methods.base import Method
from thalweg.methods.preconditioned import PreconditionedLBFGS
from thalweg.problems.linear.costs import MAX_UNKNOWNS, OVERHEAD
from thalweg.problems.linear.design import Design
from thalweg.problems.linear.model import LinearModel
from thalweg.solve.loop import Limits, Run

SMALL = 6 * OVERHEAD  # the price of an iteration up to which polishing to rounding level is worth it


def choose_linear(
    model: LinearModel, x0: Array | None, limits: Limits, rng: Generator
) -> tuple[Method, Array]:
    if model.costs.iteration <= SMALL or (
        model.loss.quadratic and model.costs.hessian(model.design.d) <= 30 * SMALL
    ):
        newton = model.loss.quadratic or model.costs.hessian(model.design.d, model.outputs) <= SMALL
        model.polish = 1e-22 if newton and not model.loss.quadratic else 1e-24 if newton else 1e-14
    x = model.start(x0) if x0 is not None else _from_sample(model, limits, rng)
    if len(model.free_columns) and model.design.d < MAX_UNKNOWNS and x[: model.design.d].any():
        basis = model.basis(None)
        assert basis is not None
        x = basis.shortest(x)
    return PreconditionedLBFGS(), x


def _solve(model: LinearModel, limits: Limits, rng: Generator) -> np.ndarray:
    model = model.for_run()
    x = _from_sample(model, limits, rng)
    return Run(model, x, limits).finish(PreconditionedLBFGS().states(model, x, rng), None, False).x


def _from_sample(model: LinearModel, limits: Limits, rng: Generator) -> np.ndarray:
    """The fit to a sample of the rows, which is where the first few passes over them all would have led."""
    design, start = model.design, model.constant_start()
    rows = max(model.n / 16, 30 * start.size)
    if (
        model.loss.quadratic
        or rows > model.n / 6
        or model.costs.iteration < 15 * OVERHEAD
        or limits.max_iter == 0
    ):
        return start
    X, y, s, offset = zip(
        *design.rows.each(passes.sample, design.shift, design.leverage_factors, rows / model.n), strict=True
    )
    weights = np.concatenate(s)
    part = split(
        sp.vstack(X, format="csr") if design.sparse else np.concatenate(X),
        np.concatenate(y),
        weights / weights.sum(),
        None if offset[0] is None else np.concatenate(offset),
        model.outputs,
        compiled=True,
    )
    # A sample may be separated where the data are not, so each coefficient is held back by a row's worth.
    l2 = model.penalty.l2 + design.of(design.variance, None, 0.0)[:, None] * (0.3 / rows)
    try:
        sample = LinearModel.of(
            Design(part, design.intercept), model.loss, replace(model.penalty, l2=l2), model.outputs
        )
    except ValueError:  # it missed a rare class
        return start
    return _solve(sample, replace(limits, tol=start.size / rows, max_iter=20), rng)
