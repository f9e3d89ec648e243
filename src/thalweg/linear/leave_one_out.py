"""Ridge regression's leave-one-out residuals, for many strengths from one factorisation.

Row i's is its residual over 1 - h, where h is its leverage. Both vanish where the fit can pass through the row,
so there neither is found by a subtraction.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cho_solve

from thalweg.core.arrays import like, namespace, to_numpy
from thalweg.data.centring import to_centred, to_raw
from thalweg.data.devices import is_sparse_tensor
from thalweg.data.inputs import on_host, take_rows
from thalweg.data.matrix import Selection
from thalweg.data.parts import is_lazy
from thalweg.linear.block import Block
from thalweg.linear.hessian.factor import exact_factor
from thalweg.linear.model import LinearModel

LEAST_SLACK = 1e-7  # of 1 - h, below which the subtraction leaves too few digits
WIDEST_RANGE = 1e8  # of the strengths that share a factorisation, whose rounding grows with it


class Fits(NamedTuple):
    """The fits for several strengths, in directions that make each one's Hessian diagonal."""

    root: np.ndarray  # (coefficients, directions)
    intercept: float  # of the start
    steps: np.ndarray  # (directions, strengths), from the start
    inverses: np.ndarray  # (directions, strengths), of the Hessians


def leave_one_out(
    model: LinearModel, strengths: np.ndarray, X: Any, y: np.ndarray, without: Callable[[np.ndarray], LinearModel]
) -> np.ndarray:
    """(rows, strengths): each row's residual under the fit to all the others, if rows outnumber coefficients.

    `model`'s L2 penalty holds the factor on the strength for each column. y is less any offset. `without(rows)` is
    the same model with no weight on those rows.
    """
    errors = np.empty((model.n, len(strengths)))
    bands = np.log(strengths / strengths.min()) // np.log(WIDEST_RANGE)
    for band in (bands == each for each in np.unique(bands)):
        residuals, slack, shares = _in_sample(model, _fits(model, strengths[band]))
        if len(pinned := np.flatnonzero(slack.min(axis=1) < LEAST_SLACK)):
            rest = without(pinned)
            # Its weights are scaled to sum to 1 again.
            growth = model.design.total_weight / rest.design.total_weight
            fits = _fits(rest, growth * strengths[band])
            residuals[pinned] = _held_out(rest, fits, take_rows(X, pinned), y[pinned], growth * shares[pinned])
            slack[pinned] = 1.0
        errors[:, band] = residuals / slack
    return errors


def _fits(model: LinearModel, strengths: np.ndarray) -> Fits:
    weakest = strengths.min()
    factors = model.penalty.l2
    model = model.replace(penalty=model.penalty.scaled(0.0, weakest))
    point = model.evaluate(model.constant_start())
    root = exact_factor(model, point, None).root
    # A constant column has no direction in the factor, but the rows that were set aside may need one.
    idle = model.design.constant[factors[model.design.constant, 0] > 0]
    if len(idle):
        own = np.zeros((len(root), len(idle)))
        own[idle, np.arange(len(idle))] = (weakest * factors[idle, 0]) ** -0.5
        root = np.hstack([root, to_raw(own, model.design.shift)])
    stiffness, rotation = np.linalg.eigh(root.T @ (factors * root))
    root = root @ rotation
    inverses = 1 / (1 + np.outer(np.maximum(stiffness, 0.0), strengths - weakest))
    steps = -(point.grad @ root)[:, None] * inverses
    return Fits(root, float(model.split(point.x)[1][0]), steps, inverses)


def _in_sample(model: LinearModel, fits: Fits) -> tuple[np.ndarray, ...]:
    """The residuals and 1 - h, each (rows, strengths), and each row's share of the weight."""
    design = model.design
    selection = design.select(None, to_centred(fits.root.copy(), design.shift))
    tiles = [tile for tiles in design.rows.each(_tiles, selection, *fits[1:]) for tile in tiles]
    return tuple(map(np.concatenate, zip(*tiles, strict=True)))


def _tiles(block: Block, selection: Selection, intercept: float, steps: np.ndarray, inverses: np.ndarray) -> list[Any]:
    xp = namespace(block.s)
    parts = []
    left = block.y - intercept - (0.0 if block.offset is None else block.offset)
    for rows in block.matrix.gram_tiles(len(block), selection.width):
        tile = block.matrix.dense(
            xp.arange(rows.start, rows.stop, device=block.s.device), selection, xp.ones_like(block.s[rows])
        )
        leverage = block.s[rows][:, None] * ((tile * tile) @ like(inverses, tile))
        residuals = left[rows][:, None] - tile @ like(steps, tile)
        parts.append((to_numpy(residuals), to_numpy(1 - leverage), to_numpy(block.s[rows])))
    return parts


def _held_out(rest: LinearModel, fits: Fits, X: Any, y: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For rows that `rest` lacks. With C the covariance of its errors e on them, row i's is (C⁻¹e)ᵢ / C⁻¹ᵢᵢ."""
    design = rest.design
    rows = host_matrix(X)
    rows = rows.toarray() if sp.issparse(rows) else rows
    rows = np.column_stack([rows - design.shift, np.ones(len(y))])[:, : len(fits.root)]
    rows = rows @ to_centred(fits.root.copy(), design.shift)
    errors = (y - fits.intercept)[:, None] - rows @ fits.steps
    for k, inverses in enumerate(fits.inverses.T):
        # A QR factor of C's square root keeps the small term that forming C would round away.
        root = np.linalg.qr(np.vstack([(rows * inverses**0.5).T, np.diag(shares**-0.5)]), mode="r")
        precision = cho_solve((root, False), np.eye(len(y)))
        errors[:, k] = precision @ errors[:, k] / precision.diagonal()
    return errors


def host_matrix(X: Any) -> Any:
    """As a NumPy array or a SciPy matrix."""
    X = X.compute() if is_lazy(X) else X
    return X if sp.issparse(X) else on_host(X.to_dense() if is_sparse_tensor(X) else X)
