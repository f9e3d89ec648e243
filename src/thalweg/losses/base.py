"""Losses of a score z and a target y, each shifted so that its least value is 0.

A formula returns the value and the first two derivatives in z. It takes arrays of any library, or
scalars inside a kernel. `shape` is the loss's one parameter. Where the second derivative jumps, the
formula returns its least value within `margin` of z.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf

from thalweg.core.arrays import Array, namespace
from thalweg.losses.parts.elementary import exp, expm1, indicator, log, log1p, where

Derivatives = tuple[Array, Array, Array]


def squared(z: Array, y: Array, shape: float, margin: float) -> Derivatives:
    residual = z - y
    return 0.5 * residual * residual, residual, 0.0 * y + 1.0


def logistic(z: Array, y: Array, shape: float, margin: float) -> Derivatives:
    sign = 1.0 - 2.0 * y
    error = sign * z  # positive on the wrong side
    odds = exp(-abs(z))
    larger = 1.0 / (1.0 + odds)
    smaller = odds * larger
    wrong = error > 0.0
    return where(wrong, error, 0.0) + log1p(odds), sign * where(wrong, larger, smaller), larger * smaller


def poisson(z: Array, y: Array, shape: float, margin: float) -> Derivatives:
    mean = exp(z)
    t = z - log(where(y > 0.0, y, 1.0))
    # Near t = 0 the plain form cancels, badly for large counts. This is the series of e^t - 1 - t.
    tail = 1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t * (1 / 362880 + t * (1 / 3628800))))
    series = t * t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * tail))))
    return where((abs(t) < 0.125) & (y > 0.0), y * series, mean - y - y * t), mean - y, mean


def gamma(z: Array, y: Array, shape: float, margin: float) -> Derivatives:
    t = z - log(y)
    excess = expm1(-t)
    return t + excess, -excess, exp(-t)


def tweedie(z: Array, y: Array, shape: float, margin: float) -> Derivatives:
    up, down = 2.0 - shape, 1.0 - shape
    log_y = log(where(y > 0.0, y, 1.0))
    t = z - log_y
    rising, falling = exp(up * z), where(y > 0.0, exp(down * z + log_y), 0.0)
    value = where(y > 0.0, exp(up * log_y) * (expm1(up * t) / up - expm1(down * t) / down), rising / up)
    return value, rising - falling, up * rising - down * falling


def huber(z: Array, y: Array, shape: float, margin: float) -> Derivatives:
    residual = z - y
    slope = where(residual > shape, shape, where(residual < -shape, -shape, residual))
    return slope * (residual - 0.5 * slope), slope, indicator(abs(residual) + margin <= shape, z)


def squared_hinge(z: Array, y: Array, shape: float, margin: float) -> Derivatives:
    sign = 2.0 * y - 1.0
    shortfall = 1.0 - sign * z
    short = where(shortfall < 0.0, 0.0, shortfall)
    return short * short, -2.0 * sign * short, 2.0 * indicator(shortfall > margin, z)


def cross_entropy(own_score: Array, own: Array, others: Array) -> Array:
    """A row's softmax loss, from its class's score less the largest, its exponential, and the others' sum."""
    return log1p((own - 1.0) + others) - own_score


def softmax(z: Array, y: Array, shape: float, margin: float) -> Derivatives:
    """For scores (rows, classes) and class numbers y. The probabilities q stand for diag(q) - qqᵀ."""
    xp = namespace(z)
    is_own = y[:, None] == xp.arange(z.shape[1], dtype=y.dtype, device=z.device)
    z = z - xp.max(z, axis=1, keepdims=True)
    powers = exp(z)
    own_score, others = xp.sum(where(is_own, z, 0.0), axis=1), xp.sum(where(is_own, 0.0, powers), axis=1)
    own = exp(own_score)
    total = (own + others)[:, None]
    return (cross_entropy(own_score, own, others), where(is_own, -others[:, None], powers) / total, powers / total)


# A kernel picks its formula by its place here: a plain integer keeps the kernel cacheable.
ELEMENTWISE = (squared, logistic, poisson, gamma, tweedie, huber, squared_hinge)


@dataclass(frozen=True)
class Loss:
    """A formula, and what the certificate and the step sizes need to know of it."""

    formula: Callable[[Array, Array, float, float], Derivatives]
    targets: str  # "real", "binary", "classes", "nonnegative" or "positive"
    max_curvature: float = inf
    exponential: bool = False  # its third derivative is at most its second in size
    kinked: bool = False  # it is piecewise quadratic, and honours `margin`
    shape: float = 0.0
    margin: float = 0.0

    def __call__(self, z: Array, y: Array) -> Derivatives:
        return self.formula(z, y, self.shape, self.margin)

    @property
    def name(self) -> str:
        return self.formula.__name__.replace("_", "-")

    @property
    def in_kernels(self) -> bool:
        return self.formula in (*ELEMENTWISE, softmax)

    @property
    def code(self) -> int:
        if not self.in_kernels:
            raise ValueError(f"The compiled kernels lack the {self.name} loss. Pass compiled=False.")
        return (*ELEMENTWISE, softmax).index(self.formula)

    @property
    def power(self) -> float:
        """The Tweedie power of a loss for counts or amounts."""
        return {"poisson": 1.0, "gamma": 2.0, "tweedie": self.shape}.get(self.name, 0.0)

    @property
    def quadratic(self) -> bool:
        return self.formula is squared

    @property
    def provable(self) -> bool:
        """Whether it says how far its curvature can fall, which every proof needs."""
        return self.exponential or self.quadratic or self.kinked

    @property
    def separable(self) -> bool:
        """Whether data can drive an unpenalised coefficient to infinity."""
        return self.exponential and self.targets != "positive"

    def with_margin(self, margin: float) -> "Loss":
        return replace(self, margin=float(margin))


LOSSES = {
    loss.name: loss
    for loss in (
        Loss(squared, "real", max_curvature=1.0),
        Loss(logistic, "binary", max_curvature=0.25, exponential=True),
        Loss(softmax, "classes", max_curvature=0.5, exponential=True),
        Loss(poisson, "nonnegative", exponential=True),
        Loss(gamma, "positive", exponential=True),
        Loss(tweedie, "nonnegative", exponential=True, shape=1.5),
        Loss(huber, "real", max_curvature=1.0, kinked=True, shape=1.0),
        Loss(squared_hinge, "binary", max_curvature=2.0, kinked=True),
    )
}


def named_loss(name: str | Loss, power: float = 1.5, threshold: float = 1.0) -> Loss:
    """The loss of that name. `power` is Tweedie's, and `threshold` is Huber's."""
    if isinstance(name, Loss):
        return name
    loss = LOSSES.get(str(name).lower().replace("_", "-"))
    if loss is None:
        raise ValueError(f"Unknown loss {name!r}. The losses are: {', '.join(LOSSES)}.")
    if loss.formula is tweedie:
        if not 1 <= power <= 2:
            raise ValueError(f"The Tweedie power must be from 1 (Poisson) to 2 (gamma), not {power}.")
        return {1.0: LOSSES["poisson"], 2.0: LOSSES["gamma"]}.get(power, replace(loss, shape=float(power)))
    if loss.formula is huber:
        if not 0 < threshold < inf:
            raise ValueError(f"Huber's threshold must be positive and finite, not {threshold}.")
        return replace(loss, shape=float(threshold))
    return loss
