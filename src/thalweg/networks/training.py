"""A network's training: when it stops, and which weights it keeps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from math import ceil, inf, isfinite

import numpy as np

from thalweg.core.arrays import Array
from thalweg.core.loop import MESSAGES
from thalweg.core.method import Method, State
from thalweg.core.progress import progress_bar
from thalweg.core.status import Status, Stop
from thalweg.functions.minimize import iterate
from thalweg.methods.one_cycle import OneCycle
from thalweg.methods.stochastic.schedule import Schedule, lengths
from thalweg.networks.epochs import Stepper
from thalweg.networks.model import Network

RETURNED = 0.7  # of the way through a run, borrowed rows are given back
EXPLODED = 1e3  # times the first loss, or the loss of 1 that a network has when it knows nothing
OUTCOMES = {
    Status.MAX_ITER: "Training used all of its epochs.",
    Status.STALLED: "Training ended early, because it had stopped improving.",
}


@dataclass
class History:
    """The course of a training. `judge` gives the score and the error of some weights, on validation rows.

    With `strict` the best weights are those of the best score. Otherwise they are those of the least error,
    which is less noisy than an accuracy.
    """

    tol: float
    patience: float
    verbose: int = False
    judge: Callable[[Array], tuple[float, np.ndarray]] | None = None
    strict: bool = False
    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    best: Array = None
    best_epoch: int = 0
    idle: int = 0  # epochs since the last gain of more than `tol`
    status: Status = Status.MAX_ITER
    message: str = ""
    _rank: tuple[float, ...] = (-inf,)
    _least: float = inf
    _errors: Array = 0.0

    def record(self, loss: float, x: Array) -> None:
        self.losses.append(loss)
        error = loss
        hopeful = False
        if self.judge:
            score, errors = self.judge(x)
            error = float(errors.sum())
            if (rank := (score, -error) if self.strict else (-error,)) > self._rank:
                self._rank = rank
                self._errors = errors
                self.best = x
                self.best_epoch = len(self.losses)
            if self.strict:
                hopeful = score > max(self.scores, default=-inf) + self.tol
            else:
                excess = errors - self._errors
                overfits = excess.sum() > excess.std() * len(excess) ** 0.5  # by more than its standard error
                hopeful = not (overfits and loss < min(self.losses[: self.best_epoch]))
            self.scores.append(score)
        self.idle = 0 if hopeful or error < (1 - self.tol) * self._least else self.idle + 1
        self._least = min(self._least, error)

    @property
    def stalled(self) -> bool:
        return self.idle >= self.patience

    def follow(self, epochs: Iterator[Array], x: Array, count: int) -> Array:
        """Run the epochs, which record themselves and yield their weights. Returns the weights to keep."""
        with progress_bar(bool(self.verbose), "training") as show:
            try:
                for x in epochs:  # noqa: B007
                    show(len(self.losses) / count, self._remark())
                self.status = Status.STALLED if len(self.losses) < count else Status.MAX_ITER
                self.message = OUTCOMES[self.status]
            except Stop as stop:
                self.status = stop.status
                self.message = str(stop)
            show(1.0, self._remark())
        return self.best if self.strict and self.best is not None else x

    def _remark(self) -> str:
        loss = f", loss {self.losses[-1]:.4g}" if self.losses else ""
        score = f", validation score {self.scores[-1]:.4f}" if self.scores else ""
        return f"epoch {len(self.losses)}{loss}{score}"


def train(
    stepper: Stepper, network: Network, rows: np.ndarray, schedule: Schedule, count: int, history: History
) -> Array:
    """The weights that a minibatch method ends with."""
    with stepper.resources():
        return history.follow(_epochs(stepper, network, rows, schedule, count, history), stepper.x, count)


def descend(method: Method, network: Network, x: Array, count: int, history: History, seed: int) -> Array:
    """The same for any other method, each of whose iterations counts as an epoch."""
    states = islice(iterate(network, x, method=method, seed=seed), count)
    return history.follow(_iterations(states, network, history), x, count)


def _epochs(
    stepper: Stepper, network: Network, rows: np.ndarray, schedule: Schedule, count: int, history: History
) -> Iterator[Array]:
    """At most `count` epochs. If progress stalls, the last few cool down from the best weights.

    Unless the history is strict, rows outside `rows` were only borrowed for validation, and the last epochs
    train on them too.
    """
    borrowed = len(rows) < network.n and not history.strict
    for done in range(1, count + 1):
        epoch = stepper.epoch(network, rows, schedule)
        history.record(epoch.loss, stepper.x if done == count else epoch.mean)
        yield stepper.x
        if done < count and (history.stalled or (borrowed and done >= RETURNED * count)):
            break
    else:
        return
    left = count - done
    step = float(lengths(schedule, stepper.taken, 1)[0])
    if history.stalled and history.best is not None:
        stepper.restart(history.best)  # an average, which is nearly cool already, and soon overfits again
        left = min(left, ceil(history.best_epoch / 5))
        step = step / 5
    elif history.stalled:
        left = min(left, ceil(done / 2))
    if borrowed:
        rows = np.arange(network.n)
        history.judge = None
    if not step:
        return
    schedule = OneCycle(step, left * stepper.steps_for(len(rows)), warmup=0.0)
    stepper.taken = 0
    for _ in range(left):
        history.record(stepper.epoch(network, rows, schedule).loss, stepper.x)
        yield stepper.x


def _iterations(states: Iterator[State], network: Network, history: History) -> Iterator[Array]:
    for state in states:
        with np.errstate(all="ignore"):
            loss = state.point.value if state.point else network.objective_on(state.x, np.arange(network.n))
        if not isfinite(loss) or loss > EXPLODED * max([1.0, *history.losses[:1]]):
            raise Stop(Status.DIVERGED, MESSAGES[Status.DIVERGED])
        history.record(loss, state.x)
        yield state.x
        if history.stalled:
            return
