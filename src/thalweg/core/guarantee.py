"""What a method can say about itself, for `analyze` and `compare` to show."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

SAME = 1e-12  # a setting this near to that of a theorem differs only by rounding
# A bound after k iterations (an array), from the start's distance R0 to the minimiser and its excess E0.
Bound: TypeAlias = Callable[[np.ndarray, float, float], np.ndarray]


@dataclass(frozen=True)
class Constants:
    """The curvature of a convex problem lies between `mu`, which may be 0, and `L`."""

    L: float
    mu: float


@dataclass(frozen=True)
class Guarantee:
    """A method's settings on one problem, and the theorem that holds for them."""

    step: float | None
    excess: Bound  # on f(x_k) - f*
    distance: Bound | None = None  # on |x_k - x*|
    rate: float | None = None  # what an iteration multiplies the distance by, in the long run
    momentum: float | None = None
    max_step: float | None = None  # every shorter step converges
    ifo_calls: int | None = None  # of one iteration, if not one full gradient
