"""Dual coordinate ascent on  Σ sᵢ·ℓ(xᵢ·w + b + offsetᵢ) + |w - c|²/2 + (b - c')²/(2·reach).

Row i keeps a slope θᵢ, and w = c - Σ sᵢθᵢxᵢ throughout. A visit changes θᵢ by δ, which moves the row's own score by
-feedback·δ, for feedback = sᵢ·(|xᵢ|² + reach). It chooses δ so that θᵢ is the loss's slope at the new score.
"""

from typing import Any

import numpy as np

from thalweg.core.arrays import Array
from thalweg.core.jit import by_type
from thalweg.data.kernels.access import entry, fetch_row, kernel_view, padded_shape, plain, span
from thalweg.data.kernels.lanes import prefetch
from thalweg.data.kernels.products import add_transposed, multiply
from thalweg.linear.block import Block
from thalweg.linear.fused import compiled
from thalweg.losses.base import Loss
from thalweg.losses.compiled.kernels import ROW, on_row
from thalweg.losses.compiled.softmax_kernels import to_dual_step

NEWTON_STEPS = 60
ENOUGH = 0.1  # the share of a row's disagreement that a visit may leave
ROUNDING = 1e-12  # of a score


class DualSteps:
    """For a CSR matrix X. It starts at w = c = 0 and b = c'; to move a center, move w or b by as much."""

    def __init__(self, X: Any, rows: Block, loss: Loss, b: Array, reach: float) -> None:
        self.outputs = b.shape if loss.multiclass else ()
        self.d = X.shape[1]
        offset = np.empty((0, *self.outputs)) if rows.offset is None else rows.offset
        self.data = kernel_view(X), ROW.handle(loss), plain(rows.y), plain(rows.s), plain(offset), float(reach)
        self.w = np.zeros(padded_shape(self.d, self.outputs), dtype=np.float32)
        self.b = b.copy()
        self._state = np.zeros((len(rows), *(self.outputs or (4,))))

    def visit(self, rows: Array, relaxation: float) -> tuple[float, float]:
        """Returns the loss that the rows had, and about twice the gain of the dual. Any relaxation under 2 gains."""
        z = np.zeros(padded_shape(1, self.outputs))
        return _visit_rows(*self.data, rows, relaxation, self.w, self.b, self._state, z, np.empty((2, len(self.b))))

    def coefficients(self) -> np.ndarray:
        return self.w[:, : len(self.b)] if self.outputs else self.w[: self.d]


@compiled
def _visit_rows(
    X: Array, loss: Any, y: Array, s: Array, offset: Array, reach: float, order: Array, relaxation: float,
    w: Array, b: Array, state: Array, z: Array, scratch: Array,
) -> tuple[float, float]:  # fmt: skip
    """z holds one row's scores. Each row's `state` is its slopes; or with one score its slope, the score at which that
    was taken, the curvature there, and whether they are set."""
    total = gain = 0.0
    flat = z.reshape(-1)[: len(b)]
    for k in range(len(order)):
        i = order[k]
        later = order[min(k + 2, len(order) - 1)]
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
        for output in range(len(b)):
            flat[output] += b[output] + (offset.reshape(-1)[i * len(b) + output] if len(offset) else 0.0)
        value = _change(w, loss, flat, state[i], y[i], s[i] * squares / relaxation, scratch)
        change = 0.0
        for output in range(len(b)):
            state[i, output] += flat[output]
            change += flat[output] ** 2
            flat[output] *= -s[i]
            b[output] += reach * flat[output]
        if change > 0.0:
            add_transposed(X, i, 1, z, w)
        total += s[i] * value
        gain += s[i] * s[i] * squares * change
    return total, gain


@by_type
def _change(w: Any, loss: Any, z: Any, state: Any, y: Any, feedback: Any, scratch: Any) -> Any:
    """Replace a row's scores by δ, and return its loss."""
    return _one_score if w.ndim == 1 else _several_scores


def _several_scores(w: Array, loss: Any, z: Array, state: Array, y: float, feedback: float, scratch: Array) -> float:
    return to_dual_step(z, state, np.int64(y), feedback, scratch)


def _one_score(w: Array, loss: Any, z: Array, state: Array, y: float, feedback: float, scratch: Array) -> float:
    """Newton's method on  t - score + feedback·(ℓ'(t) - θ) = 0,  within a bracket."""
    score = z[0]
    old = slope = state[0]
    t = state[1]
    bend = state[2]
    value = 0.0
    if not state[3]:
        t = score
        _, slope, bend = on_row(loss, (t, y))
    excess = t - score + feedback * (slope - old)
    low = min(t, t - excess)
    high = max(t, t - excess)
    enough = ENOUGH * min(abs(excess), 1.0)
    for _ in range(NEWTON_STEPS):
        t -= excess / (1.0 + feedback * bend)
        t = t if low <= t <= high else 0.5 * (low + high)
        value, slope, bend = on_row(loss, (t, y))
        excess = t - score + feedback * (slope - old)
        if abs(excess) <= enough + ROUNDING * abs(t):
            break
        low = t if excess < 0.0 else low
        high = high if excess < 0.0 else t
    state[1] = t
    state[2] = bend
    state[3] = 1.0
    z[0] = slope - old
    return value
