"""The inverse of the Hessian's diagonal, as a preconditioner."""

from copy import copy
from math import inf

import numpy as np

from thalweg.linear import passes
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.tuning import MAX_UNKNOWNS

FIRST_SCALE = 0.05  # of a step by the diagonal: correlated columns all pull the same way at first
KEPT = 1e-9  # the share of a column's mean that centring leaves, so that cancellation cannot make it negative
PIECEWISE_FLOOR = 1e-3  # of the typical curvature, since a column's rows may all be beyond a kink for now
SOFTEST = 0.15  # the least share of a column's curvature that the other columns leave it
MOST_DAMPED = 1e4  # the ratio of curvature to penalty past which common columns are softened no further
DEAD = 1e-28  # a curvature that is this share of a column's mean square is only rounding
ORDINARY = 1e-6, 1e6  # the range of objectives, and
ORDINARY_COLUMNS = 1e-8, 1e4  # of columns' sizes, whose directions fit in float32


def direction_type(model: LinearObjective, point: LinearPoint) -> type:
    """float32 where the vectors are long enough to cost as much as the pass, and of ordinary magnitudes."""
    design = model.design
    if not design.sparse or design.d < MAX_UNKNOWNS or design.shift.any():
        return np.float64
    least, most = ORDINARY_COLUMNS
    ordinary = max(design.rms.max(), model.penalty.l2.max()) < most and np.all((design.rms > least) | (design.rms == 0))
    return np.float32 if ordinary and ORDINARY[0] < point.value < ORDINARY[1] else np.float64


class Diagonal:
    """In columns that are centred under the curvature, so that the intercept is independent of them.

    Each output has its own center, and the vectors are as long as a pass, so the centring is done here, in place.
    """

    def __init__(self, model: LinearObjective, point: LinearPoint) -> None:
        design = model.design
        self.model = model
        self.rows: np.ndarray | slice = slice(design.d)
        self.mass, center, curvature = _moments(model, point)
        if model.loss.piecewise:
            curvature += PIECEWISE_FLOOR * design.variance[:, None] * max(point.mass, PIECEWISE_FLOOR)
            self.mass += PIECEWISE_FLOOR**2
        curvature = _softened(model, curvature)
        alive = curvature > np.where(design.variance > 0, DEAD * self.mass.max() * design.rms**2, inf)[:, None]
        dtype = direction_type(model, point)
        self.inverse = np.divide(1.0, curvature, out=np.zeros(curvature.shape, dtype), where=alive, casting="same_kind")
        self.center: np.ndarray = center.astype(dtype, copy=False)

    def restricted(self, rows: np.ndarray, free: np.ndarray) -> "Diagonal":
        """One that moves only the `free` entries in these rows of x, and the intercept."""
        part = copy(self)
        columns = rows < self.model.design.d
        part.rows = rows[columns]
        part.center = self.center[part.rows]
        part.inverse = self.inverse[part.rows] * free[columns]
        return part

    def __call__(self, grad: np.ndarray) -> np.ndarray:
        model = self.model
        grad = model.table(grad)
        whole = isinstance(self.rows, slice)
        step = (np.empty if whole else np.zeros)(grad.shape, grad.dtype)
        own = step[self.rows]
        if model.intercept:
            np.multiply(self.center, -grad[-1], out=own)
            own += grad[self.rows]
            own *= self.inverse
            shared = self.center.shape[1] == 1
            moved = self.center[:, 0] @ own if shared else np.einsum("jk,jk->k", self.center, own)
            step[-1] = grad[-1] / self.mass - moved
        else:
            np.multiply(grad[self.rows], self.inverse, out=own)
        if not whole:
            step[self.rows] = own
        # Outside the contrasts the loss gains nothing, and an L2 penalty only loses.
        return (model.loss.centred(step) if model.smooth else step).reshape(model.shape)


def _moments(model: LinearObjective, point: LinearPoint) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each output: the curvature's sum, and under it each column's center and its sum of squares about that."""
    design = model.design
    if model.quadratic or not (point.x[: design.d].any() or model.targets.offset_size or model.loss.piecewise):
        # Every row has the same curvature, so the columns' own statistics serve.
        mass = np.reshape(point.curved.total(passes.curvature_mass), -1) + 1e-300
        return mass, design.center[:, None], design.variance[:, None] * mass
    mass, sums, squares = point.curved.total(passes.curvature_moments, design.shift)
    mass = mass.reshape(-1) + 1e-300
    sums = sums.reshape(design.d, -1)
    center = sums * (design.intercept / mass)
    return mass, center + design.shift[:, None], squares.reshape(design.d, -1) - (1 - KEPT) * center * sums


def _softened(model: LinearObjective, curvature: np.ndarray) -> np.ndarray:
    """With the penalty. Where each column has few rows, the others can undo most of its effect.

    So it is softer than it looks, and a common one more so. The fourth root was measured on text.
    """
    design = model.design
    l2 = model.penalty.l2[: design.d]
    overlap = design.d / (design.n + design.d)
    curvature *= max(SOFTEST, 1 - overlap)
    curvature += l2
    if overlap > 0.5 and model.outputs == 1 and l2.all():
        curvature /= np.sqrt(np.sqrt(np.minimum(curvature / l2, MOST_DAMPED)))
    if design.n < len(model.free_columns):  # one scale for all keeps the steps in the span of the rows
        return np.full_like(curvature, curvature.mean())
    return curvature
