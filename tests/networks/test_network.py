"""`Network`: its derivatives against autograd, and the library's methods on it."""

import pickle
import tracemalloc

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
import scipy.sparse as sp
from libraries import cuda, strict, tensor

import thalweg as tw
from thalweg.core.arrays import to_numpy
from thalweg.core.workspace import Reused
from thalweg.methods.names import NAMES
from thalweg.networks import data

ACTIVATIONS = {
    "identity": lambda z: z,
    "sigmoid": lambda z: 1 / (1 + anp.exp(-z)),
    "tanh": anp.tanh,
    "relu": lambda z: anp.maximum(z, 0),
    "gelu": lambda z: z / 2 * (1 + anp.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3))),
}
FORMULAS = {
    "squared": lambda z, y: (z - y) ** 2 / 2,
    "logistic": lambda z, y: anp.log(1 + anp.exp(z)) - y * z,
    "softmax": lambda z, y: anp.log(anp.exp(z).sum(axis=1, keepdims=True)) - z[np.arange(len(y)), y][:, None],
    "poisson": lambda z, y: anp.exp(z) - y * z - y + y * np.log(y),
    "gamma": lambda z, y: z + y * anp.exp(-z) - 1 - np.log(y),
    "tweedie": lambda z, y: 2 * anp.exp(z / 2) + 2 * y * anp.exp(-z / 2) - 4 * np.sqrt(y),
    "huber": lambda z, y: anp.where(anp.abs(z - y) <= 1, (z - y) ** 2 / 2, anp.abs(z - y) - 0.5),
    "squared-hinge": lambda z, y: anp.maximum(0, 1 - (2 * y - 1) * z) ** 2,
}
LIBRARIES = [strict, tensor, cuda]


def sample(loss="squared", n=12):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 3))
    real = np.sin(X[:, :2]) + X[:, 2:]
    binary = (X[:, :2] > 0) * 1.0
    targets = {"squared": real, "huber": real, "logistic": binary, "squared-hinge": binary, "softmax": np.arange(n) % 3}
    y = targets.get(loss, rng.uniform(0.5, 3, (n, 2)))
    return X, y, rng.uniform(0, 2, n)


def nearby(network):
    return network.x0 / 2 + np.random.default_rng(1).normal(0, 0.2, network.size)


@pytest.mark.parametrize("on_output", [False, True])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("loss", FORMULAS)
def test_value_gradient_and_hessian_match_autograd(loss, activation, on_output):
    X, y, weights = sample(loss)
    network = tw.Network(X, y, (5, 4), activation, loss, l2=0.3, weights=weights, output_activation=on_output)

    def objective(x):
        a, penalty, start = X, 0.0, 0
        for number, (rows, units) in enumerate(network.shapes):
            table, start = x[start : start + rows * units].reshape(rows, units), start + rows * units
            z, penalty = a @ table[:-1] + table[-1], penalty + anp.sum(table[:-1] ** 2)
            a = ACTIVATIONS[activation](z) if number < 2 or on_output else z
        return anp.sum(weights @ FORMULAS[loss](a, y)) / weights.sum() + 0.15 * penalty

    x, v = nearby(network), np.random.default_rng(2).standard_normal(network.size)
    point = network.observe(x)
    assert point.value == pytest.approx(objective(x), rel=1e-12)
    np.testing.assert_allclose(point.grad, autograd.grad(objective)(x), rtol=0, atol=1e-12)
    expected = autograd.hessian_vector_product(objective)(x, v)
    np.testing.assert_allclose(network.hessp(point, v), expected, rtol=0, atol=1e-10)


def test_each_layer_follows_the_textbook_formulas():
    X, y, _ = sample()
    network = tw.Network(X, y, 4, "sigmoid", output_activation=True)
    x = nearby(network)
    (W1, b1), (W2, b2) = network.split(x)
    a1 = ACTIVATIONS["sigmoid"](X[5] @ W1 + b1)
    a2 = ACTIVATIONS["sigmoid"](a1 @ W2 + b2)
    delta2 = (a2 - y[5]) * a2 * (1 - a2)
    delta1 = (W2 @ delta2) * a1 * (1 - a1)
    for layer, delta, inputs in zip(network.backpropagate(x, 5), (delta1, delta2), (X[5], a1), strict=True):
        np.testing.assert_allclose(layer.delta, [delta], atol=1e-15)
        np.testing.assert_allclose(layer.weight_grad, np.outer(inputs, delta), atol=1e-15)
        np.testing.assert_allclose(layer.bias_grad, delta, atol=1e-15)
    np.testing.assert_allclose(network.predict(x)[5], a2)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array, sp.coo_matrix])
def test_batches_blocks_and_layers_add_up_to_the_gradient(form, monkeypatch):
    X, y, weights = sample("softmax", 600)
    whole, network = (tw.Network(each, y, 4, loss="softmax", l2=0.1, weights=weights) for each in (X, form(X)))
    x = nearby(whole)
    grad = whole.grad(x)
    monkeypatch.setattr(data, "BLOCK_ENTRIES", 1)
    np.testing.assert_allclose(network.grad(x), grad, atol=1e-14)
    batches = [network.batch_grad(x, rows) for rows in np.arange(600).reshape(6, 100)]
    np.testing.assert_allclose(np.mean(batches, axis=0), grad, atol=1e-14)
    layers = network.backpropagate(x)
    np.testing.assert_allclose(network.join([(each.weight_grad, each.bias_grad) for each in layers]), grad)


def test_heavy_rows_are_split_without_changing_the_mean():
    X, y, weights = sample(n=40)
    network = tw.Network(X, y, 4, weights=np.where(np.arange(40) == 7, 500, weights), l2=0.1)
    rows, x = np.arange(30), nearby(network)
    evened, listed = network.evened(rows)
    assert evened.weights.max() < network.weights.max() / 5
    np.testing.assert_allclose(evened.batch_grad(x, listed), network.batch_grad(x, rows))
    assert network.objective_on(x, rows) == pytest.approx(network.batch(x, rows)[0])


def test_the_sum_over_a_block_can_be_sent_to_a_worker():
    X, y, _ = sample()
    network = tw.Network(X, y, 4, "gelu")
    work = pickle.loads(pickle.dumps(network.architecture.cost_and_gradient))
    np.testing.assert_allclose(work(network.x0, X, y, np.full(12, 1 / 12))[1], network.grad(network.x0))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_reused_workspace_allocates_no_layer_and_changes_no_result(activation):
    X, y, _ = sample(n=4000)
    network, space = tw.Network(X, y, (200, 200), activation, l2=0.1), Reused()
    network.batch_in(space, network.x0, np.arange(1000))
    x, rows = nearby(network), np.arange(1000, 2000)
    tracemalloc.start()
    _, grad = network.batch_in(space, x, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 200  # the bytes of ReLU's mask, the least of a layer's arrays
    np.testing.assert_array_equal(grad, network.batch_grad(x, rows))


@pytest.mark.parametrize("method", ["auto", *NAMES])
def test_every_method_trains_it(method):
    X, y, _ = sample(n=32)
    network = tw.Network(X, y, 4, "tanh", l2=1e-3)
    result = tw.minimize(network, method=method, max_iter=25)
    assert result.fun < network.value(network.x0) / 3
    assert result.gap == np.inf


@pytest.mark.parametrize("array", LIBRARIES)
@pytest.mark.parametrize(
    ("loss", "activation", "method"),
    [
        ("softmax", "relu", "lbfgs"),
        ("squared", "gelu", "newton"),
        ("logistic", "sigmoid", tw.SGD(0.1, 4)),
        ("poisson", "tanh", tw.SOAP(0.01, 4, max_side=1)),
    ],
)
def test_other_libraries_take_the_same_steps(array, loss, activation, method):
    X, y, weights = sample(loss)
    ours, theirs = (
        tw.Network(kind(X), kind(y), 4, activation, loss, l2=0.01, weights=weights) for kind in (np.array, array)
    )
    expected, found = (tw.minimize(network, method=method, max_iter=3).x for network in (ours, theirs))
    for each in (found, theirs.predict(found), theirs.backpropagate(found)[0].delta):
        assert (type(each), each.device) == (type(array(X)), array(X).device)
    np.testing.assert_allclose(to_numpy(found), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hidden": (3, 0)}, "hidden must be > 0"),
        ({"activation": "swish"}, "activation must be one of"),
        ({"l2": -1}, "l2 must be"),
        ({"loss": "gamma"}, "above zero"),
        ({"weights": np.ones(3)}, "inconsistent"),
        ({"X": np.full((12, 3), np.nan)}, "NaN in column 0"),
    ],
)
def test_bad_input_is_named(options, cause):
    X, y, _ = sample()
    with pytest.raises(ValueError, match=cause):
        tw.Network(**{"X": X, "y": y} | options)


def test_a_start_of_the_wrong_size_is_refused():
    with pytest.raises(ValueError, match="26 weights and biases"):
        tw.minimize(tw.Network(*sample()[:2], 4), np.zeros(5))
