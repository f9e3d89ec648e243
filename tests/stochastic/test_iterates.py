"""With a given step, every path takes the textbook's steps."""

from itertools import islice

import numpy as np
import pytest
import scipy.sparse as sp
from finite_sums import LeastSquares, linear_terms, record_batches, textbook

import thalweg as tw
from thalweg.data import split
from thalweg.linear.online import runner as linear
from thalweg.methods.stochastic.optimizer import Optimizer

METHODS = {
    "sgd": tw.SGD(0.05, 1),
    "batches": tw.SGD(0.05, 4),
    "decaying": tw.SGD(tw.Decay(0.05, 20, hold=7), 1),
    "averaged": tw.SGD(0.05, 1, average=True),
    "heavy ball": tw.SGD(lambda k: 0.02 / (1 + k) ** 0.3, 4, 0.8, average=True),
    "nesterov": tw.SGD(0.02, 1, 0.8, nesterov=True),
    "svrg": tw.SVRG(0.05, 4, inner_steps=7),
    "svrg mean": tw.SVRG(0.05, snapshot="mean"),
    "saga": tw.SAGA(0.05),
    "adagrad": tw.AdaGrad(0.1, 4),
    "rmsprop": tw.RMSProp(0.01, 1, weight_decay=0.3),
    "adamw": tw.Adam(0.01, 4, weight_decay=0.3),
}


def epochs_of(problem, method, x0):
    return [state.x for state in islice(tw.iterate(problem, x0, method=method), 3)]


@pytest.mark.parametrize("name", METHODS)
def test_a_finite_sum(name, monkeypatch):
    batches, terms = record_batches(monkeypatch), LeastSquares()
    found = epochs_of(terms.problem(), METHODS[name], np.ones(3))
    expected = textbook(METHODS[name], terms.grad, np.zeros_like, np.ones(3), terms.n, batches)
    np.testing.assert_allclose(found, list(expected), atol=1e-12)


def check_linear(name, monkeypatch, loss, storage=np.asarray, l2=0.2, kinked=False):
    rng, n, d = np.random.default_rng(1), 48, 9
    X = rng.standard_normal((n, d)) * (rng.random((n, d)) < 0.2) * (np.arange(d) > 0)
    y, outputs = np.arange(n) % (3 if loss == "softmax" else 2), (3,) * (loss == "softmax")
    weights, offset = rng.random(n) * (np.arange(n) > 2), 0.3 * rng.standard_normal((n, *outputs))
    x0 = rng.uniform(-0.2, 0.3, (d + 1, *outputs))
    kinks = {"l1": 0.02, "bounds": (-0.2, 0.3)} if kinked else {}
    model = tw.LinearModel(storage(X), y, loss, l2=l2, weights=weights, offset=offset, **kinks)

    def prox(x, step):
        w = np.clip(np.sign(x[:d]) * np.maximum(np.abs(x[:d]) - step * 0.02, 0), -0.2, 0.3)
        return np.concatenate([w, x[d:]]) if kinked else x

    batches = record_batches(monkeypatch)
    found = epochs_of(model, METHODS[name], x0)
    expected = textbook(METHODS[name], *linear_terms(X, y, loss, l2, weights, offset), x0, n, batches, prox)
    np.testing.assert_allclose(found, list(expected), atol=1e-10)


@pytest.mark.parametrize("loss", ["logistic", "poisson", "softmax"])
@pytest.mark.parametrize("name", METHODS)
def test_a_small_linear_model(name, loss, monkeypatch):
    check_linear(name, monkeypatch, loss)


@pytest.mark.parametrize(("name", "loss"), [("saga", "softmax"), ("adamw", "poisson")])
def test_kernels_take_over_within_an_epoch(name, loss, monkeypatch):
    monkeypatch.setattr(linear, "INTERPRETED_STEPS", 5)
    monkeypatch.setattr(linear, "FEW_EPOCHS", 0)
    check_linear(name, monkeypatch, loss)


@pytest.mark.parametrize(
    ("name", "options"),
    [("svrg mean", {"kinked": True, "l2": np.linspace(0, 1, 9)}), ("heavy ball", {})],
    ids=["series", "maps"],
)
def test_sparse_columns_catch_up_exactly(name, options, monkeypatch):
    monkeypatch.setattr(split, "COMPILED_FROM", 0)
    check_linear(name, monkeypatch, "logistic", sp.csr_array, **options)


@pytest.mark.parametrize(
    ("stochastic", "batch"),
    [
        (tw.SGD(0.2, 40), tw.GradientDescent(0.2)),
        (tw.SGD(0.2, 40, 0.5), tw.HeavyBall(0.2, 0.5)),
        (tw.SGD(0.2, 40, 0.5, nesterov=True), tw.Nesterov(0.2, 0.5, restart=False)),
    ],
)
def test_a_batch_of_all_rows_is_the_batch_method(stochastic, batch):
    problem = LeastSquares().problem()
    np.testing.assert_allclose(epochs_of(problem, stochastic, None), epochs_of(problem, batch, None), atol=1e-14)


@pytest.mark.parametrize("name", ["batches", "nesterov", "saga", "adamw"])
def test_single_steps_are_those_of_the_epochs(name):
    problem, method = LeastSquares().problem(), METHODS[name]
    length = 40 // (getattr(method, "batch_size", None) or 1)
    steps = [state.x for state in islice(method.steps(problem), 3 * length)]
    np.testing.assert_array_equal(steps[length - 1 :: length], epochs_of(problem, method, None))


def test_adams_first_step_has_the_steps_length():
    first = next(tw.Adam(0.1).steps(tw.Function(lambda x: np.sum([1e-3, -1e3] * x)), np.zeros(2)))
    np.testing.assert_allclose(first.x, [-0.1, 0.1], rtol=1e-4)


def test_a_fused_step_works_in_place_and_agrees():
    rng, rule = np.random.default_rng(0), tw.Adam(weight_decay=0.1).rule
    x = rng.standard_normal(50).astype(np.float32)
    plain = x.astype(float)
    fused, generic = Optimizer(rule, x, fused=True), Optimizer(rule, plain)
    for k, g in enumerate(rng.standard_normal((20, 50)).astype(np.float32), 1):
        assert fused.step(x, g, 0.1 / k) is x
        plain = generic.step(plain, g.astype(float), 0.1 / k)
    np.testing.assert_allclose(x, plain, atol=1e-5)
    with pytest.raises(ValueError, match="shape"):
        fused.step(x, g[:5], 0.1)
