"""Standard errors against statsmodels, and the bound on numerical error against the exact minimiser."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import thalweg as tw

rng = np.random.default_rng(0)
Z = rng.normal(size=(300, 3))
X, z = Z * [1, 1e3, 1e-2] + [0, 2e4, 0], Z @ [0.5, -0.3, 0.2]
A, REPEATS = np.c_[X, np.ones(300)], rng.integers(0, 4, 300)
REAL, BINARY, COUNTS = (
    z + rng.normal(size=300) * np.exp(z),
    1.0 * (z > rng.logistic(size=300)),
    rng.poisson(np.exp(z)),
)
LOG = sm.families.links.Log()


@pytest.mark.parametrize(
    ("model", "y", "family"),
    [
        (tw.LinearRegression(), REAL, None),
        (tw.LogisticRegression(C=np.inf), BINARY, sm.families.Binomial()),
        (tw.PoissonRegressor(alpha=0), COUNTS, sm.families.Poisson()),
        (tw.GammaRegressor(alpha=0), rng.gamma(3, np.exp(z)), sm.families.Gamma(LOG)),
        (tw.TweedieRegressor(alpha=0, power=1.5), COUNTS, sm.families.Tweedie(LOG, 1.5)),
    ],
)
def test_statsmodels_agrees(model, y, family):
    ours, rows = model.fit(X, y, REPEATS).summary(), (np.repeat(y, REPEATS), np.repeat(A, REPEATS, axis=0))
    with warnings.catch_warnings(action="ignore"):
        fits = (
            sm.GLM(*rows, family).fit(tol=1e-14, cov_type=kind) if family else sm.OLS(*rows).fit(cov_type=kind)
            for kind in ("nonrobust", "HC0")
        )
        plain, robust = fits
    np.testing.assert_allclose(ours.std_error, plain.bse, rtol=1e-6)
    np.testing.assert_allclose(ours.robust_std_error, robust.bse, rtol=1e-6)
    np.testing.assert_allclose(np.c_[ours.lower, ours.upper], plain.conf_int(), rtol=1e-5)
    np.testing.assert_allclose(ours.p_value, plain.pvalues, rtol=1e-3)
    assert ours.deviance == pytest.approx(plain.deviance if family else plain.ssr)
    assert np.isnan(ours.aic) if isinstance(model, tw.TweedieRegressor) else ours.aic == pytest.approx(plain.aic)


def test_two_softmax_classes_halve_the_logistic_errors():
    from thalweg.study.inference import summarise

    model = tw.LinearModel(X, BINARY, "softmax")
    result = tw.minimize(model)
    ours, logistic = (
        summarise(model, result.x, result.gap, None, [0, 1], 0.95),
        tw.LogisticRegression(C=np.inf).fit(X, BINARY).summary(),
    )
    np.testing.assert_allclose(2 * ours.std_error[::2], logistic.std_error, rtol=1e-7)
    np.testing.assert_allclose(2 * ours.robust_std_error[1::2], logistic.robust_std_error, rtol=1e-7)
    assert ours.aic == pytest.approx(logistic.aic)


def test_dependent_columns_cost_no_degrees_of_freedom():
    plain, padded = (tw.LinearRegression().fit(each, REAL).summary() for each in (X, np.c_[X, np.ones(300), X[:, 2]]))
    assert padded.aic == pytest.approx(plain.aic)
    np.testing.assert_allclose(padded.std_error[:2], plain.std_error[:2])


@pytest.mark.parametrize("settings", [{"C": np.inf}, {"C": 0.1}, {"l1_ratio": 1}])
@pytest.mark.parametrize("steps", [2, 3])
def test_the_numerical_error_covers_the_distance_to_the_optimum(settings, steps):
    with warnings.catch_warnings(action="ignore"):
        early = tw.LogisticRegression(max_iter=steps, **settings).fit(X, BINARY).summary(X, BINARY)
    exact = tw.LogisticRegression(**settings).fit(X, BINARY).summary(X, BINARY)
    assert np.all(np.abs(early.coef - exact.coef) <= early.numerical_error)
    assert np.all(early.numerical_error * [1, 1e3, 1e-2, 0.05] < 0.3)
    assert np.isnan(exact.std_error).all() == (settings != {"C": np.inf})


def test_a_summary_is_only_of_the_data_that_were_fitted():
    data = X.copy()
    model = tw.LinearRegression().fit(data, REAL)
    with pytest.raises(ValueError, match=r"summary\(X, y\)"):
        pickle.loads(pickle.dumps(model)).summary()
    data[:, 0] += 1
    with pytest.raises(ValueError, match="changed since"):
        model.summary()


def test_names_stay_text():
    summary = tw.LinearRegression().fit(pd.DataFrame(X, columns=["<b>", "y", "z"]), REAL).summary()
    assert "<b>" in repr(summary)
    assert "&lt;b&gt;" in summary._repr_html_()
    assert pd.DataFrame(summary.columns())["name"].tolist() == ["<b>", "y", "z", "intercept"]
