"""The arrays that compiled steps work on, and the move of one coefficient."""

from typing import Any, NamedTuple

from thalweg.core.arrays import Array
from thalweg.core.jit import inlined
from thalweg.methods.stochastic.compiled_rules import get, put, update

NEGLIGIBLE = 1e-290  # idle memories decay to subnormal numbers, which are very slow


class Data(NamedTuple):
    """What belongs to the rows."""

    loss: Any  # its handle
    y: Array
    offset: Array | None
    factors: Array  # a row's weight over its chance of being drawn
    weights: Array | None  # for the mean of the table
    table: Array | None  # SAGA's slopes


class Columns(NamedTuple):
    """What belongs to the columns. The intercept, if `size` leaves room for one, is column d."""

    d: int
    size: int
    outputs: int | None
    shift: Array | None
    scale: Array | None  # of the step
    rarity: Array | None  # 1 over the weight of the rows that store the column; see `LinearRunner`
    l2: Array | float
    l1: Array | None
    lower: Array | None
    upper: Array | None


class Memory(NamedTuple):
    """What belongs to the coefficients."""

    x: Array
    m: Array | None
    v: Array | None
    total: Array | None
    mean: Array | None  # the loss's gradient at the snapshot, or the mean of the table
    snapshot: Array | None


@inlined
def _proximal(x: float, reach: float, l1: Array, lower: Array, upper: Array, j: int) -> float:
    if l1 is None:
        return x
    pull = reach * get(l1, j, 0.0)
    return min(max(x - min(max(x, -pull), pull), get(lower, j, 0.0)), get(upper, j, 0.0))


@inlined
def move(
    rule: Any, c: Any, columns: Columns, memory: Memory, j: int, e: int, g: float, share: float, l2: float
) -> None:
    """Step coefficient e, of column j. The rows' own gradient g gets a `share` of the common terms."""
    x = memory.x[e]
    put(memory.total, e, get(memory.total, e, 0.0) + x)
    g += share * (get(memory.mean, e, 0.0) + l2 * x)
    x, m, v, reach = update(rule, c, x, g, get(memory.m, e, 0.0), get(memory.v, e, 0.0), get(columns.scale, j, 1.0))
    memory.x[e] = _proximal(x, share * reach, columns.l1, columns.lower, columns.upper, j)
    put(memory.m, e, 0.0 if abs(m) < NEGLIGIBLE else m)
    put(memory.v, e, 0.0 if v < NEGLIGIBLE else v)
