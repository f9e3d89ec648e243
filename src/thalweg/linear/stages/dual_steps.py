"""Dual coordinate ascent on  Σ sᵢ·ℓ(xᵢ·w + b + offsetᵢ) + |w - c|²/2 + (b - c')²/(2·reach).

Row i keeps a slope θᵢ, and w = c - Σ sᵢθᵢxᵢ throughout. A visit changes θᵢ by δ, which moves the row's own score
by -q·δ for q = sᵢ·(|xᵢ|² + reach), and chooses δ so that θᵢ is the loss's slope at the new score.
"""

from typing import Any

import numpy as np

from thalweg.core.arrays import Array
from thalweg.data.kernels.access import by_type, entry, fetch_row, span
from thalweg.data.kernels.lanes import prefetch
from thalweg.data.kernels.passes import compiled
from thalweg.data.kernels.products import add_transposed, multiply
from thalweg.data.storage.compiled import kernel_view, padded_shape
from thalweg.losses.base import Loss
from thalweg.losses.parts.elementary import exp, log
from thalweg.losses.parts.kernels import derivatives

NEWTON_STEPS = 60


class DualSteps:
    """For a CSR matrix X. It starts at w = c = 0 and b = c'; to move a center, move w or b by as much."""

    def __init__(self, X: Any, y: Array, s: Array, offset: Array | None, loss: Loss, b: Array, reach: float) -> None:
        self.outputs, self.d = b.shape if len(b) > 1 else (), X.shape[1]
        self.X, self.y, self.s, self.loss, self.reach = kernel_view(X), y, s, loss, reach
        self.offset = np.empty((0, *self.outputs)) if offset is None else offset
        self.w, self.b = np.zeros(padded_shape(self.d, self.outputs), dtype=np.float32), b.copy()
        self._state = np.zeros((len(y), *(self.outputs or (4,))))

    def visit(self, rows: Array, relaxation: float) -> tuple[float, float]:
        """Returns the loss that the rows had, and about twice the gain of the dual. Any relaxation under 2 gains."""
        z, scratch = np.zeros(padded_shape(1, self.outputs)), np.empty((3, len(self.b)))
        return _visit_rows(
            self.X, rows, (self.loss.code, self.loss.shape), self.y, self.s, self.offset, self.reach, relaxation,
            self.w, self.b, self._state, z, scratch,
        )  # fmt: skip

    def coefficients(self) -> np.ndarray:
        return self.w[:, : len(self.b)] if self.outputs else self.w[: self.d]


@compiled
def _visit_rows(
    X: Array, order: Array, loss: Any, y: Array, s: Array, offset: Array, reach: float, relaxation: float,
    w: Array, b: Array, state: Array, z: Array, scratch: Array,
) -> tuple[float, float]:  # fmt: skip
    """z holds one row's scores. Each row's `state` is softmax's slopes; or a scalar loss's slope, the score at which
    that was taken, the curvature there, and whether they are set."""
    total = gain = 0.0
    for k in range(len(order)):
        i, later = order[k], order[min(k + 2, len(order) - 1)]
        fetch_row(X, later)
        prefetch(X[2], order[min(k + 4, len(order) - 1)])
        prefetch(y, later)
        prefetch(s, later)
        for p in range(0, state.shape[1] + 7, 8):
            prefetch(state, (later, p))
        squares = reach
        for p in span(X, i):
            squares += entry(X, i, p) ** 2
        multiply(X, i, 1, w, z)
        q = s[i] * squares / relaxation
        value, change = _visit(loss, i, y, s[i], offset, q, reach, b, state, z, scratch)
        if change > 0.0:
            add_transposed(X, i, 1, z, w)
        total, gain = total + s[i] * value, gain + s[i] * s[i] * squares * change
    return total, gain


@by_type
def _visit(
    loss: Any, i: Any, y: Any, weight: Any, offset: Any, q: Any, reach: Any, b: Any, state: Any, z: Any,
    scratch: Any,
) -> Any:  # fmt: skip
    """Update the row's slope and the intercept, and leave -weight·δ in z. Returns the row's loss, and |δ|²."""
    return _visit_scalar if z.ndim == 1 else _visit_softmax


def _visit_scalar(
    loss: Any, i: int, y: Array, weight: float, offset: Array, q: float, reach: float, b: Array, state: Array,
    z: Array, scratch: Array,
) -> tuple[float, float]:  # fmt: skip
    """Newton's method on  t - score + q·(ℓ'(t) - θ) = 0,  within a bracket, until a tenth of that is left, or less."""
    score = z[0] + b[0] + (offset[i] if len(offset) else 0.0)
    old = slope = state[i, 0]
    t, bend, value = state[i, 1], state[i, 2], 0.0
    if not state[i, 3]:
        t = score
        _, slope, bend = derivatives(loss[0], loss[1], t, y[i])
    excess = t - score + q * (slope - old)
    low, high, enough = min(t, t - excess), max(t, t - excess), 0.1 * min(abs(excess), 1.0)
    for _ in range(NEWTON_STEPS):
        t -= excess / (1.0 + q * bend)
        t = t if low <= t <= high else 0.5 * (low + high)
        value, slope, bend = derivatives(loss[0], loss[1], t, y[i])
        excess = t - score + q * (slope - old)
        if abs(excess) <= enough + 1e-12 * abs(t):
            break
        low, high = (t, high) if excess < 0.0 else (low, t)
    state[i, 0], state[i, 1], state[i, 2], state[i, 3] = slope, t, bend, 1.0
    z[0] = weight * (old - slope)
    b[0] += reach * z[0]
    return value, (slope - old) ** 2


def _visit_softmax(
    loss: Any, i: int, y: Array, weight: float, offset: Array, q: float, reach: float, b: Array, state: Array,
    z: Array, scratch: Array,
) -> tuple[float, float]:  # fmt: skip
    """One Newton step, with each class's curvature the larger of its old and new probability, so that it is safe."""
    classes, own, top = len(b), np.uint64(y[i]), -np.inf
    wanted, damping, curvature = scratch[0], scratch[1], scratch[2]
    for k in range(classes):
        wanted[k] = z[0, k] + b[k] + (offset[i, k] if len(offset) else 0.0)
        top = max(top, wanted[k])
    value, total = top - wanted[own], 0.0
    for k in range(classes):
        wanted[k] = exp(wanted[k] - top)
        total += wanted[k]
    excess = freedom = squares = 0.0
    for k in range(classes):
        new, old = wanted[k] / total, state[i, k] + (k == own)
        curvature[k] = max(new, old)
        damping[k], wanted[k] = 1.0 / (1.0 + q * curvature[k]), new - old
        excess += damping[k] * wanted[k]
        freedom += damping[k] * curvature[k]
    for k in range(classes):
        change = damping[k] * (wanted[k] - curvature[k] * (excess / freedom))  # so that they sum to zero
        state[i, k] += change
        z[0, k] = -weight * change
        b[k] += reach * z[0, k]
        squares += change * change
    return value + log(total), squares
