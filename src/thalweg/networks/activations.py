"""Activations σ. A formula returns σ(z) and σ′(z), and takes every array that it needs from a workspace."""

from collections.abc import Callable
from math import pi, sqrt
from typing import NamedTuple

import numpy as np

from thalweg.core.arrays import Array, namespace
from thalweg.core.workspace import Workspace

# GELU is z·(1 + tanh(LINEAR·z + CUBIC·z³))/2, the form of Hendrycks and Gimpel that needs no error function.
LINEAR = sqrt(2 / pi)
CUBIC = 0.044715 * LINEAR


def identity(z: Array, space: Workspace) -> tuple[Array, Array]:
    return z, 1.0


def relu(z: Array, space: Workspace) -> tuple[Array, Array]:
    xp = namespace(z)
    slope = space(xp.greater, z, 0.0)
    slope = slope if isinstance(z, np.ndarray) else xp.astype(slope, z.dtype)
    return space(xp.multiply, z, slope), slope


def tanh(z: Array, space: Workspace) -> tuple[Array, Array]:
    xp = namespace(z)
    a = space(xp.tanh, z)
    slope = space(xp.negative, a)  # 1 - a²
    slope *= a
    slope += 1.0
    return a, slope


def sigmoid(z: Array, space: Workspace) -> tuple[Array, Array]:
    a, slope = tanh(space(namespace(z).multiply, z, 0.5), space)  # (1 + tanh(z/2))/2 cannot overflow
    a += 1.0
    a *= 0.5
    slope *= 0.25
    return a, slope


def gelu(z: Array, space: Workspace) -> tuple[Array, Array]:
    xp = namespace(z)
    cubed = space(xp.multiply, z, z)
    cubed *= z
    cubed *= 2 * CUBIC
    u = space(xp.multiply, z, 2 * LINEAR)
    u += cubed
    gate, slope = sigmoid(u, space)  # GELU is z·gate, so its slope is gate + gate′(u)·z·u′(z)
    cubed *= 2.0
    u += cubed
    slope *= u
    slope += gate
    gate *= z
    return gate, slope


def straight(z: Array, a: Array, slope: Array) -> Array:
    return 0.0


def tanh_bend(z: Array, a: Array, slope: Array) -> Array:
    return -2.0 * a * slope


def sigmoid_bend(z: Array, a: Array, slope: Array) -> Array:
    return (1.0 - 2.0 * a) * slope


def gelu_bend(z: Array, a: Array, slope: Array) -> Array:
    t = namespace(z).tanh(LINEAR * z + CUBIC * z**3)
    rate = LINEAR + 3 * CUBIC * z * z
    return (1.0 - t * t) * (rate + z * (3 * CUBIC * z - t * rate * rate))


class Activation(NamedTuple):
    formula: Callable[[Array, Workspace], tuple[Array, Array]]
    bend: Callable[[Array, Array, Array], Array]  # σ″, from z, σ and σ′
    width: float = 1.0  # how widely z should spread for σ to bend as usefully as ReLU does


ACTIVATIONS = {
    "identity": Activation(identity, straight),
    "relu": Activation(relu, straight),
    "tanh": Activation(tanh, tanh_bend, 2.0),
    "sigmoid": Activation(sigmoid, sigmoid_bend, 4.0),
    "logistic": Activation(sigmoid, sigmoid_bend, 4.0),  # scikit-learn's name for it
    "gelu": Activation(gelu, gelu_bend, 3.0),
}


def for_layers(name: str, count: int, on_output: bool = False) -> tuple[Activation, ...]:
    if not (isinstance(name, str) and name in ACTIVATIONS):
        raise ValueError(f"activation must be one of {', '.join(ACTIVATIONS)}, not {name!r}.")
    return (ACTIVATIONS[name],) * (count - 1) + (ACTIVATIONS[name if on_output else "identity"],)
