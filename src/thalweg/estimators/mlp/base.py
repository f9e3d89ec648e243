"""What the network estimators share: the fit, the stream, and the outputs."""

import warnings
from dataclasses import dataclass, field
from math import inf, nan
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from thalweg.core.arrays import Array, like, namespace
from thalweg.core.status import Status
from thalweg.data.collecting import in_memory
from thalweg.data.devices import is_foreign
from thalweg.data.inputs import as_weights, check_finite, column_names
from thalweg.estimators.base import Estimator
from thalweg.estimators.labels import check_given
from thalweg.estimators.settings import settings
from thalweg.losses.base import Loss
from thalweg.networks.activations import for_layers
from thalweg.networks.backpropagation import Architecture, forward
from thalweg.networks.data import as_inputs, as_sizes, blocks, specimen
from thalweg.networks.epochs import RETREAT
from thalweg.networks.fences import Fences, wild_targets
from thalweg.networks.fitting import Start, Trained, Trainer
from thalweg.networks.recipe import Recipe
from thalweg.networks.scaling import ColumnMoments
from thalweg.networks.units import Earlier, Samples, Units, widest

LEFT_OUT = "It left out {} row(s) whose y is far beyond all others"


@dataclass
class Stream:
    """What `partial_fit` keeps between calls, and a model file does not."""

    stepper: Any
    earlier: Earlier
    wild_targets: int


@settings
class NetworkEstimator(Estimator):
    """docs/networks.md describes the settings and the results."""

    hidden_layer_sizes: Any = field(default=(100,), kw_only=False)
    activation: str = field(default="relu", kw_only=False)
    solver: Any = "auto"
    alpha: float = 1e-4
    batch_size: Any = "auto"
    learning_rate: str = "auto"
    learning_rate_init: float | None = None
    max_iter: int | None = None
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: int = False
    warm_start: bool = False
    early_stopping: Any = "auto"
    validation_fraction: float = 0.1
    n_iter_no_change: Any = None
    device: Any = None
    power_t: float = 0.5
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.99
    epsilon: float = 1e-8
    max_fun: int = 15000

    _kept: ClassVar[tuple[str, ...]] = (
        *("coefs_", "intercepts_", "excess_coefs_", "fences_", "input_moments_", "target_moments_", "out_activation_"),
        *("n_features_in_", "feature_names_in_", "classes_", "n_outputs_", "n_layers_", "n_iter_", "t_"),
        *("loss_", "loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_"),
        *("gap_", "status_", "message_"),
    )

    def _task(self, y: Any, n: int, classes: Any) -> tuple[np.ndarray, Loss, dict[str, Any]]:
        """y as the loss takes it, the loss, and the fitted attributes that follow from y."""
        raise NotImplementedError

    def _assess(self, outputs: np.ndarray, y: np.ndarray, shares: np.ndarray, units: Units) -> tuple[float, np.ndarray]:
        """The `score` of scaled outputs, and each row's part in a smooth measure of their error."""
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train the network. With `X_val` and `y_val`, keep the weights that score best on them."""
        if self.early_stopping not in ("auto", True, False):
            raise ValueError(f"early_stopping must be 'auto', True or False, not {self.early_stopping!r}.")
        warm = bool(self.warm_start) and "coefs_" in vars(self)
        rng = self._rng()
        samples, architecture, learned = self._read(X, y, sample_weight, None, warm)
        samples, left_out = self._without_wild_targets(samples, architecture, None, 0)
        validation = None
        if X_val is not None or y_val is not None:
            validation = self._read_validation(X_val, y_val, sample_weight_val, X, samples, learned)
        trainer = Trainer(Recipe(self), samples, architecture, column_names(X), self._start() if warm else Start(), rng)
        trained = trainer.run(validation, self._assess)
        if left_out:
            trained.history.message += f" {LEFT_OUT.format(left_out)}."
        self.__dict__.pop("_optimizer", None)
        return self._keep(X, trained, learned, warm)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Self:
        if self.early_stopping not in ("auto", False):
            raise ValueError("partial_fit does not support early_stopping=True.")
        going_on = "coefs_" in vars(self)
        samples, architecture, learned = self._read(X, y, sample_weight, classes, going_on)
        start = self._start() if going_on else Start()
        stream = vars(self).get("_optimizer") or Stream(None, start.earlier, 0)
        samples, left_out = self._without_wild_targets(
            samples, architecture, stream.earlier.targets, stream.wild_targets
        )
        if not samples.n:
            stream.wild_targets += left_out
            return self
        rng = stream.stepper.rng if stream.stepper else self._rng()
        trainer = Trainer(
            Recipe(self), samples, architecture, column_names(X), start._replace(earlier=stream.earlier), rng
        )
        trained = trainer.epoch(stream.stepper)
        earlier = Earlier(trained.units.fences, trained.units.inputs, trained.units.targets)
        self._optimizer = Stream(trained.stepper, earlier, stream.wild_targets + left_out)
        return self._keep(X, trained, learned, going_on)

    def _read(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, going_on: bool
    ) -> tuple[Samples, Architecture, dict[str, Any]]:
        check_given(self, y)
        X, y, sample_weight = in_memory(X, y, sample_weight)
        inputs = as_inputs(X)
        if going_on:
            self._check_columns(X, inputs.shape[1])
        n, d = inputs.shape
        weights = None if sample_weight is None else as_weights(sample_weight, n, "sample_weight")
        y, loss, learned = self._task(y, n, classes)
        sizes = (d, *as_sizes(self.hidden_layer_sizes, "hidden_layer_sizes"), learned["n_outputs_"])
        if going_on:
            if not np.array_equal(learned.get("classes_", ()), vars(self).get("classes_", ())):
                raise ValueError(
                    f"Training can go on only with the same classes: they were {self.classes_}, and are now "
                    f"{learned['classes_']}."
                )
            if (fitted := (d, *map(len, self.intercepts_))) != sizes:
                raise ValueError(f"Training can go on only with the same layers: {fitted}, not {sizes}.")
        samples = Samples(inputs, y, weights).weighty().on(self.device)
        return samples, Architecture.of(sizes, self.activation, loss), learned

    def _read_validation(
        self, X: Any, y: Any, sample_weight: Any, given: Any, training: Samples, learned: dict[str, Any]
    ) -> Samples:
        if X is None or y is None:
            raise ValueError("Pass both X_val and y_val, or neither.")
        X, y, sample_weight = in_memory(X, y, sample_weight)
        inputs = as_inputs(X)
        names = column_names(X)
        expected = column_names(given)
        if inputs.shape[1] != training.X.shape[1] or (names and expected and names != expected):
            raise ValueError("X_val must have the same columns as X, in the same order.")
        if (is_foreign(X) or is_foreign(given)) and (type(X) is not type(given) or X.device != given.device):
            raise ValueError("X_val must be an array of the same library as X, on the same device.")
        check_finite(inputs, names)
        n = inputs.shape[0]
        weights = None if sample_weight is None else as_weights(sample_weight, n, "sample_weight_val")
        y = self._task(y, n, learned.get("classes_"))[0]
        if y.shape[1:] != training.y.shape[1:]:
            raise ValueError("y_val must have the same columns as y.")
        return Samples(inputs, y, weights).on(self.device)

    def _start(self) -> Start:
        targets = None if self.target_moments_ is None else ColumnMoments.from_summary(self.target_moments_)
        earlier = Earlier(Fences.of(self.fences_), ColumnMoments.from_summary(self.input_moments_), targets)
        return Start(self._all_coefs, self.intercepts_, earlier, len(self.loss_curve_), self.t_)

    @property
    def _all_coefs(self) -> list[np.ndarray]:
        """With the first layer's rows for the excess columns."""
        if not len(self.fences_):
            return self.coefs_
        return [np.vstack([self.coefs_[0], self.excess_coefs_]), *self.coefs_[1:]]

    def _without_wild_targets(
        self, samples: Samples, architecture: Architecture, before: ColumnMoments | None, earlier: int
    ) -> tuple[Samples, int]:
        """The other rows, and how many are left out."""
        if architecture.loss.categorical:
            return samples, 0
        wild = wild_targets(samples.y, samples.mean_weight, before, earlier)
        if not len(wild):
            return samples, 0
        example = max(samples.y[wild].ravel(), key=abs)
        warnings.warn(
            f"{type(self).__name__} cannot learn from so few targets as wild as {example:g}. "
            f"{LEFT_OUT.format(len(wild))}. Correct them or, if they are real, fit a logarithm of y.",
            stacklevel=3,
        )
        return samples.subset(np.delete(np.arange(samples.n), wild)), len(wild)

    def _rng(self) -> np.random.Generator:
        if isinstance(self.random_state, np.random.Generator):
            return self.random_state
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    def _keep(self, X: Any, trained: Trained, learned: dict[str, Any], going_on: bool) -> Self:
        """Until here nothing has changed, so a fit that fails leaves the last one whole."""
        network, x, units, history, stepper = trained
        d = network.X.shape[1] - len(units.fences.columns)
        self._learn_columns(X, d)
        self.__dict__.update(learned)
        raw = units.to_raw(network.split(x))
        self.coefs_ = [W for W, _ in raw]
        self.intercepts_ = [b for _, b in raw]
        self.coefs_[0], self.excess_coefs_ = np.split(self.coefs_[0], [d])
        self.fences_ = units.fences.rows()
        self.input_moments_ = units.inputs.summary(units.scaling.centred)
        self.target_moments_ = None if units.targets is None else units.targets.summary()
        self.n_layers_ = len(raw) + 1
        self.n_iter_ = max(1, len(history.losses))
        self.t_: int = (self.t_ if going_on else 0) + network.n * len(history.losses)
        losses = [loss * units.loss_factor for loss in history.losses]
        self.loss_curve_: list[float] = (self.loss_curve_ if going_on else []) + losses
        self.loss_ = losses[-1] if losses else nan
        self.best_loss_ = min(self.loss_curve_, default=nan)
        self.validation_scores_ = history.scores or None
        self.best_validation_score_ = max(history.scores, default=None)
        self.gap_ = inf
        self.status_ = str(history.status)
        self.message_ = history.message
        if stepper and stepper.retreats and history.status is not Status.DIVERGED:
            times = RETREAT**-stepper.retreats
            self.message_ += f" It diverged on the way, and recovered with steps {times:.0f} times shorter."
        if history.status is Status.DIVERGED or (history.status is Status.MAX_ITER and not stepper):
            self._warn(self.message_ + (" Raise max_iter." if history.status is Status.MAX_ITER else ""))
        return self

    def _outputs(self, X: Any) -> Array:
        """The last layer's scores. Raw columns can have offsets that only double precision survives."""
        inputs = as_inputs(X)
        self._check_columns(X, inputs.shape[1])
        check_finite(inputs, column_names(X))
        model = specimen(inputs, widest(inputs))
        foreign = is_foreign(inputs)
        xp = namespace(model)
        activations = for_layers(self.activation, len(self.coefs_))
        parameters = [(like(W, model), like(b, model)) for W, b in zip(self._all_coefs, self.intercepts_, strict=True)]
        parts = (inputs[run, :] for run in blocks(inputs, 8 * sum(map(len, self.intercepts_))))
        parts = (xp.astype(part, model.dtype) if foreign else part for part in parts)
        outputs = xp.concat(
            [forward(parameters, activations, part)[-1].a for part in map(Fences.of(self.fences_).split, parts)]
        )
        return xp.astype(outputs, inputs.dtype) if foreign else outputs
