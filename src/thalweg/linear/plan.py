"""What "auto" does for a linear model: a cheap, close start, and the method that finishes from there."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

from thalweg.core.arrays import Array
from thalweg.core.loop import Limits, Run
from thalweg.core.method import Method
from thalweg.core.result import Result
from thalweg.core.status import Status
from thalweg.data.split import split
from thalweg.linear import passes
from thalweg.linear.design import Design
from thalweg.linear.hessian.factor import exact_factor
from thalweg.linear.hessian.preconditioner import Operator
from thalweg.linear.model import LinearModel, make_penalty
from thalweg.linear.row_space import RowSpace, row_space
from thalweg.linear.stages.dual import dual_start, suits_dual
from thalweg.linear.stages.flat_rows import winsorised_start, without_flat_rows
from thalweg.linear.stages.proximal_newton import ProximalNewton
from thalweg.linear.stages.quasi_newton import PreconditionedLBFGS
from thalweg.linear.tuning import MAX_UNKNOWNS, OVERHEAD

SMALL = 2.5 * OVERHEAD  # the price of an iteration up to which polishing is worth it
PRESOLVE_ITERATIONS = 200
WORKING_SETS = 12


def choose_linear(model: LinearModel, x0: Array | None, limits: Limits, rng: Generator) -> tuple[Method, Array]:
    """`model` is the run's own copy, and is told how far to polish."""
    x, first = None if x0 is None else model.tidied(model.start(x0)), None
    if x is not None and not limits.spent(0) and _worse_than_none(model, x):
        x = None
    if model.loss.name == "huber" and model.may_narrow and model.needs_proof and not limits.spent(0):
        x = winsorised_start(model, x, lambda tame, start: _solve(_untamed(tame), start, limits, rng))
    if limits.spent(0):
        x = model.constant_start() if x is None else x
    elif space := row_space(model):
        x = _from_row_space(model, space, x, limits, rng)
    else:
        model.polish, model.start_may_do = polish_of(model) if model.may_polish else None, False
        x, first = _start(model, x, limits, rng)
    return PreconditionedLBFGS(first) if model.smooth else ProximalNewton(), x


def _untamed(model: LinearModel) -> LinearModel:
    model.may_narrow = False
    return model


def second_look(model: LinearModel, result: Result, limits: Limits, rng: Generator) -> Result:
    loose = result.status is Status.ROUNDING and result.gap > max(limits.tol, 1e-8) * result.fun
    if not (loose or result.status in (Status.SEPARATED, Status.STALLED)) or model.loss.targets in ("real", "positive"):
        return result
    return without_flat_rows(model, result, limits.tol, lambda rest, start: _solve(rest, start, limits, rng))


def _worse_than_none(model: LinearModel, x: np.ndarray) -> bool:
    """Far from the optimum an exponential overflows or goes flat, and no step from there can be trusted."""
    if not model.loss.exponential or model.handed_on or not model.may_narrow:  # or the start is our own
        return False
    model.handed_on = model.evaluate(x)
    return not model.handed_on.objective <= model.value(model.constant_start())


def _start(
    model: LinearModel, x: np.ndarray | None, limits: Limits, rng: Generator
) -> tuple[np.ndarray, Operator | None]:
    """A start, and perhaps an inverse Hessian for it."""
    if suits_dual(model):
        return dual_start(model, x, limits, rng), None
    x, first = _from_sample(model, limits, rng) if x is None else (x, None)
    if model.costs.wide and model.costs.vectors > 8 * OVERHEAD and model.may_narrow and not model.smooth:
        return _from_working_sets(model, x, limits, rng), None
    if model.smooth and len(model.free_columns) and model.design.d < MAX_UNKNOWNS and x[: model.design.d].any():
        basis = model.basis(None)
        return basis.shortest(x), None if basis.dependences else first
    return x, first


def polish_of(model: LinearModel) -> float | None:
    """People compare coefficients, which have half the digits of the objective. Small problems can afford more."""
    hessian = model.costs.hessian(model.design.d, model.outputs)
    # Without a penalty the coefficients are what is wanted, and their standard errors follow from them.
    room = SMALL * (10 if len(model.free_columns) else 1)
    if model.loss.quadratic and hessian <= 30 * SMALL:
        return 1e-26
    if model.costs.iteration > room:
        return None
    return 1e-20 if hessian <= 4 * room or not model.smooth else 1e-14


def _solve(model: LinearModel, x0: np.ndarray | None, limits: Limits, rng: Generator) -> Result:
    model, limits = (
        model.for_run(),
        replace(limits, max_iter=min(limits.max_iter or PRESOLVE_ITERATIONS, PRESOLVE_ITERATIONS)),
    )
    method, x = choose_linear(model, x0, limits, rng)
    return Run(model, x, limits).finish(method.states(model, x, rng), None, False)


def _from_row_space(
    model: LinearModel, space: RowSpace, x0: np.ndarray | None, limits: Limits, rng: Generator
) -> np.ndarray:
    penalty = make_penalty(space.rank, model.intercept, l2=model.penalty.l2.max())
    reduced = LinearModel.of(space.design, model.loss, penalty, model.outputs)
    reduced.may_polish = model.may_polish
    # The proof on all the columns is looser than the one here.
    limits = replace(limits, tol=limits.tol / 1e4)
    return space.lift(_solve(reduced, None if x0 is None else space.project(x0), limits, rng).x)


def _from_working_sets(model: LinearModel, x: np.ndarray, limits: Limits, rng: Generator) -> np.ndarray:
    """Under L1 most coefficients stay at zero. Fit a copy of the columns that may not, roughly until they settle."""
    d, rough, proven = model.design.d, 1e-2, False
    for _ in range(WORKING_SETS):
        model.handed_on = model.evaluate(x)
        w, pull, penalty = model.table(x)[:d], np.abs(model.table(model.handed_on.grad)[:d]), model.penalty[:d]
        used, columns = np.count_nonzero(w.any(axis=1)), penalty.live(w, 1.5 * pull)
        joining = len(penalty.live(w, pull)) - used
        model.start_may_do = proven and not joining
        if model.start_may_do or limits.spent(0) or not 0 < len(columns) < d / 2:
            break
        part, index = _narrowed(model, columns)
        part.needs_proof = bool(joining < 0.05 * used or rough < limits.tol)
        result = _solve(part, x[index], replace(limits, tol=0.9 * limits.tol if part.needs_proof else rough), rng)
        x, rough, proven = x.copy(), rough / 100, part.needs_proof and result.converged
        x[index] = result.x
        if not (result.converged or result.status in (Status.MAX_ITER, Status.UNPROVEN)):
            break
    return x


def _narrowed(model: LinearModel, columns: np.ndarray) -> tuple[LinearModel, np.ndarray]:
    """The model of these columns alone, and the rows of x that it has."""
    from thalweg.data.kernels.narrowing import common_first, narrowed

    rows = model.design.rows
    columns = common_first(rows.matrix(), columns)
    X, index = narrowed(rows, columns, np.ones(len(columns)), rows.matrix().dtype), model.design.index(columns)
    design = Design(split(X, *rows.columns(), model.outputs, compiled=True), model.intercept)
    part = LinearModel.of(design, model.loss, model.penalty[index], model.outputs)
    part.may_polish = part.may_narrow = False
    return part, index


def _from_sample(model: LinearModel, limits: Limits, rng: Generator) -> tuple[np.ndarray, Operator | None]:
    """The fit to a sample of the rows, which is where the first few passes over them all would have led.

    If the sample is large beside the model, its Hessian comes too.
    """
    design, start = model.design, model.constant_start()
    rows = max(min(model.n / 16, 2**24 / (model.costs.row_length + 1)), 30 * start.size)
    rows = min(rows, (300 if design.rows.remote else 1000) * start.size + 2000)
    if model.loss.quadratic or rows > model.n / 6 or model.costs.iteration < 20 * OVERHEAD:
        return start, None
    X, y, s, offset = zip(
        *design.rows.each(passes.sample, design.shift, design.leverage_factors, rows / model.n), strict=True
    )
    weights = np.concatenate(s)
    matrix = sp.vstack([sp.csr_array(part) for part in X], format="csr") if design.sparse else np.concatenate(X)
    offsets, compiled = None if offset[0] is None else np.concatenate(offset), None if design.rows.compiled else False
    part = split(matrix, np.concatenate(y), weights / weights.sum(), offsets, model.outputs, compiled)
    # A sample may be separated where the data are not, so each coefficient is held back by a row's worth.
    l2 = model.penalty.l2 + design.of(design.variance, None, 0.0)[:, None] * (0.3 / rows)
    try:
        sample = LinearModel.of(
            Design(part, design.intercept), model.loss, replace(model.penalty, l2=l2), model.outputs
        )
    except ValueError:  # it missed a rare class
        return start, None
    sample.may_polish, sample.needs_proof = False, False
    x = _solve(sample, None, replace(limits, tol=0.3 * start.size / rows), rng).x
    if (
        not model.smooth
        or rows < 100 * start.size
        or sample.costs.hessian(design.d, model.outputs) > 2 * model.costs.iteration
    ):
        return x, None
    return x, exact_factor(sample, sample.evaluate(x), None).solve
