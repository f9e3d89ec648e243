"""A linear model without some of its rows: its flat directions, and Newton's steps in the others.

As separating coefficients grow, the separated rows leave the objective. Under softmax a row loses only the classes
that it is separated from. So a *case* is a row or, under softmax, a row and one class other than its own.
"""

from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from thalweg.core.arrays import EPS, namespace
from thalweg.data.centring import to_centred, to_raw
from thalweg.data.matrix import Selection
from thalweg.linalg.backtracking import shrinking
from thalweg.linalg.factor import inverse_root, split_by_pivots
from thalweg.linear import passes
from thalweg.linear.block import Block
from thalweg.linear.hessian.factor import factor
from thalweg.linear.identification.reweighting import reweighted
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.losses.base import Loss

IMPOSSIBLE = -1e100  # an offset that leaves a class no probability
FLAT = 1e-12  # a pivot of a Gram matrix of orthonormal columns that is only rounding
DUST = 1e-9  # a share of a computed direction that is only rounding
INTERCEPT_DUST = 1e-11  # the same for its intercept, which is what is left when the columns' means cancel
NARROW_DUST = 30  # times what float32 leaves of a dependence: the most that another column takes up by chance
NO_GAIN = 1e-14  # a share of the objective that is too small to see
SETTLED = 1e-5  # after a Newton step that moves no score by more, the next would be rounding
MOST_STEPS = 200  # a row with a huge cell holds Newton back for about five steps for each of its digits


@dataclass(frozen=True)
class Limit:
    """The cases that are kept. Only the coefficients of `columns` (None: all) and the intercept can move."""

    model: LinearObjective
    columns: np.ndarray | None
    share: float = 1.0  # of the whole model's weight
    lacks_classes: bool = False  # whether some row that is kept has lost a class

    def without(self, dropped: np.ndarray) -> "Limit | None":
        """`dropped` has an entry for each row and output. None if nothing is left."""
        whole = self.model
        emptied = dropped.sum(axis=1) >= max(1, whole.outputs - 1)
        weights = np.where(emptied, 0.0, whole.design.for_each_row(lambda block: block.s))
        share = float(weights.sum())
        if not share:
            return None
        lacks_classes = bool(dropped[~emptied].any())
        rows = reweighted(whole.design, weights / share, dropped * IMPOSSIBLE if lacks_classes else None)
        model = whole.replace(design=whole.design.on_rows(rows), targets=whole.targets)  # the rows may lack a class
        return Limit(model, self.columns, share, lacks_classes)

    @property
    def index(self) -> np.ndarray:
        """The rows of x that can move."""
        return self.model.design.index(self.columns)

    def flat_directions(self) -> np.ndarray:
        """A basis, as (index, output, direction), of the steps that change no case. Softmax's sum to zero."""
        flat = self._on_contrasts(self._dependences())
        if self.lacks_classes:
            whitening, _, between_classes = self._split
            flat = np.hstack([flat, self._without_dust(self._on_contrasts(whitening) @ between_classes)])
        return flat.reshape(len(self.index), self.model.outputs, flat.shape[1])

    def root(self, point: LinearPoint) -> tuple[np.ndarray, float]:
        """A root of the inverse Hessian, with no flat direction, and its error. See `Factor`."""
        if not self.lacks_classes:
            hessian = factor(self.model, point, self.columns)
            return hessian.root[:, hessian.root.any(axis=0)], hessian.error
        whitening, firm, _ = self._split
        directions = self._on_contrasts(np.eye(whitening.shape[1])) @ firm
        gram = self.model.design.gram(self._selection(whitening), point.curved)
        root, sensitivity, _ = inverse_root(directions.T @ gram @ directions)
        error = (self.model.design.column_rounding + len(gram) * EPS) * sensitivity
        return self._on_contrasts(whitening) @ firm @ root, error

    def newton_step(self, point: LinearPoint) -> tuple[np.ndarray, float]:
        """The step, in the shape of x, and the error of its Hessian."""
        root, error = self.root(point)
        gradient = self.model.table(point.grad)[self.index]
        step = np.zeros(self.model.shape)
        self.model.table(step)[self.index] = -(root @ (gradient.ravel() @ root)).reshape(gradient.shape)
        return step, error if np.isfinite(step).all() else inf

    def descend(self, point: LinearPoint, step: np.ndarray) -> LinearPoint | None:
        """The first point along the step, halved as need be, that is lower."""
        for length in shrinking():
            trial = self.model.evaluate(self.model.prox(point.x + length * step, 0.0))
            if trial.objective < point.objective:
                return trial
        return None

    def optimum(self, x: np.ndarray) -> LinearPoint | None:
        """By Newton's method from x. A small gain is no reason to stop while the scores still move."""
        model = self.model
        point: LinearPoint | None = model.evaluate(x)
        for _ in range(MOST_STEPS):
            if point is None:
                break
            step, _ = self.newton_step(point)
            if -float(np.sum(step * point.grad)) > NO_GAIN * point.objective + model.noise(point):
                point = self.descend(point, step)
                continue
            change = max(point.curved.each(passes.largest_change, *model.split(step)))
            point = model.evaluate(model.prox(point.x + step, 0.0))
            if change < SETTLED:
                return point
        return None

    def _dependences(self) -> np.ndarray:
        """The null space of the columns, with zeros for those that only rounding draws into it."""
        design = self.model.design
        basis = self.model.basis(self.columns)
        if basis.null is None or basis.doubtful:
            return np.empty((len(self.index), 0))
        null = basis.null.copy()
        leftover = 0.0 if basis.leftover is None else basis.leftover
        spread = design.statistic(np.sqrt(design.variance), self.columns, 0.0)[:, None]
        dust = np.where((spread > 0) & (np.abs(null) * spread < NARROW_DUST * leftover), null, 0.0)
        null -= dust
        if design.intercept:
            center = design.statistic(design.center, self.columns, 0.0)
            null[-1] += center @ dust
            reach = np.abs(center) @ np.divide(null != 0, spread, out=np.zeros(null.shape), where=spread > 0)
            terms = design.statistic(design.rms, self.columns, 1.0) @ np.abs(null)
            null[-1, np.abs(null[-1]) < INTERCEPT_DUST * terms + (NARROW_DUST + reach) * leftover] = 0.0
        return null

    def _on_contrasts(self, directions: np.ndarray) -> np.ndarray:
        """Each direction times each of the loss's contrasts, with the outputs as the faster index."""
        return np.kron(directions, self.model.loss.contrasts(self.model.outputs))

    def _selection(self, directions: np.ndarray) -> Selection:
        design = self.model.design
        return design.select(self.columns, to_centred(directions.copy(), design.shift_of(self.columns)))

    @cached_property
    def _split(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Orthonormal combinations of the columns and, on them and the contrasts, the firm and the flat directions."""
        whitening = self._whitening()
        contrasts = self._on_contrasts(np.eye(whitening.shape[1]))
        gram = self.model.design.rows.total(_gram_of_cases, self.model.loss, self._selection(whitening))
        _, firm, flat = split_by_pivots(contrasts.T @ gram @ contrasts, FLAT)
        return whitening, firm, flat

    def _whitening(self) -> np.ndarray:
        """Combinations of the columns that span them, and are orthonormal under the weights."""
        basis = self.model.basis(self.columns)
        independent = basis.transform
        if independent is None:
            independent = np.eye(len(self.index))[:, slice(None) if basis.kept is None else basis.kept]
        gram = self.model.design.gram(self.model.design.select(self.columns, independent))
        return to_raw(independent @ inverse_root(gram).root, self.model.design.shift_of(self.columns))

    def _without_dust(self, directions: np.ndarray) -> np.ndarray:
        table = directions.reshape(len(self.index), self.model.outputs, directions.shape[1])
        terms = np.abs(table) * self.model.design.statistic(self.model.design.rms, self.columns, 1.0)[:, None, None]
        dust = DUST * terms.max(axis=(0, 1))
        return np.where(terms > dust, table, 0.0).reshape(directions.shape)


def _gram_of_cases(block: Block, loss: Loss, selection: Selection) -> np.ndarray:
    """The Hessian, were each row's possible classes equally likely."""
    xp = namespace(block.s)
    assert block.offset is not None
    possible = xp.astype(block.offset > IMPOSSIBLE / 2, block.s.dtype)
    return passes.gram(
        block.with_curvature(loss.curvature(block.s, possible / xp.sum(possible, axis=1, keepdims=True))), selection
    )
