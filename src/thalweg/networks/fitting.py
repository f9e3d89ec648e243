"""From a network estimator's samples to trained weights: in one run, or one epoch at a time."""

from collections.abc import Callable
from functools import partial
from math import ceil, inf
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.arrays import Array, to_numpy
from thalweg.core.checks import check_number
from thalweg.methods.stochastic.minibatch import Minibatch
from thalweg.networks.backpropagation import Architecture
from thalweg.networks.epochs import Stepper
from thalweg.networks.model import Network
from thalweg.networks.recipe import FEW_ROWS, Recipe
from thalweg.networks.training import History, descend, train
from thalweg.networks.units import Earlier, Samples, Units, first_parameters, widest

STREAM_STEPS = 1000  # a guess at a stream's length

Assess = Callable[..., tuple[float, np.ndarray]]  # of outputs, y, shares and units


class Start(NamedTuple):
    """What training goes on from. A new network has no weights."""

    coefs: Any = None
    intercepts: Any = None
    earlier: Earlier = Earlier()
    epochs: int = 0
    rows: int = 0  # counted once in each epoch


class Trained(NamedTuple):
    network: Network
    x: Array
    units: Units
    history: History
    stepper: Stepper | None  # of a minibatch method


class Trainer(NamedTuple):
    recipe: Recipe
    samples: Samples
    architecture: Architecture
    names: Any  # of the columns
    start: Start
    rng: np.random.Generator

    def run(self, validation: Samples | None, assess: Assess) -> Trained:
        recipe, samples, architecture, names, start, rng = self
        given = recipe.given
        n = samples.n
        method = recipe.method(few_rows=n <= FEW_ROWS)
        epochs = recipe.epochs(method, n)
        dtype = "float32" if isinstance(method, Minibatch) and n > FEW_ROWS else widest(samples.X)
        uses = epochs * architecture.sizes[1]
        units = Units.measured(samples, architecture, rng, names, uses, dtype, Earlier(start.earlier.fences))
        network = units.network(samples, recipe.l2(n, samples.mean_weight), dtype, given.device)
        if start.coefs is None:
            x = network.join(first_parameters(units.architecture, rng))
        else:
            x = network.join(units.from_raw(start.coefs, start.intercepts))

        rows = np.arange(n)
        history = History(check_number(given.tol, "tol"), recipe.patience(epochs), given.verbose)
        if validation is not None:
            history.strict = True
            history.judge = _judge(units.network(validation, 0.0, dtype, given.device), units, assess)
        elif given.early_stopping not in ("auto", False) or recipe.lends_rows(method, n, epochs):
            history.strict = given.early_stopping != "auto"
            share = check_number(given.validation_fraction, "validation_fraction", 0, 1, "()")
            rows, aside = samples.split(share, history.strict, architecture.loss.categorical, rng)
            history.judge = _judge(network.subset(aside), units, assess)

        if not isinstance(method, Minibatch):
            part = network if len(rows) == n else network.subset(rows)
            x = descend(method, part, x, epochs, history, int(rng.integers(2**31)))
            return Trained(network, x, units, history, None)
        method, schedule = recipe.for_run(method, network, len(rows), epochs, start.epochs)
        steps = epochs * ceil(len(rows) / (method.batch_size or 1))
        stepper = Stepper(method, network.shapes, x, rng, bool(given.shuffle), steps)
        return Trained(network, train(stepper, network, rows, schedule, epochs, history), units, history, stepper)

    def epoch(self, stepper: Stepper | None) -> Trained:
        """The scaling follows all the rows seen so far, and the weights stay in scaled units."""
        recipe, samples, architecture, names, start, rng = self
        given = recipe.given
        method = recipe.method(few_rows=False)
        if not isinstance(method, Minibatch):
            raise ValueError(f"partial_fit needs a minibatch solver, such as 'auto', not {given.solver!r}.")
        units = Units.measured(samples, architecture, rng, names, 0, "float32", start.earlier)
        architecture = units.architecture
        if start.earlier.inputs:
            before = units.remembered(start.earlier.inputs, start.earlier.targets)
            units = before.merged(units)
            parameters = before.from_raw(start.coefs, start.intercepts)
            if (woken := units.inputs.varies & ~before.inputs.varies).any():  # these have had no weights
                parameters[0][0][woken] = first_parameters(architecture, rng)[0][0][woken]
        else:
            parameters = first_parameters(architecture, rng)
        l2 = recipe.l2(start.rows + samples.n, samples.mean_weight)
        network = units.network(samples, l2, "float32", given.device)
        x = network.join(parameters)
        method, schedule = recipe.for_stream(method, network)
        if stepper and stepper.suits(method, x):
            stepper.method = method
            stepper.x = x
        else:
            stepper = Stepper(method, network.shapes, x, rng, bool(given.shuffle), STREAM_STEPS)
            stepper.taken = start.rows // (method.batch_size or 1)
        history = History(0.0, inf, given.verbose)
        x = train(stepper, network, np.arange(samples.n), schedule, 1, history)
        return Trained(network, x, units, history, stepper)


def _judge(held: Network, units: Units, assess: Assess) -> Callable[[Array], tuple[float, np.ndarray]]:
    y, weights = (np.asarray(to_numpy(each), np.float64) for each in (held.y, held.weights))
    assess = partial(assess, y=y, shares=weights / weights.sum(), units=units)
    return np.errstate(all="ignore")(lambda x: assess(np.asarray(to_numpy(held.predict(x)), np.float64)))
