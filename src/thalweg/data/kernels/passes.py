"""The compiled passes over one block of rows. For dense X, vectors as long as a row are padded to whole fours."""

from typing import Any

import numpy as np

from thalweg.core.arrays import Array
from thalweg.core.jit import by_type, kernel
from thalweg.data.kernels.access import column, entry, fetch_row, four, is_by_rows, is_dense, span
from thalweg.data.kernels.lanes import load, prefetch, store, summed, zeros
from thalweg.data.kernels.products import add_product, add_transposed, multiply

AHEAD = 4  # rows, where they are scattered
FETCHED_ENTRIES = 512  # ahead, where they are in order

compiled = kernel("data/kernels/*.py")


@compiled
def product(X: Array, first: int, rows: int, tile: int, w: Array, z: Array) -> None:
    for start in range(0, rows, tile):
        multiply(X, first + start, min(tile, rows - start), w, z[start:])


@compiled
def transposed_product(X: Array, first: int, rows: int, tile: int, r: Array, total: Array) -> None:
    for start in range(0, rows, tile):
        add_transposed(X, first + start, min(tile, rows - start), r[start:], total)


@compiled
def moments(X: Array, first: int, shift: Array | None, weights: Array, total: Array) -> None:
    """Weighted sums and sums of squares of each column's stored entries, less any shift.

    For dense X they are total[0] and total[1]. For sparse X a column's lie together, to share a cache line.
    """
    _moments(X, first, shift, weights, total)


@by_type
def _moments(X: Any, first: Any, shift: Any, weights: Any, total: Any) -> Any:
    def by_rows(X: Array, first: int, shift: Array | None, weights: Array, total: Array) -> None:
        for t in range(len(weights)):
            for p in span(X, first + t):
                j = column(X, p)
                x = entry(X, first + t, p)
                _add_moments(X, x if shift is None else x - shift[j], j, weights, np.uint64(t), total)

    def by_fours(X: Array, first: int, shift: Array, weights: Array, total: Array) -> None:
        for start in range(0, len(weights), 8):
            for j in range(0, X.shape[1], 4):
                center = load(shift, j, 4)
                sums = zeros(4)
                squares = zeros(4)
                for t in range(np.uint64(start), np.uint64(min(start + 8, len(weights)))):
                    prefetch(X, (first + start + 8, FETCHED_ENTRIES + 8 * j + 4 * (np.int64(t) - start)))
                    x = four(X, first + np.int64(t), j) - center
                    sums += x * weights[t]
                    squares += x * weights[t] * x
                store(total, (0, j), load(total, (0, j), 4) + sums)
                store(total, (1, j), load(total, (1, j), 4) + squares)

    def by_columns(X: Array, first: int, shift: Array, weights: Array, total: Array) -> None:
        for start in range(0, len(weights), 4096):  # the weights stay in the cache
            some = weights[start : start + 4096]
            for j in span(X, first):
                sums = squares = 0.0
                for t in range(len(some)):
                    x = X[np.uint64(first + start + t), j] - shift[j]
                    sums += some[t] * x
                    squares += some[t] * x * x
                total[0, j] += sums
                total[1, j] += squares

    return by_rows if weights.ndim == 2 or not is_dense(X) else by_fours if is_by_rows(X) else by_columns


@by_type
def _add_moments(X: Any, x: Any, j: Any, weights: Any, t: Any, total: Any) -> Any:
    def sparse(X: Array, x: float, j: int, weights: Array, t: int, total: Array) -> None:
        weighted = weights[t] * x
        total[j, 0] += weighted
        total[j, 1] += weighted * x

    def several(X: Array, x: float, j: int, weights: Array, t: int, total: Array) -> None:
        for k in range(0, weights.shape[1], 4):
            weighted = load(weights, (t, k), 4) * x
            store(total, (j, 0, k), load(total, (j, 0, k), 4) + weighted)
            store(total, (j, 1, k), load(total, (j, 1, k), 4) + weighted * x)

    return several if weights.ndim == 2 else sparse


@compiled
def row_squares(X: Array, first: int, shift: Array | None, factors: Array, out: Array) -> None:
    _row_squares(X, first, shift, factors, out)


@by_type
def _row_squares(X: Any, first: Any, shift: Any, factors: Any, out: Any) -> Any:
    def by_entries(X: Array, first: int, shift: Array | None, factors: Array, out: Array) -> None:
        for t in range(len(out)):
            total = 0.0
            for p in span(X, first + t):
                j = column(X, p)
                x = entry(X, first + t, p)
                x = x if shift is None else x - shift[j]
                total += factors[j] * x * x
            out[t] = total

    def by_fours(X: Array, first: int, shift: Array, factors: Array, out: Array) -> None:
        for t in range(len(out)):
            total = zeros(4)
            for j in range(0, X.shape[1], 4):
                prefetch(X, (first + t, j + FETCHED_ENTRIES))
                x = four(X, first + t, j) - load(shift, j, 4)
                total += x * load(factors, j, 4) * x
            out[t] = summed(total)

    return by_fours if is_by_rows(X) else by_entries


@compiled
def gather(
    X: Array, rows: Array, places: Array, shift: Array, ends: Any, last: Array, factors: Array, tile: Array
) -> None:
    """Write the chosen rows, less `shift` and times `factors`, into a tile that started as zeros.

    `places` is None for all columns. Otherwise it lists the chosen ones if X is dense; if X is
    sparse it holds each column's place in the tile, or -1. `ends` is the number of those columns, and whether a
    column of ones follows. Then comes `last`, unless it is empty.
    Up to three entries past the end of each row of the tile may be overwritten.
    """
    _gather(X, rows, places, shift, factors, tile)
    for t in range(len(rows)):
        if ends[1]:
            tile[t, ends[0]] = factors[t]
        if len(last):
            tile[t, ends[0] + ends[1]] = last[t] * factors[t]


@by_type
def _gather(X: Any, rows: Any, places: Any, shift: Any, factors: Any, tile: Any) -> Any:
    def by_rows(X: Array, rows: Array, places: None, shift: Array, factors: Array, tile: Array) -> None:
        for t in range(len(rows)):
            i = rows[t]
            factor = factors[t]
            fetch_row(X, rows[min(t + AHEAD, len(rows) - 1)])
            for p in span(X, i):
                tile[t, column(X, p)] = (entry(X, i, p) - shift[column(X, p)]) * factor

    def by_fours(X: Array, rows: Array, places: None, shift: Array, factors: Array, tile: Array) -> None:
        for t in range(len(rows)):
            i = rows[t]
            factor = factors[t]
            fetch_row(X, rows[min(t + AHEAD, len(rows) - 1)])
            for j in range(0, X.shape[1], 4):
                store(tile, (t, j), (four(X, i, j) - load(shift, j, 4)) * factor)

    def by_columns(X: Array, rows: Array, places: None, shift: Array, factors: Array, tile: Array) -> None:
        for start in range(0, len(rows), 128):
            for j in span(X, 0):
                for t in range(np.uint64(start), np.uint64(min(start + 128, len(rows)))):
                    tile[t, j] = (X[np.uint64(rows[t]), j] - shift[j]) * factors[t]

    def some_dense(X: Array, rows: Array, places: Array, shift: Array, factors: Array, tile: Array) -> None:
        for t in range(len(rows)):
            i = rows[t]
            factor = factors[t]
            fetch_row(X, rows[min(t + AHEAD, len(rows) - 1)])
            for place in range(len(places)):
                tile[t, place] = (X[i, places[place]] - shift[places[place]]) * factor

    def some_sparse(X: Array, rows: Array, places: Array, shift: Array, factors: Array, tile: Array) -> None:
        for t in range(len(rows)):
            i = rows[t]
            factor = factors[t]
            fetch_row(X, rows[min(t + AHEAD, len(rows) - 1)])
            for p in span(X, i):
                if places[column(X, p)] >= 0:
                    tile[t, places[column(X, p)]] = (entry(X, i, p) - shift[column(X, p)]) * factor

    if is_dense(places):
        return some_dense if is_dense(X) else some_sparse
    return by_rows if not is_dense(X) else by_fours if is_by_rows(X) else by_columns


@compiled
def narrow_gram(
    X: Array, rows: Array, places: Array, shift: Array, ends: Any, last: Array, factors: Array, tile: Array,
    lower: Array,
) -> None:  # fmt: skip
    """Add the lower triangle of the Gram matrix of what `gather` gives, for dense X."""
    for start in range(0, len(rows), len(tile)):
        stop = min(start + len(tile), len(rows))
        gather(X, rows[start:stop], places, shift, ends, last[start:stop], factors[start:stop], tile)
        add_product(tile[: stop - start].T, tile, lower, stop > 0)


@compiled
def sparse_gram(
    X: Array,
    rows: Array,
    places: Array,
    shift: Array,
    weights: Array,
    ones: bool,
    where: Array,
    what: Array,
    half: Array,
) -> None:
    """Add each row's weighted outer product, each pair of entries once, so that the Gram matrix is
    half + half.T. `where` and `what` are scratch space for a row."""
    for t in range(len(rows)):
        i = rows[t]
        count = np.uint64(0)
        fetch_row(X, rows[min(t + AHEAD, len(rows) - 1)])
        for p in span(X, i):
            j = column(X, p)
            if places[j] >= 0:
                where[count] = places[j]
                what[count] = entry(X, i, p) - shift[j]
                count += np.uint64(1)
        if ones:
            where[count] = len(half) - 1
            what[count] = 1.0
            count += np.uint64(1)
        for a in range(count):
            row = where[a]
            weighted = weights[t] * what[a]
            half[row, row] += 0.5 * weighted * what[a]
            for c in range(a):
                half[row, where[c]] += weighted * what[c]


@compiled
def csr_faults(X: Array, first: int, stop: int, last_row: Array) -> tuple[bool, bool]:
    """Whether a column number is out of range, and whether a row stores one twice. `last_row` starts at -1."""
    repeated = False
    for i in range(first, stop):
        for p in span(X, i):
            j = column(X, p)
            if j >= len(last_row):
                return True, repeated
            repeated |= last_row[j] == i
            last_row[j] = i
    return False, repeated


@compiled
def draw(h: Array, leverage: Array, scale: float, stride: float, rows: Array, chances: Array) -> int:
    """See `Block.draw`. Every row is written and only some are kept, since a branch would be mispredicted."""
    count = np.uint64(0)
    for i in range(len(h)):
        chance = h[i] * leverage[i] * scale
        ticket = (i + 1) * stride
        rows[count] = i
        chances[count] = min(chance, 1.0)
        count += np.uint64(chance > ticket - np.floor(ticket))
    return int(count)
