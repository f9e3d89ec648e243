"""Which coefficients the data do not determine: those with no unique optimum, and those with no finite one.

Only coefficients without a penalty are examined. docs/summary.md has the method.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import null_space

from thalweg.core.arrays import TINY
from thalweg.core.status import Status
from thalweg.data.inputs import describe_column
from thalweg.linalg.cone import strict_rows
from thalweg.linear.dependence.basis import PLAIN
from thalweg.linear.identification.limit import DUST, Limit
from thalweg.linear.identification.separation import bound_rows, separated_cases, with_shifts
from thalweg.linear.objective import LinearObjective
from thalweg.linear.row_space import RowSpace, span_of_rows
from thalweg.linear.tuning import MAX_UNKNOWNS, row_space_pays

CUT_SHORT = (Status.MAX_ITER, Status.MAX_TIME, Status.CALLBACK)
MOST_NAMED = 30  # columns in one sentence
AT_KINK = 1e-6  # a score this near to a kink of the loss, as a share of the loss's own scale, is on it


@dataclass(frozen=True)
class Undetermined:
    """Masks with a row for each row of x, and a column for each output."""

    unidentified: np.ndarray  # other values fit just as well
    unbounded: np.ndarray  # separation drives them to infinity, or leaves them free
    separated: np.ndarray | None = None  # the separated cases, by row and output, if there are any
    complete: bool = True  # false if the model is too large to examine in full, so that the masks may lack some

    @property
    def either(self) -> np.ndarray:
        return self.unidentified | self.unbounded

    def message(self, model: LinearObjective) -> str:
        """Sentences that name the columns. It is empty if all are determined."""
        sentences = []
        if np.count_nonzero(self.unbounded):
            sentences.append(f"No finite optimum: {_listed(self.unbounded, model.design.names, model.design.d)}.")
        if np.count_nonzero(self.unidentified):
            listed = _listed(self.unidentified, model.design.names, model.design.d)
            sentences.append(f"Not identified, since other values fit just as well: {listed}.")
        return " ".join(sentences)


def undetermined(
    model: LinearObjective, x: np.ndarray, status: Status | None = None, seek_separation: bool = True
) -> Undetermined:
    """The coefficients that the data do not determine. `status` is that of the run which ended at x, if one has.

    x need not be optimal, except that it tells which bounds are active and which rows are past a kink of the loss.
    Without separation to seek, the answer needs only the columns' basis, which the model keeps.
    """
    none = np.zeros((model.shape[0], model.outputs), dtype=bool)
    unpenalised = model.penalty.unpenalised[: model.design.d]
    independent = status is Status.CERTIFIED and model.smooth and not model.loss.piecewise
    if not unpenalised.any() or (independent and model.known_basis(None) is PLAIN and not len(model.design.constant)):
        return Undetermined(none, none)
    whole = Limit(model, None if unpenalised.all() else np.flatnonzero(unpenalised))
    with model.resources():
        flat = _free(_curved(whole, x) if model.loss.piecewise and status not in CUT_SHORT else whole, whole, x)
        found = Undetermined(_constant(whole) if flat is None else flat, none, complete=flat is not None)
        if seek_separation and model.loss.separable and not _proven_finite(whole, status):
            return _with_separation(found, whole, x)
    return found


def _proven_finite(whole: Limit, status: Status | None) -> bool:
    """A proof's short Newton step shows it, unless a bound or a dependence that is not exact has bent that step."""
    basis = whole.model.known_basis(whole.columns)
    return status is Status.CERTIFIED and whole.model.smooth and (basis is None or basis.leftover is None)


def _with_separation(found: Undetermined, whole: Limit, x: np.ndarray) -> Undetermined:
    separated = separated_cases(whole, x)
    if separated is None:
        return replace(found, complete=False)
    if not separated.any():
        return found
    rest = whole.without(separated)
    free = _free(rest, whole, x)
    if free is None:
        return replace(found, separated=separated, complete=False)
    # In a full set of dummies none is identified, but only the separated levels are to blame for separation.
    to_blame = ~found.unidentified
    if rest:
        to_blame[: whole.model.design.d][(rest.model.design.rms == 0) & (whole.model.design.rms > 0)] = True
    return Undetermined(found.unidentified, free & to_blame, separated)


def _curved(whole: Limit, x: np.ndarray) -> Limit | None:
    """Past a kink the loss is linear, so at an optimum only the other rows hold the coefficients in place."""
    model = whole.model
    loss = model.loss.with_margin(AT_KINK * (model.loss.parameter or 1.0))
    w, b = model.split(x)
    return whole.without(model.design.for_each_row(lambda block: loss(block.scores(w, b), block.y)[2] == 0)[:, None])


def _free(kept: Limit | None, whole: Limit, x: np.ndarray) -> np.ndarray | None:
    """The coefficients that can move from x and change no case that is kept. None if there are too many to tell."""
    model = whole.model
    free = np.zeros((model.shape[0], model.outputs), dtype=bool)
    too_many = len(whole.index) > MAX_UNKNOWNS
    wide = kept is whole and whole.columns is None and row_space_pays(model)
    space = span_of_rows(model.design, model.penalty.l2[: model.design.d, 0]) if wide else None
    if space and space.rank and (space.full or too_many):
        return free | _outside(space)[:, None]
    if kept is None and not model.penalty.nonsmooth_rows[whole.index].any():
        free[whole.index] = True
        return free
    if too_many:
        return None
    size = len(whole.index) * model.outputs
    directions = kept.flat_directions() if kept else np.eye(size).reshape(-1, model.outputs, size)
    if directions.size:
        free[whole.index] = directions.any(axis=2) if model.smooth else _free_within_bounds(whole, directions, x)
    return free


def _free_within_bounds(whole: Limit, directions: np.ndarray, x: np.ndarray) -> np.ndarray:
    model = whole.model
    directions = with_shifts(whole, directions)
    rms = model.design.statistic(model.design.rms, whole.columns, 1.0)
    directions = directions * np.where(rms > 0, rms, 1.0)[:, None, None]
    directions /= np.abs(directions).max(axis=(0, 1)) + TINY
    table = model.table(x)
    active = bound_rows(whole, directions, table <= model.penalty.lower, table >= model.penalty.upper)
    binding = active[~strict_rows(active)]
    if len(binding):
        directions = directions @ null_space(binding, DUST)
    if model.outputs > 1:
        directions -= directions.mean(axis=1, keepdims=True)
    return np.linalg.norm(directions, axis=2) > DUST


def _outside(space: RowSpace) -> np.ndarray:
    """For wide data: which coefficients are in the part of a random x that the rows do not span."""
    design = space.design
    sizes = design.statistic(np.where(design.scale > 0, design.scale, 1.0))
    rest = np.random.default_rng(0).standard_normal(len(sizes)) / sizes
    for _ in range(3):  # each round removes what rounding left of the last
        rest = rest - space.lift(space.project(rest))
    return np.abs(rest) * sizes > DUST


def _constant(whole: Limit) -> np.ndarray:
    """The columns that are constant, and with them the intercept unless they are zero."""
    design = whole.model.design
    free = np.zeros((whole.model.shape[0], whole.model.outputs), dtype=bool)
    constant = np.intersect1d(design.constant, whole.index[~whole.model.penalty.nonsmooth_rows[whole.index]])
    free[constant] = True
    free[design.d :] = design.center[constant].any()
    return free


def _listed(mask: np.ndarray, names: Sequence[Any] | None, d: int) -> str:
    rows = np.flatnonzero(mask.any(axis=1))
    named = [describe_column(j, names) if j < d else "the intercept" for j in rows[:MOST_NAMED].tolist()]
    more = f" and {len(rows) - MOST_NAMED:,} more, which summary() marks" if len(rows) > MOST_NAMED else ""
    return ", ".join(named) + more
