"""Each loss as a statistical model. This is all that inference needs to know of the losses."""

from math import log, nan, pi

import numpy as np
from scipy import special

from thalweg.losses.base import Loss


class Family:
    """Methods take NumPy arrays of scores z and targets y, and answer for each row at unit weight and dispersion."""

    estimates_dispersion = False
    student = False  # whether tests use Student's t, rather than the normal distribution
    canonical = True  # whether the Hessian is the expected information

    def __init__(self, loss: Loss) -> None:
        self.loss = loss

    def pearson(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The squared Pearson residual."""
        return self.loss(z, y)[1] ** 2 / self.information(z)

    def information(self, z: np.ndarray) -> np.ndarray:
        """The loss's expected second derivative."""
        return np.exp((2 - self.loss.power) * z)

    def log_density(self, z: np.ndarray, y: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """`precision` is the row's own, over the dispersion."""
        raise NotImplementedError

    def likelihood_dispersion(self, pearson: float, deviance_per_row: float) -> float:
        """The dispersion at which the likelihood is taken, as statsmodels chooses it."""
        return pearson if self.estimates_dispersion else 1.0


class Normal(Family):
    estimates_dispersion = True
    student = True

    def information(self, z: np.ndarray) -> np.ndarray:
        return np.ones_like(z)

    def log_density(self, z: np.ndarray, y: np.ndarray, precision: np.ndarray) -> np.ndarray:
        return 0.5 * (np.log(precision) - log(2 * pi) - precision * (z - y) ** 2)

    def likelihood_dispersion(self, pearson: float, deviance_per_row: float) -> float:
        return deviance_per_row


class Categorical(Family):
    def pearson(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The odds against the row's own class."""
        return np.expm1(self.loss(z, y)[0])

    def log_density(self, z: np.ndarray, y: np.ndarray, precision: np.ndarray) -> np.ndarray:
        return -precision * self.loss(z, y)[0]


class Poisson(Family):
    def log_density(self, z: np.ndarray, y: np.ndarray, precision: np.ndarray) -> np.ndarray:
        return precision * (special.xlogy(y, y) - y - special.gammaln(y + 1) - self.loss(z, y)[0])


class Tweedie(Family):
    estimates_dispersion = True
    canonical = False

    def log_density(self, z: np.ndarray, y: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """It has no closed form."""
        return np.full(len(y), nan)


class Gamma(Tweedie):
    def log_density(self, z: np.ndarray, y: np.ndarray, precision: np.ndarray) -> np.ndarray:
        return precision * (np.log(precision) - 1 - self.loss(z, y)[0]) - special.gammaln(precision) - np.log(y)


FAMILIES = {
    "squared": Normal,
    "logistic": Categorical,
    "softmax": Categorical,
    "poisson": Poisson,
    "tweedie": Tweedie,
    "gamma": Gamma,
}


def family_of(loss: Loss) -> Family | None:
    """None if the loss is not a likelihood."""
    return FAMILIES[loss.name](loss) if loss.name in FAMILIES else None
