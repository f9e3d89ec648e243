"""Ready-made problems. Each carries its usual start, so it needs no x0."""

from math import inf

import numpy as np

from thalweg.core.arrays import Array, namespace
from thalweg.functions.function import Function
from thalweg.functions.quadratic import Quadratic


def random_quadratic(kappa: float = 100.0, size: int = 2, seed: int | None = 0) -> Quadratic:
    """A rotated bowl with curvatures from 1 to `kappa`, spaced geometrically, and a random minimiser.

    Its least value is 0, and its start is equally far out along every axis of the bowl.
    """
    if not 1 <= kappa < inf or size < (1 if kappa == 1 else 2):
        raise ValueError(f"kappa must be at least 1, and above 1 needs two variables; got {kappa} and {size}.")
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(size, size)))[0]
    best = rng.normal(size=size)
    Q = axes * np.geomspace(1, kappa, size) @ axes.T
    return Quadratic(Q, Q @ best, best @ Q @ best / 2, x0=best + axes.sum(axis=1))


def rosenbrock(size: int = 2) -> Function:
    """Rosenbrock's curved valley, least at (1, ..., 1)."""
    if size < 2:
        raise ValueError(f"Rosenbrock's function needs at least two variables, not {size}.")

    def f(x: Array) -> tuple[Array, Array]:
        xp = namespace(x)
        across = x[1:] - x[:-1] ** 2
        along = 1 - x[:-1]
        zero = xp.zeros_like(x[:1])
        grad = xp.concat([-400 * x[:-1] * across - 2 * along, zero]) + xp.concat([zero, 200 * across])
        return 100 * (across @ across) + along @ along, grad

    return Function(f, x0=np.resize([-1.2, 1.0], size))


def heavy_ball_trap() -> Function:
    """Lessard, Recht and Packard's function: L = 25 and mu = 1, yet Polyak's settings cycle on it."""

    def f(point: Array) -> tuple[float, list[float]]:
        x = float(point[0])
        if x < 1:
            return 12.5 * x * x, [25 * x]
        return (x * x / 2 + 24 * x - 12, [x + 24]) if x < 2 else (12.5 * x * x - 24 * x + 36, [25 * x - 24])

    return Function(f, L=25.0, mu=1.0, x0=[3.3])


def saddle() -> Function:
    """x²/2 + y⁴/4 - y²/2, least at (0, ±1). From the start, (1, 0), gradients lead to the saddle at 0."""

    def f(point: Array) -> tuple[float, list[float]]:
        x = float(point[0])
        y = float(point[1])
        return x**2 / 2 + y**4 / 4 - y**2 / 2, [x, y**3 - y]

    return Function(f, x0=[1.0, 0.0])
