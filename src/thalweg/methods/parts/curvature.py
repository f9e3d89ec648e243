"""Newton's estimate of how far a point is from the stationary one beside it."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice
from math import inf, isfinite, prod, sqrt

import numpy as np

from thalweg.core.arrays import TINY, Array, dot, flat, largest, log_deviation, namespace, norm, shaped, typical
from thalweg.core.problem import Point, Problem
from thalweg.linalg.cg import Operator, conjugate_gradients

MAX_DENSE = 400  # variables; an eigendecomposition of this size takes some 20 ms
MAX_EIGEN = 8  # variables; with more, a factorisation is quicker than eigenvalues, and is tried first
UNEVEN = 2.0  # a `log_deviation` of the scales beyond which they are taken for units, and precondition
FIRM = 1e-3  # the least eigenvalue of an equilibrated Hessian that leaves no direction in doubt
SOFT = 1e-4  # and one that may be zero, but for the errors of x and of differences
FLAT = 1e-6  # eigenvalues within this of zero cannot be told apart
LEAST_EIGENVALUE = 1e-13  # of the largest: a smaller one is rounding
LEAST_CURVATURE = 1e-8  # beside the slope: less cannot be measured
CG_TOL = 1e-8  # of the squared residual, beside its first value
PROBE_TOL = 1e-2  # the squared residual at which a random probe has shown no negative curvature
MAX_CG_STEPS = 200  # the budgets grow with the work so far, up to these
MAX_PROBE_STEPS = 500
NEARBY = 1e-4  # the relative distance within which a Hessian is not taken again


@dataclass(slots=True)
class NewtonStep:
    step: Array
    decrease: float  # what the quadratic model promises
    residual: Array  # the gradient, less what constraints absorb
    suspect: Array | None = None  # a direction of negative or no curvature, if one was found
    firm: bool = False  # whether the curvature is known to be well above zero in every direction
    free: Array | None = None  # with bounds, 1 for each variable that may move
    hessian: np.ndarray | None = None  # if it was formed

    def size(self, scale: Array) -> float:
        return typical(self.step / scale)


def relative(step: Array, scale: Array) -> float:
    """The largest entry of a step, in the scale of its coordinate."""
    return largest(step / scale)


def free_of(problem: Problem, point: Point) -> Array:
    """1 for each variable that may move, and 0 for one that the gradient holds against its bound."""
    assert problem.box is not None
    (low, high) = problem.box
    g = point.grad
    return namespace(point.x).astype(((point.x > low) & (g >= 0)) | ((point.x < high) & (g <= 0)), point.x.dtype)


def _affords_hessian(problem: Problem, rows: float) -> bool:
    """Whether these rows of the Hessian cost little beside the work so far, or beside deriving."""
    always = 50 if problem.derivatives == "autograd" else 12
    return rows <= max(always, problem.ifo_calls / problem.n / 3)


def matrix_of(operator: Operator, x: Array, wanted: np.ndarray | None = None) -> np.ndarray:
    """A symmetric operator on arrays like x, as a matrix on the host: all its rows, or the `wanted` ones."""
    size = prod(x.shape)
    product = operator if type(x) is np.ndarray and x.ndim == 1 else lambda v: flat(operator(shaped(v, x)))
    if wanted is None or wanted.all():
        matrix = np.array([product(unit) for unit in np.eye(size)])
        return (matrix + matrix.T) / 2
    matrix = np.zeros((size, size))
    for axis in np.flatnonzero(wanted):
        matrix[axis] = product(np.eye(1, size, int(axis))[0])
    return np.where(np.outer(wanted, wanted), (matrix + matrix.T) / 2, matrix)


def hessian(problem: Problem, point: Point, scale: Array, reach: float = 0.0, free: Array | None = None) -> np.ndarray:
    """The Hessian's rows for the `free` variables. The last one serves again within a distance of `reach`."""
    wanted = None if free is None else flat(free) > 0
    if problem._hessian:
        x, rows, matrix = problem._hessian
        complete = rows is None or (wanted is not None and (rows >= wanted).all())
        if complete and (x is point.x or relative(point.x - x, scale) <= reach):
            return matrix
    matrix = matrix_of(partial(problem.counted_hessp, point), point.x, wanted)
    problem._hessian = point.x, wanted, matrix
    return matrix


def newton_step(problem: Problem, point: Point, scale: Array, enough: float, tol: float) -> NewtonStep:
    """The step to the model's stationary point, among the directions that constraints leave open.

    On a large problem it is a few steps of conjugate gradients, which end early once the decrease exceeds
    `enough`. Negative curvature is then sought only if x might pass, as the step is within `tol` too.
    """
    free = free_of(problem, point) if problem.box else None
    size = prod(point.x.shape)
    dense = size <= MAX_DENSE and _affords_hessian(problem, size if free is None else dot(free, free))
    if problem.smooth or problem.box:
        residual = point.grad if free is None else free * point.grad
        if dense:
            return by_eigenvalues(hessian(problem, point, scale, NEARBY, free), residual, scale, free)
        product = partial(problem.hessp, point)
        operator: Operator = product if free is None else lambda v: free * product(free * v)
    else:
        residual, operator = _proximal_equation(problem, point, scale)
        if dense:
            return replace(by_eigenvalues(matrix_of(operator, point.x), residual, scale, None), hessian=None)
    work = problem.ifo_calls // problem.n
    weights = (scale * scale).__mul__ if log_deviation(scale) > UNEVEN else None
    found = _by_products(
        operator, residual, weights, min(3 + work // (12 if enough < inf else 1), MAX_CG_STEPS), enough
    )
    found.free = free
    if found.suspect is None and found.decrease <= enough and found.size(scale) <= tol:
        probe = random_signs(residual) / (scale if weights else 1.0)
        _probe_negative_curvature(
            found, operator, probe if free is None else free * probe, weights, min(20 + work // 2, MAX_PROBE_STEPS)
        )
    return found


def by_eigenvalues(hessian: np.ndarray, residual: Array, scale: Array, free: Array | None) -> NewtonStep:
    """Newton's step, with each eigenvalue of the equilibrated matrix replaced by its size."""
    g = flat(residual)
    found = partial(NewtonStep, residual=residual, free=free, hessian=hessian)
    matrix, units = _equilibrated(hessian, g, flat(scale), None if free is None else flat(free))
    if not isfinite(np.vdot(matrix, matrix)):
        return found(residual * inf, inf)
    if len(g) > MAX_EIGEN and _is_firm(matrix):
        solution = units * np.linalg.solve(matrix, units * g)
        return found(shaped(-solution, residual), float(g.dot(solution)) / 2, firm=True)
    values, vectors = np.linalg.eigh(matrix)
    least = float(values[0])
    slopes = (units * g).dot(vectors)
    suspect = None
    moves = slopes / np.maximum(abs(values), LEAST_EIGENVALUE * max(-least, values[-1]) or TINY)
    if least < SOFT:
        flattest = vectors[:, 0] if abs(least) > FLAT else vectors[:, values < FLAT].sum(axis=1)
        suspect = shaped(units * flattest, residual)
    step = shaped(-units * vectors.dot(moves), residual)
    return found(step, float(slopes.dot(moves)) / 2, suspect=suspect, firm=least > FIRM)


def stiff_inverse(newton: NewtonStep, scale: Array, free: np.ndarray) -> np.ndarray:
    """The inverse of the step's Hessian, among the directions in which it clearly curves upwards."""
    assert newton.hessian is not None
    matrix, units = _equilibrated(newton.hessian, flat(newton.residual), flat(scale), free)
    values, vectors = np.linalg.eigh(matrix)
    stiff = units[:, None] * vectors[:, values > SOFT]
    return stiff / values[values > SOFT] @ stiff.T


def _is_firm(matrix: np.ndarray) -> bool:
    try:
        np.linalg.cholesky(matrix - FIRM * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return True


def _equilibrated(
    matrix: np.ndarray, g: np.ndarray, sizes: np.ndarray, free: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The matrix in units that make its diagonal 1, and those units. Held variables get the unit zero."""
    curvature = abs(matrix.diagonal())
    # A slope with no curvature that could be measured is not stationary, however small: its step is long.
    least = LEAST_CURVATURE * abs(g) / sizes
    if np.count_nonzero(straight := curvature <= least):
        matrix = matrix + np.diag(np.where(straight, least, 0.0))
        curvature = np.maximum(curvature, least)
        top = (curvature * sizes * sizes).max() or 1.0
        curvature = np.where(curvature == 0, top / sizes / sizes, curvature)
    units = curvature**-0.5 if free is None else free * curvature**-0.5
    matrix = matrix * units * units[:, None]
    if free is not None:
        matrix.flat[:: len(g) + 1] += 1 - free
    return matrix, units


def _by_products(
    operator: Operator, residual: Array, weights: Operator | None, budget: int, enough: float
) -> NewtonStep:
    size = largest(residual) or 1.0
    rhs = residual / -size  # so that its square neither overflows nor underflows
    first = dot(rhs, weights(rhs) if weights else rhs)
    x = 0 * rhs
    decrease = 0.0
    suspect = None
    for step in islice(conjugate_gradients(operator, rhs, weights), budget):
        if not step.length:
            decrease = decrease or inf
            suspect = step.direction
            break
        x = step.x
        decrease = size * step.decrease * size
        if decrease > enough or step.error < CG_TOL * first:
            break
    return NewtonStep(size * x, decrease if isfinite(first) else inf, residual, suspect)


def _probe_negative_curvature(
    found: NewtonStep, operator: Operator, probe: Array, weights: Operator | None, budget: int
) -> None:
    """Add what only a random vector can meet: the way down from a saddle, or a very flat direction.

    A run never leaves a plane of symmetry, and its gradient says little of a flat direction. The probe's share
    of every eigenvector is about 1, and conjugate gradients cannot shrink it along a negative one. So once the
    residual is well below 1, there is very probably none, and the solution points along the flattest.
    """
    step = None
    for step in islice(conjugate_gradients(operator, probe, weights), budget):
        if not step.length:
            found.suspect = step.direction
            break
        if step.error < PROBE_TOL:
            break
    if step and step.decrease > 0:
        # The model's slope along the solution, at the end of the step so far.
        slope = dot(found.residual, step.x) + dot(found.step, probe - step.residual)
        curvature = 2 * step.decrease
        found.step = found.step - slope / curvature * step.x
        found.decrease += slope * slope / (2 * curvature)


def random_signs(x: Array, seed: int = 0) -> Array:
    """Entries of either sign and of size 0.5 to 1. They are fixed, so a verdict depends only on the point."""
    draws = _draws(seed)
    size = prod(x.shape)
    return shaped(draws[:size].copy() if size <= draws.size else np.resize(draws, size), x)


@lru_cache
def _draws(seed: int) -> np.ndarray:
    draws = np.random.default_rng(seed).random(10_007) - 0.5  # a prime, so that repeats fit no pattern in x
    return draws + np.copysign(0.5, draws)


def _proximal_equation(problem: Problem, point: Point, scale: Array) -> tuple[Array, Operator]:
    """(x - prox(x - t g, t)) / t, which is zero where x is stationary, and its Jacobian made symmetric."""
    probe = scale * random_signs(point.x)
    curvature = norm(problem.hessp(point, probe)) / norm(probe)
    t = 1 / max(curvature if isfinite(curvature) else 0.0, 100 * norm(point.grad) / norm(scale), TINY)
    beyond = point.x - t * point.grad
    landed = problem.prox(beyond, t)

    def passed(v: Array) -> Array:  # the Jacobian of prox, times v
        h = sqrt(problem.precision) * norm(scale) / (norm(v) or 1.0)
        return (problem.prox(beyond + h * v, t) - landed) / h

    def operator(v: Array) -> Array:
        along = passed(v)
        return (v - along) / t + passed(problem.hessp(point, along))

    return (point.x - landed) / t, operator
