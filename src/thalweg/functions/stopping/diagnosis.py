"""Experiments that name what is wrong at a point: the gradient, noise, a kink, a pole, an edge."""

from itertools import pairwise, product
from math import inf, isfinite

from thalweg.core.arrays import Array, dot, largest, namespace, norm
from thalweg.core.problem import Point
from thalweg.functions.derivatives.base import precision_of, trapezoid_error
from thalweg.functions.stopping.surroundings import OUTWARDS, Surroundings
from thalweg.methods.parts.curvature import NewtonStep, relative

ZOOM, FINEST = 1e-4, 1e-150  # the square of a size below the second would underflow
REORDERING = 100  # roundings, by which a parallel sum may differ from one call to the next


def gradient_is_wrong(around: Surroundings, line: Array | None = None) -> bool:
    """Whether f changes at a steady rate that the gradients at both ends of a short step rule out."""
    h = around.short
    error, slack = _mismatch(around, around.beside if line is None else around.at(h * line))
    if abs(error) <= slack + around.problem.noise(around.point):
        return False
    # Rounding would not grow in proportion to the step, nor would a kink or a bend.
    for other in (h * 7, h / 7):
        again, slack = _mismatch(around, around.at(other * (around.line if line is None else line)))
        steady = abs(again / other - error / h) < 0.2 * abs(error / h)
        if steady and abs(again) > slack and min(abs(error), abs(again)) > around.noise:
            return True
    return False


def _mismatch(around: Surroundings, there: Point) -> tuple[float, float]:
    """The change of f that the trapezoid rule leaves unexplained, and what curvature could explain."""
    error, bend = trapezoid_error(around.point, there)
    return error, abs(bend) + 1e-4 * abs(dot(around.point.grad, there.x - around.point.x))


def gradient_is_random(around: Surroundings) -> bool:
    """Whether asking again at x changes the gradient about as much as a short step does."""
    if around.problem.derivatives != "given":
        return False
    again, moved = (there.grad - around.point.grad for there in (around.at(0 * around.line), around.beside))
    return norm(around.scale * again) > norm(around.scale * moved) / 100


def is_noisy(around: Surroundings) -> bool:
    """Whether f scatters by far more than single precision would, beside its own size."""
    return around.noise > max(1e-5, 100 * precision_of(around.point.x)) * _size_of_f(around)


def is_random(around: Surroundings) -> bool:
    """Whether asking again at x changes f by more than the order of a sum could, and by enough to matter."""
    if around.problem.derivatives == "exact":
        return False
    change = abs(around.problem.value(around.point.x) - around.value)
    rounding = around.problem.precision if around.problem.derivatives != "finite differences" else 0.0
    share = max(REORDERING * max(rounding, precision_of(around.point.x)), around.course.tol**2)
    return change > share * abs(around.value) and change > share * _size_of_f(around)


def _size_of_f(around: Surroundings) -> float:
    """The value of f and its changes nearby."""
    rises = (abs(around.rise(around.line * t)[0]) for t in (0.1, -0.1))
    return abs(around.value) + (max(filter(isfinite, rises), default=0.0) or abs(around.fallen))


def is_flat(around: Surroundings) -> bool:
    """Whether f has the very same value wherever x is moved."""
    probes = (around.rise(sign * t * around.line) for t in OUTWARDS for sign in (1, -1))
    return all(rise == 0 for rise, _ in probes) and norm(around.beside.x - around.point.x) > 0


def on_stair(around: Surroundings) -> bool:
    """Whether f has no slope at x, nor at the nearest place where it has another value, as if it were rounded."""
    if largest(around.point.grad):
        return False
    for t, sign in product(OUTWARDS, (1, -1)):
        move = sign * t * around.line
        if rise := around.rise(move)[0]:
            return rise < inf and not largest(around.at(move).grad)
    return False


def at_kink(around: Surroundings, newton: NewtonStep) -> bool:
    """Whether the gradient fails to grow going back uphill: a kink has made the Newton step short."""
    if not 0 < (size := relative(newton.step, around.scale)) < 1e-4:
        return False
    move = newton.step * -max(1e3, 1e-5 / size)
    there = around.at(move)
    if not relative(there.x - around.point.x - move, around.scale) < relative(move, around.scale) / 2:
        return False
    return norm(around.scale * (there.grad - around.point.grad)) < 3 * norm(around.scale * newton.residual)


def at_pole(around: Surroundings) -> bool:
    """Whether f sinks into a funnel at x that has no bottom, as far as floating point can show."""
    return _bottomless(around, around.line) or _bottomless(around, around.uphill)


def _bottomless(around: Surroundings, line: Array) -> bool:
    """Each tenth of the distance takes as much off f as the last, and no bowl ends that."""
    rises = [around.rise(line / 100)[0]]
    while around.problem.noise(around.point) + rises[0] / 1e6 < rises[-1] < inf and len(rises) < 300:
        rises.append(around.rise(line * 0.1 ** (len(rises) + 2))[0])
        if len(rises) > 2 and all(0 < near < 0.03 * far for far, near in pairwise(rises[-3:])):
            return False
    drops = [far - near for far, near in pairwise(rises)]
    steady = [near > 0.9 * far > 0 for far, near in pairwise(drops)]
    return any(all(steady[i : i + 5]) for i in range(len(steady) - 4))


def on_asymptote(around: Surroundings, newton: NewtonStep) -> bool:
    """Whether f never rises far along the Newton step, though it does the other way."""
    if not 1e-4 < (size := relative(newton.step, around.scale)) < inf:
        return False
    ahead, x = around.rise(newton.step / size)
    unhindered = relative(x - around.point.x, around.scale) > 0.5
    return unhindered and ahead <= around.noise < around.rise(newton.step / -size)[0] / 100


def levels_off(around: Surroundings, coordinates: Array) -> bool:
    """Whether f is no higher with these coordinates a thousand times further on, and nothing stops them."""
    travelled = coordinates * around.travelled
    rise, x = around.rise(1e3 * travelled)
    return rise <= 0 and norm(x - around.point.x) > 500 * norm(travelled)


def at_edge(around: Surroundings) -> bool:
    """Whether f is NaN or infinite just downhill."""
    return isfinite(norm(around.uphill)) and not isfinite(around.rise(-1e-10 * around.uphill)[0])


def falls_for_ever(around: Surroundings) -> bool:
    """Whether f never rises again, however far x goes on the way that it came."""
    if not dot(around.point.grad, travelled := around.travelled) < 0:
        return False
    last = 0.0
    for power in (0, 1, 3, 6, 12, 24):
        rise, x = around.rise(travelled * 10.0**power)
        if rise == -inf:
            return True
        if rise > last or norm(x - around.point.x) < norm(travelled) * 10.0**power / 2:
            return False
        last = rise
    return True


def finer_sizes(around: Surroundings) -> Array | None:
    """Smaller sizes for the coordinates near zero, if much of f's fall lies within a small part of `scale`."""
    xp, own, size, much = namespace(around.scale), abs(around.point.x), ZOOM, around.fallen / 1000
    near = own < ZOOM * around.scale
    if not (xp.any(near) and much > 0) or _beyond_resolution(around, near, much):
        return None
    while size > FINEST and around.rise(xp.where(near, size * around.scale, 0.0))[0] > much:
        size *= ZOOM
    return None if size == ZOOM else xp.where(near, xp.maximum(own, size * around.scale), around.scale)


def _beyond_resolution(around: Surroundings, near: Array, much: float) -> bool:
    """Whether f falls until these coordinates underflow, or turns on the last digits of the others."""
    x, xp = around.point.x, namespace(near)
    if xp.any((x != 0) & (abs(x) < 1e10 * FINEST)):
        return True
    if around.rise(xp.where(near, 0.0, 100 * around.problem.precision * around.line))[0] > much:
        return True
    close, closer = (around.rise_to(xp.where(near, xp.sign(x) * size, x))[0] for size in (1e10 * FINEST, FINEST))
    return closer == -inf or closer < min(close, 0.0)
