"""Each road that "auto" can take ends at the optimum, with a proof, in few passes."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import LOSSES
from scipy.special import expit, softmax
from sklearn.base import clone

import thalweg as tw
from thalweg.linear.tuning import Goal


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
    ("n", "d", "density", "classes", "passes", "first"),
    [
        pytest.param(300, 8, None, 3, 9, "newton", id="small"),
        pytest.param(150_000, 20, None, 2, 8, "sample", id="tall"),
        pytest.param(4000, 300, None, 2, 30, "quasi-newton", id="many columns"),
        pytest.param(60, 9000, None, 2, 25, "row-space", id="wide"),
        pytest.param(40, 9000, None, 4, 30, "row-space", id="wide softmax"),
        pytest.param(5000, 20_000, 1e-3, 2, 60, "dual", id="sparse"),
        pytest.param(3000, 6000, 3e-3, 5, 80, "dual", id="sparse softmax"),
        pytest.param(6000, 150, None, 8, 60, "quasi-newton", id="many classes"),
    ],
)
def test_smooth_problems(n, d, density, classes, passes, first):
    X, y = logistic_data(n, d, density, classes)
    model = tw.LinearModel(X, y, "logistic" if classes == 2 else "softmax", l2=1 / n)
    result, exact = tw.minimize(model), tw.minimize(model, tol=1e-13)
    assert result.status == "certified"
    assert result.plan[0] == first
    assert n < result.ifo_calls <= passes * n
    assert result.trace.ifo_calls[0] == 0
    assert result.trace.fun[0] == pytest.approx(model.value(model.constant_start()))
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
    result = tw.minimize(tw.LinearModel(X, y, "logistic" if classes == 2 else "softmax", l1=l1), tol=1e-10)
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


def text_like(n=700, d=30_000, stored=60):
    """Counts of words with Zipf's frequencies, so that a few columns make most of each row's norm."""
    rng = np.random.default_rng(0)
    columns = rng.permutation(d)[(d ** rng.random(n * stored)).astype(int) - 1]
    X = sp.csr_array((np.full(n * stored, 0.5), columns, np.arange(n + 1) * stored), shape=(n, d))
    X.sum_duplicates()
    z = X @ rng.normal(size=(d, 3))
    return X, (z - z.mean(axis=0)) / z.std(axis=0) + rng.normal(size=z.shape) / 2, rng


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", LOSSES)
def test_dual_steps_leave_wide_sparse_data_next_to_the_optimum(loss, intercept):
    X, z, rng = text_like()
    y = {"softmax": z.argmax(axis=1), "logistic": z[:, 0] > 0, "squared-hinge": z[:, 0] > 0}.get(loss, np.exp(z[:, 0]))
    weights, offset = rng.integers(0, 3, len(y)), rng.normal(size=z.shape if loss == "softmax" else len(y)) / 3
    model = tw.LinearModel(X, y, loss, 3e-3, 0, weights, offset, intercept, compiled=True)
    start = tw.minimize(model.replace(goal=Goal(stages=("dual",)))).x
    exact = tw.minimize(model, method="lbfgs", tol=1e-10)
    assert exact.converged
    assert model.value(start) <= exact.fun * (1 + 1e-6)
    assert tw.minimize(model).converged


def test_a_warm_start_on_wide_sparse_data_is_never_made_worse():
    X, z, _ = text_like()
    model = tw.LinearModel(X, z[:, 0] > 0, "logistic", l2=1e-4, compiled=True)
    near = 0.9 * tw.minimize(model).x
    assert tw.minimize(model, near, max_iter=1).fun <= model.value(near)


@pytest.mark.parametrize(("classes", "bounds"), [(2, None), (3, None), (2, (0, None))])
def test_working_sets_miss_no_column(classes, bounds):
    X, z, _ = text_like(d=40_000)
    y, l1 = z[:, :classes].argmax(axis=1), 1e-3
    model = tw.LinearModel(X, y, "logistic" if classes == 2 else "softmax", l1=l1, bounds=bounds, compiled=True)
    result = tw.minimize(model, tol=1e-10)
    (g_w, _), w = gradient(X, y, result.x, 0), result.x[:-1]
    assert result.converged
    assert result.plan[0] == "working-sets"
    assert (-g_w if bounds else np.abs(g_w)).max() <= l1 * (1 + 1e-3)
    np.testing.assert_allclose(g_w[w != 0], -l1 * np.sign(w[w != 0]), rtol=1e-3)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("rows", [50, 30_000])
@pytest.mark.parametrize("estimator", [tw.LinearRegression(), tw.Ridge(3.0), tw.ElasticNet(0.1)], ids=repr)
def test_targets_that_share_a_gram_matrix_get_the_fits_that_they_would_alone(estimator, rows, convert):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(rows, 6)) + 2, rng.random(rows)
    # The last target is fitted exactly, which only a pass over the data can prove.
    Y = X @ rng.normal(size=(6, 5)) + 100 + rng.normal(size=(rows, 5)) * [1, 1e-2, 10, 1, 0]
    model = clone(estimator).fit(convert(X), Y, weights)
    l1, l2 = model._strengths(weights.sum(), 0)
    alone = [tw.minimize(tw.LinearModel(X, y, "squared", l2, l1, weights), tol=1e-12) for y in Y.T]
    assert model.converged_
    assert abs(model.objective_ - sum(each.fun for each in alone)) <= model.gap_ + sum(each.gap for each in alone)
    np.testing.assert_allclose(np.c_[model.coef_, model.intercept_], [each.x for each in alone], atol=1e-9)


def test_a_weak_l1_penalty_on_many_sparse_rows_is_certified_despite_their_long_sums():
    X, z, _ = text_like(n=40_000, d=60_000, stored=8)
    X = 30 * X
    result = tw.minimize(tw.LinearModel(X, z[:, 0] > 0, "logistic", l1=3e-4))
    assert result.status == "certified"
    assert result.ifo_calls <= 120 * len(z)


@pytest.mark.parametrize("l1", [0, 1e-2])
@pytest.mark.parametrize("loss", ["logistic", "softmax", "poisson"])
@pytest.mark.parametrize("spoil", [lambda x: x - 200, lambda x: x + 800, lambda x: (x.T + np.arange(4) / 9).T])
def test_any_start_leads_to_the_optimum(spoil, loss, l1):
    X, y = logistic_data(300, 3, classes=3 if loss == "softmax" else 2)
    model = tw.LinearModel(X, y, loss, l2=1e-2, l1=l1)
    best = tw.minimize(model)
    result = tw.minimize(model, spoil(best.x))
    assert result.status == "certified"
    assert result.fun == pytest.approx(best.fun, rel=1e-6)


def test_wide_sparse_data_with_no_entries_get_the_best_constant():
    y = np.arange(40_000.0) % 3
    model = tw.Ridge().fit(sp.csr_array((len(y), 50_000)), y)
    assert (model.converged_, model.coef_.any()) == (True, False)
    assert model.intercept_ == pytest.approx(y.mean())


def test_classes_that_run_side_by_side_get_the_bits_that_they_would_alone():
    X, z, _ = text_like(n=2500)
    y = z.argmax(axis=1)
    alone = [tw.LinearSVC().fit(X, y == k).coef_[0] for k in range(3)]
    np.testing.assert_array_equal(tw.LinearSVC().fit(X, y).coef_, alone)
