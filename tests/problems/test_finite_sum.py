"""Finite sums from a loss, from a gradient, and from a model."""

import numpy as np
import pytest
from finite_sums import LeastSquares, linear_terms

import thalweg as tw

TERMS, ROWS, X = LeastSquares(), np.array([3, 8, 21]), np.array([0.3, -1.0, 2.0])


@pytest.mark.parametrize(
    "given",
    [{"loss": TERMS.loss}, {"grad": TERMS.grad}, {"loss": lambda x, i: (TERMS.loss(x, i), TERMS.grad(x, i))}],
    ids=["loss", "grad", "both together"],
)
def test_a_loss_or_a_gradient_is_enough(given):
    problem = tw.FiniteSum(TERMS.n, **given)
    problem.chunk = 17
    np.testing.assert_allclose(problem.batch_grad(X, ROWS), TERMS.grad(X, ROWS))
    for method in "auto", "svrg":
        result = tw.minimize(problem, X, method=method)
        assert result.converged and result.x == pytest.approx(TERMS.best, abs=1e-5)
        assert result.trace.fun[0] - result.fun == pytest.approx(TERMS.loss(X, np.arange(40)) - TERMS.least)


def test_values_are_integrated_from_a_gradient_that_is_not_linear():
    problem = tw.FiniteSum(2, grad=lambda x, rows: np.sinh(x - rows[:, None]).mean(axis=0))
    result = tw.minimize(problem, [4.0])
    assert result.x == pytest.approx([0.5])
    assert result.fun == pytest.approx(np.cosh(0.5) - (np.cosh(4) + np.cosh(3)) / 2, rel=1e-6)


def test_a_linear_model_is_a_finite_sum():
    y, weights, offset = np.arange(40) % 3, np.linspace(0, 2, 40), np.tile([0.1, 0.0, -0.4], (40, 1))
    model = tw.LinearModel(TERMS.A, y, "softmax", l2=0.3, weights=weights, offset=offset)
    grad, ridge = linear_terms(TERMS.A, y, "softmax", 0.3, weights, offset)
    x = np.random.default_rng(0).standard_normal((4, 3))
    assert isinstance(model, tw.FiniteSum)
    np.testing.assert_allclose(model.batch_grad(x, ROWS), grad(x, ROWS) + ridge(x))
    assert np.mean([model.batch(x, [i])[0] for i in range(40)]) == pytest.approx(model.value(x))
    spread = np.mean([np.sum((grad(x, [i]) - grad(x, np.arange(40))) ** 2) for i in range(40)])
    assert model.gradient_variance(x) == pytest.approx(spread)
    assert tw.LinearModel(TERMS.A, y, "poisson").L_max is None


@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
def test_the_risk_of_a_linear_function_is_the_linear_models(loss):
    y, weights = np.arange(40) % (3 if loss == "softmax" else 2), np.linspace(0.1, 2, 40)
    model = tw.LinearModel(TERMS.A, y, loss, l2=0.1, weights=weights, intercept=False)
    risk = tw.EmpiricalRisk(lambda rows, x: rows @ x, TERMS.A, y, loss, l2=0.1, weights=weights)
    x = np.random.default_rng(0).standard_normal(model.shape)
    for found, expected in zip(risk.batch(x, ROWS), model.batch(x, ROWS), strict=True):
        np.testing.assert_allclose(found, expected)
    assert risk.derivatives == "autograd"


@pytest.mark.parametrize("loss", ["squared", lambda z, y: (z - y) ** 2], ids=["named", "own"])
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_curve_is_fitted_with_a_derived_gradient(library, loss):
    xp = pytest.importorskip(library)
    t = xp.asarray(np.linspace(0, 2, 64))
    risk = tw.EmpiricalRisk(lambda t, x: x[0] * xp.exp(-x[1] * t), t, 3 * xp.exp(-1.5 * t), loss)
    result = tw.minimize(risk, xp.asarray(np.ones(2)), method=tw.SVRG(batch_size=16), max_iter=40)
    assert result.derivatives in ("autograd", "torch")
    np.testing.assert_allclose(result.x, [3, 1.5], atol=1e-2)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tw.FiniteSum(0, TERMS.loss), "number of rows"),
        (lambda: tw.FiniteSum(5), "loss"),
        (lambda: tw.FiniteSum(5, TERMS.loss, L_max=-1), "L_max"),
        (lambda: tw.minimize(tw.FiniteSum(5, TERMS.loss)), "x0"),
        (lambda: tw.minimize(tw.FiniteSum(5, lambda x, i: TERMS.A[i] @ x), X), "one number"),
        (lambda: tw.EmpiricalRisk(np.dot, TERMS.A, TERMS.y[1:]), "inconsistent"),
        (lambda: tw.minimize(tw.EmpiricalRisk(np.multiply, TERMS.A, TERMS.y), X), "shape"),
        (lambda: tw.EmpiricalRisk(np.dot, TERMS.A, TERMS.y[:, None], np.subtract).value(X), "each row"),
        (lambda: tw.EmpiricalRisk(np.dot, TERMS.A, TERMS.y, np.dot).value(X), "each row"),
    ],
)
def test_bad_input_is_named(make, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        make()
