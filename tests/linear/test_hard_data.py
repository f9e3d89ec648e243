"""Data on which a proof is hard, or a false one tempting."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from linear_reference import audit, random_case
from sklearn.exceptions import ConvergenceWarning

import thalweg as tw

rng = np.random.default_rng(0)
BASE, WAIT = rng.normal(size=(2000, 4)), rng.exponential(size=2000)
Y = BASE @ [1, -1, 0.5, -0.5] + 2 * WAIT + rng.normal(size=2000)
MODELS = [(tw.Ridge(), Y), (tw.Lasso(1e-3), Y), (tw.LogisticRegression(), Y > 2), (tw.HuberRegressor(), Y)]


@pytest.mark.parametrize(("model", "y"), MODELS)
def test_start_end_and_duration_in_unix_seconds(model, y):
    start = 1.7e9 + 3e7 * np.random.default_rng(1).random(2000)
    end = start + 60 * WAIT
    model.fit(np.c_[BASE, start, end, end - start], y)
    assert model.converged_
    assert model.objective_ == pytest.approx(model.fit(np.c_[BASE, start - 1.7e9, end - start], y).objective_, rel=1e-3)


@pytest.mark.parametrize(("model", "y"), MODELS)
def test_a_sentinel_that_two_columns_share(model, y):
    X = BASE.copy()
    X[:20, :2] = 99_999_999
    assert model.fit(X, y).converged_
    assert np.ravel(model.coef_)[0] > 0.3


def test_fill_values_that_hide_every_difference_are_not_a_proof():
    X = BASE.copy()
    X[:10] = 1e20
    with pytest.warns(ConvergenceWarning, match="fill values"):
        model = tw.Ridge().fit(X, Y)
    assert model.gap_ >= model.objective_ - tw.Ridge().fit(BASE, Y).objective_


def test_two_clocks_among_too_many_columns_for_a_proof():
    start, groups = 1.7e9 + 3e7 * np.random.default_rng(1).random(12_000), np.arange(12_000) % 5200
    wait, effects = np.tile(WAIT, 6), sp.csr_array((np.ones(12_000), (np.arange(12_000), groups)))
    y = np.tile(Y, 6) + np.sin(groups)
    hard, easy = (
        tw.minimize(tw.LinearModel(sp.hstack([effects, np.c_[start, each]]), y)) for each in (start + wait, wait)
    )
    assert hard.fun == pytest.approx(easy.fun, rel=1e-5)


@pytest.mark.parametrize(("model", "y"), [(tw.HuberRegressor(), Y), (tw.LinearSVC(), Y > 2)])
def test_weights_that_decay_to_nothing(model, y):
    assert model.fit(BASE, y, sample_weight=0.95 ** np.arange(2000)).status_ == "certified"


def test_huber_keeps_a_scale_when_most_targets_are_zero():
    model = tw.HuberRegressor().fit(BASE, np.maximum(Y - 3, 0))
    assert model.scale_ > 0.1
    assert model.coef_[0] > 0.05


@pytest.mark.parametrize("model", [tw.PoissonRegressor(), tw.GammaRegressor(), tw.Ridge(), tw.Lasso()])
def test_a_constant_target_ends_at_once(model):
    model.fit(BASE, np.full(2000, 3.3))
    assert model.converged_
    assert model.n_iter_ == 1
    np.testing.assert_allclose(model.predict(BASE), 3.3)


def test_a_complex_column_is_refused():
    with pytest.raises(ValueError, match="Complex"):
        tw.Ridge().fit(pd.DataFrame({"a": Y, "b": Y + 1j}), Y)


def test_a_warm_start_that_overflows_is_dropped():
    counts = np.random.default_rng(1).poisson(np.exp(BASE[:, 0]))
    assert tw.PoissonRegressor(warm_start=True).fit(BASE, counts).fit(1e4 * BASE, counts).converged_


@pytest.mark.parametrize("seed", [51438, 58978], ids=["Huber with almost no curvature", "softmax with a free column"])
def test_proximal_newton_with_a_singular_hessian(seed):
    assert audit(random_case(seed)).status == "certified"


@pytest.mark.parametrize("seed", [18410, 66498])
def test_a_step_that_overflows_raises_no_warning(seed):
    audit(random_case(seed))
