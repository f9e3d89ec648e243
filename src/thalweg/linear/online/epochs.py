"""The compiled steps on a linear model. Numba makes a version for each rule and each set of arrays in use."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from thalweg.core.arrays import Array
from thalweg.core.jit import by_type, inlined, kernel
from thalweg.data.kernels.access import column, entry, fetch_row, is_dense, kernel_view, plain, span
from thalweg.linear.online.coefficients import Columns, Data, Memory, move
from thalweg.linear.online.lazy import catch_up, note_step, stamp
from thalweg.linear.online.row_access import (
    add_scores,
    around,
    classes,
    fetch,
    place,
    to_slopes,
    u64,
    within,
)
from thalweg.methods.stochastic.compiled_rules import SOURCES, constants, get, put

compiled = kernel(SOURCES, "linear/online/*.py", "losses/**/*.py", "data/kernels/*.py")
AHEAD = 3  # rows between asking for one and using it
CACHED = 2**17  # coefficients, beyond which those of a sparse row are asked for ahead too


class BatchScratch(NamedTuple):
    """Scratch space for a batch's gradient. Each is zero between steps."""

    g: Array
    shares: Array | None  # for each column; None if every column moves in every step
    touched: Array | None  # the columns that have a share


@compiled
def take_steps(
    X: Any, rows: Array, sizes: Array, count: int, rule: Any, data: Data, columns: Columns, memory: Memory,
    lag: Any, batch: BatchScratch | None, slopes: Array, scratch: Array,
) -> None:  # fmt: skip
    """One step of each size, on equal runs of `rows`, after `count` earlier steps. `_steps` counts no references."""
    _steps(X, rows, sizes, count, rule, data, columns, memory, lag, batch, slopes, scratch)


@inlined
def _steps(
    X: Any, rows: Array, sizes: Array, count: int, rule: Any, data: Data, columns: Columns, memory: Memory,
    lag: Any, batch: BatchScratch | None, slopes: Array, scratch: Array,
) -> None:  # fmt: skip
    size = len(rows) // len(sizes)
    last = len(rows) - 1
    for t in range(len(sizes)):
        c = constants(rule, sizes[t], count + t + 1.0)
        touched = 0
        note_step(lag, rule, c, columns.l2, t)
        for r in range(t * size, (t + 1) * size):
            i = rows[u64(r)]
            _fetch_ahead(X, data, columns, rows[u64(min(r + AHEAD, last))], rows[u64(min(r + 2 * AHEAD, last))])
            if columns.d * classes(columns.outputs) > CACHED:
                _fetch_columns(X, rows[u64(min(r + 1, last))], columns, memory)
            if lag is not None:
                for p in span(X, i):
                    catch_up(lag, rule, columns, memory, column(X, p), t)
            _slopes_at(X, i, data, columns, memory.x, slopes)
            _reduce_variance(X, i, data, columns, memory.snapshot, data.table, slopes, scratch)
            if batch is None:
                _step_on_row(X, i, rule, c, data, columns, memory, lag, slopes, t)
            else:
                touched = _gather(X, i, data.factors[i] / size, columns, batch, slopes, touched)
        if batch is not None:
            _step_on_batch(X, rule, c, columns, memory, lag, batch, touched, t)
    if lag is not None:
        for j in range(columns.d):
            catch_up(lag, rule, columns, memory, j, len(sizes))


@inlined
def _fetch_ahead(X: Any, data: Data, columns: Columns, soon: int, later: int) -> None:
    fetch_row(X, soon)
    fetch(X, later)
    fetch(data.y, soon)
    fetch(data.factors, soon)
    fetch(data.weights, soon)
    fetch(data.offset, soon * classes(columns.outputs))
    fetch(data.table, soon * classes(columns.outputs))


@by_type
def _fetch_columns(X: Any, i: Any, columns: Any, memory: Any) -> Any:
    def sparse(X: Any, i: int, columns: Columns, memory: Memory) -> None:
        for p in span(X, i):
            j = column(X, p)
            e = j * classes(columns.outputs)
            fetch(columns.scale, j)
            fetch(columns.rarity, j)
            fetch(memory.x, e)
            fetch(memory.mean, e)
            fetch(memory.snapshot, e)

    return (lambda X, i, columns, memory: None) if is_dense(X) else sparse


@inlined
def _slopes_at(X: Any, i: int, data: Data, columns: Columns, x: Array, z: Array) -> None:
    outputs = columns.outputs
    for k in range(classes(outputs)):
        z[k] = get(data.offset, i * classes(outputs) + k, 0.0)
        z[k] += x[place(X, outputs, columns.size, columns.d, k)] if columns.size > columns.d else 0.0
    add_scores(X, i, columns.shift, outputs, columns.size, x, z)
    to_slopes(data.loss, outputs, z, data.y[i])
    for k in range(classes(outputs)):
        z[k] = z[k] if data.factors[i] > 0 else 0.0  # a row of no weight may have overflowed


@inlined
def _reduce_variance(
    X: Any, i: int, data: Data, columns: Columns, snapshot: Array, table: Array, slopes: Array, scratch: Array
) -> None:
    if snapshot is not None:
        _slopes_at(X, i, data, columns, snapshot, scratch)
        for k in range(classes(columns.outputs)):
            slopes[k] -= scratch[k]
    if table is not None:
        for k in range(classes(columns.outputs)):
            e = i * classes(columns.outputs) + k
            slopes[k], table[e] = slopes[k] - table[e], slopes[k]


@by_type
def _share(rarity: Any, j: Any, factor: Any) -> Any:
    return (lambda rarity, j, factor: 1.0) if rarity == types.none else lambda rarity, j, factor: factor * rarity[j]


@inlined
def _step_on_row(
    X: Any, i: int, rule: Any, c: Any, data: Data, columns: Columns, memory: Memory, lag: Any, slopes: Array, t: int
) -> None:
    outputs = columns.outputs
    factor = data.factors[i]
    weight = get(data.weights, i, 0.0)
    for k in around(X, outputs):
        first = slopes[k]
        for p in span(X, i):
            j = column(X, p)
            a = entry(X, i, p) - get(columns.shift, j, 0.0)
            share = _share(columns.rarity, j, factor)
            l2 = get(columns.l2, j, 0.0)
            for q in within(X, outputs):
                e = place(X, outputs, columns.size, j, k + q)
                slope = _own(X, outputs, slopes, q, first)
                move(rule, c, columns, memory, j, e, factor * slope * a, share, l2)
                _add_to_mean(data.weights, memory.mean, e, weight * slope * a)
            stamp(lag, j, t + 1)
    for k in range(classes(outputs) if columns.size > columns.d else u64(0)):
        e = place(X, outputs, columns.size, columns.d, k)
        move(rule, c, columns, memory, columns.d, e, factor * slopes[k], 1.0, 0.0)
        _add_to_mean(data.weights, memory.mean, e, weight * slopes[k])


@by_type
def _own(X: Any, outputs: Any, slopes: Any, q: Any, first: Any) -> Any:
    """The class's slope: held in a register, unless the innermost loop is over the classes."""
    if isinstance(X, types.Array) or outputs == types.none:
        return lambda X, outputs, slopes, q, first: first
    return lambda X, outputs, slopes, q, first: slopes[q]


@inlined
def _add_to_mean(weights: Array, mean: Array, e: int, change: float) -> None:
    if weights is not None:
        mean[e] += change


@inlined
def _add_row(X: Any, i: int, factor: float, columns: Columns, slopes: Array, total: Array) -> None:
    outputs = columns.outputs
    for k in around(X, outputs):
        first = slopes[k]
        for p in span(X, i):
            j = column(X, p)
            a = factor * (entry(X, i, p) - get(columns.shift, j, 0.0))
            for q in within(X, outputs):
                total[place(X, outputs, columns.size, j, k + q)] += a * _own(X, outputs, slopes, q, first)
    for k in range(classes(outputs) if columns.size > columns.d else u64(0)):
        total[place(X, outputs, columns.size, columns.d, k)] += factor * slopes[k]


@inlined
def _gather(X: Any, i: int, factor: float, columns: Columns, batch: BatchScratch, slopes: Array, touched: int) -> int:
    _add_row(X, i, factor, columns, slopes, batch.g)
    return _note_columns(X, i, factor, columns.rarity, batch.shares, batch.touched, touched)


@inlined
def _note_columns(X: Any, i: int, factor: float, rarity: Array, shares: Array, touched: Array, count: int) -> int:
    if shares is not None:
        for p in span(X, i):
            j = column(X, p)
            touched[u64(count)] = j
            share = 1.0 if rarity is None else shares[j] + factor * get(rarity, j, 0.0)
            count = count + (shares[j] == 0 and share > 0)
            shares[j] = share
    return count


@by_type
def _moving(touched: Any, count: Any, d: Any) -> Any:
    return (lambda touched, count, d: u64(d)) if touched == types.none else lambda touched, count, d: u64(count)


@inlined
def _step_on_batch(
    X: Any, rule: Any, c: Any, columns: Columns, memory: Memory, lag: Any, batch: BatchScratch, touched: int, t: int
) -> None:
    outputs = columns.outputs
    for k in around(X, outputs):
        for p in range(_moving(batch.touched, touched, columns.d)):
            j = get(batch.touched, p, p)
            share = get(batch.shares, j, 1.0)
            l2 = get(columns.l2, j, 0.0)
            for q in within(X, outputs):
                e = place(X, outputs, columns.size, j, k + q)
                move(rule, c, columns, memory, j, e, batch.g[e], share, l2)
                batch.g[e] = 0.0
            put(batch.shares, j, 0.0)
            stamp(lag, j, t + 1)
    for k in range(classes(outputs) if columns.size > columns.d else u64(0)):
        e = place(X, outputs, columns.size, columns.d, k)
        move(rule, c, columns, memory, columns.d, e, batch.g[e], 1.0, 0.0)
        batch.g[e] = 0.0


def presence_in(block: Any) -> np.ndarray:
    """For each column, the weight of the block's rows that store it."""
    total = np.zeros(block.matrix.X.shape[1])
    _add_presence(kernel_view(block.matrix.X), block.matrix.first, plain(block.s), total)
    return total


@compiled
def _add_presence(X: Any, first: int, weights: Array, total: Array) -> None:
    for t in range(len(weights)):
        for p in span(X, first + t):
            total[column(X, p)] += weights[t]


@compiled
def deal(chances: Array, uniforms: Array, rows: Array) -> None:
    """`sampling.apportioned` and a shuffle, into zeroed `rows`. NumPy's cost as much as a short step."""
    count = len(rows)
    end = uniforms[-1]
    row = 0
    for i in range(len(chances) - 1):
        end += chances[i] * count
        if end < count:
            rows[u64(end)] += 1
    for t in range(count):
        row = row + rows[t]
        other = u64(uniforms[t] * (t + 1))
        rows[t] = rows[other]
        rows[other] = row
