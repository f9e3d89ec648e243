"""One round of an active-set method for a convex quadratic plus an L1 term, within bounds (Osborne et al., 2000).

The *face* is the variables that are off their kinks. `order` lists them, `side` holds the sign that each keeps, and
UᵀU is their block of H. A variable joins or leaves by an update of U, so a step is exact however correlated they are.

This is plain Python, which `compiled` hands to Numba.
"""

from collections.abc import Callable
from functools import cache
from math import inf, sqrt
from typing import Any

import numpy as np

WORK_ROWS = 3
EDGE = 1e-12  # the share of its L1 term by which a slope must pass it
# Pivots, as shares of the diagonal:
WEAK_PIVOT = 1e-9  # such a variable joins alone, since it would magnify the rounding of the next
LEAST_PIVOT = 1e-14  # a step along a dependence is then long, and runs to the nearest kink
FEW = 8  # up to this many, plus a quarter of the face, all that want to join are tried. Of more, only the strong
STRONG = 0.5  # the share of the strongest pull


def improve(
    H: np.ndarray, U: np.ndarray, order: np.ndarray, size: int, side: np.ndarray, grad: np.ndarray, x: np.ndarray,
    l1: np.ndarray, lower: np.ndarray, upper: np.ndarray, work: np.ndarray,
) -> tuple[int, int, float]:  # fmt: skip
    """Move to the minimum on the face, or on what is left of it, and then let others join. It works in place.

    Returns the size of the face, how many joined, and the fall of the objective.
    """
    whitened = work[0]
    step = work[1]
    before = work[2]
    for j in range(len(x)):
        before[j] = x[j]
    for a in range(size):
        whitened[a] = grad[order[a]] + l1[order[a]] * side[order[a]]
    _forward(U, size, whitened)
    fall = 0.0
    while size:
        for a in range(size - 1, -1, -1):
            step[a] = -(whitened[a] + _inner(U[a], step, a + 1, size)) / U[a, a]
        length = 1.0
        blocked = -1
        kink = 0.0
        for a in range(size):
            j = order[a]
            end = upper[j] if step[a] > 0 else lower[j]
            if l1[j] > 0 and side[j] * step[a] < 0 and side[j] * end < 0:
                end = 0.0
            if length * abs(step[a]) > abs(end - x[j]):
                length = abs((end - x[j]) / step[a])
                blocked = a
                kink = end
        for a in range(size):
            j = order[a]
            x[j] = min(max(x[j] + length * step[a], lower[j]), upper[j])
            fall += length * (1 - length / 2) * whitened[a] ** 2
            whitened[a] *= 1 - length
        if blocked < 0:
            break
        x[order[blocked]] = kink
        side[order[blocked]] = 0.0
        size -= 1
        _remove(U, order, whitened, blocked, size)
    for j in range(len(x)):
        if x[j] != before[j]:
            _add(grad, x[j] - before[j], H[j], 0, len(x))

    pull = before
    strongest = 0.0
    wanting = 0
    for j in range(len(x)):
        rising = grad[j] + (l1[j] if x[j] >= 0 else -l1[j]) if x[j] < upper[j] else inf
        falling = grad[j] + (l1[j] if x[j] > 0 else -l1[j]) if x[j] > lower[j] else -inf
        slope = rising if rising < 0 else max(falling, 0.0)
        pull[j] = 0.0
        if side[j] == 0 and abs(slope) > EDGE * l1[j]:
            pull[j] = slope
            strongest = max(strongest, slope * slope / H[j, j])
            wanting += 1
    least = STRONG**2 * strongest if wanting > FEW + size // 4 else 0.0
    first = size
    column = step
    for j in range(len(x)):
        if pull[j] * pull[j] > least * H[j, j]:
            for a in range(size):
                column[a] = H[j, order[a]]
            _forward(U, size, column)
            left = pull[j] - _inner(column, whitened, first, size)  # once those that joined before it have moved
            pivot = H[j, j] - _inner(column, column, 0, size)
            dependent = pivot < WEAK_PIVOT * H[j, j]
            leads = size == first and pull[j] * pull[j] >= STRONG**2 * strongest * H[j, j]
            if left * pull[j] > 0 and (leads or not dependent):
                column[size] = sqrt(max(pivot, LEAST_PIVOT * H[j, j]))
                for a in range(size + 1):
                    U[a, size] = column[a]
                whitened[size] = left / column[size]
                side[j] = 1.0 if x[j] > 0 or (x[j] == 0 and left < 0) else -1.0
                order[size] = j
                size += 1
                if dependent:
                    break
    return size, size - first, fall


def _forward(U: np.ndarray, size: int, v: np.ndarray) -> None:
    """v = U⁻ᵀv."""
    for a in range(size):
        v[a] /= U[a, a]
        _add(v, -v[a], U[a], a + 1, size)


def _remove(U: np.ndarray, order: np.ndarray, whitened: np.ndarray, place: int, size: int) -> None:
    """Take a column out of U, which leaves `size`, and make it triangular again by Givens rotations."""
    for a in range(size + 1):
        _shift(U[a], max(place, a - 1), size)
    for a in range(place, size):
        order[a] = order[a + 1]
        radius = sqrt(U[a, a] ** 2 + U[a + 1, a] ** 2)
        cosine = U[a, a] / radius
        sine = U[a + 1, a] / radius
        _rotate(U[a], U[a + 1], cosine, sine, a, size)
        upper = whitened[a]
        whitened[a] = cosine * upper + sine * whitened[a + 1]
        whitened[a + 1] = cosine * whitened[a + 1] - sine * upper


# The work on entries `start` to `stop` of whole rows. Kernels allocate nothing, so `compiled` has each as a loop.


def _inner(a: np.ndarray, b: np.ndarray, start: int, stop: int) -> float:
    return a[start:stop].dot(b[start:stop])


def _add(total: np.ndarray, factor: float, row: np.ndarray, start: int, stop: int) -> None:
    total[start:stop] += factor * row[start:stop]


def _shift(row: np.ndarray, start: int, stop: int) -> None:
    row[start:stop] = row[start + 1 : stop + 1]


def _rotate(a: np.ndarray, b: np.ndarray, cosine: float, sine: float, start: int, stop: int) -> None:
    run = slice(start, stop)
    a[run], b[run] = np.array([[cosine, sine], [-sine, cosine]]) @ [a[run], b[run]]


@cache
def compiled() -> Callable[..., tuple[int, int, float]]:
    from numba.extending import overload

    from thalweg.core.jit import OPTIONS, inlined, kernel

    def inner(a: Any, b: Any, start: int, stop: int) -> float:
        total = 0.0
        for i in range(np.uint64(start), np.uint64(stop)):
            total += a[i] * b[i]
        return total

    def add(total: Any, factor: float, row: Any, start: int, stop: int) -> None:
        for i in range(np.uint64(start), np.uint64(stop)):
            total[i] += factor * row[i]

    def shift(row: Any, start: int, stop: int) -> None:
        for i in range(np.uint64(start), np.uint64(stop)):
            row[i] = row[i + np.uint64(1)]

    def rotate(a: Any, b: Any, cosine: float, sine: float, start: int, stop: int) -> None:
        for i in range(np.uint64(start), np.uint64(stop)):
            upper = a[i]
            a[i] = cosine * upper + sine * b[i]
            b[i] = cosine * b[i] - sine * upper

    def define(function: Callable[..., Any], loop: Callable[..., Any]) -> None:
        overload(function, jit_options={**OPTIONS, "forceinline": True}, strict=False)(lambda *types: loop)

    for pair in ((_inner, inner), (_add, add), (_shift, shift), (_rotate, rotate)):
        define(*pair)
    inlined(_forward)
    inlined(_remove)
    return kernel()(improve)
