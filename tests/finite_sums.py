"""Small finite sums, and the textbook stochastic methods written out as plain loops."""

import numpy as np
from scipy.special import expit, softmax

import thalweg as tw


class LeastSquares:
    """f_i = (a_i·x - y_i)²/2 + l2·|x|²/2, with every constant in closed form."""

    def __init__(self, n=40, d=3, l2=0.1, seed=0):
        rng = np.random.default_rng(seed)
        self.A = rng.standard_normal((n, d))
        self.y = self.A @ rng.standard_normal(d) + rng.standard_normal(n)
        self.n, self.d, self.l2 = n, d, l2
        hessian = self.A.T @ self.A / n + l2 * np.eye(d)
        self.best = np.linalg.solve(hessian, self.A.T @ self.y / n)
        self.mu, self.L = np.linalg.eigvalsh(hessian)[[0, -1]]
        self.L_max = np.max(np.sum(self.A**2, axis=1)) + l2
        self.least = self.loss(self.best, np.arange(n))

    def loss(self, x, rows):
        return np.mean((self.A[rows] @ x - self.y[rows]) ** 2) / 2 + self.l2 / 2 * np.sum(x * x)

    def grad(self, x, rows):
        return self.A[rows].T @ (self.A[rows] @ x - self.y[rows]) / len(rows) + self.l2 * x

    def problem(self, known=True):
        constants = {"L": self.L, "mu": self.mu, "L_max": self.L_max} if known else {}
        return tw.FiniteSum(self.n, self.loss, self.grad, x0=np.zeros(self.d), **constants)

    def model(self):
        return tw.LinearModel(self.A, self.y, l2=self.l2, intercept=False)


def linear_terms(X, y, loss, l2, weights, offset):
    """(x, rows) ↦ the mean gradient of the rows' weighted losses, and x ↦ that of the penalty."""
    A, factors = np.column_stack([X, np.ones(len(X))]), weights / weights.mean()
    l2 = np.append(np.broadcast_to(l2, X.shape[1]), 0.0)

    def grad(x, rows):
        z = A[rows] @ x + offset[rows]
        if loss == "softmax":
            slopes = softmax(z, axis=1) - np.eye(z.shape[1])[y[rows]]
        else:
            slopes = {"logistic": expit, "poisson": np.exp, "squared": np.positive}[loss](z) - y[rows]
        return (A[rows].T * factors[rows]) @ slopes / len(rows)

    return grad, lambda x: (l2 * x.T).T


def textbook(method, grad, ridge, x, n, epochs, prox=lambda x, step: x):
    """The iterate after each epoch, where `epochs` lists each one's batches."""
    m = v = total = np.zeros_like(x)
    k, table, every = 0, [grad(x, [i]) for i in range(n)], np.arange(n)
    for batches in epochs:
        snapshot, starts = x, []
        for rows in batches:
            step = method.step(k) if callable(method.step) else method.step
            k, total = k + 1, total + x
            starts.append(x)
            g, reach = grad(x, rows) + ridge(x), step
            if isinstance(method, tw.SVRG):
                x = x - step * (g - grad(snapshot, rows) + grad(snapshot, every))
            elif isinstance(method, tw.SAGA):
                fresh = grad(x, rows)
                x = x - step * (g - table[rows[0]] + np.mean(table, axis=0))
                table[rows[0]] = fresh
            elif isinstance(method, tw.SGD):
                ahead = x + method.momentum * m * method.nesterov
                m = method.momentum * m - step * (grad(ahead, rows) + ridge(ahead))
                x = x + m
            elif isinstance(method, tw.Adam):
                m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
                move = m / (1 - 0.9**k) / (np.sqrt(v / (1 - 0.999**k)) + method.eps)
                x = (1 - step * method.weight_decay) * x - step * move
            else:
                v = v + g * g if isinstance(method, tw.AdaGrad) else 0.99 * v + 0.01 * g * g
                x = (1 - step * method.weight_decay) * x - step * g / (np.sqrt(v) + method.eps)
            x = prox(x, reach)
        if getattr(method, "snapshot", None) == "mean":
            x = np.mean(starts, axis=0)
        yield total / k if getattr(method, "average", False) else x


def record_batches(monkeypatch):
    """A list that gets the batches of each epoch that any method draws."""
    from thalweg.methods.stochastic.runner import EpochRunner

    epochs, draw = [], EpochRunner._draw

    def recording(runner, count):
        rows = draw(runner, count)
        epochs.append(rows.reshape(-1, runner.batch_size))
        return rows

    monkeypatch.setattr(EpochRunner, "_draw", recording)
    return epochs
