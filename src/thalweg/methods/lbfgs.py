"""Limited-memory BFGS (Liu and Nocedal)."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from numpy.random import Generator

from thalweg.core.arrays import Array, dot, namespace, norm
from thalweg.core.method import Method, State
from thalweg.core.problem import Point, Problem
from thalweg.methods.parts.dense_secant import DenseSecant
from thalweg.methods.parts.face import face_at, search
from thalweg.methods.parts.line_search import wolfe
from thalweg.methods.parts.secant import SecantMemory
from thalweg.methods.parts.settings import require_smooth_or_bounds

Memory = SecantMemory | DenseSecant
PATIENCE = 20  # iterations in which neither f nor the gradient reaches a new low: only rounding is left


class InitialInverse:
    """The initial inverse Hessian of L-BFGS: a multiple of the identity, fitted to the latest pair."""

    def __init__(self, point: Point) -> None:
        self.diagonal: Array | float = (norm(point.x) or 1.0) / 10 / (norm(point.grad) or 1.0)

    def learn(self, s: Array, y: Array, memory: Memory) -> None:
        assert isinstance(memory, SecantMemory)
        self.diagonal = memory.scalar

    def __call__(self, v: Array) -> Array:
        return self.diagonal * v


@dataclass(frozen=True)
class LBFGS(Method):
    """A quasi-Newton direction from the last `memory` steps, and a strong Wolfe search along it."""

    memory: int = 10

    def __post_init__(self) -> None:
        SecantMemory(self.memory)

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        require_smooth_or_bounds(self, problem)
        return quasi_newton(problem, x, SecantMemory(self.memory), InitialInverse)


def quasi_newton(
    problem: Problem, x: Array, memory: Memory, kind: type[InitialInverse], strong: bool = True
) -> Iterator[State]:
    point = problem.evaluate(x)
    scaling = kind(point)
    progress = Progress(point)
    while True:
        if problem.box:
            face = face_at(problem, point, scaling.diagonal)
            found = search(problem, point, face.complete(memory.apply(-face.restrict(point.grad), scaling)), strong)
        else:
            found = wolfe(problem, point, memory.apply(-point.grad, scaling), strong=strong)
        if not found:
            if not len(memory):
                return
            memory.clear()
            continue
        previous = point
        (point, step) = found
        yield State(point.x, step, None, point)
        if progress.spent(point):
            return
        s = point.x - previous.x
        y = point.grad - previous.grad
        if problem.box:  # the curvature that matters is that among the variables that move
            y = namespace(y).where(s != 0, y, 0.0)
        if memory.push(s, y):
            scaling.learn(s, y, memory)
        elif step >= 1:
            scaling.diagonal = 4 * scaling.diagonal  # no curvature was met


class Progress:
    """Notices when a search that goes by slopes is only following their rounding."""

    def __init__(self, point: Point) -> None:
        self.value = point.value
        self.slope = inf
        self.waited = 0

    def spent(self, point: Point) -> bool:
        if point.value < self.value:
            self.value = point.value
            self.slope = inf
            self.waited = 0
        elif (slope := dot(point.grad, point.grad)) < self.slope:
            self.slope = slope
            self.waited = 0
        else:
            self.waited += 1
        return self.waited > PATIENCE
