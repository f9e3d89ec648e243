"""Paths and cross-validation, against scikit-learn and against fits made one by one."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from linear_reference import random_case
from sklearn import linear_model
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, LeaveOneOut, cross_val_predict

import thalweg as tw

rng = np.random.default_rng(0)
X, WEIGHTS = rng.normal(size=(90, 6)) + rng.normal(size=(90, 1)) + 2, rng.uniform(0.5, 2, 90)
REAL = X @ [1, -2, 0, 0, 0.5, 0] + 2 * rng.normal(size=90)
CLASSES = np.digitize(REAL, [-2, 0])
TIGHT = {"tol": 1e-13, "max_iter": 100_000}


def peer(name, *arguments, fit=None, **settings):
    with warnings.catch_warnings(action="ignore"):
        return getattr(linear_model, name)(**settings).fit(*arguments, **fit or {})


@pytest.mark.parametrize("rows", [90, 5])
def test_lasso_path_is_scikit_learns(rows):
    alphas, coefs, gaps = tw.lasso_path(X[:rows], REAL[:rows], alphas=20, tol=1e-10)
    expected = linear_model.lasso_path(X[:rows], REAL[:rows], alphas=20, **TIGHT)
    np.testing.assert_allclose(alphas, expected[0])
    np.testing.assert_allclose(coefs, expected[1], atol=1e-7)
    assert gaps.max() < 1e-8


@pytest.mark.parametrize("seed", range(0, 200, 8))
def test_the_gaps_along_a_path_are_true(seed):
    case = random_case(seed)
    options = {"weights": case.weights, "offset": case.offset, "intercept": case.intercept}
    with warnings.catch_warnings(action="ignore"):
        path = tw.regularization_path(case.X, case.y, alphas=5, eps=1e-8, bounds=(case.lower, case.upper), **options)
    for alpha, w, b, gap in zip(path.alphas, path.coefs, path.intercepts, path.gaps, strict=True):
        case.l1, case.l2, x = np.full(len(w), alpha), np.zeros(len(w)), np.r_[w, b][: len(w) + case.intercept]
        assert case.objective(x) - case.objective(case.refined(x)) <= gap


def test_a_path_starts_where_the_first_penalised_coefficient_leaves_zero():
    frame = pd.DataFrame(X, columns=["$a", "b", "c", "d", "e", "f"])
    path = tw.regularization_path(frame, CLASSES, "softmax", alphas=30, penalty_factor=[0, 1, 1, 1, 2, 1])
    assert path.converged.all()
    assert np.abs(path.coefs[0, 1:]).max() < 1e-5 < np.abs(path.coefs[1, 1:]).max()
    figure = path.plot()
    figure.canvas.draw()
    assert "$a" in [text.get_text() for text in figure.legends[0].get_texts()]
    plt.close(figure)


@pytest.mark.parametrize(
    ("name", "settings"), [("LassoCV", {}), ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "positive": True})]
)
def test_the_same_alpha_as_scikit_learn(name, settings):
    ours = getattr(tw, name)(alphas=15, **settings).fit(X, REAL, WEIGHTS)
    theirs = peer(name, X, REAL, WEIGHTS, alphas=15, **settings, **TIGHT)
    for attribute in ("alphas_", "alpha_", "mse_path_", "coef_", "intercept_"):
        np.testing.assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-6, strict=True)


@pytest.mark.parametrize("y", [CLASSES, np.where(REAL > 0, "up", "down")])
@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_the_same_C_as_scikit_learn(y, scoring):
    settings = {"Cs": [0.003, 0.1, 30], "scoring": scoring, "tol": 1e-12}
    ours = tw.LogisticRegressionCV(n_jobs=2, **settings).fit(X, y)
    theirs = peer("LogisticRegressionCV", X, y, solver="newton-cholesky", **settings)
    np.testing.assert_array_equal(ours.C_, theirs.C_, strict=True)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    for label, scores in theirs.scores_.items():
        np.testing.assert_allclose(ours.scores_[label], scores, atol=1e-5)
        np.testing.assert_allclose(ours.coefs_paths_[label][..., :-1], theirs.coefs_paths_[label][..., :-1], atol=1e-4)


@pytest.mark.parametrize("scoring", [None, "neg_log_loss", "neg_brier_score"])
@pytest.mark.parametrize("others", [CLASSES[1:], np.zeros(89)], ids=["four classes", "two"])
def test_a_class_with_one_row(others, scoring):
    y = np.r_[3, others]
    with pytest.warns(UserWarning, match="least populated"):
        model = tw.LogisticRegressionCV(
            Cs=[1e-4, 1, 1e4], l1_ratios=[0, 1], scoring=scoring, use_legacy_attributes=False
        ).fit(X, y)
    assert model.coefs_paths_.shape == (5, 2, 3, 4 if others.any() else 1, 7)
    assert model.converged_ and np.isfinite(model.scores_).all()
    assert np.mean(model.predict(X) == y) > 0.5


def test_folds_that_cannot_be_scored_are_passed_over():
    y = np.argsort(np.argsort(REAL)) < 3
    with warnings.catch_warnings(action="ignore"):
        model = tw.LogisticRegressionCV(Cs=3, scoring="roc_auc", use_legacy_attributes=False).fit(X, y)
    assert np.isnan(model.scores_).any()
    assert model.Cs_[np.nanmean(model.scores_, axis=0).argmax()] == model.C_


@pytest.mark.parametrize(
    ("kind", "y", "name"),
    [
        (tw.LogisticRegressionCV, CLASSES, "accuracy"),
        (tw.LogisticRegressionCV, CLASSES, "neg_log_loss"),
        (tw.LogisticRegressionCV, REAL > 0, "neg_log_loss"),
        (tw.LassoCV, REAL, "r2"),
        (tw.LassoCV, REAL, "neg_mean_squared_error"),
    ],
)
def test_the_usual_scorers_give_what_scikit_learns_would(kind, y, name, monkeypatch):
    monkeypatch.setattr("thalweg.estimators.cv.scoring.TILE_SCORES", 20)
    settings = {"alphas": 4} if kind is tw.LassoCV else {"Cs": 4, "use_legacy_attributes": False}
    ours, theirs = (kind(scoring=each, **settings).fit(X, y, WEIGHTS).scores_ for each in (name, get_scorer(name)))
    np.testing.assert_allclose(ours, theirs, rtol=1e-10)


@pytest.mark.parametrize("routing", [False, True])
def test_any_splitter_and_scorer(routing):
    groups, seen = np.arange(90) % 3, []

    def scorer(model, X, y):
        seen.append(set(groups[X.index]))
        return -np.abs(model.predict(X) - y).mean()

    with sklearn.config_context(enable_metadata_routing=routing):
        model = tw.LassoCV(alphas=[100, 0.01], cv=GroupKFold(3), scoring=scorer).fit(
            pd.DataFrame(X), REAL, groups=groups
        )
    assert model.alpha_ == 0.01
    assert [len(each) for each in seen] == [1] * 6


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array, lambda X: np.cos(np.tile(X, 20) * np.arange(120))])
@pytest.mark.parametrize(
    "settings", [{"store_cv_results": True}, {"alpha_per_target": True}, {"cv": 3}, {"scoring": "r2"}]
)
def test_ridge_chooses_as_scikit_learn_does(convert, settings):
    Y, settings = np.c_[REAL, CLASSES * X[:, 2]], {"alphas": np.logspace(-1, 3, 9), **settings}
    ours = tw.RidgeCV(**settings).fit(convert(X), Y, WEIGHTS)
    theirs = peer("RidgeCV", convert(X).toarray() if convert is sp.csr_array else convert(X), Y, WEIGHTS, **settings)
    for attribute in ("alpha_", "best_score_", "coef_", "intercept_", "cv_results_"):
        if hasattr(theirs, attribute):
            np.testing.assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-6, atol=1e-9)


def test_leave_one_out_is_exact_on_raw_columns():
    raw = X[:25] * [1e-3, 1, 1e9, 1, 1e4, 1] + [0, 0, 1e12, 0, 0, 0]
    model = tw.RidgeCV([1e-4, 10], store_cv_results=True).fit(raw, REAL[:25])
    for errors, alpha in zip(model.cv_results_.T, model.alphas, strict=True):
        left_out = cross_val_predict(tw.Ridge(alpha), raw, REAL[:25], cv=LeaveOneOut())
        np.testing.assert_allclose(errors, (left_out - REAL[:25]) ** 2, rtol=1e-6)


@pytest.mark.parametrize(("l1_ratio", "positive"), [(1.0, False), (0.5, False), (1.0, True)])
def test_a_path_with_more_columns_than_rows_is_scikit_learns(l1_ratio, positive):
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(25, 120)) + rng.normal(size=(25, 1))
    y, options = wide[:, :4].sum(axis=1) + rng.normal(size=25), {"l1_ratio": l1_ratio, "positive": positive}
    _, coefs, _ = tw.enet_path(wide, y, alphas=12, eps=1e-2, **options)
    expected = linear_model.enet_path(wide, y, alphas=12, eps=1e-2, **options, **TIGHT)[1]
    np.testing.assert_allclose(coefs, expected, atol=1e-6)
