"""Linear models in extended precision, written apart from the library, and random problems to try it on."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

import thalweg as tw
from thalweg.core.arrays import to_numpy
from thalweg.linear.tuning import Goal

WIDE = np.longdouble
LOSSES = ["squared", "logistic", "softmax", "poisson", "gamma", "tweedie", "huber", "squared-hinge"]
POWER, THRESHOLD = 1.4, 0.7


def normal_tail(m):
    """log Φ(-m) and φ(m)/Φ(-m) for m ≥ 0: by Taylor's series near zero, and Laplace's continued fraction beyond."""
    near, far = np.minimum(m, 2), np.maximum(m, 2)
    log_bell = -m * m / 2 - np.log(8 * np.arctan(WIDE(1))) / 2
    series, fraction = np.ones_like(m), far
    for k in range(150, 0, -1):
        series, fraction = 1 + series * near * near / (2 * k + 1), far + k / fraction
    log_tail = np.where(m < 2, np.log(WIDE(0.5) - np.exp(log_bell) * near * series), log_bell - np.log(fraction))
    return log_tail, np.exp(log_bell - log_tail)


def row_losses(loss, z, y):
    """Each row's loss, gradient and Hessian in its scores z, which are (rows, outputs)."""
    if loss == "softmax":
        own = np.arange(z.shape[1]) == y[:, None]
        z = z - z.max(axis=1, keepdims=True)
        powers = np.exp(z)
        q, others = powers / powers.sum(axis=1, keepdims=True), (powers * ~own).sum(axis=1)
        value = np.log1p(np.expm1(z[own]) + others) - z[own]
        return value, q - own, q[:, :, None] * (np.eye(z.shape[1]) - q[:, None, :])
    z, y = z[:, 0], y.astype(WIDE)
    sign, log_y = 2 * y - 1, np.log(np.where(y > 0, y, 1))
    if loss == "squared":
        parts = (z - y) ** 2 / 2, z - y, np.ones_like(z)
    elif loss == "logistic":
        wrong = 1 / (1 + np.exp(sign * z))
        parts = np.logaddexp(0, -sign * z), -sign * wrong, wrong / (1 + np.exp(-sign * z))
    elif loss == "probit":
        m, (log_tail, hazard) = sign * z, normal_tail(abs(z))
        ratio = np.where(m < 0, hazard, hazard * np.exp(log_tail) / (1 - np.exp(log_tail)))
        parts = np.where(m < 0, -log_tail, -np.log1p(-np.exp(log_tail))), -sign * ratio, ratio * (ratio + m)
    elif loss == "poisson":
        parts = np.exp(z) - y - y * (z - log_y), np.exp(z) - y, np.exp(z)
    elif loss == "gamma":
        parts = z - log_y + y * np.exp(-z) - 1, 1 - y * np.exp(-z), y * np.exp(-z)
    elif loss == "tweedie":
        a, b = 2 - WIDE(POWER), 1 - WIDE(POWER)
        up, down = np.exp(a * z), y * np.exp(b * z * (y > 0))
        parts = y**a / (a * b) - down / b + up / a, up - down, a * up - b * down
    elif loss == "huber":
        r, inside = z - y, abs(z - y) <= THRESHOLD
        value = np.where(inside, r * r / 2, THRESHOLD * (abs(r) - WIDE(THRESHOLD) / 2))
        parts = value, np.clip(r, -THRESHOLD, THRESHOLD), inside.astype(WIDE)
    else:
        short = np.maximum(0, 1 - sign * z)
        parts = short**2, -2 * sign * short, 2 * (short > 0).astype(WIDE)
    return parts[0], parts[1][:, None], parts[2][:, None, None]


@dataclass
class Case:
    X: np.ndarray
    y: np.ndarray
    loss: str
    l1: np.ndarray
    l2: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None
    intercept: bool
    lower: np.ndarray
    upper: np.ndarray
    groups: np.ndarray | None = None  # if given, the L1 term is on their norms, and is the same for all

    def model(self, convert=lambda X: X):
        if self.groups is not None:
            smooth = replace(self, l1=0 * self.l1, groups=None).model(convert)
            return tw.GroupLasso(smooth, self._each(self.groups, -1)[:, 0].astype(int), self.l1[0]).for_run()
        bounded = np.isfinite([self.lower, self.upper]).any()
        return tw.LinearModel(
            convert(self.X), self.y, self.loss, self.l2, self.l1, self.weights, self.offset, self.intercept,
            bounds=(self.lower, self.upper) if bounded else None, power=POWER, threshold=THRESHOLD,
        )  # fmt: skip

    def _rows(self, x):
        used = self.weights > 0
        A = np.c_[self.X, np.ones((len(self.X), int(self.intercept)))].astype(WIDE)[used]
        z = A @ x + (0 if self.offset is None else self.offset[used].reshape(len(A), -1))
        with np.errstate(all="ignore"):
            return A, self.weights[used] / self.weights.astype(WIDE).sum(), *row_losses(self.loss, z, self.y[used])

    def _each(self, values, at_intercept=0.0):
        return np.r_[values, [at_intercept] * self.intercept][:, None]

    def objective(self, x):
        x = to_numpy(x).astype(WIDE).reshape(x.shape[0], -1)
        _, s, value, _, _ = self._rows(x)
        return s @ value + (self._each(self.l1) * x * self._unit(x) + self._each(self.l2) * x * x / 2).sum()

    def _together(self, x):
        """Which entries of x share a norm."""
        if self.groups is None:
            return np.eye(x.size)
        groups = self._each(self.groups, -1).repeat(x.shape[1])
        return 1.0 * (groups[:, None] == groups)

    def _norms(self, x):
        return np.sqrt(self._together(x) @ x.ravel() ** 2).reshape(x.shape)

    def _unit(self, x):
        return x / np.where((norms := self._norms(x)) > 0, norms, 1)

    def refined(self, x, rounds=12):
        """A point at least as good, by projected Newton steps. Near the optimum it gains many digits."""
        x = to_numpy(x).astype(WIDE).reshape(x.shape[0], -1)
        l1, l2 = self._each(self.l1), self._each(self.l2)
        lower, upper = self._each(self.lower, -np.inf), self._each(self.upper, np.inf)
        for _ in range(rounds):
            A, s, _, slope, bend = self._rows(x)
            grad = A.T @ (s[:, None] * slope) + l2 * x
            norms = self._norms(x)
            side = np.where(norms == 0, -self._unit(grad), self._unit(x)) * (l1 > 0)
            pull = grad + l1 * side
            held = ((norms == 0) & (self._norms(grad) < l1)) | ((x <= lower) & (pull > 0)) | ((x >= upper) & (pull < 0))
            H = np.einsum("ni,nkl,nj->ikjl", A, s[:, None, None] * bend, A).reshape(x.size, x.size)
            H += np.diag((l2 + 0 * x).ravel())
            bend = (l1 / np.where(norms > 0, norms, np.inf)).ravel()
            H += bend * (np.eye(x.size) - self._together(x) * np.outer(side, side))
            free, step = ~held.ravel() & (H.diagonal() > 0), np.zeros(x.size, dtype=WIDE)
            step[free] = solve(H[free][:, free], pull.ravel()[free])
            before = self.objective(x)
            if step @ pull.ravel() <= 1e-19 * before:
                break
            for halvings in range(0, 40, 3):
                trial = np.clip(x - step.reshape(x.shape) / 2**halvings, lower, upper)
                trial[(self._together(x) @ (trial * side).ravel()).reshape(x.shape) < 0] = 0
                if self.objective(trial) < before:
                    break
            else:
                return x
            x = trial
            if before - self.objective(x) < 1e-17 * before:
                break
        return x


def solve(H, rhs):
    """Gauss-Jordan elimination, since LAPACK has no extended precision. Dependent unknowns stay at zero."""
    scale = 1 / np.sqrt(H.diagonal())
    table = np.c_[H * scale * scale[:, None], rhs * scale]
    for j in range(len(H)):
        pivot = table[j] / table[j, j] if table[j, j] > 1e-16 else 0 * table[j]
        table -= np.outer(table[:, j], pivot)
        table[j] = pivot
    return table[:, -1] * scale


def random_case(seed, raw=True, loss=None, rows=None):
    """With `raw`, the columns' scales run from 1e-8 to 1e12, and some sit far from zero."""
    rng = np.random.default_rng(seed)
    loss, d = loss or LOSSES[seed % len(LOSSES)], int(rng.integers(1, 9))
    n = int(rng.choice([6, 15, 60, 60, 200]))
    n = rows or n
    Z = rng.normal(size=(n, d)) + rng.choice([0, 3]) * rng.normal(size=(n, 1))
    Z *= rng.random((n, d)) < rng.choice([0.4, 1, 1])
    if d > 2 and rng.random() < 0.15:
        Z[:, -1] = rng.choice([0, 1]) * Z[:, 0] + rng.choice([0, 1])
    scales = 10 ** rng.uniform(-8, 12, d) if raw and rng.random() < 0.6 else np.ones(d)
    scales = 2 ** np.round(np.log2(scales))  # so that repeated columns stay exactly dependent
    intercept, outputs = bool(rng.random() < 0.8), int(rng.integers(3, 5)) if loss == "softmax" else 1
    X = (Z + (rng.random(d) < 0.2 * raw * intercept) * np.round(10 ** rng.uniform(0, 4, d))) * scales
    z = Z @ rng.normal(size=(d, outputs)) / Z.std() / d**0.5 if Z.any() else np.zeros((n, outputs))
    weights = [np.ones(n), rng.integers(0, 4, n) * 1.0, 10 ** rng.uniform(-3, 3, n)][rng.integers(3)]
    weights[:4] += weights[:4] == 0
    mixture, strength = rng.choice([0, 0, 0.5, 1]), 10 ** rng.uniform(-6, 0) * (rng.random() < 0.75)
    strengths = strength * (rng.choice([0, 1, 5], d) if rng.random() < 0.2 else np.ones(d))
    lower, upper = np.full(d, -np.inf), np.full(d, np.inf)
    if rng.random() < 0.2:
        lower, upper = rng.choice([0, -0.3, -np.inf], d) / scales, rng.choice([0.3, np.inf], d) / scales
    offset = rng.normal(size=(n, outputs)).squeeze() if rng.random() < 0.2 else None
    y = _targets(loss, z, rng)
    return Case(X, y, loss, strengths * mixture, strengths * (1 - mixture), weights, offset, intercept, lower, upper)


def grouped_case(seed, raw=True):
    """A random case of any loss under the group lasso."""
    case, rng = random_case(seed, raw, [*LOSSES, "probit"][seed % 9]), np.random.default_rng(seed)
    d = len(case.l1)
    limits = {"lower": np.full(d, -np.inf), "upper": np.full(d, np.inf)}
    return replace(case, groups=rng.integers(3, size=d), l1=np.full(d, 10 ** rng.uniform(-4, 0)), **limits)


def _targets(loss, z, rng):
    if loss == "softmax":
        y = np.argmax(z + rng.gumbel(size=z.shape), axis=1)
        y[: z.shape[1]] = np.arange(z.shape[1])
        return y
    z = np.clip(z[:, 0], -4, 4)
    if loss in ("logistic", "probit", "squared-hinge"):
        return np.r_[0, 1, z[2:] + rng.logistic(size=len(z) - 2) > 0].astype(float)
    if loss in ("poisson", "tweedie"):
        return np.r_[1, rng.poisson(np.exp(z[1:]) * rng.choice([1, 1000]))].astype(float)
    if loss == "gamma":
        return rng.gamma(2, np.exp(z)) * 10 ** rng.uniform(-3, 6)
    return z + rng.standard_t(3, len(z)) * rng.choice([1e-3, 1, 10]) + rng.choice([0, 1e3])


STORAGES = {"rows": lambda X: X, "columns": np.asfortranarray, "sparse": sp.csr_array}


def least(case, x):
    """Any point will do as the optimum's stand-in, and the better it is the harder the test."""
    own_rounding = 1e-17 * (1 + case.y.mean()) * (case.loss in ("poisson", "gamma", "tweedie"))
    return case.objective(case.refined(x)) + own_rounding


def audit(case, convert=lambda X: X, stops=(0, 1, 2, 3, 5), stages=None):
    """Fit the case, to the end and with early stops. Asserts that every gap is true; returns the full fit."""
    model = case.model(convert).replace(goal=Goal(stages=stages))
    full = tw.minimize(model, max_iter=500)
    results = [full, *(tw.minimize(model, max_iter=stop) for stop in stops if stop < full.n_iter)]
    best = least(case, full.x)
    for result in results:
        excess = case.objective(result.x) - best
        assert result.gap > 0
        assert excess <= result.gap, f"{result.status}: the gap {result.gap:.3g} is under the excess {excess:.3g}"
        assert result.fun - best <= result.gap
        if result.status == "certified":
            assert result.gap <= 1e-6 * result.fun
        if result.converged:
            assert excess <= 1e-6 * best + 1e-18 * (1 + np.mean(case.y**2))  # an exact fit has nine digits
    return full
