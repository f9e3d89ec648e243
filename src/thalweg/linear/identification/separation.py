"""Which cases are separated: fitted ever better along a direction that harms no case (Albert and Anderson, 1984).

Most cases are first proven to *overlap*, that is not to be separated, at the price of a Newton step. Only a
direction that is flat on those can separate. These are few, and their cone is examined exactly.
"""

from math import log

import numpy as np

from thalweg.data.centring import to_raw
from thalweg.linalg.cone import strict_rows
from thalweg.linear.identification.limit import DUST, Limit
from thalweg.linear.identification.reweighting import chosen_rows
from thalweg.linear.objective import LinearObjective
from thalweg.linear.tuning import MAX_UNKNOWNS

SURE = 8.0  # a margin, beyond log n, at which a case adds next to nothing to the gradient
SHORT_STEP = 0.25  # of the least that Newton's step moves a margin where cases are separated
ACCURATE = 0.1  # the error of a Hessian whose step can be believed
NEWTON_STEPS = 40  # each adds about 1 to a separated margin
CANCELLED = 1e-13  # a score this small beside its terms is zero, as is one within the rounding of X's own type
MAX_ENTRIES = 2**25  # of the cone's dense matrix


class Cases:
    """Arrays here have an entry for each row and output. A case's *margin* is how far its score favours its target."""

    def __init__(self, model: LinearObjective) -> None:
        self.model = model
        y = model.design.for_each_row(lambda block: block.y)
        self.weighted = model.design.for_each_row(lambda block: block.s > 0)[:, None]
        self.own = y.astype(np.intp) if model.outputs > 1 else None
        # The sign of the change of score that lowers the loss for ever, or 0 if there is none.
        if self.own is not None:
            self.sides = -1.0 * (np.arange(model.outputs) != self.own[:, None])
        else:
            self.sides = model.loss.flat_side(y)[:, None]
        self.open = (self.sides != 0) & self.weighted
        self.all_open = self.own is not None or bool(np.all(self.open == self.weighted))

    def margins(self, x: np.ndarray, with_offset: bool = False) -> np.ndarray:
        w, b = self.model.split(x)
        design = self.model.design
        if with_offset:
            scores = design.for_each_row(lambda block: block.scores(w, b))
        else:
            scores = design.for_each_row(lambda block: block.matrix.multiply(w)) + b
        if self.own is None:
            return self.sides * scores[:, None]
        return np.take_along_axis(scores, self.own[:, None], axis=1) - scores


def separated_cases(whole: Limit, x: np.ndarray) -> np.ndarray | None:
    """A mask of the separated cases, or None if the model is too large to tell. Any x will do; a good one is quick."""
    model = whole.model
    cases = Cases(whole.model)
    if _separates_all(whole, cases, x):
        return cases.open
    if len(whole.index) * model.outputs > MAX_UNKNOWNS:
        return None
    doubtful = _not_proven_to_overlap(whole, cases, x) if cases.all_open else cases.open
    separated = np.zeros_like(doubtful)
    if not doubtful.any():
        return separated
    overlap = whole.without(doubtful)
    directions = with_shifts(whole, overlap.flat_directions() if overlap else _all_directions(whole))
    count = np.count_nonzero(doubtful)
    if count * directions.shape[2] > MAX_ENTRIES:
        return None
    if directions.size:
        moves = _moves(overlap or whole, cases, doubtful, directions)
        bounds = bound_rows(whole, directions, np.isfinite(model.penalty.lower), np.isfinite(model.penalty.upper))
        separated[doubtful] = strict_rows(np.vstack([moves, bounds]))[:count]
    return separated


def with_shifts(limit: Limit, directions: np.ndarray) -> np.ndarray:
    """A shift common to softmax's classes changes no case, but it can keep a direction within the bounds."""
    model = limit.model
    if model.outputs == 1 or not directions.size:
        return directions
    bounded = np.eye(len(limit.index))[:, None, model.penalty.nonsmooth_rows[limit.index]]
    return np.concatenate([directions, np.repeat(bounded, model.outputs, axis=1)], axis=2)


def bound_rows(limit: Limit, directions: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """How each direction moves away from the bounds that these masks mark."""
    lower, upper = (np.broadcast_to(each[limit.index], directions.shape[:2]) for each in (lower, upper))
    return np.vstack([directions[lower], -directions[upper]])


def _separates_all(whole: Limit, cases: Cases, x: np.ndarray) -> bool:
    """Whether x is itself a direction that the bounds allow and that improves every case."""
    if not cases.all_open or whole.model.penalty.nonsmooth_rows[whole.index].any():
        return False
    direction = np.zeros(whole.model.shape)
    direction[whole.index] = x[whole.index]
    return bool(np.all(cases.margins(direction)[cases.open] > DUST * whole.model.score_size(direction)))


def _not_proven_to_overlap(whole: Limit, cases: Cases, x: np.ndarray) -> np.ndarray:
    """If Newton's step on some cases is short, it turns their slopes into a dual point that proves their overlap."""
    sure = np.zeros_like(cases.open)
    limit: Limit | None = whole
    for _ in range(NEWTON_STEPS):
        newly_sure = cases.open & ~sure & (cases.margins(x, with_offset=True) > SURE + log(whole.model.n))
        if newly_sure.any():
            sure |= newly_sure
            limit = whole.without(sure)
        if limit is None:
            break
        point = limit.model.evaluate(x)
        step, error = limit.newton_step(point)
        if error < ACCURATE and np.all(
            np.abs(cases.margins(step)[cases.open & ~sure]) < SHORT_STEP * whole.model.loss.runaway
        ):
            return sure
        lower = limit.descend(point, step)
        if lower is None:
            break
        x = lower.x
    return cases.open


def _all_directions(whole: Limit) -> np.ndarray:
    centred = to_raw(np.eye(len(whole.index)), whole.model.design.shift_of(whole.columns))
    return np.kron(centred, np.eye(whole.model.outputs)).reshape(len(centred), whole.model.outputs, -1)


def _moves(overlap: Limit, cases: Cases, chosen: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """How each direction changes the margin of each chosen case, with zero for what is only rounding."""
    involved = np.asarray(chosen.any(axis=1))
    X = chosen_rows(cases.model.design, involved)
    chosen = chosen[involved]
    w, b = overlap.model.design.widened(directions.reshape(len(directions), -1), overlap.columns)
    shape = X.shape[0], *directions.shape[1:]
    scores = (X @ w + b).reshape(shape)
    cancelled = np.maximum(CANCELLED, 4 * np.reshape(overlap.model.design.precision, (-1, 1)))
    from_terms = abs(X) @ (cancelled * np.abs(w)) + CANCELLED * np.abs(b)
    rounding = (from_terms + DUST * np.sqrt(overlap.model.design.variance) @ np.abs(w)).reshape(shape)
    rows, outputs = np.nonzero(chosen)
    if cases.own is None:
        moves = cases.sides[involved][rows] * scores[rows, 0]
    else:
        moves = scores[rows, cases.own[involved][rows]] - scores[rows, outputs]
    return np.where(np.abs(moves) > rounding.max(axis=1)[rows], moves, 0.0)
