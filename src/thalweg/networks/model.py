"""A multilayer perceptron and its data, as a finite sum."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial, wraps
from itertools import pairwise
from math import inf, prod, sqrt
from typing import Any

import numpy as np
import scipy.sparse as sp

from thalweg.core.arrays import Array, dot, like, namespace, to_numpy
from thalweg.core.problem import Point
from thalweg.core.workspace import FRESH, Workspace
from thalweg.data.devices import is_foreign
from thalweg.data.inputs import as_weights, census, check_finite, column_names
from thalweg.data.labels import number_classes
from thalweg.data.parts import aligned, is_lazy, rowwise
from thalweg.functions.distributed import BlockSum
from thalweg.functions.finite_sum import FiniteSum
from thalweg.functions.variables import as_start
from thalweg.losses.base import Loss
from thalweg.losses.names import named_loss
from thalweg.networks.backpropagation import Architecture, Layer, Parameters, joined
from thalweg.networks.data import as_inputs, as_sizes, as_targets, block_length, blocks, specimen

HEAVY = 4.0  # times the mean weight


class Network(FiniteSum):
    """The weighted mean of a perceptron's loss, plus l2/2 times its squared weights. Biases are free.

    `hidden` is the number of units in each hidden layer. The losses are those of `LinearModel`; for all but
    softmax, y may have several columns, and their losses are added. With `output_activation` the last layer
    has the activation too. `seed` draws the start. X is used as it is, and NumPy's in double precision.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        hidden: int | Sequence[int] = (100,),
        activation: str = "relu",
        loss: str | Loss = "squared",
        *,
        l2: float = 0.0,
        weights: Any = None,
        output_activation: bool = False,
        power: float = 1.5,
        threshold: float = 1.0,
        seed: int | None = 0,
    ) -> None:
        if not 0 <= l2 < inf:
            raise ValueError(f"l2 must be finite, and zero or more, not {l2!r}.")
        X, y, weights = aligned(X, y, weights)
        inputs = as_inputs(X)
        loss = named_loss(loss, power=power, threshold=threshold)
        check_finite(inputs, column_names(X))
        n, d = inputs.shape
        y, self.classes = as_targets(y, loss, n)
        sizes = (d, *as_sizes(hidden, "hidden"), y.shape[1] if self.classes is None else len(self.classes))
        weights = None if weights is None else as_weights(weights, n)
        model = specimen(inputs, None if is_foreign(inputs) else "float64")
        self._hold(Architecture.of(sizes, activation, loss, output_activation), inputs, y, weights, l2, model)
        rng = np.random.default_rng(seed)
        gain = 2.0 if activation in ("relu", "gelu") else 1.0
        self.x0 = self.join(
            [
                (rng.normal(0, sqrt(gain / inputs), (inputs, units)), np.zeros(units))
                for inputs, units in pairwise(sizes)
            ]
        )

    @wraps(__init__, assigned=())  # type: ignore[misc]  # so that help shows the real signature
    def __new__(cls, X: Any = None, *arguments: Any, **options: Any) -> "Network":
        return super().__new__(RemoteNetwork if is_lazy(X) else cls)

    @classmethod
    def prepared(
        cls, architecture: Architecture, X: Any, y: np.ndarray, weights: np.ndarray | None, l2: float
    ) -> "Network":
        """A network on data that are already checked and encoded. It computes in the type of X."""
        network = cls.__new__(cls)
        network._hold(architecture, X, y, weights, l2, specimen(X))
        return network

    def _hold(
        self, architecture: Architecture, X: Any, y: np.ndarray, weights: np.ndarray | None, l2: float, model: Array
    ) -> None:
        self.architecture = architecture
        self.X = X
        self.y = like(y, model)
        self.l2 = float(l2)
        self.n = X.shape[0]
        self.shapes = architecture.shapes
        self.size = sum(map(prod, self.shapes))
        self.precision = float(namespace(model).finfo(model.dtype).eps)
        relative = np.ones(self.n) if weights is None else weights / weights.max()
        relative /= relative.mean()
        self.weights = like(relative, model)
        self._copies = np.ceil(relative / HEAVY).astype(np.intp).clip(min=1) if relative.max() > HEAVY else None
        tables = [np.full(shape, self.l2) for shape in self.shapes]
        self._decay = self.join([(table[:-1], 0 * table[-1]) for table in tables]) if l2 else None

    def matrix_shapes(self) -> list[tuple[int, int]]:
        return self.shapes

    def subset(self, rows: np.ndarray) -> "Network":
        X, y, shares = self.block(self.index(rows))
        return self.prepared(self.architecture, X, y, to_numpy(shares), self.l2)

    def split(self, x: Array) -> list[tuple[Array, Array]]:
        """Each layer's weights, of shape (inputs, units), and biases."""
        return self.architecture.split(self._vector(x))

    def join(self, parameters: Parameters) -> Array:
        """The x that has these weights and biases."""
        pairs = [(like(W, self.y), like(b, self.y)) for W, b in parameters]
        expected = [((inputs - 1, units), (units,)) for inputs, units in self.shapes]
        if (found := [(tuple(W.shape), tuple(b.shape)) for W, b in pairs]) != expected:
            raise ValueError(f"The layers' weights and biases must have the shapes {expected}, not {found}.")
        return joined(pairs)

    def predict(self, x: Array, X: Any = None) -> Array:
        """The last layer's outputs, a column for each, on the network's own rows or on others."""
        x = self._vector(x)
        X = self.X if X is None else as_inputs(X)
        if X.shape[1] != self.X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} columns, but the network has {self.X.shape[1]} inputs.")
        return namespace(x).concat([self.architecture.outputs(x, X[run, :]) for run in blocks(X, self._width)])

    def backpropagate(self, x: Array, rows: Any = None) -> list[Layer]:
        """Each layer's `z`, `a`, `delta`, `weight_grad` and `bias_grad`, for the mean over `rows`."""
        x = self._vector(x)
        rows = np.arange(self.n) if rows is None else np.atleast_1d(np.arange(self.n)[rows])
        _, layers = self.architecture.backpropagate(x, *self.block(self.index(rows)))
        for layer, (W, _) in zip(layers, self.split(x), strict=True):
            layer.weight_grad += self.l2 * W
        return layers

    def index(self, rows: np.ndarray) -> Array:
        """Row numbers, on the device."""
        return namespace(self.y).asarray(rows, device=self.y.device)

    def block(self, rows: Array, space: Workspace = FRESH) -> tuple[Any, Array, Array]:
        """X, y and the shares in a mean, of these rows."""
        X, y, shares = (space.rows(array, rows) for array in (self.X, self.y, self.weights))
        shares /= rows.shape[0]
        return X, y, shares

    def batch(self, x: Array, rows: Array) -> tuple[float, Array]:
        value, grad = self.batch_in(FRESH, x, rows)
        return float(value), grad

    def batch_in(self, space: Workspace, x: Array, rows: Array) -> tuple[Array, Array]:
        """`batch`, with its arrays in a workspace and its value left on the device."""
        space.rewind()
        cost, grad = self.architecture.cost_and_gradient(x, *self.block(rows, space), space)
        return self._penalised(x, cost, grad, space)

    def objective_on(self, x: Array, rows: np.ndarray) -> float:
        """The mean of the terms in `rows`, by the forward pass alone."""
        total = 0.0
        for part in np.array_split(rows, -(-len(rows) // block_length(self.X, self._width))):
            X, y, shares = self.block(self.index(part))
            total += len(part) * float(self.architecture.cost(self.architecture.outputs(x, X), y, shares)[0])
        return total / len(rows) + (0.0 if self._decay is None else 0.5 * dot(self._decay * x, x))

    def evened(self, rows: np.ndarray) -> tuple["Network", np.ndarray]:
        """The same mean, with each heavy row listed as several lighter ones. Its batches vary far less."""
        if self._copies is None:
            return self, rows
        network = copy(self)
        listed = np.repeat(rows, self._copies[rows])
        network.weights = self.weights * like(len(listed) / len(rows) / self._copies, self.y)
        return network, listed

    def _penalised(self, x: Array, cost: Array, grad: Array, space: Workspace = FRESH) -> tuple[Array, Array]:
        if self._decay is None:
            return cost, grad
        pull = space(namespace(x).multiply, self._decay, x)
        grad += pull
        return cost + 0.5 * (pull @ x), grad

    def _evaluate(self, x: Array) -> Point:
        cost = 0.0
        grad = 0.0
        vector = self._vector(x)
        for block in self._blocks():
            part, slope = self.architecture.cost_and_gradient(vector, *block)
            cost = cost + part
            grad = grad + slope
        value, grad = self._penalised(vector, cost, grad)
        return Point(x, float(value), grad)

    def hessp(self, point: Point, v: Array) -> Array:
        product = sum(self.architecture.hessian_product(point.x, v, *block) for block in self._blocks())
        return product if self._decay is None else product + self._decay * v

    def _blocks(self) -> Iterator[tuple[Any, Array, Array]]:
        for run in blocks(self.X, self._width):
            yield self.X[run, :], self.y[run, ...], self.weights[run] / self.n

    @property
    def _width(self) -> int:
        return sum(self.architecture.sizes[1 if sp.issparse(self.X) else 0 :])

    def start(self, x0: Array | None) -> Array:
        return super().start(None) if x0 is None else self._vector(as_start(x0))

    def _vector(self, x: Array) -> Array:
        x = like(x, self.y)
        if tuple(x.shape) != (self.size,):
            raise ValueError(
                f"x must be a vector of the network's {self.size} weights and biases, but its shape is "
                f"{tuple(x.shape)}. `join` makes one from each layer's arrays."
            )
        return x


class RemoteNetwork(BlockSum, Network):
    """What `Network` gives for Dask data. Batch methods run on it, and `predict` needs rows in memory."""

    def __init__(
        self,
        X: Any,
        y: Any,
        hidden: Any = (100,),
        activation: str = "relu",
        loss: Any = "squared",
        *,
        weights: Any = None,
        **options: Any,
    ) -> None:
        X, y, weights = aligned(X, y, weights)
        stand_in = np.ones((1, *y.trailing))
        if named_loss(loss).multiclass:
            stand_in, y = number_classes(y, None)
        # A network of made-up rows has the right shape, and the right start.
        Network.__init__(self, np.zeros((len(stand_in), *X.trailing)), stand_in, hidden, activation, loss, **options)
        self._distribute(rowwise(partial(_network, self.architecture, self.l2), X, y, weights), *census(y, weights))

    def predict(self, x: Any, X: Any = None) -> Any:
        if X is None:
            raise ValueError("This network's rows are on a cluster. Pass the rows to predict for.")
        return super().predict(x, X)

    def block(self, *arguments: Any) -> Any:
        return self.batch(None, None)


def _network(architecture: Architecture, l2: float, X: Any, y: Any, weights: Any) -> Network:
    inputs = as_inputs(X).astype(np.float64, copy=False)
    check_finite(inputs, column_names(X))
    n = inputs.shape[0]
    y = y if architecture.loss.multiclass else as_targets(y, architecture.loss, n)[0]
    return Network.prepared(architecture, inputs, y, None if weights is None else as_weights(weights, n), l2)
