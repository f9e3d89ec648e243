"""Newton's estimate of how far a point is from the stationary one beside it."""

from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from math import inf, isfinite, prod, sqrt

import numpy as np

from thalweg.arrays import Array, dot, like, namespace, norm, to_numpy
from thalweg.linalg.cg import Operator, conjugate_gradients
from thalweg.problems.base import Point, Problem
from thalweg.problems.variables import largest, spread

MAX_DENSE = 400  # variables; an eigendecomposition of this size takes some 20 ms
UNEVEN = 2.0  # a spread of scales beyond which they are taken for units, and precondition
ALWAYS_THOROUGH = 20_000  # variables; with more, a saddle is sought at length only where there is symmetry
NEARBY = 1e-4  # the relative distance within which a Hessian is not taken again


@dataclass(slots=True)
class NewtonStep:
    step: Array
    decrease: float  # what the quadratic model promises
    residual: Array  # the gradient, less what constraints absorb
    doubt: Array | None = None  # a direction of negative or no curvature, if one was found


def relative(step: Array, scale: Array) -> float:
    """The largest entry of a step, in the scale of its coordinate."""
    return largest(step / scale)


def free_of(problem: Problem, point: Point) -> Array:
    """1 for each variable that may move, and 0 for one that the gradient holds against its bound."""
    assert problem.box is not None
    (low, high), x, g = problem.box, point.x, point.grad
    held = ((x <= low) & (g > 0)) | ((x >= high) & (g < 0)) | (low == high)
    return namespace(x).astype(~held, x.dtype)


def affords_hessian(problem: Problem, size: int) -> bool:
    """Whether the whole Hessian costs little beside the work done so far, or beside deriving gradients."""
    always = 50 if problem.derivatives == "autograd" else 12
    return size <= min(max(always, problem.ifo_calls / problem.n / 3), MAX_DENSE)


def matrix_of(operator: Operator, x: Array) -> np.ndarray:
    """A symmetric operator on arrays like x, as a matrix on the host."""
    basis = np.eye(prod(x.shape))
    if isinstance(x, np.ndarray) and x.ndim == 1:
        matrix = np.array([operator(unit) for unit in basis])
    else:
        matrix = np.array([flat(operator(shaped(unit, x))) for unit in basis])
    return (matrix + matrix.T) / 2


def hessian(problem: Problem, point: Point, scale: Array, reach: float = 0.0) -> np.ndarray:
    """The Hessian as a matrix. The run's last one serves again within a relative distance of `reach`."""
    known = problem._hessian
    if known is None or not (known[0] is point.x or relative(point.x - known[0], scale) <= reach):
        known = problem._hessian = point.x, matrix_of(lambda v: problem.curve(point, v), point.x)
    return known[1]


def flat(x: Array) -> np.ndarray:
    return np.asarray(x if isinstance(x, np.ndarray) else to_numpy(x), float).ravel()


def shaped(values: np.ndarray, x: Array) -> Array:
    values = values.reshape(x.shape)
    return np.asarray(values, x.dtype) if isinstance(x, np.ndarray) else like(values, x)


def newton_step(problem: Problem, point: Point, scale: Array, enough: float) -> NewtonStep:
    """The step to the model's stationary point, among the directions that constraints leave open.

    On a large problem it is a few steps of conjugate gradients, which end early once the decrease
    exceeds `enough`.
    """
    dense = affords_hessian(problem, prod(point.x.shape))
    if problem.smooth or problem.box:
        free = free_of(problem, point) if problem.box else None
        residual = point.grad if free is None else free * point.grad
        if dense:
            matrix = hessian(problem, point, scale, NEARBY)
            return by_eigenvalues(matrix, residual, scale, free)
        product = partial(problem.hessp, point)
        operator: Operator = product if free is None else lambda v: free * product(free * v)
    else:
        residual, operator = _proximal_equation(problem, point, scale)
        if dense:
            return by_eigenvalues(matrix_of(operator, point.x), residual, scale, None)
    work = problem.ifo_calls // problem.n
    weights = (scale * scale).__mul__ if spread(scale) > UNEVEN else None
    found = _by_products(
        operator, residual, weights, min(3 + work // (12 if enough < inf else 1), 200), enough
    )
    if found.decrease <= enough and found.doubt is None and not problem.convex:
        probe = random_signs(residual) / (scale if weights else 1.0)
        probe = probe * free_of(problem, point) if problem.box else probe
        thorough = prod(point.x.shape) <= ALWAYS_THOROUGH or _looks_symmetric(point)
        found.doubt = _negative_curvature(
            operator, probe, weights, min(20 + work // 2, 500) if thorough else 4
        )
    return found


def by_eigenvalues(matrix: np.ndarray, residual: Array, scale: Array, free: Array | None) -> NewtonStep:
    """Newton's step, with each eigenvalue of the equilibrated matrix replaced by its size."""
    if not isfinite(matrix.sum()):
        return NewtonStep(residual * inf, inf, residual)
    g, sizes = flat(residual), flat(scale)
    matrix = matrix if free is None else matrix * np.outer(flat(free), flat(free))
    diagonal = abs(matrix.diagonal()) * sizes * sizes
    top = diagonal.max() or 1.0
    # A slope with no curvature that could be measured is not stationary, however small: its step is long.
    if (straight := diagonal < 1e-8 * abs(g) * sizes).any():
        diagonal[straight] = 1e-8 * (abs(g) * sizes)[straight]
        matrix = matrix + np.diag(straight * diagonal / (sizes * sizes))
    diagonal[diagonal == 0] = top
    units = sizes / np.sqrt(diagonal)
    matrix = matrix * units * units[:, None]
    values, vectors = np.linalg.eigh(matrix if free is None else matrix + np.diag(1 - flat(free)))
    slopes = (units * g).dot(vectors)
    moves = slopes / np.maximum(abs(values), 1e-13 * max(-values[0], values[-1]) or 1e-300)
    doubt = None
    if values[0] < 1e-6:
        flattest = vectors[:, 0] if values[0] < -1e-6 else vectors[:, values < 1e-6].sum(axis=1)
        doubt = shaped(units * flattest, residual)
    return NewtonStep(
        shaped(-units * (vectors @ moves), residual), float(slopes @ moves) / 2, residual, doubt
    )


def _by_products(
    operator: Operator, residual: Array, weights: Operator | None, budget: int, enough: float
) -> NewtonStep:
    found, first = (
        NewtonStep(0 * residual, 0.0, residual),
        dot(residual, weights(residual) if weights else residual),
    )
    for step in islice(conjugate_gradients(operator, -residual, weights), budget):
        if not step.length:
            return NewtonStep(found.step, found.decrease or inf, residual, step.direction)
        found.step, found.decrease = step.x, step.decrease
        if step.decrease > enough or step.error < 1e-8 * first:
            break
    return found


def _looks_symmetric(point: Point) -> bool:
    """Whether a gradient's entry is exactly zero, or two variables exactly equal in size."""
    xp = namespace(point.x)
    sizes = xp.sort(xp.reshape(abs(point.x), (-1,)), stable=False)
    return bool(xp.any(point.grad == 0) or xp.any((sizes[1:] == sizes[:-1]) & (sizes[1:] > 0)))


def _negative_curvature(
    operator: Operator, probe: Array, weights: Operator | None, budget: int
) -> Array | None:
    """A run never leaves a plane of symmetry, so only a random vector can meet the way down from a saddle.

    Conjugate gradients cannot shrink the residual along a negative eigenvector, where the probe's share is
    about 1. So once the residual is well below that, there is very probably none.
    """
    for step in islice(conjugate_gradients(operator, probe, weights), budget):
        if not step.length:
            return step.direction
        if step.error < 1e-2:
            break
    return None


def random_signs(x: Array, seed: int = 0) -> Array:
    """Entries of either sign and of size 0.5 to 1. They are fixed, so a verdict depends only on the point."""
    draws, size = _draws(seed), prod(x.shape)
    return shaped(draws[:size].copy() if size <= draws.size else np.resize(draws, size), x)


@lru_cache
def _draws(seed: int) -> np.ndarray:
    draws = np.random.default_rng(seed).random(10_007) - 0.5  # a prime, so that repeats fit no pattern in x
    return draws + np.copysign(0.5, draws)


def _proximal_equation(problem: Problem, point: Point, scale: Array) -> tuple[Array, Operator]:
    """(x - prox(x - t g, t)) / t, which is zero where x is stationary, and its Jacobian made symmetric."""
    x, probe = point.x, scale * random_signs(point.x)
    curvature = norm(problem.hessp(point, probe)) / norm(probe)
    t = 1 / max(curvature if isfinite(curvature) else 0.0, 100 * norm(point.grad) / norm(scale), 1e-300)
    beyond = x - t * point.grad
    landed = problem.prox(beyond, t)

    def passed(v: Array) -> Array:  # the Jacobian of prox, times v
        h = sqrt(problem.precision) * norm(scale) / (norm(v) or 1.0)
        return (problem.prox(beyond + h * v, t) - landed) / h

    def operator(v: Array) -> Array:
        along = passed(v)
        return (v - along) / t + passed(problem.hessp(point, along))

    return (x - landed) / t, operator
