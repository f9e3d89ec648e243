"""The objective around a point, as the experiments of the stopping rule see it."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, prod

from thalweg.core.arrays import Array, flat, namespace, shaped
from thalweg.core.problem import Point, Problem
from thalweg.functions.derivatives.differences import measure_noise
from thalweg.methods.parts.curvature import NewtonStep, random_signs, relative

MAX_PROBED = 20_000  # variables; with more, plateaus are explored only if the whole gradient is zero
SCATTERS = 4  # times the measured scatter of f: a change that noise would not give
CLEARLY = 100  # times more: a difference in kind between two measurements
MISMATCH = 10  # a slope that changes as the Hessian says does so to one part in this many
OUTWARDS = (1e-4, 1e-2, 0.3, 1.0, 10.0, 1e3, 1e6)  # the distances at which a ray is sampled


@dataclass(slots=True)
class RunStart:
    """Where a run began, and what it aims for."""

    x: Array
    value: float
    tol: float
    underflowed: bool = False  # whether its gains have shrunk as those on an asymptote do

    def negligible(self, value: float) -> float:
        """A decrease that is not worth having, once the objective is down to this value."""
        return self.tol * self.tol * (self.value - value) if value < self.value else 0.0


class Surroundings:
    """Probes near a point. Distances are relative to `scale`, and every probe is feasible."""

    def __init__(self, problem: Problem, point: Point, scale: Array, origin: RunStart) -> None:
        self.problem = problem
        self.point = point
        self.scale = scale
        self.origin = origin
        self.value = problem.objective_at(point)
        self.fallen = origin.value - self.value
        self.negligible = origin.negligible(self.value)
        self.line = scale * random_signs(scale, seed=1)
        self.short = problem.precision ** (1 / 3)  # clear of rounding, yet a smooth f is quadratic within it

    @property
    def travelled(self) -> Array:
        return self.point.x - self.origin.x

    @cached_property
    def uphill(self) -> Array:
        """The steepest way up, at a distance of 1."""
        slopes = self.point.grad * self.scale
        return self.scale * (slopes / (relative(slopes, 1.0) or 1.0))

    @cached_property
    def noise(self) -> float:
        """The rounding of f here, measured: cancellation can make it far more than that of its value."""
        own = self.point.x * random_signs(self.scale)  # closer in than `scale`, in case f is singular at zero
        measured = self._scatter(own) or self._scatter(self.line)
        return max(SCATTERS * measured, self.problem.noise(self.point))

    def noise_at(self, x: Array) -> float:
        return Surroundings(self.problem, self.problem.observe(x), self.scale, self.origin).noise

    @cached_property
    def beside(self) -> Point:
        """A point a short way along a random line, which several experiments share."""
        return self.at(self.short * self.line)

    @cached_property
    def behind(self) -> Point:
        """The point opposite `beside`."""
        return self.at(-self.short * self.line)

    def _scatter(self, line: Array) -> float:
        return measure_noise(lambda t: self.rise(t * line)[0], self.problem.precision)

    def at(self, move: Array) -> Point:
        return self.problem.observe(self.problem.prox(self.point.x + move, 0.0))

    def rise(self, move: Array) -> tuple[float, Array]:
        """How much higher the objective is after a move, and where the move ends. NaN counts as infinity."""
        return self.rise_to(self.point.x + move)

    def rise_to(self, x: Array) -> tuple[float, Array]:
        x = self.problem.prox(x, 0.0)
        try:
            rise = self.problem.value(x) - self.value
        except Exception:  # some probes go far, where no method would have taken f
            return inf, x
        return (rise if rise == rise else inf), x

    def falls(self, rise: float, by: float) -> bool:
        return -inf < rise < -max(by, self.problem.noise(self.point)) and rise < -SCATTERS * self.noise

    def mismatched(self, newton: NewtonStep) -> Array | None:
        """1 for each free coordinate whose slope does not change as the Hessian says, or not at all."""
        point = self.point
        xp = namespace(self.scale)
        if prod(point.x.shape) > MAX_PROBED:
            return None if xp.any(point.grad != 0) else xp.ones_like(point.x)
        move = self.beside.x - point.x
        change = self.beside.grad - point.grad
        if newton.hessian is None:
            predicted = self.problem.hessp(point, move)
        else:
            predicted = shaped(newton.hessian.dot(flat(move)), move)
        off = ~(abs(change - predicted) < abs(change) / MISMATCH)
        off = off if newton.free is None else off & (newton.free > 0)
        return xp.astype(off, move.dtype) if xp.count_nonzero(off) else None
