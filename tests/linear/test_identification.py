"""Coefficients that the data do not determine: against linear programs, and the others against statsmodels."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from scipy.optimize import linprog
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import thalweg as tw
from thalweg.linear.identification.undetermined import undetermined

rng = np.random.default_rng(0)
N = 240
a, b, c = rng.normal(size=(3, N))
ONES, LEVELS, RARE = np.ones(N), np.eye(3)[np.arange(N) % 3], 1.0 * (np.arange(N) < 12)
REAL, BINARY, COUNTS = a + rng.normal(size=N), 1.0 * (a > rng.logistic(size=N)), rng.poisson(np.exp(0.5 + a / 2))
LOGISTIC = tw.LogisticRegression(C=np.inf)


def fitted(model, *data):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(*data)


def assert_named(model, expected):
    """Exactly these rows of x are named, and have no statistics."""
    summary, d = model.summary(), model.n_features_in_
    words = model.message_.replace(".", ",")
    named = [j for j in range(d + 1) if (f"column {j}," if j < d else "the intercept,") in words]
    assert named == expected
    for values in (summary.std_error, summary.robust_std_error, summary.p_value, summary.lower, summary.upper):
        assert np.flatnonzero(np.isnan(values)).tolist() == expected
    return summary


@pytest.mark.parametrize(
    ("extra", "enough", "expected"),
    [
        (LEVELS, LEVELS[:, 1:], [1, 2, 3, 4]),
        (np.c_[b, c, 1e6 * b + 1e-3 * c], np.c_[b, c], [1, 2, 3]),
        (np.c_[b, c, b], np.c_[b, c], [1, 3]),
        (np.c_[0 * b, b], b, [1]),
        (np.c_[0.3 * ONES, b], b, [1, 3]),
        (np.c_[b, b + 1e-6 * c], np.c_[b, c], []),
    ],
)
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_dependent_columns(extra, enough, expected, storage):
    for model, y, family in ((tw.LinearRegression(), REAL, None), (LOGISTIC, BINARY, sm.families.Binomial())):
        summary = assert_named(model.fit(storage(np.c_[a, extra]), y), expected)
        peer = sm.GLM(y, np.c_[a, enough, ONES], family).fit(tol=1e-14)
        assert (summary.std_error[0], summary.degrees_of_freedom) == pytest.approx((peer.bse[0], peer.df_resid))


def test_rows_of_no_weight_identify_nothing_and_contradict_nothing():
    assert_named(tw.LinearRegression().fit(np.c_[a, RARE], REAL, 1 - RARE), [1])
    y = np.where(RARE, np.arange(N) > 0, BINARY)
    assert_named(fitted(LOGISTIC, np.c_[a, RARE], y), [])
    assert_named(fitted(LOGISTIC, np.c_[a, RARE], y, np.arange(N) > 0), [1])


@pytest.mark.parametrize("d", [25, 6000])
def test_wide_data_can_identify_a_column(d):
    X = rng.normal(size=(10, d))
    X[1] = X[0]
    X[1, 3] += 2
    model = tw.LinearRegression().fit(X, REAL[:10])
    assert [j for j, remark in enumerate(model.summary(X, REAL[:10]).remarks) if not remark] == [3]
    assert "column 2, column 4," in model.message_


def test_bounds_can_settle_a_dependence():
    model = tw.LinearRegression(positive=True)
    assert_named(model.fit(np.c_[a, a], REAL), [0, 1])
    assert model.fit(np.c_[a, a], -REAL).summary().remarks == ["on a bound", "on a bound", ""]
    assert "column" not in model.message_


def test_a_level_between_two_outliers_has_no_unique_huber_fit():
    y, pair = np.r_[50, -50, REAL[2:]], np.arange(N) < 2
    model = tw.LinearModel(np.c_[a, pair], y, "huber")
    assert undetermined(model, tw.minimize(model).x).either.ravel().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("model", "y", "family"),
    [
        (LOGISTIC, BINARY, sm.families.Binomial()),
        (tw.PoissonRegressor(alpha=0), COUNTS, sm.families.Poisson()),
        (tw.TweedieRegressor(alpha=0, power=1.5), COUNTS, sm.families.Tweedie(sm.families.links.Log(), 1.5)),
    ],
)
@pytest.mark.parametrize(
    ("extra", "enough", "expected"),
    [
        (RARE, np.empty((N, 0)), [1]),
        (1 - RARE, np.empty((N, 0)), [1, 2]),
        (np.c_[b + RARE * c**2, 1e3 * b], b, [1, 2]),
        (np.c_[RARE, 1 - RARE], np.empty((N, 0)), [1, 2, 3]),
    ],
)
def test_the_other_coefficients_are_those_of_the_rows_that_are_not_separated(model, y, family, extra, enough, expected):
    summary = assert_named(fitted(model, np.c_[a, extra], y * (1 - RARE)), expected)
    rest = y[12:], np.c_[a, enough, ONES][12:]
    plain, robust = (sm.GLM(*rest, family).fit(tol=1e-14, cov_type=kind) for kind in ("nonrobust", "HC0"))
    ours = summary.coef[0], summary.std_error[0], summary.robust_std_error[0], summary.dispersion
    assert ours == pytest.approx((plain.params[0], plain.bse[0], robust.bse[0], plain.pearson_chi2 / plain.df_resid))


@pytest.mark.parametrize("storage", ["sparse", "dask", "torch"])
def test_any_storage_gives_the_same(storage):
    X, y = np.c_[a, RARE, b, b], np.maximum(BINARY, RARE)
    right = fitted(LOGISTIC, X, y).summary()
    held = {
        "sparse": lambda: sp.csr_array(X),
        "dask": lambda: da.from_array(X, chunks=(100, 4)),
        "torch": lambda: pytest.importorskip("torch").asarray(X),
    }
    summary = assert_named(fitted(LOGISTIC, held[storage](), y), [1, 2, 3])
    np.testing.assert_allclose(summary.std_error, right.std_error, rtol=1e-6)


@pytest.mark.parametrize("max_iter", [None, 1])
def test_the_warning_names_the_column(max_iter):
    with pytest.warns(ConvergenceWarning, match=r"No finite optimum: column 'smoker'\.$"):
        tw.LogisticRegression(C=np.inf, max_iter=max_iter).fit(
            pd.DataFrame({"dose": a, "smoker": RARE}), np.maximum(BINARY, RARE)
        )


def test_a_full_set_of_dummies_blames_the_separated_level():
    model = fitted(LOGISTIC, np.c_[a, LEVELS], np.maximum(BINARY, LEVELS[:, 1]))
    assert "No finite optimum: column 2. Not identified" in model.message_


def test_columns_far_from_zero_leave_the_intercept_identified():
    for seed in range(40):
        u, v = np.random.default_rng(seed).integers(-2, 3, (2, 20))
        X = np.c_[u + 2000, 100 * v, u + v + 2000, (u + 2000) / 100]
        assert_named(tw.LinearRegression().fit(X, REAL[:20]), [0, 1, 2, 3])


def test_dependence_to_the_rounding_of_float32_spares_the_other_columns():
    shares = np.random.default_rng(1).dirichlet(np.ones(3), N)
    for extra, expected in ((shares, [2, 3, 4, 5]), (np.c_[b + 5, c + 9, b + c + 14], [2, 3, 4])):
        X = np.c_[a + 1000, RARE, extra].astype(np.float32)
        assert_named(tw.LinearRegression().fit(X, REAL), expected)
        summary = assert_named(fitted(LOGISTIC, X, np.maximum(BINARY, RARE)), [1, *expected])
        peer = sm.Logit(BINARY[12:], np.c_[X[:, [0, 2, 3]], ONES][12:]).fit(disp=False)
        assert summary.std_error[0] == pytest.approx(peer.bse[0], rel=1e-5)


def test_dependence_in_float32_hides_no_separation():
    for seed in range(25):
        u, v, w = np.random.default_rng(seed).normal(size=(3, N))
        X = np.c_[u + 1000, RARE, v + 50, w + 50, v + w + 100].astype(np.float32)
        assert_named(fitted(LOGISTIC, X, np.maximum(BINARY, RARE)), [1, 2, 3, 4])


def test_complete_separation_determines_nothing():
    assert_named(fitted(LOGISTIC, np.c_[a, b, c], a + b > 0), [0, 1, 2, 3])
    assert set(fitted(LOGISTIC, *load_iris(return_X_y=True)).summary().remarks) == {"no finite optimum"}


def test_a_huge_cell_is_no_separation():
    model = tw.LinearModel(np.c_[np.r_[1e15, a[1:]], b], np.r_[1, BINARY[1:]], "logistic")
    for x in (np.zeros(3), np.array([1.0, 0, 0])):
        assert not undetermined(model, x).either.any()


@pytest.mark.parametrize("huge", [1e8, 1e15])
def test_a_huge_cell_beside_a_separated_level_holds_nothing_back(huge):
    y = np.r_[np.maximum(BINARY, RARE)[:-1], 1]
    summary = assert_named(fitted(LOGISTIC, np.c_[np.r_[a[:-1], huge], RARE], y), [1])
    peer = sm.Logit(y[12:-1], np.c_[a, ONES][12:-1]).fit(disp=False)
    assert (summary.coef[0], summary.std_error[0]) == pytest.approx((peer.params[0], peer.bse[0]))


def test_a_level_that_lacks_one_class():
    y = np.argmax(np.c_[a, -a, 0 * a - 99 * RARE] + rng.gumbel(size=(N, 3)), axis=1)
    summary = fitted(LOGISTIC, np.c_[a, RARE], y).summary()
    assert np.isnan(summary.p_value).tolist() == [False] * 3 + [True] * 3 + [False] * 3
    # Newton's method, run long, comes as near to the limit as is needed.
    with warnings.catch_warnings(action="ignore"):
        peer = sm.MNLogit(y, np.c_[a, RARE, ONES]).fit(maxiter=22, disp=False)
    centring = (np.eye(3) - 1 / 3)[:, 1:]
    covariance = centring @ peer.cov_params()[np.ix_([0, 3], [0, 3])] @ centring.T
    np.testing.assert_allclose(summary.coef[:3], centring @ peer.params[0], rtol=1e-6)
    np.testing.assert_allclose(summary.std_error[:3], np.sqrt(covariance.diagonal()), rtol=1e-6)


def free_by_linear_programs(X, y, loss, positive):
    """A coefficient is undetermined if some direction that harms no row moves it."""
    A, classes = np.c_[X, np.ones(len(X))], 3 if loss == "softmax" else 1
    if loss == "softmax":
        gains = np.array(
            [np.kron(row, np.eye(3)[own] - other) for row, own in zip(A, y, strict=True) for other in np.eye(3)]
        )
        fixed = np.kron(np.eye(A.shape[1]), np.ones(3))
    else:
        gains, fixed = (A * (2 * y - 1)[:, None], A[:0]) if loss == "logistic" else (-A[y == 0], A[y > 0])
    bounds = [(0 if positive else -1, 1)] * (X.shape[1] * classes) + [(-1, 1)] * classes

    def moves(aim):
        return linprog(aim, -gains, np.zeros(len(gains)), fixed, np.zeros(len(fixed)), bounds).fun < -1e-7

    return [moves(unit) or moves(-unit) for unit in np.eye(len(bounds))]


def small_table(seed, loss):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(6, 40), rng.integers(2, 6)
    X = rng.integers(-2, 3, (n, d)) * (rng.random((n, d)) < rng.uniform(0.05, 0.9, d))
    z = X @ rng.normal(size=(d, 3))
    y = {
        "logistic": 1 * (z[:, 0] > rng.logistic(size=n)),
        "softmax": np.argmax(z + rng.gumbel(size=(n, 3)), axis=1),
        "poisson": rng.poisson(np.exp(np.minimum(z[:, 0] - 1, 3))),
    }[loss]
    y[:3] = np.arange(3) % (2 if loss == "logistic" else 3)
    return X, y, 10.0 ** rng.integers(-4, 5, d)


@pytest.mark.parametrize("loss", ["logistic", "poisson", "softmax"])
def test_linear_programs_agree_from_any_point(loss):
    answers = []
    for seed in range(15):
        X, y, units = small_table(seed, loss)
        model = tw.LinearModel(X * units, y, loss)
        answers.append(free_by_linear_programs(X, y, loss, positive=False))
        for x in (np.zeros(model.shape), tw.minimize(model).x):
            assert undetermined(model, x).either.ravel().tolist() == answers[-1], seed
    assert {(any(each), all(each)) for each in answers} >= {(False, False), (True, False)}


def test_a_bound_or_a_penalty_stops_a_runaway():
    X, y = np.c_[a, RARE], np.maximum(BINARY, RARE)
    for settings, runs_away in [
        ({"bounds": (0, None)}, True),
        ({"bounds": (None, 5)}, False),
        ({"l2": [1, 0]}, True),
        ({"l2": [0, 1]}, False),
    ]:
        model = tw.LinearModel(X, y, "logistic", **settings)
        assert undetermined(model, tw.minimize(model).x).unbounded.ravel().tolist() == [False, runs_away, False]
