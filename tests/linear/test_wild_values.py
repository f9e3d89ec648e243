"""Fill values, huge cells and narrow types, which once gave wrong answers with a proof."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import thalweg as tw

rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 3))
SCORE = X @ [1.0, -1.0, 0.5]
Y = SCORE + 10 + rng.normal(size=2000)
LABELS = rng.binomial(1, expit(SCORE))
CLASSES = np.argmax(np.c_[-SCORE, SCORE, 0 * SCORE] + rng.gumbel(size=(2000, 3)), axis=1)
COUNTS = rng.poisson(np.exp(-SCORE / 2))


def rare_pair(rows):
    return rng.exponential(10, (2000, 2)) * (np.arange(2000) < rows)[:, None]


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("penalty", [{}, {"l2": 1e-3}, {"l1": 1e-3}], ids=str)
@pytest.mark.parametrize(
    "pair",
    [rare_pair(60), rare_pair(11), 1.7e12 + 1e10 * rng.random((2000, 1)) + 1e3 * rng.random((2000, 2))],
    ids=["rare", "one other row", "clocks"],
)
def test_a_shared_fill_value_does_not_make_columns_dependent(pair, penalty, convert):
    pair = pair.copy()
    pair[:10] = 1e22
    repeated = np.tile(np.eye(40)[np.arange(2000) % 40], 2)  # true dependences, among which the false one can hide
    difference = pair[:, 0] - pair[:, 1]
    result = tw.minimize(tw.LinearModel(convert(np.c_[repeated, pair]), 100 * difference, **penalty), max_iter=30)
    witness = 200 * penalty.get("l1", 0) + 1e4 * penalty.get("l2", 0)  # at the coefficients 100 and -100
    assert result.fun - result.gap <= witness


def test_a_total_is_dependent_on_its_parts_however_they_differ_in_size():
    price, fee = 1e9 * rng.random(2000) * (rng.random(2000) < 0.5), rng.random(2000)
    model = tw.LinearRegression().fit(np.c_[price, fee, price + fee], Y)
    assert (model.rank_, model.converged_) == (2, True)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array, lambda X: pd.DataFrame(X).astype({4: float})])
@pytest.mark.parametrize(("loss", "y"), [("squared", Y), ("logistic", LABELS), ("poisson", COUNTS)])
def test_float32_shares_that_sum_to_one_are_dependent(loss, y, convert):
    exact = np.c_[rng.dirichlet(np.ones(4), 2000), X[:, 0]]
    model = tw.LinearModel(convert(exact.astype(np.float32)), y, loss)
    result = tw.minimize(model)
    assert (result.status, model.rank) == ("certified", 4)
    np.testing.assert_allclose(result.x, tw.minimize(tw.LinearModel(exact, y, loss)).x, atol=1e-5)


def test_float32_columns_that_differ_only_in_small_rows_are_independent():
    pair = rare_pair(60).astype(np.float32)
    pair[:10] = 1e10
    result = tw.minimize(tw.LinearModel(pair, pair[:, 0] - pair[:, 1] + X[:, 0]))
    np.testing.assert_allclose(result.x[:2], [1, -1], atol=0.1)


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize("far", [1e9, 9.96921e36, -1e100])
@pytest.mark.parametrize("model", [tw.HuberRegressor(), tw.HuberRegressor(alpha=10, l1_ratio=1)], ids=["L2", "L1"])
def test_huber_does_not_care_how_far_an_outlier_is(model, far, rows):
    near, wild = (clone(model).fit(X, np.r_[np.full(rows, each), Y[rows:]]) for each in (100 * np.sign(far), far))
    assert wild.converged_
    np.testing.assert_allclose(wild.coef_, near.coef_, atol=1e-3)


FLAT_ON_ONE_SIDE = [
    (tw.LogisticRegression(C=np.inf), LABELS, 1),
    (tw.LogisticRegression(), LABELS, 1),
    (tw.LogisticRegression(l1_ratio=1), LABELS, 1),
    (tw.LinearSVC(), LABELS, 1),
    (tw.LogisticRegression(C=np.inf), CLASSES, 1),
    (tw.PoissonRegressor(alpha=0), COUNTS, 0),
]


def with_first_row(cell, y, label):
    return np.r_[[[cell, 0.0, 0.0]], X[1:]], np.r_[label, y[1:]]


@pytest.mark.parametrize("cell", [1e12, 1e15, 1e37])
@pytest.mark.parametrize(("model", "y", "label"), FLAT_ON_ONE_SIDE)
def test_a_huge_cell_that_agrees_with_the_other_rows_changes_nothing(model, y, label, cell):
    wild = clone(model).fit(*with_first_row(cell, y, label))
    assert wild.status_ == "certified"
    np.testing.assert_allclose(wild.coef_, clone(model).fit(X[1:], y[1:]).coef_, atol=1e-3)


@pytest.mark.parametrize(("model", "y", "label"), FLAT_ON_ONE_SIDE)
def test_a_huge_cell_that_contradicts_the_other_rows_is_not_separation(model, y, label):
    with pytest.warns(ConvergenceWarning, match="fill values"):
        wild = clone(model).fit(*with_first_row(-1e20, y, label))
    assert wild.status_ == "stalled"
    np.testing.assert_allclose(wild.coef_, clone(model).fit(*with_first_row(-1e7, y, label)).coef_, atol=1e-4)


def test_a_huge_cell_does_not_hide_separation():
    wild, y = with_first_row(1e15, LABELS, 1)
    assert tw.minimize(tw.LinearModel(np.c_[wild, y * (X[:, 2] > 2)], y, "logistic")).status == "separated"


def test_unpenalised_coefficients_are_within_a_thousandth_of_their_standard_errors():
    n, shares = 300_000, np.arange(1, 101) ** -1.5
    level, x = rng.choice(100, n, p=shares / shares.sum()), rng.normal(size=n)
    A = sp.hstack([x[:, None], sp.csr_array((np.ones(n), (np.arange(n), level)))[:, 1:], np.ones((n, 1))], "csr")
    y = rng.binomial(1, expit(0.3 * x + rng.normal(0, 0.5, 100)[level]))
    p = expit(A @ tw.minimize(tw.LinearModel(A[:, :-1], y, "logistic")).x)
    covariance = np.linalg.inv((A.T @ (A * (p * (1 - p))[:, None])).toarray())
    assert np.max(np.abs(covariance @ (A.T @ (y - p))) / np.sqrt(covariance.diagonal())) <= 1e-3
