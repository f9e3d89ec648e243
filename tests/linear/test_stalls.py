"""Ordinary problems that are badly conditioned still end with a proof, at the optimum that another method finds."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import null_space
from scipy.special import expit, softmax
from sklearn.linear_model import LassoLars

import thalweg as tw


def spectra():
    rng, t = np.random.default_rng(1), np.linspace(0, 1, 300)
    X = rng.random((120, 9)) @ np.exp(-((t - rng.random((9, 1))) ** 2) / 0.01) + 1e-4 * rng.normal(size=(120, 300))
    return X, X[:, 50] - X[:, 200] + 0.01 * rng.normal(size=120)


def word_counts(n=500, d=40_000):
    """Zipf's frequencies, in documents of very different lengths."""
    rng = np.random.default_rng(0)
    lengths = np.ceil(rng.lognormal(4.5, 1, n)).astype(int)
    words = (d ** rng.random(lengths.sum())).astype(int) - 1
    X = sp.csr_array((np.ones(len(words)), words, np.r_[0, lengths.cumsum()]), shape=(n, d))
    X.sum_duplicates()
    z = X @ rng.normal(size=(d, 4)) / np.sqrt(lengths)[:, None]
    return X, z - z.mean(axis=0) + rng.normal(size=z.shape)


def by_svd(X, y, alpha):
    U, s, Vt = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    return Vt[:-1].T @ (((U.T @ (y - y.mean(axis=0)))[:-1].T * s[:-1] / (s[:-1] ** 2 + alpha)).T)


@pytest.mark.parametrize("alpha", [1e-3, 1e-4, 1e-5])
def test_the_lasso_on_spectra(alpha):
    X, y = spectra()
    ours, lars = tw.Lasso(alpha).fit(X, y), LassoLars(alpha).fit(X, y)
    objective = np.mean((lars.predict(X) - y) ** 2) / 2 + alpha * np.abs(lars.coef_).sum()
    assert ours.status_ == "certified"
    assert ours.objective_ == pytest.approx(objective, rel=1e-6)


@pytest.mark.parametrize("alpha", [0, 1e-9])
def test_least_squares_on_spectra(alpha):
    X, y = spectra()
    model = (tw.Ridge(alpha) if alpha else tw.LinearRegression()).fit(X, y)
    assert (model.converged_, model.plan_) == (True, ("rows-gram",))
    np.testing.assert_allclose(model.coef_, by_svd(X, y, alpha), atol=1e-5)


@pytest.mark.parametrize("size", [1, 1e6, 1e9])
@pytest.mark.parametrize("alpha", [0, 1])
def test_wide_least_squares_with_one_large_column_and_several_targets(size, alpha):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(80, 900)) * np.r_[size, np.ones(899)], rng.normal(size=(80, 3))
    model = (tw.Ridge(alpha) if alpha else tw.LinearRegression()).fit(X, Y)
    assert model.converged_
    assert np.linalg.norm(model.coef_.T - by_svd(X, Y, alpha)) <= 1e-3 * np.linalg.norm(model.coef_)


def test_a_weak_ridge_on_word_counts():
    X, z = word_counts()
    model = tw.Ridge(0.02).fit(X, z[:, 0])
    used = np.unique(X.indices)
    assert (model.status_, model.plan_) == ("certified", ("rows-gram",))
    np.testing.assert_allclose(model.coef_[used], by_svd(X[:, used].toarray(), z[:, 0], 0.02), atol=1e-8)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_weak_l1_penalty_on_word_counts(classes):
    X, z = word_counts()
    y, C = z[:, :classes].argmax(axis=1), 30
    model = tw.LogisticRegression(C=C, l1_ratio=1).fit(X, y)
    scores = model.decision_function(X)
    misses = (expit(scores) - y)[:, None] if classes == 2 else softmax(scores, axis=1) - np.eye(classes)[y]
    pulls, w = C * (X.T @ misses), model.coef_.T
    assert model.status_ == "certified"
    assert np.abs(pulls).max() <= 1.01
    np.testing.assert_allclose(pulls[w != 0], -np.sign(w[w != 0]), atol=1e-2)


def test_a_negligible_penalty_beside_full_dummies_and_a_level_that_never_succeeds():
    rng = np.random.default_rng(0)
    first, second, x = rng.integers(12, size=30_000), rng.integers(5, size=30_000), rng.normal(size=30_000)
    y = (x + second / 3 + rng.logistic(size=len(x)) > 1) & (first > 0)
    X = np.c_[np.eye(12)[first], np.eye(5)[second], 1e5 * x]
    model = tw.LogisticRegression(C=1e10).fit(X, y)
    others = tw.LogisticRegression(C=np.inf).fit(X[first > 0][:, np.r_[2:12, 13:18]], y[first > 0])
    assert model.status_ == "certified"
    assert model.objective_ == pytest.approx(others.objective_ * np.mean(first > 0), rel=2e-6)


def test_a_total_that_was_written_with_15_digits_is_a_dependence():
    rng = np.random.default_rng(0)
    parts = rng.uniform(5, 6, size=(500, 2))
    X = np.array([[float(f"{cell:.15g}") for cell in row] for row in np.c_[parts, parts.sum(axis=1)]])
    y = parts[:, 0] + rng.normal(size=500)
    model = tw.LinearRegression().fit(X, y)
    assert (model.converged_, model.rank_) == (True, 2)
    assert np.abs(model.coef_).max() < 2


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_a_wide_ridge_with_unpenalised_columns(convert):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 6000)) + rng.normal(size=(60, 1)) + 5, rng.normal(size=60)
    model = tw.Ridge(0.01, penalty_factor=np.r_[0, 0, np.ones(5998)]).fit(convert(X), y)
    rest = null_space(np.c_[X[:, :2], np.ones(60)].T).T
    A = rest @ X[:, 2:]
    assert model.status_ == "certified"
    np.testing.assert_allclose(model.coef_[2:], A.T @ np.linalg.solve(A @ A.T + 0.01 * np.eye(57), rest @ y), atol=1e-9)


def test_no_column_wants_to_move_and_there_is_no_intercept():
    X = np.abs(np.random.default_rng(0).normal(size=(60, 400)))
    model = tw.LinearRegression(positive=True, fit_intercept=False).fit(X, -X[:, 0])
    assert (model.converged_, model.coef_.any()) == (True, False)


def test_a_bound_that_excludes_zero_on_a_column_far_from_zero():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 1))
    y = rng.poisson(np.exp(x[:, 0] / 2))
    far, near = (tw.PoissonRegressor(bounds=(0.4, 1)).fit(x + shift, y) for shift in (1e4, 0))
    assert far.converged_
    np.testing.assert_allclose(far.coef_, near.coef_, rtol=1e-6)
