"""L-BFGS on top of an approximate Hessian: the method behind "auto" for smooth linear models.

With a Hessian from all rows at every step it is Newton's method, as on small problems. With a sampled,
stale or diagonal one, the secant pairs make up for what that misses, at one pass over the data a step.
"""

from collections.abc import Iterator

from numpy.random import Generator

from thalweg.arrays import Array, dot
from thalweg.methods.base import Method, State
from thalweg.methods.line_search import wolfe
from thalweg.methods.secant import SecantMemory
from thalweg.problems.base import Problem
from thalweg.problems.linear.objective import LinearObjective, LinearPoint
from thalweg.problems.linear.preconditioner import Preconditioner


class PreconditionedLBFGS(Method):
    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        assert isinstance(problem, LinearObjective)
        point = problem.evaluate(x)
        assert isinstance(point, LinearPoint)
        # Where the model is as large as the data, a long memory would cost more than the pass.
        memory = SecantMemory(10 if 100 * x.size < problem.costs.iteration else 5)
        hessian, scale, progress, direction = Preconditioner(problem), 1.0, 1.0, None

        def descent(point: LinearPoint) -> Array:
            direction = memory.apply(
                -point.grad, lambda v: hessian.apply(v) if scale == 1 else scale * hessian.apply(v)
            )
            point.estimate = -0.5 * dot(point.grad, direction)
            return direction

        while True:
            if hessian.renew(point, progress) or direction is None:
                if hessian.whole:
                    memory.clear()
                    scale = 1.0
                direction = descent(point)
            found = wolfe(problem, point, direction)
            if found is None:
                if not (hessian.strengthen(point) or len(memory)):
                    return
                memory.clear()
                scale, progress, direction = 1.0, 0.0, None
                hessian.age -= 1
                continue
            previous, (point, step) = point, found
            assert isinstance(point, LinearPoint) and previous.estimate
            move, change = point.x - previous.x, point.grad - previous.grad
            if memory.push(move, change) and not hessian.exact:
                scale = dot(move, change) / dot(change, hessian.apply(change))
            direction = descent(point)
            assert point.estimate is not None
            progress = point.estimate / previous.estimate
            yield State(point.x, step, point=point)
