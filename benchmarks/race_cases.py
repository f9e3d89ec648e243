"""The race's problems, and the objective that judges every answer.

Each case minimises  mean(loss) + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w|^2)
over the weights w and an unpenalised intercept.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp, xlogy
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import mean_tweedie_deviance

POWERS = {"gamma": 2, "tweedie": 1.5}


@dataclass
class Case:
    X: np.ndarray | sp.csr_matrix
    y: np.ndarray
    loss: str  # logistic, softmax, squared, poisson, gamma, tweedie or hinge
    alpha: float
    l1_ratio: float = 0.0
    optimum: float | None = None

    @property
    def C(self) -> float:
        return 1 / (self.alpha * len(self.y))

    def objective(self, coef: np.ndarray, intercept: np.ndarray) -> float:
        w = np.atleast_2d(np.asarray(coef, dtype=float))
        X = self.X if sp.issparse(self.X) else np.asarray(self.X)
        z = X @ w.T + np.asarray(intercept, dtype=float).ravel()
        if self.loss == "softmax":
            losses = logsumexp(z, axis=1) - z[np.arange(len(z)), self.y]
        elif self.loss == "logistic":
            losses = np.logaddexp(0, (1 - 2 * self.y) * z[:, 0])
        elif self.loss == "poisson":  # half the deviance
            losses = np.exp(z[:, 0]) - self.y * z[:, 0] + xlogy(self.y, self.y) - self.y
        elif self.loss in POWERS:
            losses = np.array(mean_tweedie_deviance(self.y, np.exp(z[:, 0]), power=POWERS[self.loss]) / 2)
        elif self.loss == "hinge":  # squared, with one class against the rest and no intercept
            own = self.y[:, None] == (np.arange(z.shape[1]) if z.shape[1] > 1 else 1)
            losses = np.sum(np.maximum(0, 1 - np.where(own, z, -z)) ** 2, axis=1)
        else:
            losses = np.sum((z - self.y.reshape(z.shape)) ** 2, axis=1) / 2
        penalty = self.l1_ratio * np.abs(w).sum() + (1 - self.l1_ratio) / 2 * (w * w).sum()
        return float(losses.mean() + self.alpha * penalty)


def specs(folder: Path) -> dict[str, dict]:
    return json.loads((folder / "cases.json").read_text())


def load(folder: Path, name: str) -> Case:
    spec = specs(folder)[name]
    file = np.load(folder / f"{spec['data']}.npz")
    if "indptr" in file:
        parts = file["data"].astype(float), file["indices"], file["indptr"]
        X = sp.csr_matrix(parts, shape=tuple(file["shape"]))
    else:
        X = np.ascontiguousarray(file["X"], dtype=float)
    match spec.get("features"):
        case "tfidf":
            X = TfidfTransformer().fit_transform(X)
        case "pixels":
            X /= 255
        case "standardised":
            X = (X - X.mean(0)) / np.where(X.std(0) > 0, X.std(0), 1)
    y = file["y"].astype(float)
    if "positive_above" in spec:
        y = y > spec["positive_above"]
    if spec["loss"] in ("logistic", "softmax"):
        y = np.unique(y, return_inverse=True)[1]
    alpha = spec["alpha"] if "alpha" in spec else 1 / (spec["C"] * len(y))
    return Case(X, y, spec["loss"], alpha, spec.get("l1_ratio", 0.0), spec.get("optimum"))


# Made-up problems of many shapes: rows, columns, loss, and what else sets each apart.
GRID = {
    "100x2": (100, 2, "logistic", {}),
    "1000x20 ridge": (1000, 20, "squared", {}),
    "1000x20 lasso": (1000, 20, "squared", {"alpha": 0.02, "l1_ratio": 1}),
    "10000x30 weak": (10_000, 30, "logistic", {"C": 1e4}),
    "10000x30 strong": (10_000, 30, "logistic", {"C": 1e-3}),
    "10Mx2": (10_000_000, 2, "logistic", {}),
    "1Mx50 float32": (1_000_000, 50, "logistic", {"form": "float32"}),
    "500000x40 frame": (500_000, 40, "poisson", {"alpha": 1e-4, "form": "frame"}),
    "200000x200 ridge": (200_000, 200, "squared", {}),
    "100000x100 lasso": (100_000, 100, "squared", {"alpha": 0.01, "l1_ratio": 1}),
    "5000x3000": (5000, 3000, "logistic", {"C": 0.01}),
    "500x20000 ridge": (500, 20_000, "squared", {}),
    "20000x50 20 classes": (20_000, 50, "softmax", {"classes": 20}),
    "20000x50 200 classes": (20_000, 50, "softmax", {"classes": 200}),
    "100000x1M sparse": (100_000, 1_000_000, "logistic", {"stored": 40}),
    "50000x20000 sparse l1": (50_000, 20_000, "logistic", {"stored": 40, "l1_ratio": 1}),
    "500000x2000 sparse weak": (500_000, 2000, "logistic", {"stored": 10, "C": 100}),
    "200000x60 no penalty": (200_000, 60, "squared", {"alpha": 0}),
    "50000x100 50 targets": (50_000, 100, "squared", {"classes": 50}),
    "400x8000 10 targets": (400, 8000, "squared", {"classes": 10}),
    "400x5000 elastic": (400, 5000, "squared", {"alpha": 0.1, "l1_ratio": 0.5}),
    "30000x50000 sparse ridge": (30_000, 50_000, "squared", {"stored": 60}),
    "30000x50000 sparse lasso": (30_000, 50_000, "squared", {"stored": 60, "alpha": 2e-4, "l1_ratio": 1}),
    "500x8 gamma": (500, 8, "gamma", {"alpha": 1e-3}),
    "200000x30 gamma": (200_000, 30, "gamma", {"alpha": 1e-4}),
    "200000x30 tweedie": (200_000, 30, "tweedie", {"alpha": 1e-4}),
    "500x8 svc": (500, 8, "hinge", {}),
    "100000x50 svc": (100_000, 50, "hinge", {}),
    "30000x50000 sparse svc": (30_000, 50_000, "hinge", {"stored": 60}),
    "10000x30000 sparse svc 10": (10_000, 30_000, "hinge", {"stored": 60, "classes": 10}),
}


def made_up(name: str) -> Case:
    return generate(*GRID[name])


def generate(n: int, d: int, loss: str, options: dict) -> Case:
    """Dense columns are correlated and of mixed scales. Sparse ones have Zipf's frequencies."""
    rng = np.random.default_rng(0)
    if stored := options.get("stored"):
        columns = rng.permutation(d)[(d ** rng.random(n * stored)).astype(int) - 1]
        X = sp.csr_matrix((np.full(n * stored, stored**-0.5), columns, np.arange(n + 1) * stored), shape=(n, d))
        X.sum_duplicates()
        scales = np.ones(d)
    else:
        X, scales = rng.standard_normal((n, d)), 10 ** rng.uniform(-0.5, 1, d)
        X += 0.7 * rng.standard_normal((n, 1)) + 0.5
        X *= scales
    outputs = options.get("classes", 1)
    used = rng.random((d, 1)) < (0.2 if options.get("l1_ratio") else 1)
    z = X @ (rng.standard_normal((d, outputs)) * used / scales[:, None])
    z = 2 * (z - z.mean(axis=0)) / z.std(axis=0)
    y = {
        "logistic": lambda: (z[:, 0] > rng.logistic(size=n)).astype(int),
        "softmax": lambda: np.argmax(z + rng.gumbel(size=z.shape), axis=1),
        "hinge": lambda: np.argmax(np.c_[z, -z[:, : outputs == 1]] + rng.gumbel(size=(n, max(outputs, 2))), axis=1),
        "squared": lambda: np.squeeze(z + rng.standard_normal(z.shape)),
        "poisson": lambda: rng.poisson(np.exp(z[:, 0] / 3)).astype(float),
        "gamma": lambda: rng.gamma(2, np.exp(z[:, 0] / 3)),
        "tweedie": lambda: rng.gamma(2 * rng.poisson(np.exp(z[:, 0] / 3))),
    }[loss]()
    if options.get("form") == "frame":
        import pandas as pd

        X = pd.DataFrame(X).add_prefix("x")
    X = X.astype(np.float32) if options.get("form") == "float32" else X
    return Case(X, y, loss, options.get("alpha", 1 / (options.get("C", 1) * n)), options.get("l1_ratio", 0.0))
