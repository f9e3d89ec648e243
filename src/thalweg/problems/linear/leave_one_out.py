"""Ridge regression's leave-one-out residuals, for many strengths from one factorisation."""

from dataclasses import replace

import numpy as np

from thalweg.arrays import like, namespace, to_numpy
from thalweg.matrices.block import Block, Selection
from thalweg.problems.linear.costs import MAX_UNKNOWNS
from thalweg.problems.linear.hessian import exact_factor
from thalweg.problems.linear.model import LinearModel, make_penalty
from thalweg.problems.linear.reduced import span_of_rows


def leave_one_out(model: LinearModel, strengths: np.ndarray) -> np.ndarray:
    """(rows, strengths): each row's residual under the fit to all the others.

    `model`'s L2 penalty holds the factor on the strength for each column.
    """
    design, factors = model.design, model.penalty.l2[: model.design.d, 0]
    if model.n <= min(design.d, MAX_UNKNOWNS) and factors.all() and design.rows.matrix() is not None:
        space = span_of_rows(design, factors, 1)
        if space.rank:
            model = LinearModel.of(
                space.design, model.loss, make_penalty(space.rank, model.intercept, l2=factors.max()), 1
            )
    if model.shape[0] > MAX_UNKNOWNS + 1:
        raise ValueError(f"Leave-one-out needs at most {MAX_UNKNOWNS} rows or columns. Pass cv=5 for folds instead.")
    weakest, design, factors = strengths.min(), model.design, model.penalty.l2
    model = model.with_penalty(replace(model.penalty, l2=weakest * factors))
    point = model.evaluate(model.constant_start())
    # Directions in which both the Hessian at the weakest penalty and the penalty itself are diagonal.
    root = exact_factor(model, point, None).root
    stiffness, rotation = np.linalg.eigh(root.T @ (factors * root))
    root = root @ rotation
    inverses = 1 / (1 + np.outer(np.maximum(stiffness, 0.0), strengths - weakest))
    steps = -(point.grad @ root)[:, None] * inverses
    selection = design.select(None, design.shifted(root, None))
    return np.concatenate(design.rows.each(_residuals, selection, float(model.split(point.x)[1][0]), steps, inverses))


def _residuals(
    block: Block, selection: Selection, intercept: float, steps: np.ndarray, inverses: np.ndarray
) -> np.ndarray:
    xp, parts = namespace(block.s), []
    left = block.y - intercept - (0.0 if block.offset is None else block.offset)
    for rows in block.gram_tiles(len(block), selection.width):
        tile = block.dense(
            xp.arange(rows.start, rows.stop, device=block.s.device), selection, xp.ones_like(block.s[rows])
        )
        leverage = block.s[rows][:, None] * ((tile * tile) @ like(inverses, tile))
        with np.errstate(divide="ignore", invalid="ignore"):
            parts.append(to_numpy((left[rows][:, None] - tile @ like(steps, tile)) / (1 - leverage)))
    return np.concatenate(parts)
