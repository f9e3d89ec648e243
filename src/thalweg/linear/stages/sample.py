"""The fit to a sample of the rows, which is where the first few passes over them all would have led."""

from collections.abc import Iterator
from math import inf

import numpy as np

from thalweg.core.method import State
from thalweg.data.matrix import stacked
from thalweg.data.split import split
from thalweg.linear import passes
from thalweg.linear.block import blocks_of
from thalweg.linear.hessian.factor import exact_factor
from thalweg.linear.objective import LinearObjective
from thalweg.linear.stages.base import Handover, Stage

SHARE = 1 / 16  # of the rows, as a rule
MOST_ENTRIES = 2**24  # unless that is more than these
ROWS_EACH = 30, 1000  # the fewest and the most for each unknown
REMOTE_ROWS_EACH = 300  # the most, where they must be fetched
SPARE_ROWS = 2000
HESSIAN_ROWS_EACH = 100  # from which the sample's Hessian is handed on too
STATISTICAL = 0.3  # of a row's worth: the tolerance, and the penalty that keeps a sample from being separated


def sample_size(model: LinearObjective) -> float:
    unknowns = model.shape[0] * model.outputs
    rows = max(min(SHARE * model.n, MOST_ENTRIES / (model.costs.row_length + 1)), ROWS_EACH[0] * unknowns)
    return min(rows, (REMOTE_ROWS_EACH if model.design.rows.remote else ROWS_EACH[1]) * unknowns + SPARE_ROWS)


class Sample(Stage):
    name = "sample"

    def states(self, start: State) -> Iterator[State]:
        model = self.model
        rows = sample_size(model)
        try:
            sample = self._drawn(rows)
        except ValueError:  # it missed a rare class
            return
        x = self.fit(sample, None, STATISTICAL * start.x.size / rows, polish=False, proof=False).x
        inverse = None
        large = rows >= HESSIAN_ROWS_EACH * x.size
        if model.smooth and large and sample.costs.whole_hessian <= 2 * model.costs.iteration:
            inverse = exact_factor(sample, sample.evaluate(x), None).solve
            model.ifo_calls += sample.n
        yield Handover(x, point=model.evaluate(x), estimate=inf, inverse=inverse)

    def _drawn(self, rows: float) -> LinearObjective:
        model = self.model
        design = model.design
        X, y, s, offset = zip(*design.rows.each(passes.sample, design.standardising, rows / model.n), strict=True)
        weights = np.concatenate(s)
        offsets = None if offset[0] is None else np.concatenate(offset)
        matrices = split(stacked(X), model.outputs, None if design.compiled else False)
        blocks = blocks_of(matrices, np.concatenate(y), weights / weights.sum(), offsets)
        l2 = model.penalty.l2 + design.statistic(design.variance, ones=0.0)[:, None] * (STATISTICAL / rows)
        return model.replace(design=design.on_rows(blocks), penalty=model.penalty.with_ridge(l2))
