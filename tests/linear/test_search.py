"""A search finds the best strength, whatever the sizes of the columns and of the folds."""

import warnings

import dask.array as da
import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from scipy.special import expit
from sklearn import linear_model
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, cross_val_score

import thalweg as tw


def regression(n=200, d=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X[:, 1] - X[:, 2] + 0.5 * rng.normal(size=n), rng


def exact_errors(X, y, weights, factors, alpha):
    """Squared leave-one-out errors, times the weights, from the hat matrix in 100 digits."""
    with mpmath.workdps(100):
        A, W = mpmath.matrix(np.c_[X, np.ones(len(y))].tolist()), mpmath.diag(weights.tolist())
        hat = A * (A.T * W * A + alpha * mpmath.diag([*factors.tolist(), 0])) ** -1 * A.T * W
        residuals = mpmath.matrix(y.tolist()) - hat * mpmath.matrix(y.tolist())
        return weights * [float(residuals[i] / (1 - hat[i, i])) ** 2 for i in range(len(y))]


SHAPES = {
    "wide": lambda X: 1e3 * X,
    "wide, with a clock": lambda X: X * np.r_[1e14, 1e5, np.ones(14)] + np.r_[1e17, np.zeros(15)],
    "wide, of all sizes": lambda X: X * np.logspace(-2, 5, 16),
    "wide, with repeated rows": lambda X: 1e3 * X[np.r_[0, 0:11]],
    "square": lambda X: 1e3 * X[:, :11],
    "tall, with rare columns": lambda X: 1e4 * np.c_[X[:, :3], np.eye(12)[:, 1:4]],
    "tall, with an outlier": lambda X: X[:, :3] + 1e9 * np.eye(12, 3, -1) * [0, 1, 0],
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("plain", [True, False], ids=["plain", "weights and factors"])
def test_leave_one_out_is_exact_where_the_fit_can_pass_through_rows(shape, plain):
    X, y, rng = regression(12, 16)
    X, alphas = SHAPES[shape](X), [1e-10, 1e-3, 1e4, 1e12]
    weights, factors = np.ones(12), np.ones(X.shape[1])
    if not plain:
        weights, factors = np.r_[rng.uniform(0.1, 9, 11), 0], np.r_[1, 3, 0, factors[3:]]
    expected = np.transpose([exact_errors(X, y, weights, factors, alpha) for alpha in alphas])
    for convert in (np.asarray, sp.csr_array, da.from_array)[: 3 if plain else 1]:
        model = tw.RidgeCV(alphas, store_cv_results=True, penalty_factor=factors)
        with warnings.catch_warnings(action="ignore"):  # the fit that follows is not at issue
            model.fit(convert(X), y, weights)
        np.testing.assert_allclose(model.cv_results_, expected, rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize("settings", [{}, {"cv": 3}, {"alpha_per_target": True}])
def test_nan_never_wins(settings):
    X, y, _ = regression()

    def scorer(model, X, y):
        error = np.mean((model.predict(X) - y) ** 2)
        return np.nan if error > 1 else -error

    assert tw.RidgeCV([1e6, 1, 100], scoring=scorer, **settings).fit(X, y).alpha_ == 1
    with pytest.raises(ValueError, match="NaN"):
        tw.RidgeCV([1e6, 1e7], scoring=scorer, **settings).fit(X, y)


def test_nan_never_wins_a_fold():
    X, y, _ = regression()

    def scorer(model, X, y):
        return np.nan if np.abs(model.coef_).max() < 0.1 else 1.0

    assert tw.LogisticRegressionCV(Cs=[1e-6, 1], scoring=scorer, refit=False).fit(X, y > 0).C_ == 1


@pytest.mark.parametrize("scoring", [None, "r2", "explained_variance"])
@pytest.mark.parametrize("cv", [LeaveOneOut(), 20], ids=["all", "some"])
def test_folds_of_one_row(cv, scoring):
    X, y, rng = regression(30)
    alphas, weights = [1e4, 100, 1], None if scoring == "explained_variance" else rng.uniform(0.1, 5, 30)
    model = tw.RidgeCV(alphas, cv=cv, scoring=scoring).fit(X, y, weights)
    exact = linear_model.RidgeCV(alphas, scoring="r2").fit(X, y, weights)
    assert model.alpha_ == exact.alpha_
    if cv != 20 and scoring != "explained_variance":
        assert model.best_score_ == pytest.approx(exact.best_score_)


@pytest.mark.parametrize(
    "model",
    [
        tw.RidgeCV(),
        tw.LassoCV(alphas=10),
        tw.ElasticNetCV(alphas=5, scoring="neg_mean_absolute_error"),
        tw.LogisticRegressionCV(Cs=4),
        tw.LogisticRegressionCV(Cs=4, refit=False, scoring="roc_auc"),
    ],
)
def test_a_fold_of_no_weight_is_as_good_as_absent(model):
    X, y, _ = regression()
    y, weights = y > 0 if sklearn.base.is_classifier(model) else y, 1.0 * (np.arange(200) >= 40)
    expected = model.set_params(cv=KFold(4)).fit(X[40:], y[40:]).coef_
    np.testing.assert_allclose(model.set_params(cv=KFold(5)).fit(X, y, weights).coef_, expected, atol=1e-6)
    with pytest.raises(ValueError, match="No fold has rows with weight"):
        model.set_params(cv=[(np.arange(40), np.arange(40, 200))]).fit(X, y, weights)


def test_a_class_that_has_no_weight_in_a_fold():
    X, y, _ = regression()
    y = np.digitize(y, [-1, 1])
    weights = (y < 2) | (np.arange(200) < 20)
    assert tw.LogisticRegressionCV(Cs=3, cv=KFold(3)).fit(X, y, weights).score(X, y, weights) > 0.7


SIZES = {
    "tiny": 1e-7,
    "huge noise": [1e8, 1, 1, 1, 1],
    "huge signal": [1, 1e8, 1, 1, 1],
    "tiny signal": [1, 1, 1e-8, 1, 1],
}


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize(
    "model",
    [
        tw.LassoCV(),
        tw.ElasticNetCV(l1_ratio=[0.1, 0.9], alphas=10),
        tw.RidgeCV(),
        tw.RidgeCV(cv=3),
        tw.LogisticRegressionCV(cv=3),
        tw.LogisticRegressionCV(cv=3, l1_ratios=[1], Cs=5),
    ],
)
def test_a_default_grid_goes_on_until_small_columns_are_used(model, sizes):
    X, y, _ = regression()
    peer = linear_model.LinearRegression()
    if sklearn.base.is_classifier(model):
        y, peer = y > 0, linear_model.LogisticRegression()
    raw = X * SIZES[sizes]
    assert model.fit(raw, y).score(raw, y) > peer.fit(X, y).score(X, y) - 0.03


@pytest.mark.parametrize(
    "model", [tw.RidgeCV(), tw.RidgeCV(cv=3), tw.LogisticRegressionCV(Cs=17, cv=3, scoring="neg_log_loss")]
)
def test_a_default_grid_goes_on_to_strong_penalties(model):
    X, y, rng = regression(120, 50)
    y = y + rng.normal(size=120)
    y = y > 0 if sklearn.base.is_classifier(model) else y
    expected = model.fit(X, y).coef_
    assert np.linalg.norm(1e6 * model.fit(1e6 * X, y).coef_ - expected) < 0.5 * np.linalg.norm(expected)


def test_a_default_grid_goes_on_while_the_error_falls():
    X, y, _ = regression()
    y = X[:, 0] + 1e-6 * y
    for model in (tw.LassoCV(alphas=10), tw.RidgeCV(), tw.RidgeCV(cv=3)):
        assert np.std(model.fit(X, y).predict(X) - y) < 0.6e-6


def test_a_list_is_searched_as_it_is():
    X, y, _ = regression()
    np.testing.assert_array_equal(tw.LassoCV(alphas=[9, 1]).fit(X, y).alphas_, [9, 1])
    np.testing.assert_array_equal(tw.RidgeCV((0.1, 1.0, 10.0)).fit(1e-6 * X, y).alphas_, [0.1, 1, 10])
    np.testing.assert_array_equal(tw.LogisticRegressionCV(Cs=[2, 1]).fit(1e-6 * X, y > 0).Cs_, [2, 1])


@pytest.mark.parametrize("seed", range(6))
def test_a_rare_class_is_judged_by_log_loss(seed):
    X, _, rng = regression(1500, seed=seed)
    y = rng.binomial(1, expit(X[:, 0] - 0.5 * X[:, 1] - 3.5))
    expected = linear_model.LogisticRegression().fit(X, y).coef_
    assert np.abs(tw.LogisticRegressionCV().fit(X, y).coef_ - expected).max() < 0.3


def test_ties_in_accuracy_go_to_the_least_log_loss():
    X, y, _ = regression()
    X[:, 0] += 10 * np.sign(y)
    for scoring in ("accuracy", get_scorer("accuracy")):
        assert tw.LogisticRegressionCV(Cs=[0.1, 10, 1], scoring=scoring).fit(X, y > 0).C_ == 10


def claims():
    X, _, rng = regression(500, 3)
    offset = 0.2 * rng.normal(size=500) - X[:, 0]
    return X, rng.poisson(np.exp(X[:, 0] + offset)), offset


@pytest.mark.parametrize(
    "model", [tw.PoissonRegressor(), tw.Ridge(), tw.LinearSVC(), tw.LogisticRegressionCV(scoring="f1")]
)
def test_a_model_fitted_with_an_offset_is_not_scored_without_one(model, tmp_path):
    X, y, offset = claims()
    y = y > 0
    tw.save(model.fit(X, y, offset=offset), tmp_path / "model")
    for each in (model, tw.load(tmp_path / "model")):
        with pytest.raises(ValueError, match="fitted with an offset"):
            each.score(X, y)
        for rows in (X, da.from_array(X)):
            with pytest.raises(ValueError, match="fitted with an offset"):
                each.predict(rows)
            np.testing.assert_array_equal(each.predict(rows, offset=0), each.predict(X, np.zeros(500)))
        assert each.score(X, y, offset=offset) != each.score(X, y, offset=0)
    assert np.isfinite(model.fit(X, y).score(X, y))


def test_a_stream_remembers_its_offset():
    X, y, offset = claims()
    with pytest.raises(ValueError, match="fitted with an offset"):
        tw.PoissonRegressor().partial_fit(X, y, offset=offset).partial_fit(X, y, offset=0).score(X, y)


def test_scikit_learns_searches_route_the_offset_or_are_refused():
    X, y, offset = claims()
    search = GridSearchCV(tw.PoissonRegressor(), {"alpha": [100, 1e-4]}, error_score="raise")
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        search.fit(X, y, offset=offset)
    with pytest.raises(ValueError, match="offset"):
        cross_val_score(tw.PoissonRegressor(), X, y, params={"offset": offset}, error_score="raise")
    with pytest.raises(ValueError, match="offset"):
        cross_val_score(
            tw.PoissonRegressor(),
            X,
            y,
            scoring="neg_mean_poisson_deviance",
            params={"offset": offset},
            error_score="raise",
        )
    with sklearn.config_context(enable_metadata_routing=True):
        assert search.fit(X, y, offset=offset).best_estimator_.coef_[0] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("kind", "settings", "name", "classes"),
    [
        (tw.LassoCV, {"alphas": [1, 0.1]}, "r2", 0),
        (tw.LogisticRegressionCV, {"Cs": [0.1, 1], "use_legacy_attributes": False}, "neg_log_loss", 2),
        (tw.LogisticRegressionCV, {"Cs": [0.1, 1], "use_legacy_attributes": False}, "neg_log_loss", 3),
    ],
)
def test_any_scorer_of_our_own_searches_gets_the_offset(kind, settings, name, classes):
    X, y, offset = claims()
    y, offset = np.minimum(y, classes - 1) if classes else y, X if classes == 3 else offset
    ours, theirs = (kind(scoring=each, **settings).fit(X, y, offset=offset) for each in (name, get_scorer(name)))
    np.testing.assert_allclose(ours.scores_, theirs.scores_, rtol=1e-9)
