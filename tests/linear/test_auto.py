"""Each road that "auto" can take ends at the optimum, with a proof, in few passes."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit, softmax

import thalweg as tw


def logistic_data(n, d, density=None, classes=2):
    rng = np.random.default_rng(0)
    if density:
        X = sp.random_array((n, d), density=density, format="csr", rng=rng)
    else:
        X = (rng.normal(size=(n, d)) + rng.normal(size=(n, 1))) * 10 ** rng.uniform(-1, 2, d) + 50
    z = X @ (rng.normal(size=(d, classes)) / (1 if density else X.std(axis=0)[:, None] * d**0.5))
    return X, np.argmax(z - z.mean(axis=0) + rng.gumbel(size=z.shape), axis=1)


def gradient(X, y, x, l2):
    z = X @ x[:-1] + x[-1]
    r = (expit(z) - y if z.ndim == 1 else softmax(z, axis=1) - np.eye(z.shape[1])[y]) / len(y)
    return X.T @ r + l2 * x[:-1], r.sum(axis=0)


@pytest.mark.parametrize(
    ("n", "d", "density", "classes", "passes"),
    [
        pytest.param(150_000, 20, None, 2, 8, id="tall, from a sample"),
        pytest.param(4000, 300, None, 2, 30, id="sampled float32 Hessian"),
        pytest.param(60, 9000, None, 2, 6, id="wide, in the row space"),
        pytest.param(40, 9000, None, 4, 6, id="wide softmax"),
        pytest.param(5000, 20_000, 1e-3, 2, 60, id="sparse, diagonal"),
        pytest.param(3000, 6000, 3e-3, 5, 80, id="sparse softmax"),
        pytest.param(6000, 150, None, 8, 60, id="softmax by class"),
    ],
)
def test_smooth_problems(n, d, density, classes, passes):
    X, y = logistic_data(n, d, density, classes)
    model = tw.LinearModel(X, y, "logistic" if classes == 2 else "softmax", l2=1 / n)
    result, exact = tw.minimize(model), tw.minimize(model, tol=1e-13)
    assert result.status == "certified"
    assert result.ifo_calls <= passes * n
    assert -1e-12 <= result.fun - exact.fun <= result.gap <= 1e-6 * result.fun
    g_w, g_b = gradient(X, y, exact.x, 1 / n)
    assert np.abs(g_w.T / (1 if density else np.abs(X).max(axis=0))).max() + np.abs(g_b).max() < 1e-6


@pytest.mark.parametrize(
    ("n", "d", "density", "classes", "l1"),
    [
        pytest.param(40_000, 60, None, 2, 1e-2, id="tall"),
        pytest.param(80, 5000, None, 2, 1e-1, id="wide"),
        pytest.param(6000, 20_000, 1e-3, 2, 1e-4, id="orthant steps"),
        pytest.param(3000, 40, None, 4, 1e-2, id="softmax"),
    ],
)
def test_l1_gives_exact_zeros_where_the_optimality_conditions_do(n, d, density, classes, l1):
    X, y = logistic_data(n, d, density, classes)
    result = tw.minimize(tw.LinearModel(X, y, "logistic" if classes == 2 else "softmax", l1=l1), tol=1e-9)
    (g_w, _), w = gradient(X, y, result.x, 0), result.x[:-1]
    assert result.converged
    assert 0 < np.count_nonzero(w) < w.size
    assert np.abs(g_w[w == 0]).max() <= l1 * (1 + 1e-3)
    np.testing.assert_allclose(g_w[w != 0], -l1 * np.sign(w[w != 0]), rtol=2e-2)


@pytest.mark.parametrize("rows", [200, 60_000])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_dependent_columns_get_the_least_norm(rows, convert):
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=rows), rng.integers(4, size=rows)
    X = np.c_[np.eye(4)[group], x, 1000 * x, np.full(rows, 7.0), np.zeros(rows)]
    y = group + x + rng.normal(size=rows)
    model = tw.LinearRegression().fit(convert(X), y)
    assert (model.rank_, model.converged_) == (4, True)
    np.testing.assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ (y - y.mean()), atol=1e-9)


def test_more_columns_than_rows_interpolates_with_the_least_norm():
    X, y = np.random.default_rng(0).normal(size=(30, 400)) + 3, np.arange(30.0)
    model = tw.LinearRegression().fit(X, y)
    assert (model.rank_, model.converged_) == (29, True)
    np.testing.assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ (y - y.mean()), atol=1e-10)


def exact_least_squares(X, y):
    A = [
        [*map(Fraction, row), Fraction(1), Fraction(target)] for row, target in zip(X.tolist(), y.tolist(), strict=True)
    ]
    table = np.array(A)[:, :-1].T @ np.array(A)
    for j in range(len(table)):
        pivot = table[j] / table[j, j]
        table -= np.outer(table[:, j], pivot)
        table[j] = pivot
    return table[:, -1].astype(float)


def test_a_polynomial_whose_gram_matrix_is_singular_in_float64():
    t = np.linspace(-9, -3, 80)
    X, y = t[:, None] ** np.arange(1, 11), np.sin(t) + np.random.default_rng(0).normal(size=80) / 300
    model = tw.LinearRegression().fit(X, y)
    assert (model.rank_, model.converged_) == (10, True)
    np.testing.assert_allclose(np.r_[model.coef_, model.intercept_], exact_least_squares(X, y), rtol=1e-5)


def test_the_answer_does_not_depend_on_the_units_of_the_columns():
    X, y = logistic_data(400, 4)
    units = np.array([1e-8, 1, 1e6, 1e12])
    plain, scaled = (tw.LogisticRegression(C=np.inf).fit(each, y) for each in (X, X * units))
    np.testing.assert_allclose(scaled.coef_ * units, plain.coef_, rtol=1e-8)


def test_constants_bound_the_curvature():
    X, y = logistic_data(100, 3)
    A = np.c_[X, np.ones(100)]
    values = np.linalg.eigvalsh(A.T @ A / 100 + np.diag([0.5, 0.5, 0.5, 0]))
    model = tw.LinearModel(X, y, l2=0.5)
    np.testing.assert_allclose([model.mu, model.L], values[[0, -1]], rtol=1e-6)
    assert tw.LinearModel(X, y, "logistic", l2=0.5).mu is None
    assert tw.LinearModel(X, y, "logistic", l2=0.5, intercept=False).mu == 0.5
    assert tw.LinearModel(X, y, "poisson").L is None
