"""Experiments that name what is wrong at a point: the gradient, noise, a kink, a pole, an edge."""

from itertools import pairwise, product
from math import inf, isfinite

from thalweg.core.arrays import Array, dot, largest, namespace, norm
from thalweg.core.problem import ROUNDINGS, Point
from thalweg.functions.derivatives.base import precision_of, trapezoid_error
from thalweg.functions.derivatives.confirmation import REPEAT
from thalweg.functions.stopping.surroundings import CLEARLY, OUTWARDS, Surroundings
from thalweg.methods.parts.curvature import NewtonStep, relative

ZOOM = 1e-4  # from one trial size of a coordinate to the next
FINEST = 1e-150  # the square of a smaller size would underflow
NEARLY_FINEST = 1e10 * FINEST
MUCH_OF_FALL = 1e-3  # a share of the run's decrease that coordinates near zero should not account for
STEADY_RATE = 0.2  # the most that a wrong gradient's error per unit step differs between two steps
SLOPE_ACCURACY = 1e-4  # a gradient that is off by a smaller share passes for right
NOISY = 1e-5  # a scatter of f, beside its size, that single precision would not explain
NEARBY_RISE = 0.1  # the distance at which the changes of f give it a size
SHORT_STEP = 1e-4  # a Newton step below this may be due to a kink, and one above it to an asymptote
KINK_STEPS = 1e3  # Newton steps back uphill, over which a smooth gradient grows as many times
KINK_DISTANCE = 1e-5  # the least such move, to clear the blur of differences
KINK_GROWTH = 3  # a gradient that grows less over that move is not smooth
FUNNEL_FLOOR = 1e6  # a rise that has shrunk this many times has found a bottom
FUNNEL_DECADES = 300  # as many as floating point has
BOWL_RATIO = 0.03  # of the rises at a tenth of a distance and at that distance; a parabola has 0.01
POLE_RATIO = 0.9  # of the drops in successive decades; a logarithm has 1
POLE_DECADES = 5  # such drops in a row make a pole
FURTHER = 1e3  # times the distance travelled, where an asymptote is no higher
EDGE_DISTANCE = 1e-10  # closer than any step that a line search has failed on
RUNAWAY_DECADES = (0, 1, 3, 6, 12, 24)  # beyond the distance travelled


def gradient_is_wrong(around: Surroundings, line: Array | None = None) -> bool:
    """Whether f changes at a steady rate that the gradients at both ends of a short step rule out."""
    h = around.short
    error, slack = _mismatch(around, around.beside if line is None else around.at(h * line))
    if abs(error) <= slack + around.problem.noise(around.point):
        return False
    # Rounding would not grow in proportion to the step, nor would a kink or a bend.
    for other in (h * REPEAT, h / REPEAT):
        again, slack = _mismatch(around, around.at(other * (around.line if line is None else line)))
        steady = abs(again / other - error / h) < STEADY_RATE * abs(error / h)
        if steady and abs(again) > slack and min(abs(error), abs(again)) > around.noise:
            return True
    return False


def _mismatch(around: Surroundings, there: Point) -> tuple[float, float]:
    """The change of f that the trapezoid rule leaves unexplained, and what curvature could explain."""
    error, bend = trapezoid_error(around.point, there)
    return error, abs(bend) + SLOPE_ACCURACY * abs(dot(around.point.grad, there.x - around.point.x))


def gradient_is_random(around: Surroundings) -> bool:
    """Whether asking again at x changes the gradient about as much as a short step does."""
    if around.problem.derivatives != "given":
        return False
    again, moved = (there.grad - around.point.grad for there in (around.at(0 * around.line), around.beside))
    return norm(around.scale * again) > norm(around.scale * moved) / CLEARLY


def is_noisy(around: Surroundings) -> bool:
    """Whether f scatters by far more than single precision would, beside its own size."""
    return around.noise > max(NOISY, ROUNDINGS * precision_of(around.point.x)) * _size_of_f(around)


def is_random(around: Surroundings) -> bool:
    """Whether asking again at x changes f by more than the order of a sum could, and by enough to matter."""
    if around.problem.derivatives == "exact":
        return False
    change = abs(around.problem.value(around.point.x) - around.value)
    rounding = around.problem.precision if around.problem.derivatives != "finite differences" else 0.0
    share = max(ROUNDINGS * max(rounding, precision_of(around.point.x)), around.origin.tol**2)
    return change > share * abs(around.value) and change > share * _size_of_f(around)


def _size_of_f(around: Surroundings) -> float:
    """The value of f and its changes nearby."""
    rises = (abs(around.rise(around.line * t)[0]) for t in (NEARBY_RISE, -NEARBY_RISE))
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
    if not 0 < (size := relative(newton.step, around.scale)) < SHORT_STEP:
        return False
    move = newton.step * -max(KINK_STEPS, KINK_DISTANCE / size)
    there = around.at(move)
    if not relative(there.x - around.point.x - move, around.scale) < relative(move, around.scale) / 2:
        return False
    return norm(around.scale * (there.grad - around.point.grad)) < KINK_GROWTH * norm(around.scale * newton.residual)


def at_pole(around: Surroundings) -> bool:
    """Whether f sinks into a funnel at x that has no bottom, as far as floating point can show."""
    return _bottomless(around, around.line) or _bottomless(around, around.uphill)


def _bottomless(around: Surroundings, line: Array) -> bool:
    """Each tenth of the distance takes as much off f as the last, and no bowl ends that."""
    rises = [around.rise(line / 100)[0]]
    while (
        around.problem.noise(around.point) + rises[0] / FUNNEL_FLOOR < rises[-1] < inf and len(rises) < FUNNEL_DECADES
    ):
        rises.append(around.rise(line * 0.1 ** (len(rises) + 2))[0])
        if len(rises) > 2 and all(0 < near < BOWL_RATIO * far for far, near in pairwise(rises[-3:])):
            return False
    drops = [far - near for far, near in pairwise(rises)]
    steady = [near > POLE_RATIO * far > 0 for far, near in pairwise(drops)]
    return any(all(steady[i : i + POLE_DECADES]) for i in range(len(steady) - POLE_DECADES + 1))


def on_asymptote(around: Surroundings, newton: NewtonStep) -> bool:
    """Whether f never rises far along the Newton step, though it does the other way."""
    if not SHORT_STEP < (size := relative(newton.step, around.scale)) < inf:
        return False
    ahead, x = around.rise(newton.step / size)
    unhindered = relative(x - around.point.x, around.scale) > 0.5
    return unhindered and ahead <= around.noise < around.rise(newton.step / -size)[0] / CLEARLY


def levels_off(around: Surroundings, coordinates: Array) -> bool:
    """Whether f is no higher with these coordinates much further on, and nothing stops them."""
    travelled = coordinates * around.travelled
    rise, x = around.rise(FURTHER * travelled)
    return rise <= 0 and norm(x - around.point.x) > FURTHER / 2 * norm(travelled)


def at_edge(around: Surroundings) -> bool:
    """Whether f is NaN or infinite just downhill."""
    return isfinite(norm(around.uphill)) and not isfinite(around.rise(-EDGE_DISTANCE * around.uphill)[0])


def falls_for_ever(around: Surroundings) -> bool:
    """Whether f never rises again, however far x goes on the way that it came."""
    if not dot(around.point.grad, travelled := around.travelled) < 0:
        return False
    last = 0.0
    for power in RUNAWAY_DECADES:
        rise, x = around.rise(travelled * 10.0**power)
        if rise == -inf:
            return True
        if rise > last or norm(x - around.point.x) < norm(travelled) * 10.0**power / 2:
            return False
        last = rise
    return True


def finer_sizes(around: Surroundings) -> Array | None:
    """Smaller sizes for the coordinates near zero, if much of f's fall lies within a small part of `scale`."""
    xp = namespace(around.scale)
    own = abs(around.point.x)
    size = ZOOM
    much = around.fallen * MUCH_OF_FALL
    near = own < ZOOM * around.scale
    if not (xp.any(near) and much > 0) or _beyond_resolution(around, near, much):
        return None
    while size > FINEST and around.rise(xp.where(near, size * around.scale, 0.0))[0] > much:
        size *= ZOOM
    return None if size == ZOOM else xp.where(near, xp.maximum(own, size * around.scale), around.scale)


def _beyond_resolution(around: Surroundings, near: Array, much: float) -> bool:
    """Whether f falls until these coordinates underflow, or turns on the last digits of the others."""
    x = around.point.x
    xp = namespace(near)
    if xp.any((x != 0) & (abs(x) < NEARLY_FINEST)):
        return True
    if around.rise(xp.where(near, 0.0, ROUNDINGS * around.problem.precision * around.line))[0] > much:
        return True
    close, closer = (around.rise_to(xp.where(near, xp.sign(x) * size, x))[0] for size in (NEARLY_FINEST, FINEST))
    return closer == -inf or closer < min(close, 0.0)
