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


FAMILIES = pytest.mark.parametrize(
    ("model", "y", "family"),
    [
        (tw.LinearRegression(), REAL, None),
        (tw.LogisticRegression(C=np.inf), BINARY, sm.families.Binomial()),
        (tw.PoissonRegressor(alpha=0), COUNTS, sm.families.Poisson()),
        (tw.GammaRegressor(alpha=0), rng.gamma(3, np.exp(z)), sm.families.Gamma(LOG)),
        (tw.TweedieRegressor(alpha=0, power=1.5), COUNTS, sm.families.Tweedie(LOG, 1.5)),
    ],
)


def assert_agrees(ours, peer, family):
    with warnings.catch_warnings(action="ignore"):
        plain, robust = (
            peer().fit(cov_type=kind, **({"tol": 1e-14} if family else {})) for kind in ("nonrobust", "HC0")
        )
    np.testing.assert_allclose(ours.std_error, plain.bse, rtol=1e-6)
    np.testing.assert_allclose(ours.robust_std_error, robust.bse, rtol=1e-6)
    np.testing.assert_allclose(np.c_[ours.lower, ours.upper], plain.conf_int(), rtol=1e-5)
    np.testing.assert_allclose(ours.p_value, plain.pvalues, rtol=1e-3)
    assert ours.deviance == pytest.approx(plain.deviance if family else plain.ssr)
    assert ours.degrees_of_freedom == pytest.approx(plain.df_resid)
    assert ours.dispersion == pytest.approx(plain.pearson_chi2 / plain.df_resid if family else plain.scale)
    if isinstance(family, sm.families.Tweedie):
        assert np.isnan([ours.aic, ours.log_likelihood]).all()
    else:
        assert (ours.aic, ours.log_likelihood) == pytest.approx((plain.aic, plain.llf))


@FAMILIES
def test_counts_are_repeated_rows(model, y, family):
    ours = model.fit(X, y, REPEATS).summary(weights="counts")
    rows = np.repeat(y, REPEATS), np.repeat(A, REPEATS, axis=0)
    assert_agrees(ours, lambda: sm.GLM(*rows, family) if family else sm.OLS(*rows), family)
    if family:
        np.testing.assert_allclose(ours.std_error, sm.GLM(y, A, family, freq_weights=REPEATS).fit(tol=1e-14).bse, 1e-6)


@FAMILIES
@pytest.mark.parametrize(("weights", "reading"), [(REPEATS, "precision"), (REPEATS * 100.3, None)])
def test_precisions_are_variance_weights(model, y, family, weights, reading):
    ours, used = model.fit(X, y, weights).summary(weights=reading), weights > 0
    rows, weights = (y[used], A[used]), weights[used]
    assert_agrees(
        ours, lambda: sm.GLM(*rows, family, var_weights=weights) if family else sm.WLS(*rows, weights), family
    )
    assert (ours.weights, ours.observations) == ("precision", used.sum())


@FAMILIES
def test_whole_weights_give_only_what_both_readings_do(model, y, family):
    counts, precision = (model.fit(X, y, REPEATS).summary(weights=each) for each in ("counts", "precision"))
    if np.allclose(counts.std_error, precision.std_error):
        unsaid = model.summary()
        np.testing.assert_allclose(unsaid.p_value, precision.p_value)
        assert unsaid.aic == pytest.approx(precision.aic)
        assert np.isnan([*unsaid.robust_std_error, unsaid.dispersion, unsaid.degrees_of_freedom]).all()
        assert 'weights="counts"' in unsaid.note
    else:
        with pytest.raises(ValueError, match=r'weights="counts".*weights="precision"'):
            model.summary()
    masked, dropped = model.fit(X, y, REPEATS > 0).summary(), model.fit(X[REPEATS > 0], y[REPEATS > 0]).summary()
    np.testing.assert_allclose(masked.robust_std_error, dropped.robust_std_error, rtol=1e-6)


@pytest.mark.parametrize("wrong", ["frequency", REPEATS])
def test_a_reading_is_one_of_two_words(wrong):
    with pytest.raises(ValueError, match="sample_weight"):
        tw.LinearRegression().fit(X, REAL).summary(weights=wrong)


@pytest.mark.parametrize("factor", [1, 0.37])
def test_class_weights_get_sandwich_errors_whatever_their_scale(factor):
    ours = tw.LogisticRegression(C=np.inf, class_weight={0: factor, 1: 5 * factor}).fit(X, BINARY).summary()
    with warnings.catch_warnings(action="ignore"):
        peer = sm.GLM(BINARY, A, sm.families.Binomial(), var_weights=1 + 4 * BINARY).fit(cov_type="HC0", tol=1e-14)
    np.testing.assert_allclose(ours.std_error, peer.bse, rtol=1e-6)
    assert np.isnan(ours.aic)


def test_two_softmax_classes_halve_the_logistic_errors():
    from thalweg.study.inference.summary import FitRecord, summarise

    model = tw.LinearModel(X, BINARY, "softmax", weights=REPEATS / 3)
    result = tw.minimize(model)
    ours = summarise(model, FitRecord(result.x, result.gap, result.status, classes=[0, 1]), 0.95)
    logistic = tw.LogisticRegression(C=np.inf).fit(X, BINARY, REPEATS / 3).summary()
    np.testing.assert_allclose(2 * ours.std_error[::2], logistic.std_error, rtol=1e-7)
    np.testing.assert_allclose(2 * ours.robust_std_error[1::2], logistic.robust_std_error, rtol=1e-7)
    assert (ours.aic, ours.dispersion) == pytest.approx((logistic.aic, logistic.dispersion))


def test_coefficients_on_a_bound_are_held_fixed():
    ours, peer = tw.LinearRegression(positive=True).fit(X, REAL).summary(), sm.OLS(REAL, A[:, [0, 2, 3]]).fit()
    assert ours.remarks == ["", "on a bound", "", ""]
    np.testing.assert_allclose(ours.p_value, np.insert(peer.pvalues, 1, np.nan), rtol=1e-6)
    loose = tw.LinearRegression(bounds=(-1e3, 1e3)).fit(X, REAL).summary()
    np.testing.assert_allclose(loose.std_error, sm.OLS(REAL, A).fit().bse, rtol=1e-6)


def test_rounding_is_not_taken_for_scatter():
    assert np.isnan(tw.LinearRegression().fit(X, 0.1 * X[:, 0]).summary().p_value).all()
    assert np.isfinite(tw.LinearRegression().fit(X, 0.1 * X[:, 0] + 1e-9 * REAL).summary().p_value).all()


def test_the_status_and_the_modelled_class_are_shown():
    labels = np.where(BINARY, "alive", "dead")
    shown = repr(tw.LogisticRegression(C=np.inf).fit(X, labels).summary())
    assert "status: certified (converged)" in shown
    assert "modelled class: dead" in shown
    assert "Pearson's dispersion: " in shown
    with warnings.catch_warnings(action="ignore"):
        early = tw.LogisticRegression(C=np.inf, max_iter=1).fit(X, labels).summary()
    assert "max_iter (not converged)" in repr(early)
    assert np.isnan(early.p_value).all()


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
    summary = tw.LinearRegression().fit(pd.DataFrame(X, columns=["<b>", "\x1b[31m\n", "z"]), REAL).summary()
    assert "<b>" in repr(summary)
    assert r"\x1b[31m\n" in repr(summary)
    assert "&lt;b&gt;" in summary._repr_html_()
    assert pd.DataFrame(summary.columns())["name"].tolist() == ["<b>", "\x1b[31m\n", "z", "intercept"]
