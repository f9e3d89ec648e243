"""What every loss offers, and what several share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, sqrt
from typing import Any, ClassVar, Self

import numpy as np

from thalweg.core.arrays import Array, dot, namespace

Derivatives = tuple[Array, Array, Array]

LARGEST_TARGET = 1e150  # whose square does not overflow


@dataclass(slots=True)
class Curvature:
    """The weighted second derivative of each row's loss. A loss with several scores has a subclass."""

    h: Array

    def own(self) -> Array:
        """Each score's second derivative with respect to itself."""
        return self.h

    def trace(self) -> Array:
        """For each row, the sum of those."""
        return self.h

    def largest(self) -> Array:
        """For each row, a bound on its largest eigenvalue."""
        return self.h

    def diagonal_less_square(self) -> tuple[np.ndarray, np.ndarray]:
        """On the host, d and c with a row for each score: row i's Hessian is diag(d[:, i]) - c[:, i]·c[:, i]ᵀ.

        c has no rows if it is zero.
        """
        return self.h[None], np.empty((0, len(self.h)))

    def of_output(self, output: int) -> "Curvature":
        """That of one score alone."""
        return self

    def times(self, z: Array) -> Array:
        """The change of the weighted slopes for a change z of the scores, or for each column of z."""
        return self.h * z if z.ndim == 1 else self.h[:, None] * z

    def moves(self, z: Array) -> Array:
        """For each row, the size of a change of its scores, as self-concordance measures it."""
        return abs(z)

    def gram(self, matrix: Any, rows: Array, selection: Any, factors: Array, single: bool) -> np.ndarray:
        """The Hessian in the selected columns of a `Matrix`, from these rows, each counted `factors` times."""
        return matrix.gram(rows, selection, namespace(self.h).take(self.h, rows) * factors, single)

    def dense_gram(self, A: np.ndarray) -> np.ndarray:
        """The Hessian in the columns of a NumPy array."""
        B = A * np.sqrt(self.h)[:, None]
        return B.T.dot(B)


@dataclass(frozen=True)
class Loss(ABC):
    """A convex function of a score z and a target y, shifted so that its infimum is 0.

    A proof must know how far the curvature can fall when a score changes. A loss says so by being `quadratic` or
    `self_concordant`, or by honouring `margin`. One that claims none of these gets no proof.
    """

    parameter: float = 0.0
    margin: float = 0.0

    name: ClassVar[str]
    helpers: ClassVar[tuple[Callable[..., Any], ...]] = ()  # the functions of its own that `formula` calls
    max_curvature: ClassVar[float] = inf

    quadratic: ClassVar[bool] = False  # the curvature is constant
    self_concordant: ClassVar[bool] = False  # in the generalised sense: |ℓ‴| ≤ ℓ″
    honours_margin: ClassVar[bool] = False  # `formula` gives the least curvature within `margin` of z

    piecewise: ClassVar[bool] = False  # it is piecewise quadratic, so a row may have no curvature at all
    separable: ClassVar[bool] = False  # some rows can be fitted ever better, so data may have no finite optimum
    runaway: ClassVar[float] = 0.9  # the least that a Newton step then moves such a row's score
    categorical: ClassVar[bool] = False  # y numbers the classes
    multiclass: ClassVar[bool] = False  # each class has a score
    log_link: ClassVar[bool] = False  # the prediction is exp(z)

    @staticmethod
    @abstractmethod
    def formula(z: Array, y: Array, parameter: float, margin: float) -> Derivatives:
        """The value and the first two derivatives in z. It takes arrays of any library, or scalars in a kernel."""

    @classmethod
    def configured(cls, **settings: float) -> "Loss":
        """The loss for a user's settings, such as `power` or `threshold`. It ignores those of other losses."""
        return cls()

    def __call__(self, z: Array, y: Array) -> Derivatives:
        return self.formula(z, y, self.parameter, self.margin)

    def with_margin(self, margin: float) -> Self:
        return replace(self, margin=float(margin))

    @property
    def provable(self) -> bool:
        return self.quadratic or self.self_concordant or self.honours_margin

    @property
    def tail_slope(self) -> float:
        """The slope of a regression loss that is linear for large residuals."""
        return inf

    def flat_side(self, y: Array) -> Array:
        """For each row, the sign of the change of score along which its loss falls to 0, or 0 if there is none."""
        return 0.0 * y

    def checked(self, y: np.ndarray) -> np.ndarray:
        """y as the formula takes it, if the loss is defined there."""
        if max(y.flat[y.argmax()], -y.flat[y.argmin()]) > LARGEST_TARGET:
            raise ValueError("y has values so large that their squares overflow. Rescale it.")
        return y

    def target_sums(self, y: Array, s: Array, outputs: int) -> np.ndarray:
        """What `best_constant` and `typical_score` need of the targets. The sums of several blocks add up."""
        return np.array([dot(s, y), dot(s * y, y)])

    def best_constant(self, sums: np.ndarray) -> np.ndarray:
        """A score for each output that suits all rows. Raises if the best is infinite."""
        return sums[:1]

    def null_scores(self, y: np.ndarray, s: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """The offset plus a regression's best constant beside it, from which the explained deviance is measured."""
        return offset + np.average(y - offset, weights=s)

    def typical_score(self, sums: np.ndarray) -> float:
        """The size of a score that would fit."""
        return sqrt(sums[1])

    def mean(self, z: Array) -> Array:
        """The prediction for a score: the inverse of the link."""
        return z

    def weigh(self, s: Array, slope: Array, bend: Array) -> tuple[Array, Curvature]:
        """The formula's two derivatives under the rows' weights s."""
        return s * slope, Curvature(s * bend)

    def bend_times(self, bend: Array, change: Array) -> Array:
        """The change of the formula's slopes for a change of the scores."""
        return bend * change

    def slope_gram(self, s: Array, slope: Array, *where: Any) -> np.ndarray:
        """The sum of the outer products of the rows' gradients, each times s. `where` is as for `Curvature.gram`."""
        return Curvature(s * slope**2).gram(*where)

    def typical_curvature(self, mean_target: float) -> float:
        """That of a row whose score fits the mean target, or a bound on it."""
        return self.max_curvature

    def curvature(self, s: Array, stored: Array) -> Curvature:
        """The curvature that a kernel has stored."""
        return Curvature(stored)

    def contrasts(self, outputs: int) -> np.ndarray:
        """An orthonormal basis, in columns, of the changes of a row's scores that can change its loss."""
        return np.eye(outputs)

    def centred(self, table: np.ndarray) -> np.ndarray:
        """Each row of the table less its part outside the contrasts. It may work in place."""
        return table


class Family(Loss):
    """A loss that is a negative log-likelihood. Its methods take NumPy arrays, and answer at unit weight."""

    estimates_dispersion: ClassVar[bool] = False
    student: ClassVar[bool] = False  # tests use Student's t, rather than the normal distribution
    canonical: ClassVar[bool] = True  # the Hessian is the expected information

    @abstractmethod
    def information(self, z: np.ndarray) -> np.ndarray:
        """The expected second derivative."""

    @abstractmethod
    def log_density(self, z: np.ndarray, y: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """`precision` is the row's own, over the dispersion."""

    def pearson(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The squared Pearson residual."""
        return self(z, y)[1] ** 2 / self.information(z)

    def likelihood_dispersion(self, pearson: float, deviance_per_row: float) -> float:
        """The dispersion at which the likelihood is taken, as statsmodels chooses it."""
        return pearson if self.estimates_dispersion else 1.0


def refuse(y: np.ndarray, wrong: np.ndarray, rule: str) -> None:
    """Raise if any target is wrong."""
    if np.count_nonzero(wrong):
        row = int(np.argmax(wrong))
        raise ValueError(f"{rule}, but row {row} has {y[row]:g}.")
