"""Convex sets that x must stay in, and a problem restricted to one."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import inf, prod
from typing import Any

import numpy as np

from thalweg.core.arrays import Array, clip, copied, is_array, like, namespace, norm, shaped, to_numpy
from thalweg.core.problem import Problem
from thalweg.functions.penalised import Penalised

BY_SIDE = "For an array of lows and one of highs, pass scipy.optimize.Bounds(lows, highs)."


@dataclass(frozen=True)
class Ball:
    """The points within `radius` of `center`. Calling it projects."""

    radius: float = 1.0
    center: Array = 0.0

    def __post_init__(self) -> None:
        if not self.radius >= 0:
            raise ValueError(f"A ball's radius must be zero or more, not {self.radius}.")

    def __call__(self, x: Array) -> Array:
        center = like(self.center, x)
        distance = norm(x - center)
        return x if distance <= self.radius else center + (x - center) * (self.radius / distance)


@dataclass(frozen=True)
class Simplex:
    """The points with no negative entry whose entries sum to `total`. Calling it projects."""

    total: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.total < inf:
            raise ValueError(f"A simplex's total must be positive, not {self.total}.")

    def __call__(self, x: Array) -> Array:
        xp = namespace(x)
        x = x - xp.max(x)  # or the total would be lost in the rounding of large entries
        falling = -xp.sort(-xp.reshape(x, (-1,)))
        counts = xp.arange(1, falling.shape[0] + 1, dtype=x.dtype, device=x.device)
        level = xp.max((xp.cumulative_sum(falling) - self.total) / counts)
        return xp.where(x > level, x - level, 0.0)


def box_of(bounds: Any, x: Array) -> tuple[Array, Array]:
    """The lower and upper limits, shaped like x, from (low, high) pairs or a `scipy.optimize.Bounds`."""
    size = prod(x.shape)
    surely_pairs = isinstance(bounds, list) and all(type(pair) is tuple for pair in bounds)
    if (optimize := sys.modules.get("scipy.optimize")) and isinstance(bounds, optimize.Bounds):
        surely_pairs = True
        bounds = np.stack(np.broadcast_arrays(bounds.lb, bounds.ub), axis=-1)
    try:
        given = to_numpy(bounds) if is_array(bounds) else list(bounds)
        pairs = np.array(given, dtype=float)  # None becomes NaN
        sides = pairs
        if (missing := np.isnan(pairs)).any():
            missing &= np.equal(np.array(given, dtype=object), np.array(None))
            pairs = np.where(missing, [-inf, inf], pairs)
    except (TypeError, ValueError) as error:
        raise ValueError(f"bounds must be (low, high) pairs of numbers, with None for no limit. {BY_SIDE}") from error
    if pairs.shape[-1] != 2 or pairs.size not in (2, 2 * size):
        raise ValueError(f"bounds needs one (low, high) pair for all, or for each of the {size} variables. {BY_SIDE}")
    if not surely_pairs and sides.shape in ((2, size), (2, *x.shape)) and _also_reads_as_sides(sides):
        raise ValueError(
            "bounds could mean (low, high) pairs, or (lows, highs). For pairs, pass a list of tuples, such as "
            f"[(low, high), (low, high)]. {BY_SIDE}"
        )
    low, high = limits = np.empty((2, size))
    limits[:] = pairs.reshape(-1, 2).T
    if not (roomy := (low <= high) & (low < inf) & (high > -inf)).all():
        first = roomy.argmin()
        raise ValueError(f"The bounds of variable {first}, ({low[first]}, {high[first]}), leave no room. {BY_SIDE}")
    return shaped(low, x), shaped(high, x)


def _also_reads_as_sides(limits: np.ndarray) -> bool:
    """Whether these limits, as (lows, highs), give another box with room for every variable. NaN is no limit."""
    sides = limits.reshape(2, -1)
    return not (sides[0] >= sides[1]).any() and not np.array_equal(sides, limits.reshape(-1, 2).T, equal_nan=True)


class Constrained(Penalised):
    """A smooth problem within `bounds`, or a `domain`: any function that projects onto a convex set."""

    def __init__(self, problem: Problem, bounds: Any = None, domain: Callable[[Array], Array] | None = None) -> None:
        if (bounds is None) == (domain is None):
            raise ValueError("Give either bounds or a domain. For both, pass the projection onto both as domain.")
        if domain is not None and not callable(domain):
            raise TypeError("domain must be Ball(...), Simplex(...), or a function that projects onto the set.")
        super().__init__(problem)
        self.domain = domain
        self.bounds = list(bounds) if isinstance(bounds, Iterator) else bounds

    def start(self, x0: Array | None) -> Array:
        x = self.inner.start(x0)
        if self.bounds is not None:
            self.box = self.inner.box = box_of(self.bounds, x)
        return self.prox(x, 0.0)

    def prox(self, x: Array, step: float) -> Array:
        if self.domain is not None:
            return copied(self.domain(copied(x, x, "x")), x, "domain")
        return clip(x, *(self.box or box_of(self.bounds, x)))
