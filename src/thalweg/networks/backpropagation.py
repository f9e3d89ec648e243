"""Backpropagation (Rumelhart, Hinton and Williams), for a batch with a sample in each row.

    z_l = a_(l-1) W_l + b_l        a_l = σ(z_l)                         a_0 = X
    δ_N = ∂C/∂a_N ⊙ σ′(z_N)        δ_l = (δ_(l+1) W_(l+1)ᵀ) ⊙ σ′(z_l)
    ∂C/∂W_l = a_(l-1)ᵀ δ_l         ∂C/∂b_l = the sum of δ_l's rows

These are the only passes there are: they serve every array library, and with a `Reused` workspace they
allocate nothing the size of a layer.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

from thalweg.core.arrays import Array, namespace, reshaped
from thalweg.core.workspace import FRESH, Workspace
from thalweg.losses.base import Loss
from thalweg.networks.activations import Activation, for_layers

Parameters: TypeAlias = Sequence[tuple[Array, Array]]  # each layer's weights (inputs, units) and biases


@dataclass(slots=True)
class Layer:
    """What the two passes find in one layer. The first five have a row for each sample."""

    inputs: Any
    z: Array
    a: Array
    slope: Array  # σ′(z), or the number 1 if there is no activation
    delta: Array = None  # ∂C/∂z
    weight_grad: Array = None
    bias_grad: Array = None


def forward(parameters: Parameters, activations: Sequence[Activation], a: Any, space: Workspace = FRESH) -> list[Layer]:
    layers = []
    for (W, b), sigma in zip(parameters, activations, strict=True):
        z = space.product(a, W)
        z += b
        layers.append(Layer(a, z, *sigma.formula(z, space)))
        a = layers[-1].a
    return layers


def backward(parameters: Parameters, layers: list[Layer], delta: Array, space: Workspace = FRESH) -> None:
    """Fill in each layer's delta and gradient. `delta` comes in as ∂C/∂a_N."""
    xp = namespace(delta)
    for number, layer in reversed(list(enumerate(layers))):
        delta *= layer.slope
        layer.delta = delta
        layer.weight_grad = space.product(layer.inputs.T, delta)
        layer.bias_grad = space(xp.sum, delta, axis=0)
        if number:
            delta = space.product(delta, parameters[number][0].T)


def joined(parameters: Iterable[tuple[Array, Array]], space: Workspace = FRESH) -> Array:
    """Weights and biases as one vector."""
    arrays = [array for pair in parameters for array in pair]
    return space(namespace(arrays[0]).concat, [reshaped(array, -1) for array in arrays])


@dataclass(frozen=True)
class Architecture:
    """A network without its data. Its methods are sums over one block of rows, and can be sent to a worker.

    `shares` is each row's weight in the sum. In x, each layer is a table with its biases as the last row.
    """

    sizes: tuple[int, ...]  # the inputs, then the units of each layer
    activations: tuple[Activation, ...]
    loss: Loss

    @classmethod
    def of(cls, sizes: Sequence[int], activation: str, loss: Loss, on_output: bool = False) -> "Architecture":
        return cls(tuple(sizes), for_layers(activation, len(sizes) - 1, on_output), loss)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(inputs + 1, units) for inputs, units in pairwise(self.sizes)]

    def split(self, x: Array) -> list[tuple[Array, Array]]:
        parameters = []
        end = 0
        for inputs, units in pairwise(self.sizes):
            begin = end
            middle = end + inputs * units
            end = end + (inputs + 1) * units
            parameters.append((reshaped(x[begin:middle], inputs, units), x[middle:end]))
        return parameters

    def outputs(self, x: Array, X: Any) -> Array:
        return forward(self.split(x), self.activations, X)[-1].a

    def cost(self, outputs: Array, y: Array, shares: Array) -> tuple[Array, Array]:
        """C, and ∂C/∂a_N."""
        values, slopes, _ = self.loss(outputs, y)
        return namespace(shares).sum(shares @ values), slopes * shares[:, None]

    def backpropagate(
        self, x: Array, X: Any, y: Array, shares: Array, space: Workspace = FRESH
    ) -> tuple[Array, list[Layer]]:
        parameters = self.split(x)
        layers = forward(parameters, self.activations, X, space)
        cost, delta = self.cost(layers[-1].a, y, shares)
        backward(parameters, layers, delta, space)
        return cost, layers

    def cost_and_gradient(
        self, x: Array, X: Any, y: Array, shares: Array, space: Workspace = FRESH
    ) -> tuple[Array, Array]:
        cost, layers = self.backpropagate(x, X, y, shares, space)
        return cost, joined(((layer.weight_grad, layer.bias_grad) for layer in layers), space)

    def hessian_product(self, x: Array, v: Array, X: Any, y: Array, shares: Array) -> Array:
        """The Hessian of C times v, exactly: both passes are differentiated along v (Pearlmutter)."""
        parameters = self.split(x)
        moves = self.split(v)
        layers = forward(parameters, self.activations, X)
        dz = []
        da: list[Array] = []
        for layer, (W, _), (dW, db) in zip(layers, parameters, moves, strict=True):
            dz.append(layer.inputs @ dW + db + (da[-1] @ W if da else 0.0))
            da.append(layer.slope * dz[-1])
        _, error, curvature = self.loss(layers[-1].a, y)
        d_error = self.loss.bend_times(curvature, da[-1])
        error = error * shares[:, None]
        d_error = d_error * shares[:, None]
        products = []
        for number, layer in reversed(list(enumerate(layers))):
            bend = self.activations[number].bend(layer.z, layer.a, layer.slope)
            delta = error * layer.slope
            d_delta = d_error * layer.slope + error * bend * dz[number]
            carried = da[number - 1].T @ delta if number else 0.0
            products.append((layer.inputs.T @ d_delta + carried, namespace(x).sum(d_delta, axis=0)))
            if number:
                W = parameters[number][0]
                dW = moves[number][0]
                error = delta @ W.T
                d_error = d_delta @ W.T + delta @ dW.T
        return joined(reversed(products))
