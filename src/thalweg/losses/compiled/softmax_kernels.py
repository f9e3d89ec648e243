"""Softmax inside kernels: over a tile of rows, so that it vectorises, and for one row."""

import numpy as np

from thalweg.core.arrays import Array
from thalweg.core.jit import formula, inlined
from thalweg.losses.compiled import vector_math  # noqa: F401  (gives Numba the elementary functions)
from thalweg.losses.parts.elementary import exp, log, where
from thalweg.losses.softmax import cross_entropy

formula(cross_entropy)

SPARE_ROWS = 4  # that `on_tile` needs in its scratch space, beyond one for each class


@inlined
def on_tile(y: Array, s: Array, scratch: Array, slopes: Array, q: Array, sums: Array, g_b: Array) -> None:
    """scratch[k, t] holds the score of class k in row t, so that every loop runs along the rows.

    `slopes` gets the weighted slopes and `g_b` their sums, and q the probabilities. `sums` gathers the loss and the
    squared slopes.
    """
    rows = len(y)
    classes = len(g_b)
    top = scratch[classes]
    own_score = scratch[classes + 1]
    own = scratch[classes + 2]
    others = scratch[classes + 3]
    for t in range(rows):
        top[t] = -np.inf
        others[t] = 0.0
    for k in range(classes):
        scores = scratch[k]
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
    inverse = top  # the tops are spent
    total = 0.0
    for t in range(rows):
        total += s[t] * cross_entropy(own_score[t], own[t], others[t])
        inverse[t] = 1.0 / (own[t] + others[t])
    weighted = own
    squares = 0.0
    for k in range(classes):
        powers = scratch[k]
        class_total = 0.0
        for t in range(rows):
            slope = inverse[t] * where(y[t] == k, -others[t], powers[t])
            weighted[t] = s[t] * slope
            class_total += s[t] * slope
            squares += s[t] * slope * slope
        g_b[k] += class_total
        for t in range(rows):
            slopes[t, k] = weighted[t]
            q[t, k] = inverse[t] * powers[t]
    sums[0] += total
    sums[1] += squares


@inlined
def to_slopes(z: Array, classes: int, own: int) -> float:
    """Replace one row's scores by the derivatives of its loss, and return the loss."""
    top = z[0]
    for k in range(classes):
        top = max(top, z[k])
    lead = top - z[own]
    total = 0.0
    for k in range(classes):
        z[k] = exp(z[k] - top)
        total += z[k]
    for k in range(classes):
        z[k] /= total
    z[own] -= 1.0
    return lead + log(total)


@inlined
def to_dual_step(z: Array, old: Array, own: int, feedback: float, scratch: Array) -> float:
    """Replace one row's scores by a change of its dual slopes `old`, and return the loss.

    It is one Newton step towards slopes that agree with the scores, which move by -feedback times the change. Each
    class's curvature is the larger of its old and new probability, so that the step is safe.
    """
    classes = len(z)
    value = to_slopes(z, classes, own)
    damping = scratch[0]
    curvature = scratch[1]
    excess = 0.0
    freedom = 0.0
    for k in range(classes):
        curvature[k] = max(z[k], old[k]) + (k == own)
        damping[k] = 1.0 / (1.0 + feedback * curvature[k])
        z[k] -= old[k]
        excess += damping[k] * z[k]
        freedom += damping[k] * curvature[k]
    for k in range(classes):
        z[k] = damping[k] * (z[k] - curvature[k] * (excess / freedom))  # so that they sum to zero
    return value
