"""Preconditioned conjugate gradients, as an iterator: each caller owns its stopping test."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import inf

from thalweg.core.arrays import Array, dot, namespace

Operator = Callable[[Array], Array]


@dataclass(slots=True)
class CGStep:
    """One step on A x = rhs. If `curvature` is not positive, x has not moved and this step is the last."""

    x: Array
    residual: Array  # rhs - A x
    error: float  # residual · precondition(residual), so the squared norm if there is no preconditioner
    decrease: float  # rhs·x - x·Ax / 2, the fall of the quadratic model so far
    direction: Array  # what this step moved along
    length: float  # x = previous x + length * direction
    curvature: float  # direction · A direction


def conjugate_gradients(matvec: Operator, rhs: Array, precondition: Operator | None = None) -> Iterator[CGStep]:
    """Steps towards the solution of A x = rhs from x = 0, one product each. A zero residual ends them."""
    x = namespace(rhs).zeros_like(rhs)
    residual = rhs
    decrease = 0.0
    direction = precondition(residual) if precondition else residual
    error = dot(residual, direction)
    while 0 < error < inf:
        product = matvec(direction)
        curvature = dot(direction, product)
        if not 0 < curvature < inf:
            yield CGStep(x, residual, error, decrease, direction, 0.0, curvature)
            return
        length = error / curvature
        x = x + length * direction
        residual = residual - length * product
        decrease += length * error / 2
        smoothed = precondition(residual) if precondition else residual
        previous = error
        error = dot(residual, smoothed)
        yield CGStep(x, residual, error, decrease, direction, length, curvature)
        direction = smoothed + (error / previous) * direction
