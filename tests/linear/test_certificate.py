"""The gap is a proof: it is never below the true excess, as computed in extended precision."""

from dataclasses import replace
from math import e

import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import LOSSES, STORAGES, audit, grouped_case, random_case

import thalweg as tw
from thalweg.data import split
from thalweg.linear import tuning as costs
from thalweg.losses.base import Loss
from thalweg.losses.parts.elementary import exp


@pytest.mark.parametrize("first", range(0, 320, 40))
def test_no_gap_is_below_the_true_excess(first):
    for seed in range(first, first + 40):
        audit(random_case(seed))


@pytest.mark.parametrize("storage", STORAGES)
def test_the_kernels_give_true_gaps_too(storage, monkeypatch):
    monkeypatch.setattr(split, "COMPILED_FROM", 0)
    monkeypatch.setattr(split, "THREADED_FROM", 200)
    for seed in range(1000, 1040):
        if storage != "columns" or LOSSES[seed % len(LOSSES)] != "softmax":
            audit(random_case(seed), STORAGES[storage], stops=(1, 3))


def test_the_proof_that_needs_no_hessian_is_true(monkeypatch):
    monkeypatch.setattr(costs, "MAX_UNKNOWNS", 4)
    gaps = [audit(random_case(seed, raw=False), stops=(2, 6)).gap for seed in range(2000, 2064)]
    assert np.mean(np.array(gaps) < 1e-5) > 0.5


def test_probit_fits_are_proven():
    ends = [audit(random_case(seed, raw=seed % 2, loss="probit"), stops=(2, 3)) for seed in range(60)]
    assert {end.status for seed, end in enumerate(ends) if len(random_case(seed).y) >= 60} <= {"certified", "separated"}


def test_group_lasso_fits_are_proven():
    cases = [grouped_case(seed, raw=seed % 2) for seed in range(90)]
    ends = [audit(case, stops=(1, 3)) for case in cases]
    assert all(end.converged for case, end in zip(cases[::2], ends[::2], strict=True) if len(case.y) >= 60)


def test_a_loss_that_declares_nothing_is_fitted_as_itself_and_gets_no_proof():
    class Exponential(Loss):
        name = "exponential"

        @staticmethod
        def formula(z, y, parameter, margin):
            value = exp((1 - 2 * y) * z)
            return value, (1 - 2 * y) * value, value

    _, X, y = labelled()
    A = np.c_[X, np.ones(len(y))] * (1 - 2 * y)[:, None]
    for compiled in (False, True):
        result = tw.minimize(tw.LinearModel(X, y, Exponential(), compiled=compiled))
        assert (result.status, result.converged) == ("unproven", False)
        assert np.abs(A.T @ np.exp(A @ result.x)).max() < 1e-2


def test_weights_are_not_taken_for_equal_because_the_least_above_zero_is_the_mean():
    case = replace(random_case(8, raw=False, rows=6), weights=np.array([1.0, 0, 2, 1, 0, 2]), intercept=False)
    ones = np.ones(len(case.l1))
    result = audit(replace(case, l1=0 * ones, l2=ones, lower=-np.inf * ones, upper=np.inf * ones))
    assert (result.plan, result.n_iter) == (("newton",), 2)


def test_ordinary_problems_all_end_with_a_proof():
    cases = (random_case(seed, raw=False) for seed in range(3000, 3300))
    statuses = {tw.minimize(case.model()).status for case in cases if len(case.y) >= 60}
    assert statuses <= {"certified", "rounding", "separated"}


@pytest.mark.parametrize("seed", [27054, 29470, 33350, 66126, 78566, 83326])
def test_huber_fits_are_proven_though_few_rows_or_none_have_curvature(seed):
    assert audit(random_case(seed)).status == "certified"


@pytest.mark.parametrize(
    ("model", "x", "excess"),
    [
        # Half the squared Newton decrement would claim 0.543.
        (tw.LinearModel([[0.0]], [1.0], "poisson"), [0, 1], e - 2),
        # |gradient|² / (2 l2) would claim 0.05, as the intercept is free.
        (tw.LinearModel([[0.0]], [0.0], l2=10), [0, 1], 0.5),
        # A pseudo-inverse that truncates would claim 0.
        (tw.LinearModel([[1, 1], [-1, -1], [0, 1e-9], [0, -1e-9]], [0, 0, 1, -1], intercept=False), [0, 0], 0.25),
    ],
)
def test_tempting_bounds_are_not_used(model, x, excess):
    result = tw.minimize(model, x, max_iter=0)
    assert result.gap >= excess
    assert not result.converged
    assert tw.minimize(model, x).fun < 1e-12


def test_the_gap_is_tight_near_the_optimum():
    case = random_case(9, raw=False)
    model = case.model()
    best = tw.minimize(model)
    near = tw.minimize(model, best.x * (1 + 1e-4), max_iter=0, tol=0)
    assert 1 <= near.gap / float(case.objective(near.x) - case.objective(best.x)) < 1.1


def labelled(rows=300, columns=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return rng, X, (X.sum(axis=1) + rng.logistic(size=rows) > 0).astype(float)


@pytest.mark.parametrize("loss", ["logistic", "probit", "softmax", "poisson"])
def test_a_flag_that_predicts_perfectly_is_separation(loss):
    rng, X, y = labelled()
    y = y + (loss == "softmax") * rng.integers(2, size=len(y))
    flag = (y == 0) * (rng.random(len(y)) < 0.1)
    result = tw.minimize(tw.LinearModel(np.c_[X, 1e6 * flag], y, loss))
    assert result.status == "separated"
    assert "penalty" in result.message
    assert tw.minimize(tw.LinearModel(np.c_[X, flag], y, loss, l2=1e-6)).status == "certified"


def test_complete_separation():
    _, X, _ = labelled()
    assert tw.minimize(tw.LinearModel(X, X[:, 0] > X[:, 1], "logistic")).status == "separated"


@pytest.mark.parametrize("outlier", [1e5, 1e7, 999_999_999])
@pytest.mark.parametrize("penalty", [{}, {"l2": 1e-3}, {"l1": 1e-3}])
def test_a_far_outlier_is_not_separation(outlier, penalty):
    _, X, y = labelled()
    X[np.argmax(y), 0] = outlier
    result = tw.minimize(tw.LinearModel(X, y, "logistic", **penalty))
    assert result.converged
    assert result.gap < 1e-5
    assert result.x[0] > 0.5


def test_an_unreachable_tolerance_ends_at_rounding():
    _, X, y = labelled()
    result = tw.minimize(tw.LinearModel(X, y, "logistic", l2=0.1), tol=0)
    assert result.status == "rounding"
    assert 0 < result.gap < 1e-11


def test_a_constant_column_cannot_inflate_the_allowance():
    _, X, y = labelled()
    result = tw.minimize(tw.LinearModel(np.c_[X, np.full(len(X), 1.7e12)], y, "logistic", l1=1e-3))
    plain = tw.minimize(tw.LinearModel(X, y, "logistic", l1=1e-3))
    assert result.status == "certified"
    assert result.x[3] == 0
    np.testing.assert_allclose(np.delete(result.x, 3), plain.x, rtol=1e-8)


def test_too_many_free_coefficients_prove_nothing_and_say_so():
    rng = np.random.default_rng(0)
    X = sp.random_array((30_000, 5200), density=2e-3, format="csr", rng=rng)
    y = X @ rng.normal(size=5200) + rng.normal(size=30_000)
    result = tw.minimize(tw.LinearModel(X, y))
    assert (result.status, result.gap) == ("unproven", np.inf)
    assert not result.converged
    assert "penalty" in result.message
    assert np.abs(X.T @ (X @ result.x[:-1] + result.x[-1] - y)).max() < 1e-4


@pytest.mark.parametrize("method", ["gd", "nesterov", "lbfgs", "newton", "trust-region"])
def test_named_methods_stop_on_the_same_proof(method):
    _, X, y = labelled()
    model = tw.LinearModel(X, y, "logistic", l2=1e-2)
    result, best = tw.minimize(model, method=method), tw.minimize(model)
    assert result.status == "certified"
    assert np.all(result.trace.fun - best.fun <= result.trace.gap)


def test_small_sparse_data_give_true_gaps(monkeypatch):
    monkeypatch.setattr(split, "is_small", lambda n, d, outputs=None: outputs is not None)
    for seed in range(7000, 7032):
        assert random_case(seed).model(sp.csr_array).design.sparse
        audit(random_case(seed), sp.csr_array, stops=(2,))
