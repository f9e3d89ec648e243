"""The fused pass: scores, loss and gradient from one reading of each row, a tile at a time."""

from typing import Any

import numpy as np

from thalweg.core.arrays import Array
from thalweg.core.jit import by_type, formula, kernel
from thalweg.data.kernels.access import frozen, padded_shape, plain
from thalweg.data.kernels.products import add_transposed, multiply
from thalweg.data.storage.compiled import RUN
from thalweg.losses.base import Loss
from thalweg.losses.compiled import softmax_kernels
from thalweg.losses.compiled.kernels import SOURCES, TILE, on_tile
from thalweg.losses.parts.elementary import where

WIDE = 1000  # columns from which it may pay to read only those in use
FEW = 1 / 16  # the share of them in use up to which it does

compiled = kernel(*SOURCES, "data/kernels/*.py")


def fused_pass(
    matrix: Any, loss: Loss, y: Array, s: Array, offset: Array | None, w: np.ndarray | None, b: np.ndarray,
    slopes: np.ndarray,
) -> tuple[tuple[Any, ...], np.ndarray]:  # fmt: skip
    """For a `CompiledMatrix`: the fields of `Totals`, and what `Loss.curvature` takes.

    With one score, `slopes` gets the weighted slopes unless it is empty.
    """
    outputs = b.shape if loss.multiclass else ()
    none = np.empty((0, *outputs))
    gradient_rows = 0 if w is None else len(w)
    if w is not None and not matrix.sparse and len(w) >= WIDE and np.count_nonzero(w) <= FEW * len(w):
        used = np.unique(w.nonzero()[0])
        with np.errstate(over="ignore", invalid="ignore"):
            scores = matrix.X[matrix.first : matrix.first + matrix.n, used] @ w[used]
        offset = scores if offset is None else scores + offset
        w = None
    tile = matrix.tile_rows(none)
    levels = 1 + matrix.sums_in_runs
    stored = np.empty((matrix.n, *outputs))
    sums = np.zeros(3)
    g_w = np.zeros((levels, *padded_shape(gradient_rows, outputs)))
    g_b = np.zeros((levels, len(b)))
    _evaluate(
        matrix.view, matrix.first, TILE.handle(loss), matrix.coefficients(none if w is None else w), plain(b),
        plain(y), plain(s), frozen(none) if offset is None else plain(offset), np.zeros(padded_shape(tile, outputs)),
        np.empty((len(b) + softmax_kernels.SPARE_ROWS, tile)), stored, slopes, sums, g_w, g_b,
        tile * max(1, RUN // tile),
    )  # fmt: skip
    return (*sums.tolist(), g_w[-1, ..., : len(b) if outputs else gradient_rows], g_b[-1]), stored


@compiled
def _evaluate(
    X: Array, first: int, loss: Any, w: Array, b: Array, y: Array, s: Array, offset: Array,
    z: Array, scratch: Array, stored: Array, slopes: Array, sums: Array, g_w: Array, g_b: Array, run: int,
) -> None:  # fmt: skip
    """z holds one tile's scores. With an empty w, the offsets are the whole product.

    The last entries of `g_w` and `g_b` get the gradient. If the first are others, they sum `run` rows at a time,
    which keeps every sum short, and so the allowance for its rounding small.
    """
    flat = z.reshape(-1)
    for start in range(0, len(y), len(z)):
        stop = min(start + len(z), len(y))
        if len(w):
            multiply(X, first + start, stop - start, w, z)
        else:
            for t in range(len(flat)):
                flat[t] = 0.0
        _weigh(loss, z, b, y[start:stop], s[start:stop], offset[start:stop], scratch, stored[start:stop], sums, g_b[0])
        kept = slopes[start:stop]
        for t in range(len(kept)):
            kept[t] = flat[t]
        if g_w.size:
            add_transposed(X, first + start, stop - start, z, g_w[0])
        if len(g_w) > 1 and (stop % run == 0 or stop == len(y)):
            _carry(g_w.reshape(2, g_w.size // 2))
            _carry(g_b)


@formula
def _carry(sums: Array) -> None:
    for j in range(sums.shape[1]):
        sums[1, j] += sums[0, j]
        sums[0, j] = 0.0


@by_type
def _weigh(loss: Any, z: Any, b: Any, y: Any, s: Any, offset: Any, scratch: Any, h: Any, sums: Any, g_b: Any) -> Any:
    """Add b and any offset to the first len(y) scores in z, then replace them by the weighted slopes."""
    return _one_score if z.ndim == 1 else _several_scores


def _one_score(
    loss: Any, z: Array, b: Array, y: Array, s: Array, offset: Array, scratch: Array, h: Array, sums: Array, g_b: Array
) -> None:
    intercept = b[0]
    value = scratch[0]
    for t in range(len(y)):
        z[t] += intercept
    for t in range(len(offset)):
        z[t] += offset[t]
    on_tile(loss, (z, y, value, h))
    total = slopes = squares = curvatures = 0.0
    for t in range(len(y)):
        counts = s[t] > 0.0  # a row of no weight may have overflowed
        slope = where(counts, z[t], 0.0)
        bend = where(counts, h[t], 0.0)
        z[t] = s[t] * slope
        h[t] = s[t] * bend
        total += s[t] * where(counts, value[t], 0.0)
        slopes += s[t] * slope
        squares += s[t] * slope * slope
        curvatures += s[t] * bend
    sums[0] += total
    sums[1] += squares
    sums[2] += curvatures
    g_b[0] += slopes


def _several_scores(
    loss: Any, z: Array, b: Array, y: Array, s: Array, offset: Array, scratch: Array, h: Array, sums: Array, g_b: Array
) -> None:
    for k in range(len(b)):
        scores = scratch[k]
        for t in range(len(y)):
            scores[t] = z[t, k] + b[k]
        for t in range(len(offset)):
            scores[t] += offset[t, k]
    softmax_kernels.on_tile(y, s, scratch, z, h, sums, g_b)
