"""A loss over a tile of scores, inside a kernel."""

from typing import Any

import numpy as np

from thalweg.core.arrays import Array
from thalweg.core.jit import formula
from thalweg.data.kernels.access import by_type
from thalweg.losses.base import ELEMENTWISE, cross_entropy
from thalweg.losses.parts import vector_math  # noqa: F401  (gives Numba the elementary functions)
from thalweg.losses.parts.elementary import exp, where

formula(cross_entropy)


def _from_code(own_code: int) -> Any:
    """A chain of tests on the loss's code, with a loop of its own for each formula so that it vectorises."""
    loss = ELEMENTWISE[own_code]
    formula(loss)
    is_last = own_code == len(ELEMENTWISE) - 1

    def own(code: int, shape: float, margin: float, z: Array, y: Array, value: Array, h: Array) -> None:
        for t in range(len(y)):
            value[t], z[t], h[t] = loss(z[t], y[t], shape, margin)

    formula(own)
    if is_last:
        return own
    later = _from_code(own_code + 1)

    def pick(code: int, shape: float, margin: float, z: Array, y: Array, value: Array, h: Array) -> None:
        if code == own_code:
            own(code, shape, margin, z, y, value, h)
        else:
            later(code, shape, margin, z, y, value, h)

    return formula(pick)


def _one_from_code(own_code: int) -> Any:
    """The same chain for a single score."""
    loss = ELEMENTWISE[own_code]
    if own_code == len(ELEMENTWISE) - 1:
        return formula(lambda code, shape, z, y: loss(z, y, shape, 0.0))
    later = _one_from_code(own_code + 1)
    return formula(lambda code, shape, z, y: loss(z, y, shape, 0.0) if code == own_code else later(code, shape, z, y))


elementwise, derivatives = _from_code(0), _one_from_code(0)


@by_type
def weigh(loss: Any, z: Any, b: Any, y: Any, s: Any, offset: Any, scratch: Any, h: Any, sums: Any, g_b: Any) -> Any:
    """Add b and any offset to the first len(y) scores in z, then replace them by the weighted slopes.

    `loss` is (code, shape, margin). h gets what `Block.curvature` holds, `sums` gathers the scalars of
    `Totals`, and `g_b` the weighted slopes. `scratch` has a column for each row, and outputs + 4 rows.
    """
    return _weigh_scalars if z.ndim == 1 else _weigh_softmax


def _weigh_scalars(
    loss: Any, z: Array, b: Array, y: Array, s: Array, offset: Array, scratch: Array, h: Array, sums: Array, g_b: Array
) -> None:
    intercept, value = b[0], scratch[0]
    for t in range(len(y)):
        z[t] += intercept
    for t in range(len(offset)):
        z[t] += offset[t]
    elementwise(loss[0], loss[1], loss[2], z, y, value, h)
    total = slopes = squares = curvatures = 0.0
    for t in range(len(y)):
        counts = s[t] > 0.0  # a row of no weight may have overflowed
        slope, bend = where(counts, z[t], 0.0), where(counts, h[t], 0.0)
        z[t], h[t] = s[t] * slope, s[t] * bend
        total += s[t] * where(counts, value[t], 0.0)
        slopes += s[t] * slope
        squares += s[t] * slope * slope
        curvatures += s[t] * bend
    sums[0] += total
    sums[1] += squares
    sums[2] += curvatures
    g_b[0] += slopes


def _weigh_softmax(
    loss: Any, z: Array, b: Array, y: Array, s: Array, offset: Array, scratch: Array, h: Array, sums: Array, g_b: Array
) -> None:
    """The scores are transposed, so that every loop runs along the rows and vectorises."""
    rows, classes = len(y), len(b)
    top, own_score, own, others = (scratch[classes], scratch[classes + 1], scratch[classes + 2], scratch[classes + 3])
    for t in range(rows):
        top[t], others[t] = -np.inf, 0.0
    for k in range(classes):
        scores = scratch[k]
        for t in range(rows):
            scores[t] = z[t, k] + b[k]
        for t in range(len(offset)):
            scores[t] += offset[t, k]
        for t in range(rows):
            top[t] = where(scores[t] < top[t], top[t], scores[t])
    for t in range(rows):
        own_score[t] = scratch[np.uint64(y[t]), t] - top[t]
    for k in range(classes):
        powers = scratch[k]
        for t in range(rows):
            powers[t] = exp(powers[t] - top[t])
            others[t] += where(y[t] == k, 0.0, powers[t])
    for t in range(rows):
        own[t] = scratch[np.uint64(y[t]), t]
    total = squares = 0.0
    for t in range(rows):
        total += s[t] * cross_entropy(own_score[t], own[t], others[t])
        top[t] = 1.0 / (own[t] + others[t])
    for k in range(classes):
        powers, slopes = scratch[k], 0.0
        for t in range(rows):
            slope = top[t] * where(y[t] == k, -others[t], powers[t])
            own[t] = s[t] * slope
            slopes += s[t] * slope
            squares += s[t] * slope * slope
        g_b[k] += slopes
        for t in range(rows):
            z[t, k], h[t, k] = own[t], top[t] * powers[t]
    sums[0] += total
    sums[1] += squares
