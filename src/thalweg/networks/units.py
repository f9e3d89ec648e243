"""What a network estimator is given, and the units in which it trains."""

from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import Array, to_numpy
from thalweg.data.devices import has_float64, is_foreign, to_device
from thalweg.data.inputs import check_finite, take_rows
from thalweg.losses.base import Loss
from thalweg.networks.backpropagation import Architecture
from thalweg.networks.fences import Fences
from thalweg.networks.model import Network
from thalweg.networks.scaling import ColumnMoments, Scaling, sample_of, stays_sparse

ROW_NORM = 3.0  # the root mean square length of a scaled row, however many columns it has
MAX_WHITENED = 4096  # columns
LENT_ROWS = 50, 5000  # the fewest that can judge a network, and the most that are needed


class Samples(NamedTuple):
    X: Any
    y: np.ndarray  # encoded for the loss, in the user's units
    weights: np.ndarray | None

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def mean_weight(self) -> float:
        return 1.0 if self.weights is None else float(self.weights.mean())

    def weighty(self) -> "Samples":
        """Without the rows that have no weight."""
        if self.weights is None or self.weights.all():
            return self
        return self.subset(np.flatnonzero(self.weights))

    def subset(self, rows: np.ndarray) -> "Samples":
        return Samples(take_rows(self.X, rows), self.y[rows], None if self.weights is None else self.weights[rows])

    def split(
        self, share: float, strict: bool, by_class: bool, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows to train on, and those to validate on. Unless `strict`, their number is kept within `LENT_ROWS`."""
        n = self.n
        count = ceil(n * share)
        count = count if strict else min(max(count, LENT_ROWS[0]), LENT_ROWS[1], n // 2)
        if not 2 <= count < n:
            raise ValueError(
                f"The validation set is too small, or leaves no rows to train on: {count} of {n} sample(s). "
                "Change validation_fraction, or turn early_stopping off."
            )
        order = rng.permutation(n)
        if by_class:
            order = order[np.argsort(self.y.reshape(n, -1)[order, 0], kind="stable")]
        aside = np.zeros(n, bool)
        aside[order[((np.arange(count) + 0.5) * n / count).astype(np.intp)]] = True
        return np.flatnonzero(~aside), np.flatnonzero(aside)

    def on(self, device: Any) -> "Samples":
        """A sparse X moves later, once it has been scaled and is dense."""
        if not sp.issparse(self.X):
            return self._replace(X=to_device(self.X, device))
        if stays_sparse(self.X) and is_foreign(to_device(np.empty(0), device)):
            raise ValueError("A network on a wide sparse X trains on the CPU only. Leave device unset.")
        return self


def widest(X: Any) -> str:
    return "float64" if not is_foreign(X) or has_float64(X) else "float32"


class Earlier(NamedTuple):
    """What earlier calls have learned of the data. Only a stream needs their moments."""

    fences: Fences = Fences.of()
    inputs: ColumnMoments | None = None
    targets: ColumnMoments | None = None


@dataclass(frozen=True)
class Units:
    """The scaling of X, and of a regressor's y, whose raw score is `shift + factor * score`.

    `inputs`, `architecture` and `scaling` are of the columns that `fences` splits X into.
    """

    inputs: ColumnMoments
    targets: ColumnMoments | None
    architecture: Architecture
    scaling: Scaling
    fences: Fences

    @classmethod
    def measured(
        cls,
        samples: Samples,
        architecture: Architecture,
        rng: np.random.Generator,
        names: Any,
        uses: int,
        dtype: str,
        earlier: Earlier,
    ) -> "Units":
        """Training multiplies each entry of X `uses` times, and whitening must cost little beside that."""
        X, y, weights = samples
        n, d = samples.X.shape
        sample, shares = sample_of(X, weights, rng)
        with np.errstate(all="ignore"):
            inputs = ColumnMoments.of(X, sample, shares, n * samples.mean_weight)
        if not np.isfinite(inputs).all():
            check_finite(X, names)
            raise ValueError("X has values so large that their differences overflow. Rescale it.")
        fences = earlier.fences.widened(X).extended(X, sample, inputs, earlier.inputs)
        if len(fences.columns):
            X = fences.split(X)
            sample = fences.split(sample)
            inputs = ColumnMoments.of(X, sample, shares, n * samples.mean_weight)
            architecture = replace(architecture, sizes=(X.shape[1], *architecture.sizes[1:]))
        targets = None
        if not architecture.loss.categorical:
            all_shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
            targets = ColumnMoments.of(y, y, all_shares, n * samples.mean_weight)
        scaling = Scaling.by_columns(inputs, not stays_sparse(X), _length(architecture))
        if scaling.centred and uses and (d <= 128 or d <= min(8 * uses, MAX_WHITENED, (n * uses) ** 0.5)):
            scaling = scaling.whitened(sample, shares, dtype)
        return cls(inputs, targets, architecture, scaling, fences)

    def remembered(self, inputs: ColumnMoments, targets: ColumnMoments | None) -> "Units":
        """The units of earlier rows, with the columns of these."""
        return self._of(inputs.resized(self.architecture.sizes[0]), targets)

    def merged(self, other: "Units") -> "Units":
        targets = self.targets.merged(other.targets) if self.targets and other.targets else None
        return self._of(self.inputs.merged(other.inputs), targets)

    def _of(self, inputs: ColumnMoments, targets: ColumnMoments | None) -> "Units":
        scaling = Scaling.by_columns(inputs, self.scaling.centred, _length(self.architecture))
        return replace(self, inputs=inputs, targets=targets, scaling=scaling)

    @property
    def loss(self) -> Loss:
        return self.architecture.loss

    def _output(self) -> tuple[Array, Array]:
        if self.targets is None:
            return 0.0, 1.0
        mean = self.targets.mean
        if self.loss.log_link:
            return np.log(np.where(mean > 0, mean, 1.0)), 1.0
        return mean, np.where(self.targets.varies, self.targets.deviation, 1e-8 * np.where(mean, abs(mean), 1.0))

    @property
    def loss_factor(self) -> float:
        """From the loss of scaled targets to that of raw ones; for several, by their mean size."""
        shift, factor = self._output()
        return float(np.mean(np.exp(shift) if self.loss.log_link else np.square(factor)))

    def network(self, samples: Samples, l2: float, dtype: str, device: Any) -> Network:
        X, y, weights = samples
        shift, factor = self._output()
        if self.targets is not None:
            y = y / np.exp(shift) if self.loss.log_link else (y - shift) / factor
        X = to_device(self.scaling.apply(self.fences.split(X), dtype), device)
        return Network.prepared(self.architecture, X, y, weights, l2)

    def to_raw(self, parameters: list[tuple[Array, Array]]) -> list[tuple[np.ndarray, np.ndarray]]:
        raw = [(np.array(to_numpy(W), np.float64), np.array(to_numpy(b), np.float64)) for W, b in parameters]
        raw[0] = self.scaling.to_raw(*raw[0])
        W, b = raw[-1]
        shift, factor = self._output()
        return [*raw[:-1], (W * factor, b * factor + shift)]

    def from_raw(self, coefs: list[np.ndarray], intercepts: list[np.ndarray]) -> list[tuple[Array, Array]]:
        scaled = list(zip(coefs, intercepts, strict=True))
        new_columns = self.architecture.sizes[0] - len(coefs[0])
        scaled[0] = self.scaling.from_raw(np.pad(coefs[0], [(0, new_columns), (0, 0)]), intercepts[0])
        W, b = scaled[-1]
        shift, factor = self._output()
        return [*scaled[:-1], (W / factor, (b - shift) / factor)]


def _length(architecture: Architecture) -> float:
    return ROW_NORM * architecture.activations[0].width


def first_parameters(architecture: Architecture, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """He's start, but with a faint first layer: what it begins with is noise that training must undo."""
    d, units = architecture.sizes[:2]
    size = max(0.3, 6 / d**2)  # but with one or two inputs, kinks must be sharp and all over the data
    first = rng.normal(0, size / ROW_NORM, (d, units)), rng.normal(0, size / d**0.5, units)
    later = pairwise(architecture.sizes[1:])
    return [first, *((rng.normal(0, (2 / m) ** 0.5 / max(size, 1), (m, k)), np.zeros(k)) for m, k in later)]
