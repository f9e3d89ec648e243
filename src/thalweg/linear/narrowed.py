"""A model of only some columns, on an exact copy of them. X is on the host."""

import numpy as np

from thalweg.data.split import split
from thalweg.linear.block import blocks_of
from thalweg.linear.design import Design
from thalweg.linear.objective import LinearObjective


def narrowed(model: LinearObjective, columns: np.ndarray) -> tuple[LinearObjective, np.ndarray]:
    """The model, and the rows of x that it has."""
    design = model.design
    whole = design.whole
    X = whole.matrix.X
    if design.sparse and design.compiled:
        from thalweg.data.kernels import narrowing

        matrices = [block.matrix for block in design.rows.blocks]
        X = narrowing.narrowed(matrices, columns, np.ones(len(columns)), X.dtype)
    else:
        X = X.take(columns, axis=1) if not design.sparse and X.flags.c_contiguous else X[:, columns]
    rows = blocks_of(split(X, model.outputs, design.compiled), whole.y, whole.s, whole.offset)
    index = design.index(columns)
    part = Design(rows, model.intercept)
    return model.replace(design=part, penalty=model.penalty[index], targets=model.targets), index
