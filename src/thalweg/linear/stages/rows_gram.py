"""Least squares on wide data, for any number of targets, solved and proven from the Gram matrix of the rows.

The coefficients are a combination of the rows. Its amounts solve an n × n system, and are refined against X itself,
since forming the system squares the condition number. They are also a dual point: (14) of docs/certificate.md.
"""

from collections.abc import Callable, Iterator
from math import inf

import numpy as np
from scipy.linalg import lapack

from thalweg.core.limits import Limits
from thalweg.core.method import State
from thalweg.linear.objective import LinearObjective
from thalweg.linear.proof.bounds import LEAST_GAP, certified
from thalweg.linear.row_space import RowSpace, span_of_rows
from thalweg.linear.stages.base import Stage
from thalweg.linear.tuning import POLISH_SECANT

ROUNDS = 8
GAIN = 0.25  # the factor by which a round must lower some target's squared misfit


class RowsGram(Stage):
    name = "rows-gram"

    def states(self, start: State) -> Iterator[State]:
        self.model.ifo_calls += self.model.n
        yield from solved(self.model, None, self.limits)


def solved(model: LinearObjective, targets: np.ndarray | None, limits: Limits) -> list[State]:
    """A state for the model's own target, or for each column of `targets`. None if the rows are dependent."""
    design = model.design
    block = design.whole
    s = block.s
    l2 = model.penalty.l2[: design.d, 0]
    strength = float(l2.max())
    space = span_of_rows(design, l2)
    y = block.y if targets is None else targets
    y = y if block.offset is None else y - block.offset
    mean = design.intercept * (s @ y)
    inverse_weights = np.divide(1.0, s, out=np.zeros(len(s)), where=s > 0)
    if (inverse := _inverse(space, strength * inverse_weights)) is None:
        return []
    misfit = y - mean
    amounts = np.zeros(y.shape)
    w = np.zeros((design.d, *y.shape[1:]))
    last = s @ misfit**2
    for _ in range(ROUNDS):
        change = inverse(misfit)
        amounts += change
        # A proof needs w to be the amounts' own. Without a penalty, only adding to it mends its rounding.
        w = space.combined(amounts) if strength else w + space.combined(change)
        b = mean - design.center @ w
        residuals = (amounts.T * (strength * inverse_weights)).T
        misfit = y - design.multiply(w) - b - residuals
        model.ifo_calls += model.n
        objective = 0.5 * (s @ residuals**2 + l2 @ w**2)
        squares = s @ misfit**2
        if np.all(squares <= POLISH_SECANT * objective) or np.all(squares >= GAIN * last):
            break
        last = squares
    x = np.concatenate([w, [b]])[: model.shape[0]].reshape(model.shape[0], -1).T
    gaps = _gaps(model, w, b, y - mean, residuals, squares, objective) if strength else np.full(len(x), inf)
    return [
        State(own, known=(fun, certified(gap, fun))) if gap <= limits.tol * fun else State(own)
        for own, fun, gap in zip(x, np.ravel(objective).tolist(), np.ravel(gaps).tolist(), strict=True)
    ]


def _inverse(space: RowSpace, diagonal: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
    """Of the rows' products plus this diagonal. Rows of no weight get no amount."""
    if not diagonal.any():
        return space.amounts_for if space.full else None
    # Centred rows sum to zero, and so do the amounts. Adding one number to every entry lifts that direction.
    system = space.products + space.design.intercept * space.products.trace() / len(diagonal) ** 2
    absent = ~space.weighted
    system[absent] = system[:, absent] = 0.0
    system.flat[:: len(system) + 1] += diagonal + absent
    lower, failed = lapack.dpotrf(system if system.flags.f_contiguous else system.T, lower=True, overwrite_a=True)
    return None if failed else lambda misfit: lapack.dpotrs(lower, (misfit.T * space.weighted).T, lower=True)[0]


def _gaps(
    model: LinearObjective, w: np.ndarray, b: np.ndarray, centred_y: np.ndarray, residuals: np.ndarray,
    misfit_squares: np.ndarray, objective: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """(14), at the dual point that is minus the residuals, less their mean."""
    design = model.design
    s = design.whole.s
    l2 = model.penalty.l2[: design.d, 0]
    rounding = design.column_rounding
    size = np.sqrt(s @ residuals**2)
    target_size = np.sqrt(s @ centred_y**2)
    imbalance = design.intercept * (np.abs(s @ residuals) + rounding * size)
    # Of y less its mean and any offset, which are about as large as the constant part of a score.
    target_error = design.compensated_rounding * (np.abs(b + design.center @ w) + model.targets.offset_size)
    score_error = design.row_rounding * (design.rms @ np.abs(w) + np.abs(b) + target_size) + target_error
    in_rows = 0.5 * (np.sqrt(misfit_squares) + imbalance + score_error) ** 2
    in_columns = 8 * (rounding * size) ** 2 * np.sum(design.varying_rms**2 / l2)
    dual = s @ (residuals * centred_y) - objective
    dual_error = (
        (rounding + design.row_rounding) * (size * target_size + objective)
        + imbalance * (np.abs(s @ centred_y) + rounding * target_size + imbalance)
        + size * target_error
        + 2 * np.sqrt(in_columns * objective)
    )
    return in_rows + 2 * in_columns + np.abs(objective - dual) + dual_error + LEAST_GAP
