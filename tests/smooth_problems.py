"""Random problems whose minimisers and constants are known by construction."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

import thalweg as tw

BATCH_METHODS = ["gd", "heavy-ball", "nesterov", "implicit", "trust-region", "lbfgs", "newton", "perturbed-gd", "auto"]


@dataclass
class Known:
    """f(x) = Σ φ(Uᵀ(x - best)), where each φ has curvature between mu and L. Its least value is 0."""

    L: float
    mu: float
    best: np.ndarray
    x0: np.ndarray
    axes: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def f(self, x):
        z = (x - self.best) @ self.axes
        return self.low @ z**2 / 2 + (self.high - self.low) @ (z**2 / (1 + np.sqrt(1 + z**2)))

    def grad(self, x):
        z = (x - self.best) @ self.axes
        return self.axes @ (self.low * z + (self.high - self.low) * z / np.sqrt(1 + z**2))

    @property
    def problem(self):
        return tw.Function(self.f, self.grad, L=self.L, mu=self.mu, x0=self.x0)

    @property
    def quadratic(self):
        Q = self.axes * self.high @ self.axes.T
        return tw.Quadratic(Q, Q @ self.best, self.best @ Q @ self.best / 2, x0=self.x0)

    @property
    def R0(self):
        return np.linalg.norm(self.x0 - self.best)

    @property
    def E0(self):
        return self.f(self.x0)

    def errors(self, path):
        """The distance and the excess along a path."""
        return np.linalg.norm(path - self.best, axis=1), np.array([self.f(x) for x in path])


def known(seed, kappa=None, size=6, quadratic=False, strongly_convex=True):
    rng = np.random.default_rng(seed)
    L = 10 ** rng.uniform(-2, 2)
    high = np.geomspace(L / (kappa or 10 ** rng.uniform(1, 2.5)), L, size)
    mu = high[0] if strongly_convex else 0.0
    axes, best = np.linalg.qr(rng.normal(size=(size, size)))[0], rng.normal(size=size)
    low = high if quadratic else np.full(size, mu)
    return Known(L, mu, best, best + 3 * rng.normal(size=size), axes, low, high)


def path(problem, method, steps, x0=None, **options):
    """x_1 to x_steps, as rows."""
    return np.array([state.x for state in islice(tw.iterate(problem, x0, method=method, **options), steps)])


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
