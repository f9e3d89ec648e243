"""A loss over a tile of scores, inside a kernel."""

from typing import Any

from thalweg.arrays import Array
from thalweg.jit import formula
from thalweg.matrices import vector_math  # noqa: F401  (gives Numba the elementary functions)
from thalweg.matrices.access import by_type
from thalweg.terms.elementary import exp
from thalweg.terms.losses import ELEMENTWISE, cross_entropy

formula(cross_entropy)


def _from_code(own_code: int) -> Any:
    """A chain of tests on the loss's code, with a loop of its own for each formula so that it vectorises."""
    loss = ELEMENTWISE[own_code]
    formula(loss)
    is_last = own_code == len(ELEMENTWISE) - 1

    def own(code: int, shape: float, margin: float, z: Array, y: Array, value: Array, h: Array) -> None:
        for t in range(len(z)):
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


elementwise = _from_code(0)


@by_type
def weigh(
    loss: Any, z: Any, b: Any, y: Any, s: Any, offset: Any, value: Any, h: Any, sums: Any, g_b: Any
) -> Any:
    """Add b and any offset to the scores z, then replace them by the weighted slopes.

    `loss` is (code, shape, margin), and `value` is scratch space. h gets what `Block.curvature` holds.
    `sums` gathers the fields of `Totals` that are scalars, and `g_b` the weighted slopes.
    """
    return _weigh_scalars if z.ndim == 1 else _weigh_softmax


def _weigh_scalars(
    loss: Any,
    z: Array,
    b: Array,
    y: Array,
    s: Array,
    offset: Array,
    value: Array,
    h: Array,
    sums: Array,
    g_b: Array,
) -> None:
    intercept = b[0]
    for t in range(len(z)):
        z[t] += intercept
    for t in range(len(offset)):
        z[t] += offset[t]
    elementwise(loss[0], loss[1], loss[2], z, y, value, h)
    total = slopes = squares = curvatures = 0.0
    for t in range(len(z)):
        # A row of no weight may have overflowed.
        counts = s[t] > 0.0
        row_value, slope, bend = value[t], z[t], h[t]
        row_value, slope, bend = (row_value, slope, bend) if counts else (0.0, 0.0, 0.0)
        z[t], h[t] = s[t] * slope, s[t] * bend
        total += s[t] * row_value
        slopes += s[t] * slope
        squares += s[t] * slope * slope
        curvatures += s[t] * bend
    sums[0] += total
    sums[1] += squares
    sums[2] += curvatures
    g_b[0] += slopes


def _weigh_softmax(
    loss: Any,
    z: Array,
    b: Array,
    y: Array,
    s: Array,
    offset: Array,
    value: Array,
    h: Array,
    sums: Array,
    g_b: Array,
) -> None:
    rows, classes = z.shape
    for t in range(len(offset)):
        for k in range(classes):
            z[t, k] += offset[t, k]
    for t in range(rows):
        top = z[t, 0] + b[0]
        for k in range(classes):
            z[t, k] += b[k]
            top = max(top, z[t, k])
        for k in range(classes):
            z[t, k] -= top
    scores, powers = z.reshape(-1), h.reshape(-1)
    for e in range(len(scores)):
        powers[e] = exp(scores[e])
    for t in range(rows):
        label = int(y[t])
        own, others, squares = h[t, label], 0.0, 0.0
        for k in range(classes):
            other = h[t, k] if k != label else 0.0
            others += other
            squares += other * other
        scale = 1.0 / (own + others)
        sums[0] += s[t] * cross_entropy(z[t, label], own, others)
        sums[1] += s[t] * (squares + others * others) * scale * scale
        for k in range(classes):
            z[t, k] = s[t] * scale * (h[t, k] if k != label else -others)
            h[t, k] *= scale
            g_b[k] += z[t, k]
