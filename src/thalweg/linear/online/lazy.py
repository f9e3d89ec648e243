"""Exact steps on sparse rows at the cost of their entries.

In the textbook methods the penalty, the momentum and the mean gradient move every coefficient at every step.
Here a column that the rows do not store is left behind, and takes its missed steps at once when next read.
"""

from math import expm1, log1p
from typing import Any, NamedTuple

from numba import types

from thalweg.core.arrays import Array
from thalweg.core.jit import by_type, inlined
from thalweg.linear.online.coefficients import Columns, Memory, move
from thalweg.linear.online.row_access import classes, u64
from thalweg.methods.stochastic.compiled_rules import constants, get, put, update


class Geometric(NamedTuple):
    """For plain steps of one size, under any penalty: a coefficient's idle moves form a geometric series."""

    stamps: Array  # how many steps each column has taken
    step: float


class Composed(NamedTuple):
    """For momentum or a schedule, under one L2 penalty: an idle step is a linear map, and maps compose.

    maps[t] leads from step t to step links[t]. Its row b is (x, m, total) from a unit of x, m or mean.
    """

    stamps: Array
    links: Array
    maps: Array


@by_type
def note_step(lag: Any, rule: Any, c: Any, l2: Any, t: Any) -> Any:
    """Record what step t does to an idle coefficient, by applying the rule itself."""

    def composed(lag: Composed, rule: Any, c: Any, l2: float, t: int) -> None:
        lag.links[t] = t + 1
        for b in range(3):
            x = 1.0 if b == 0 else 0.0
            m = 1.0 if b == 1 else 0.0
            mean = 1.0 if b == 2 else 0.0
            lag.maps[t, b, 0], lag.maps[t, b, 1], _, _ = update(rule, c, x, mean + l2 * x, m, 0.0, 1.0)
            lag.maps[t, b, 2] = x

    return composed if _is(lag, Composed) else lambda lag, rule, c, l2, t: None


@by_type
def catch_up(lag: Any, rule: Any, columns: Any, memory: Any, j: Any, t: Any) -> Any:
    """Bring column j to the start of step t."""
    if lag == types.none:
        return lambda lag, rule, columns, memory, j, t: None
    return _by_maps if _is(lag, Composed) else _by_series


@by_type
def stamp(lag: Any, j: Any, t: Any) -> Any:
    return (lambda lag, j, t: None) if lag == types.none else lambda lag, j, t: put(lag.stamps, j, t)


def _is(lag: Any, kind: type) -> bool:
    return isinstance(lag, types.BaseNamedTuple) and lag.instance_class is kind


@inlined
def _mapped(maps: Array, t: int, x: float, m: float, total: float, mean: float) -> tuple[float, float, float]:
    return (
        maps[t, 0, 0] * x + maps[t, 1, 0] * m + maps[t, 2, 0] * mean,
        maps[t, 0, 1] * x + maps[t, 1, 1] * m + maps[t, 2, 1] * mean,
        maps[t, 0, 2] * x + maps[t, 1, 2] * m + maps[t, 2, 2] * mean + total,
    )


def _by_maps(lag: Composed, rule: Any, columns: Columns, memory: Memory, j: int, t: int) -> None:
    stamps, links, maps = lag
    now = u64(stamps[j])
    while now < u64(t):
        after = u64(links[now])
        if after < u64(t):  # halve the path, as union-find does, so that later columns need few hops
            for b in range(3):
                maps[now, b, 0], maps[now, b, 1], maps[now, b, 2] = _mapped(
                    maps, after, maps[now, b, 0], maps[now, b, 1], maps[now, b, 2], 1.0 if b == 2 else 0.0
                )
            links[now] = links[after]
        for e in range(u64(j) * classes(columns.outputs), (u64(j) + u64(1)) * classes(columns.outputs)):
            memory.x[e], m, total = _mapped(
                maps, now, memory.x[e], get(memory.m, e, 0.0), get(memory.total, e, 0.0), get(memory.mean, e, 0.0)
            )
            put(memory.m, e, m)
            put(memory.total, e, total)
        now = u64(links[now])
    stamps[j] = t


@inlined
def _series(decay: float, count: int) -> tuple[float, float]:
    """With r = 1 - decay: r + r² + ... to `count` terms, and the sum of all its shorter partial sums."""
    if decay * count < 1e-6:
        pairs = count * (count - 1.0) / 2
        return count - decay * (pairs + count), pairs * (1.0 - decay * (count + 1.0) / 3)
    powers = -expm1(count * log1p(-decay)) / decay
    return (1.0 - decay) * powers, (1.0 - decay) * (count - powers) / decay


@inlined
def _same_piece(x: float, y: float, l1: Array, lower: Array, upper: Array, j: int) -> bool:
    """Whether no kink of the penalty lies from x to y."""
    if l1 is None:
        return True
    return (x * y > 0 or get(l1, j, 0.0) == 0) and get(lower, j, 0.0) < y < get(upper, j, 0.0)


def _by_series(lag: Geometric, rule: Any, columns: Columns, memory: Memory, j: int, t: int) -> None:
    c = constants(rule, lag.step, 1.0)
    l2 = get(columns.l2, j, 0.0)
    for e in range(u64(j) * classes(columns.outputs), (u64(j) + u64(1)) * classes(columns.outputs)):
        left = t - lag.stamps[j]
        while left > 0:
            before = memory.x[e]
            move(rule, c, columns, memory, j, e, 0.0, 1.0, l2)
            x = memory.x[e]
            left = left - 1
            steady = x == before or _same_piece(before, x, columns.l1, columns.lower, columns.upper, j)
            jump = left if steady and lag.step * l2 < 1 else 0
            while jump:  # as many more steps as stay short of the next kink
                moves, passed = _series(lag.step * l2, jump)
                end = x + (x - before) * moves
                if end == x or _same_piece(x, end, columns.l1, columns.lower, columns.upper, j):
                    put(memory.total, e, get(memory.total, e, 0.0) + jump * x + (x - before) * passed)
                    memory.x[e] = end
                    left = left - jump
                    break
                jump //= 2
    lag.stamps[j] = t
