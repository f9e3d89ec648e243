"""`partial_fit` approaches `fit`."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone, is_classifier

import thalweg as tw
from thalweg.data import split
from thalweg.linear import chunks
from thalweg.linear.online import runner as linear
from thalweg.linear.online import stream

N = 2000
RNG = np.random.default_rng(0)
Z = RNG.standard_normal((N, 4))
X, SCORE, NOISE = Z * [1e-2, 1, 1e4, 1e3] + [0, 0, 0, 1.7e9], Z @ [1.0, -0.5, 0.5, 0.3], RNG.logistic(size=N)
LABELS = np.array(["a", "b", "c"])[np.digitize(SCORE + NOISE, [-1, 1])]


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    for module in linear, stream:
        monkeypatch.setattr(module, "INTERPRETED_STEPS", 10**9)


@pytest.fixture(params=["newton", "sgd"])
def either_method(request, monkeypatch):
    if request.param == "sgd":
        monkeypatch.setattr(chunks, "MOST_COEFFICIENTS", 0)


def fed(estimator, X, y, size, weights=None):
    classes = {"classes": np.unique(y)} if is_classifier(estimator) else {}
    for first in range(0, X.shape[0], size):
        rows = slice(first, first + size)
        estimator.partial_fit(X[rows], y[rows], sample_weight=None if weights is None else weights[rows], **classes)
    return estimator


def distance(streamed, whole, X):
    """Between the two models' scores, as a share of their spread."""
    first, second = (each._scores(X) for each in (streamed, whole))
    return np.sqrt(np.mean((first - second) ** 2) / np.mean(np.var(second, axis=0)))


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (tw.LogisticRegression(), SCORE + NOISE > 0),
        (tw.LogisticRegression(C=0.01), LABELS),
        (tw.LinearSVC(), LABELS),
        (tw.Ridge(500.0), 1e4 * np.column_stack([SCORE + NOISE / 3, NOISE / 3 - SCORE]) + 1e6),
        (tw.Lasso(0.1, positive=True), SCORE + NOISE / 3),
        (tw.PoissonRegressor(alpha=0.0), RNG.poisson(300 * np.exp(SCORE / 2))),
    ],
    ids=["logistic", "softmax", "svc", "ridge", "lasso", "poisson"],
)
def test_one_pass_over_raw_columns_comes_close(estimator, y, either_method):
    weights = np.linspace(0.5, 2, N)
    streamed = fed(clone(estimator), X, y, 100, weights)
    assert distance(streamed, estimator.fit(X, y, weights), X) < 0.15  # about the fit's own sampling error
    assert not streamed.converged_ and streamed.gap_ == np.inf


def test_chunks_may_be_single_rows(either_method):
    y = (SCORE + NOISE / 5 > 0)[:400]
    streamed = fed(tw.LogisticRegression(), X[:400], y, 1)
    assert streamed.score(X[:400], y) > tw.LogisticRegression().fit(X[:400], y).score(X[:400], y) - 0.03


def test_sparse_chunks(monkeypatch, either_method):
    monkeypatch.setattr(split, "COMPILED_FROM", 0)
    rng = np.random.default_rng(1)
    A = sp.csr_array(sp.random_array((20_000, 50), density=0.05, rng=rng) * np.geomspace(1, 1000, 50))
    y = A @ np.geomspace(1, 0.001, 50) + 0.2 * rng.standard_normal(20_000)
    assert distance(fed(tw.Ridge(), A, y, 500), tw.Ridge().fit(A, y), A) < 0.05


def test_it_goes_on_from_a_fit_and_survives_a_pickle():
    y = SCORE + NOISE > 0
    model = tw.LogisticRegression().fit(X[:1900], y[:1900]).partial_fit(X[1900:1950], y[1900:1950])
    copy = pickle.loads(pickle.dumps(model))
    for each in model, copy:
        each.partial_fit(X[1950:], y[1950:])
    assert np.array_equal(model.coef_, copy.coef_)
    assert distance(model, tw.LogisticRegression().fit(X, y), X) < 0.05
    flipped = tw.LogisticRegression().fit(X, ~y)
    assert distance(model.fit(X, ~y).partial_fit(X[:5], ~y[:5]), flipped, X) < 0.05


def test_a_refused_chunk_changes_nothing(either_method):
    model = tw.LogisticRegression().partial_fit(X[:50], LABELS[:50], classes=["a", "b", "c"])
    before = pickle.dumps(model)
    for arguments, cause in [
        ((X[:2], ["a", "z"]), "not among the classes"),
        ((X[:2], ["a", "b"], ["a", "b"]), "not the same"),
        ((X[:2, :3], ["a", "b"]), "features"),
        ((X[:2] * np.nan, ["a", "b"]), "NaN"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(*arguments)
    assert pickle.dumps(model) == before
    with pytest.raises(ValueError, match="classes must be passed"):
        tw.LogisticRegression().partial_fit(X, LABELS)
    assert not hasattr(tw.HuberRegressor(), "partial_fit") and not hasattr(tw.RidgeCV(), "partial_fit")


@pytest.mark.parametrize(("kind", "level"), [(tw.PoissonRegressor, 300.0), (tw.GammaRegressor, 1e-6)])
def test_single_rows_whose_targets_are_far_from_one(kind, level, either_method):
    y = level * np.exp(SCORE[:400] / 2 + NOISE[:400] / 10)
    streamed, whole = fed(kind(alpha=1e-6), X[:400], y, 1), kind(alpha=1e-6).fit(X[:400], y)
    assert streamed.score(X[:400], y) > whole.score(X[:400], y) - 0.1


def test_a_later_chunk_of_no_weight_changes_nothing(either_method):
    model = tw.Ridge().partial_fit(X[:50], SCORE[:50])
    before = model.predict(X)
    model.partial_fit(X[50:60], SCORE[50:60], sample_weight=np.zeros(10))
    np.testing.assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("estimator", [tw.LinearRegression(), tw.Ridge(500.0), tw.Lasso(0.1, bounds=(-1e-4, 1))])
def test_least_squares_on_few_columns_is_exact_in_any_order(estimator):
    order, weights = np.argsort(SCORE), np.geomspace(1e-3, 1e3, N)
    A, y = X[order], (SCORE + NOISE)[order]
    assert distance(fed(clone(estimator), A, y, 70, weights), estimator.fit(A, y, weights), A) < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_a_few_rows_that_outweigh_all_the_rest(seed):
    y = 1e-6 * np.random.default_rng(seed).gamma(2, np.exp(SCORE))
    weights = np.where(np.arange(N) % 400 == 150, 1e3, 1.0)
    streamed, whole = fed(tw.GammaRegressor(), X, y, 97, weights), tw.GammaRegressor().fit(X, y, weights)
    assert streamed.score(X, y, weights) > whole.score(X, y, weights) - 0.05


def test_a_long_chunk_may_be_sorted_by_class():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(9000, 20))
    y = A[:, 0] + rng.logistic(size=9000) > 0
    A, y = A[np.argsort(y)], np.sort(y)
    assert distance(fed(tw.LogisticRegression(), A, y, 9000), tw.LogisticRegression().fit(A, y), A) < 0.01
