"""The estimators against scikit-learn's, and its conventions."""

import os
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from scipy.optimize import lsq_linear
from sklearn import linear_model, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import thalweg as tw

NAMES = [
    "LogisticRegression", "LinearRegression", "Ridge", "Lasso", "ElasticNet", "PoissonRegressor", "GammaRegressor",
    "TweedieRegressor", "HuberRegressor", "LinearSVC", "LogisticRegressionCV", "LassoCV", "ElasticNetCV", "RidgeCV",
]  # fmt: skip
rng = np.random.default_rng(0)
X, WEIGHTS = rng.normal(size=(150, 5)) + 1, rng.uniform(0.2, 3, 150)
REAL = X @ [1, -2, 0, 0, 0.5] + rng.normal(size=150)
BINARY, CLASSES = np.where(REAL > -1, "yes", "no"), np.digitize(REAL + rng.normal(size=150), [-2, 0.5])
COUNTS, AMOUNTS = rng.poisson(np.exp(REAL / 3)), rng.gamma(2, np.exp(REAL / 3))
TWO = np.c_[REAL, 1e4 * AMOUNTS]
NEWTON = {"solver": "newton-cholesky", "tol": 1e-13}
SAGA, TIGHT = {"solver": "saga", "tol": 1e-10, "max_iter": 100_000}, {"tol": 1e-14, "max_iter": 100_000}

CHECKS = """
import sys, thalweg, warnings
from sklearn.utils.estimator_checks import check_estimator, check_dataframe_column_names_consistency
warnings.simplefilter("ignore")
for name in sys.argv[1:]:
    results = check_estimator(getattr(thalweg, name)())
    assert len(results) > 50 and all(result["status"] == "passed" for result in results), name
    check_dataframe_column_names_consistency(name, getattr(thalweg, name)())
"""


@pytest.mark.parametrize("names", [NAMES[:10], NAMES[10:]], ids=["plain", "cross-validated"])
def test_every_check_of_scikit_learn_passes(names):
    # One check runs only if this is set before SciPy is imported.
    subprocess.run([sys.executable, "-c", CHECKS, *names], env={**os.environ, "SCIPY_ARRAY_API": "1"}, check=True)


@pytest.mark.parametrize(
    ("name", "y", "settings", "theirs"),
    [
        ("LogisticRegression", BINARY, {"C": 0.3}, NEWTON),
        ("LogisticRegression", BINARY, {"C": np.inf, "fit_intercept": False}, NEWTON),
        ("LogisticRegression", CLASSES, {"class_weight": "balanced"}, NEWTON),
        ("LogisticRegression", BINARY, {"penalty": "l1", "C": 0.05, "class_weight": {"no": 2}}, SAGA),
        ("LogisticRegression", CLASSES, {"l1_ratio": 0.7, "C": 0.05}, SAGA),
        ("LogisticRegression", BINARY, {"penalty": None}, NEWTON),
        ("LinearRegression", TWO, {}, {}),
        ("LinearRegression", TWO[:, :1], {}, {}),
        ("LinearRegression", REAL, {"positive": True}, {}),
        ("Ridge", TWO, {"alpha": np.array([3.0, 30.0])}, {}),
        ("Ridge", TWO[:, :1], {"solver": "svd"}, {}),
        ("Lasso", REAL, {"alpha": 0.2, "selection": "random"}, TIGHT),
        ("ElasticNet", TWO, {"alpha": 0.2, "positive": True}, TIGHT),
        ("PoissonRegressor", COUNTS, {"alpha": 0.1}, NEWTON),
        ("GammaRegressor", AMOUNTS, {}, NEWTON),
        ("TweedieRegressor", COUNTS, {"power": 1.5}, NEWTON),
        ("TweedieRegressor", REAL, {}, NEWTON),
        ("LinearSVC", CLASSES, {"fit_intercept": False, "class_weight": {0: 3}}, TIGHT),
        ("LinearSVC", BINARY, {"fit_intercept": False, "penalty": "l1", "C": 0.02}, {"tol": 1e-9}),
    ],
)
def test_the_same_model_as_scikit_learn(name, y, settings, theirs):
    ours = getattr(tw, name)(**settings).fit(X, y, sample_weight=WEIGHTS)
    with warnings.catch_warnings(action="ignore"):
        peer = getattr(svm if name == "LinearSVC" else linear_model, name)(**settings | theirs)
        peer.fit(X, y, sample_weight=WEIGHTS)
    assert ours.converged_
    assert ours.coef_.shape == peer.coef_.shape
    np.testing.assert_array_equal(ours.coef_ == 0, peer.coef_ == 0)
    np.testing.assert_allclose(ours.coef_, peer.coef_, rtol=2e-6, atol=1e-7)
    for method in (
        "predict_proba",
        "predict_log_proba",
        "decision_function" if hasattr(peer, "classes_") else "predict",
    ):
        if hasattr(peer, method):
            np.testing.assert_allclose(
                getattr(ours, method)(X), getattr(peer, method)(X), rtol=1e-5, atol=1e-6, strict=True
            )
    assert ours.score(X, y, WEIGHTS) == pytest.approx(peer.score(X, y, WEIGHTS))


def test_huber_ignores_gross_outliers_and_finds_the_scale():
    y = X @ np.arange(5.0) + 2 * np.random.default_rng(1).normal(size=150)
    y[:12] += 1e6
    model = tw.HuberRegressor().fit(X, y)
    residuals = y - model.predict(X)
    assert model.converged_
    assert model.outliers_[:12].all()
    assert np.abs(model.coef_ - np.arange(5)).max() < 0.6
    assert model.scale_ == pytest.approx(1.4826 * np.median(np.abs(residuals - np.median(residuals))), rel=0.02)
    pull = np.clip(residuals / model.scale_, -1.35, 1.35)
    np.testing.assert_allclose(X.T @ pull, model.alpha * model.coef_, atol=1e-8)


def test_exposure_as_an_offset_is_a_weighted_rate():
    exposure = WEIGHTS * 10
    counts = tw.PoissonRegressor(alpha=0).fit(X, COUNTS, offset=np.log(exposure))
    rates = tw.PoissonRegressor(alpha=0).fit(X, COUNTS / exposure, sample_weight=exposure)
    np.testing.assert_allclose(counts.predict(X, offset=np.log(exposure)), exposure * rates.predict(X), rtol=1e-9)
    assert counts.score(X, COUNTS, offset=np.log(exposure)) == pytest.approx(
        rates.score(X, COUNTS / exposure, exposure)
    )


def test_a_penalty_factor_is_a_rescaled_column():
    factor = np.array([0.5, 1, 2, 4, 8])
    ours, rescaled = tw.Lasso(0.05, penalty_factor=factor).fit(X, REAL), tw.Lasso(0.05).fit(X / factor, REAL)
    np.testing.assert_allclose(ours.coef_ * factor, rescaled.coef_, atol=1e-10)
    free = tw.Lasso(100, penalty_factor=[0, 1, 1, 1, 1]).fit(X, REAL)
    np.testing.assert_allclose(free.coef_, [np.polyfit(X[:, 0], REAL, 1)[0], 0, 0, 0, 0])


def test_bounds():
    lower, upper = [0, -1, 0.2, -np.inf, 0], [0.5, 0, 1, np.inf, 0.1]
    model = tw.LinearRegression(bounds=(lower, upper), fit_intercept=False).fit(X, REAL)
    assert model.converged_
    np.testing.assert_allclose(model.coef_, lsq_linear(X, REAL, (lower, upper), method="bvls").x, atol=1e-10)


def test_limits_warn_and_a_warm_start_goes_on():
    model = tw.LogisticRegression(max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        stopped = model.fit(X, CLASSES).objective_
    assert not model.converged_
    model.set_params(max_iter=None).fit(X, CLASSES)
    assert model.objective_history_[0] == pytest.approx(stopped)
    assert model.objective_history_[-1] == model.objective_ < stopped
    with pytest.warns(ConvergenceWarning, match="max_time"):
        assert tw.Lasso(0.01, max_time=0).fit(X, REAL).status_ == "max_time"


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: pd.DataFrame(X, columns=list("abcde")).astype({"a": "Int64", "b": "float32"}),
        lambda X: pl.DataFrame(X, schema=list("abcde")).cast({"a": pl.Int8}),
        lambda X: X.tolist(),
        lambda X: X.astype(np.int16),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X.astype(">f8"),
        sp.csc_matrix,
        sp.coo_array,
    ],
)
def test_every_container_gives_the_same_fit(convert):
    whole = np.round(3 * X)
    model, plain = (tw.LogisticRegression().fit(each, pd.Series(BINARY)) for each in (convert(whole), whole))
    np.testing.assert_allclose(model.predict_proba(convert(whole)), plain.predict_proba(whole), rtol=1e-9)
    assert model.coef_.dtype == np.float64


def spoiled(array, place, value):
    array = np.array(array, dtype=type(value))
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (tw.Ridge(), (spoiled(X, (7, 2), np.nan), REAL), "NaN in column 2, first in row 7"),
        (tw.Ridge(), (sp.csc_array(spoiled(X, (7, 2), np.inf)), REAL), "infinity in column 2"),
        (tw.Ridge(), (pd.DataFrame({"age": [1, None, 3]}, dtype="Int64"), [1, 2, 3]), "NaN in column 'age'"),
        (tw.Ridge(), (pl.DataFrame({"age": [1, None, 3]}), [1, 2, 3]), "NaN in column 'age'"),
        (tw.Ridge(), (pd.DataFrame({"a": [1, 2], "town": ["x", "y"]}), [1, 2]), "column 'town'"),
        (tw.Ridge(), (pl.DataFrame({"a": [1, 2], "town": ["x", "y"]}), [1, 2]), "column 'town'"),
        (tw.Ridge(), (pd.DataFrame({"day": pd.date_range("2020", periods=2)}), [1, 2]), "column 'day'"),
        (tw.Ridge(), (X * 1e200, REAL), "column 0 so large"),
        (tw.Ridge(), (X * 1e-200, REAL), "column 0 so small"),
        (tw.Ridge(), (X, spoiled(REAL, 3, np.nan)), "y contains NaN, first in row 3"),
        (tw.Ridge(), (X, REAL[1:]), "X has 150 rows"),
        (tw.Ridge(), (X[:0], REAL[:0]), "no rows"),
        (tw.Ridge(), (X[:, 0], REAL), "Reshape"),
        (tw.Ridge(), (X, REAL, -WEIGHTS), "Negative values in sample_weight"),
        (tw.Ridge(), (X, REAL, 0 * WEIGHTS), "weights are zero"),
        (tw.Ridge(-1), (X, REAL), "alpha must be"),
        (tw.Ridge(bounds=(1, 0)), (X, REAL), "lower bound"),
        (tw.Lasso(penalty_factor=[1, 2]), (X, REAL), "penalty_factor"),
        (tw.LogisticRegression(), (X, np.ones(150)), "only one class"),
        (tw.LogisticRegression(), (X, BINARY, BINARY == "no"), "only one class"),
        (tw.LogisticRegression(), (X, REAL), "continuous"),
        (tw.LogisticRegression(), (X, [None, *BINARY[1:]]), "missing"),
        (tw.LogisticRegression(C=0), (X, BINARY), "C must be"),
        (tw.PoissonRegressor(), (X, spoiled(COUNTS, 4, -1)), "Negative values in y.*row 4"),
        (tw.PoissonRegressor(), (X, 0 * COUNTS), "zero in every row"),
        (tw.GammaRegressor(), (X, COUNTS), "above zero"),
        (tw.TweedieRegressor(power=3), (X, AMOUNTS), "from 1 to 2"),
        (tw.LinearSVC(loss="hinge"), (X, BINARY), "squared_hinge"),
    ],
)
def test_bad_input_names_its_cause(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)


def test_a_failed_fit_leaves_the_last_one_whole():
    model = tw.LogisticRegression().fit(X, BINARY)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(spoiled(X, (0, 0), np.nan)[:, :2], CLASSES)
    assert pickle.dumps(model) == before


def test_a_pickle_holds_no_training_rows():
    assert len(pickle.dumps(tw.LinearRegression().fit(np.tile(X, (20, 1)), np.tile(REAL, 20)))) < 2000


def test_a_search_over_a_pipeline_with_routed_weights():
    with sklearn.config_context(enable_metadata_routing=True):
        model = tw.Ridge().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        search = GridSearchCV(pipeline, {"ridge__alpha": [1e4, 1.0]}, n_jobs=2).fit(X, REAL, sample_weight=WEIGHTS)
    expected = linear_model.Ridge().fit(StandardScaler().fit_transform(X), REAL, WEIGHTS)
    np.testing.assert_allclose(search.best_estimator_[-1].coef_, expected.coef_)


@pytest.mark.parametrize("convert", [np.asarray, np.float32, pd.DataFrame])
def test_many_rows_are_predicted_as_few_are(convert):
    model, many = tw.LogisticRegression().fit(X, CLASSES), np.tile(X, (1500, 1))
    np.testing.assert_allclose(model.predict_proba(convert(many))[-150:], model.predict_proba(convert(X)))
    with pytest.raises(ValueError, match="first in row 200000"):
        model.predict(convert(spoiled(many, (200_000, 1), np.nan)))


@pytest.mark.parametrize("kind", [tw.Ridge, tw.Lasso])
def test_verbose_changes_no_result(kind):
    X, Y = np.hsplit(np.random.default_rng(0).normal(size=(60, 25)), [5])
    quiet, loud = (vars(kind(0.1, verbose=verbose).fit(X, Y)) for verbose in (0, 1))
    np.testing.assert_equal(loud, quiet | {"verbose": 1})
