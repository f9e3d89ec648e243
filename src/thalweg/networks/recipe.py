"""How a network estimator trains: the method, the epochs, the batches and the steps."""

from dataclasses import dataclass, replace
from math import ceil, prod, sqrt
from typing import Any

import scipy.sparse as sp

from thalweg.core.checks import check_number
from thalweg.core.method import Method
from thalweg.methods.names import named
from thalweg.methods.one_cycle import OneCycle
from thalweg.methods.parts.settings import check_count
from thalweg.methods.soap import SOAP
from thalweg.methods.stochastic.adam import Adam
from thalweg.methods.stochastic.minibatch import Minibatch
from thalweg.methods.stochastic.schedule import Decay, Schedule
from thalweg.methods.stochastic.sgd import SGD
from thalweg.networks.model import Network

# These were chosen on validation rows of images and tables, from 100 to 50,000 rows.
PEAK_STEP = 0.03  # for a rule that is blind to the gradient's size
PEAK_SGD_STEP = 2.0  # of the steady move, momentum included
FULL_STEP_BATCH = 128  # smaller batches are noisier, and take shorter steps
TOTAL_DECAY = 2.0  # factors of e by which decay alone shrinks a weight in a run, with one weight for each row
ROWS_TO_SEE = 1_000_000  # in a run of the default length
MIN_EPOCHS = 10
MAX_EPOCHS = 200
FEW_ROWS = 64  # they make one batch, and are too few to show SOAP its axes
MIN_ROWS_TO_LEND = 200
CHEAP_SIDE = 160  # SOAP rotates a side of a layer up to this length whatever the batch,
MANY_INPUTS = 2000  # unless there are more inputs than this,
LONGEST_SIDE = 512  # and never a side beyond this
BATCH_MULTIPLE = 32  # matrix products are fastest at such sizes
# The steps that a run keeps, at least, when its batches grow: for SOAP's wide layers, and for sparse rows.
FEWEST_WIDE_STEPS = 400
FEWEST_SPARSE_STEPS = 60
FULL_DECAY_EPOCHS = 20  # with one weight for each row, a shorter run gets that much less decay
FEWEST_DECAY_STEPS = 500  # over which the decay is spread
STREAM_DECAY_STEPS = 200  # after which a stream's steps begin to shorten
SKLEARN_BATCH = 200  # by which scikit-learn divides `alpha`
FEWEST_IDLE_EPOCHS = 10  # before training may stop, as in scikit-learn
LEARNING_RATES = ("auto", "adaptive", "constant", "invscaling")


def check_whole(value: Any, name: str) -> int:
    check_count(value or 0, name)
    return int(value)


def usual_epochs(n: int) -> int:
    return min(max(ROWS_TO_SEE // n, MIN_EPOCHS), MAX_EPOCHS)


def usual_batch(network: Network, n: int, epochs: int) -> int:
    """A longer run can afford larger batches, which are faster. SOAP on wide layers needs them too."""
    if n <= FEW_ROWS:
        return n
    wide = max((units for _, units in network.shapes if CHEAP_SIDE < units <= LONGEST_SIDE), default=0)
    rows = max(sqrt(n * epochs) / 3, min(2 * wide, n * epochs / FEWEST_WIDE_STEPS))
    if sp.issparse(network.X):  # a step moves every weight, which should not cost far more than its gradient
        rows = max(rows, min(prod(network.X.shape) / max(network.X.nnz, 1), n * epochs / FEWEST_SPARSE_STEPS))
    return min(BATCH_MULTIPLE * max(1, round(rows / BATCH_MULTIPLE)), n)


def usual_decay(network: Network, epochs: int, in_epoch: int, peak: float) -> float:
    """More weights for each row, and more looks at each row, both make it easier to overfit."""
    capacity = min(sqrt(network.size / network.n), 2.0)
    total = TOTAL_DECAY * capacity * min(capacity * epochs / FULL_DECAY_EPOCHS, 1.0)
    return min(2 * total / (peak * max(epochs * in_epoch, FEWEST_DECAY_STEPS)), 1.0)


@dataclass(frozen=True)
class Recipe:
    """What the settings `given` ask for, and the choices that they leave open. docs/networks.md describes them."""

    given: Any

    def method(self, few_rows: bool) -> Method:
        if self.given.solver in ("auto", "soap", "adam"):
            kind = Adam if self.given.solver == "adam" or (self.given.solver == "auto" and few_rows) else SOAP
            return kind(beta1=self.given.beta_1, beta2=self.given.beta_2, eps=self.given.epsilon)
        if self.given.solver == "sgd":
            return SGD(
                momentum=self.given.momentum, nesterov=bool(self.given.nesterovs_momentum and self.given.momentum)
            )
        return named(self.given.solver)

    def epochs(self, method: Method, n: int) -> int:
        if self.given.max_iter is not None:
            count = check_whole(self.given.max_iter, "max_iter")
        else:
            count = usual_epochs(n) if isinstance(method, Minibatch) else MAX_EPOCHS
        return count if isinstance(method, Minibatch) else min(count, check_whole(self.given.max_fun, "max_fun"))

    def patience(self, epochs: int) -> float:
        if self.given.n_iter_no_change is None:
            return max(FEWEST_IDLE_EPOCHS, epochs // 5)
        return check_number(self.given.n_iter_no_change, "n_iter_no_change", 1, closed="[]")

    def lends_rows(self, method: Method, n: int, epochs: int) -> bool:
        """Whether some rows are to be watched for overfitting, though the user did not ask for it."""
        worthwhile = n >= MIN_ROWS_TO_LEND and epochs > self.patience(epochs)
        return self.given.early_stopping == "auto" and isinstance(method, Minibatch) and worthwhile

    def _given_batch(self, method: Minibatch, n: int) -> int | None:
        if method.batch_size or self.given.batch_size != "auto":
            return min(method.batch_size or check_whole(self.given.batch_size, "batch_size"), n)
        return None

    def _peak(self, method: Minibatch, network: Network, batch: int, n: int) -> float:
        if self.given.learning_rate_init is not None:
            return check_number(self.given.learning_rate_init, "learning_rate_init", closed="()")
        peak = PEAK_STEP
        if isinstance(method, SGD):
            peak = PEAK_SGD_STEP * (1 - method.momentum) / network.architecture.activations[0].width ** 2
        return peak * (0.5 if batch >= n else min(1.0, sqrt(batch / FULL_STEP_BATCH)))

    def _schedule(self, method: Minibatch, peak: float, steps: int, in_epoch: int) -> Schedule:
        if self.given.learning_rate not in LEARNING_RATES:
            raise ValueError(f"learning_rate must be one of {LEARNING_RATES}, not {self.given.learning_rate!r}.")
        if method.step is not None:
            return method.step
        if self.given.learning_rate == "invscaling" and check_number(self.given.power_t, "power_t"):
            return Decay(peak, in_epoch, self.given.power_t)
        return OneCycle(peak, steps) if self.given.learning_rate in ("auto", "adaptive") else peak

    def for_run(
        self, method: Minibatch, network: Network, n: int, epochs: int, earlier: int
    ) -> tuple[Minibatch, Schedule]:
        """The method in full, and its steps. After `earlier` epochs there is less left to learn."""
        batch = self._given_batch(method, n) or usual_batch(network, n, epochs)
        in_epoch = ceil(n / batch)
        peak = self._peak(method, network, batch, n)
        method = self._fitted_out(method, network, batch)
        if self.given.solver == "auto" and isinstance(method, Adam):
            method = replace(method, weight_decay=usual_decay(network, epochs + earlier, in_epoch, peak))
        if self.given.learning_rate_init is None:
            peak *= sqrt(epochs / (epochs + earlier))
        return method, self._schedule(method, peak, epochs * in_epoch, in_epoch)

    def for_stream(self, method: Minibatch, network: Network) -> tuple[Minibatch, Schedule]:
        """The same for a stream, whose length is not known."""
        n = network.n
        batch = self._given_batch(method, n) or min(n, FULL_STEP_BATCH)
        peak = self._peak(method, network, batch, batch + 1)
        schedule = self._schedule(method, peak, 1, ceil(n / batch))
        if method.step is None and isinstance(schedule, OneCycle):
            schedule = peak if self.given.learning_rate_init else Decay(peak / 2, STREAM_DECAY_STEPS, 0.5)
        return self._fitted_out(method, network, batch), schedule

    def _fitted_out(self, method: Minibatch, network: Network, batch: int) -> Minibatch:
        if isinstance(method, SOAP) and isinstance(self.given.solver, str):
            # To rotate a side longer than the batch costs more than the gradient.
            cheap = CHEAP_SIDE if network.X.shape[1] <= MANY_INPUTS else 1
            longest = 1 if sp.issparse(network.X) else max(cheap, min(batch, LONGEST_SIDE + 1))
            method = replace(method, max_side=longest)
        return replace(method, batch_size=batch)

    def l2(self, n: int, mean_weight: float) -> float:
        """scikit-learn divides `alpha` by the weight of one of its batches."""
        rows = SKLEARN_BATCH if self.given.batch_size == "auto" else check_whole(self.given.batch_size, "batch_size")
        rows = n if self.given.solver == "lbfgs" else min(rows, n)
        return check_number(self.given.alpha, "alpha") / (mean_weight * rows)
