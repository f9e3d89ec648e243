"""Every point of a path is audited in extended precision, whichever way it was found."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import LOSSES, least, random_case
from scipy.special import expit

import thalweg as tw
from thalweg.core.limits import Limits
from thalweg.data import split
from thalweg.linear import path
from thalweg.linear.paths import screening


def audit_path(case, convert=np.asarray, ratio=1.0, count=8):
    model = case.model(convert)
    strengths = path.strongest_l1(model, Limits(1e-6)) / ratio * np.geomspace(1, 0.05, count)
    fits = list(path.follow(model, ratio * strengths, (1 - ratio) * strengths, Limits(1e-6)))
    for strength, fit in list(zip(strengths, fits, strict=True))[:: count // 4]:
        own = replace(case, l1=case.l1 * ratio * strength, l2=case.l2 * (1 - ratio) * strength)
        best = least(own, fit.x)
        assert max(own.objective(fit.x), fit.objective) - best <= fit.gap
        assert fit.converged == (fit.gap <= 1e-6 * fit.objective)
    return fits


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("loss", [*LOSSES, "probit"])
def test_every_loss_has_true_gaps_along_its_path(loss, compiled, monkeypatch):
    monkeypatch.setattr(split, "COMPILED_FROM", 0 if compiled else 10**9)
    for seed in range(6):
        case = random_case(seed, raw=seed > 3, loss=loss, rows=80)
        factors = 1.0 + np.arange(len(case.l1)) % 2
        fits = audit_path(
            replace(case, l1=factors, l2=factors), ratio=[1.0, 0.5][seed % 2], count=40 if compiled else 8
        )
        assert seed > 3 or all(fit.converged for fit in fits)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_a_run_on_too_few_columns_is_cut_short_and_no_column_is_missed(loss, convert, compiled, monkeypatch):
    monkeypatch.setattr(split, "COMPILED_FROM", 0 if compiled else 10**9)
    monkeypatch.setattr(screening, "ALL_UP_TO", 0)
    monkeypatch.setattr(screening, "LEAST_ROOM", 2)
    monkeypatch.setattr(path, "_gram_pays", lambda model, fits: False)
    refits, refit = [], path._fit
    monkeypatch.setattr(path, "_fit", lambda *given: refits.append(0) or refit(*given))
    for seed in range(3):
        case = random_case(seed, raw=False, loss=loss, rows=25)
        X = np.c_[case.X, sp.random_array((25, 50), density=0.3, rng=seed).toarray()]
        ones = np.ones(X.shape[1])
        lower = np.full(len(ones), 0.0 if seed == 1 else -np.inf)
        audit_path(
            replace(case, X=X, l1=ones, l2=ones, lower=lower, upper=np.inf * ones, offset=None), convert, count=28
        )
    assert len(refits) <= 6  # so nearly every point has the path's own proof


def test_a_tall_path_is_shared_among_the_cores_and_takes_few_passes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 8)) + rng.normal(size=(20_000, 1))
    y = X @ rng.normal(size=8) / 3 + rng.logistic(size=len(X)) > 0
    found = tw.regularization_path(X, y, "logistic")
    slopes = X.T @ (expit(X @ found.coefs.T + found.intercepts) - y[:, None]) / len(y)
    used = found.coefs.T != 0
    assert found.converged.all()
    assert np.all(np.abs(slopes) <= found.alphas + 5e-4)
    np.testing.assert_allclose(slopes[used], -(found.alphas * np.sign(found.coefs.T))[used], atol=5e-4)
    assert found.n_iter.mean() < 2


@pytest.mark.parametrize("loss", ["poisson", "gamma", "probit", "huber"])
def test_a_coarse_path_on_wide_data_falls_back_quietly(loss):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(100, 400))
        y = X[:, 0] > 0 if loss == "probit" else rng.gamma(1, np.exp(X[:, :3].sum(axis=1)))
        assert tw.regularization_path(X, y, loss, alphas=4, eps=0.01, intercept=bool(seed)).converged.all()
