"""Approximate inverse Hessians, from weak to strong. Each is made at a point, from a share of the rows."""

from collections.abc import Callable

import numpy as np

from thalweg.core import threads
from thalweg.linear import passes
from thalweg.linear.hessian.diagonal import ORDINARY, Diagonal
from thalweg.linear.hessian.factor import Factor, exact_factor, factor, has_exact_factor
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.passes import EXACT, Sampling
from thalweg.linear.tuning import OVERHEAD

Operator = Callable[[np.ndarray], np.ndarray]

FLOAT32_FROM = 200  # unknowns; below, forming the tiles costs more than multiplying them
DEAR = 100 * OVERHEAD  # a Hessian from which float32 saves more than a proof's reuse of it would
FAR_FROM_ZERO = 30  # times its scale: a column's size at which the intercept cancels too much for float32
DAMPING = 1e-5  # of each column's mean square, where the rows with curvature are too few


def diagonal(model: LinearObjective, point: LinearPoint, share: float) -> Operator:
    """The diagonal, but with a block of the Hessian for a few raw columns among many small ones."""
    inverse = Diagonal(model, point)
    stiff = model.design.stiff
    if len(stiff) < 2 or len(stiff) * model.outputs > FLOAT32_FROM:
        return inverse
    inverse.inverse[stiff] = 0.0
    block = exact_factor(model, point, stiff)

    def apply(grad: np.ndarray) -> np.ndarray:
        step = inverse(grad)
        step[block.index] += block.solve(grad[block.index])
        return step

    return apply


def by_output(model: LinearObjective, point: LinearPoint, share: float) -> Operator:
    """Each output's own block of the Hessian."""
    design = model.design
    single = model.shape[0] >= FLOAT32_FROM

    def one(output: int) -> Factor:
        return factor(model, point, None, Sampling(share, True, single, output))

    first = one(0)  # before the others, so that any basis is found once
    if point.x[: design.d].any() or model.targets.offset_size:
        roots = [first.root, *(each.root for each in threads.spread(one, range(1, model.outputs)))]
    else:  # every output has the same block, but for its scale
        mass = point.curved.total(passes.curvature_mass)
        roots = [first.root * ratio for ratio in np.sqrt(mass[0] / mass)]
    # Reading the blocks costs as much as a pass, so they are halved where that is safe.
    ordinary = np.all((design.varying_rms <= FAR_FROM_ZERO * design.scale) & (design.rms < ORDINARY[1]))
    if single and ordinary and point.value > ORDINARY[0] and not len(model.free_columns):
        roots = [root.astype(np.float32) for root in roots]

    def apply(grad: np.ndarray) -> np.ndarray:
        slopes = grad.T.astype(roots[0].dtype, order="C")
        steps = [root @ (slope @ root) for root, slope in zip(roots, slopes, strict=True)]
        return model.loss.centred(np.stack(steps, axis=1, dtype=np.float64))

    return apply


def whole(model: LinearObjective, point: LinearPoint, share: float) -> Operator:
    single = model.shape[0] * model.outputs >= FLOAT32_FROM and not (model.quadratic and share == 1)
    dear = single and model.costs.whole_hessian > DEAR
    exact = share == 1 and (has_exact_factor(model, point) or not dear)
    sampling = EXACT if exact else Sampling(share, True, single)
    made = exact_factor(model, point, None) if exact else factor(model, point, None, sampling)
    return (factor(model, point, None, sampling, DAMPING) if made.singular else made).solve
