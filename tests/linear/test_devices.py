"""Linear models on other libraries' arrays. The same tests run on a GPU where there is one."""

import array_api_strict
import numpy as np
import pytest
import scipy.sparse as sp
from libraries import torch_device
from linear_reference import audit, random_case

import thalweg as tw
from thalweg.core.arrays import to_numpy
from thalweg.data import devices
from thalweg.data.storage.on_device import DeviceMatrix

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 5)) * (rng.random((120, 5)) < 0.7) + [0, 0, 0, 0, 2000]
REAL = X[:, :3].sum(axis=1) + rng.normal(size=120)
CLASSES, COUNTS = np.digitize(REAL, [-1, 1]), rng.poisson(np.exp(REAL / 3)) + 1.0
FITS = [
    (tw.LogisticRegression, REAL > 0), (tw.LogisticRegression, CLASSES), (tw.LinearSVC, CLASSES),
    (tw.LinearRegression, np.c_[REAL, COUNTS]), (tw.Ridge, REAL), (tw.Lasso, 9 * REAL), (tw.PoissonRegressor, COUNTS),
    (tw.GammaRegressor, COUNTS), (tw.HuberRegressor, REAL), (tw.RidgeCV, REAL), (tw.LassoCV, REAL),
]  # fmt: skip


@pytest.fixture(params=["strict", "cpu", "cuda"])
def move(request, monkeypatch):
    monkeypatch.setattr(DeviceMatrix, "tile_entries", 200)
    if request.param == "strict":
        return array_api_strict.asarray
    device = torch_device(request.param)
    return lambda array: devices.to_device(array, device)


def test_gaps_are_true(move):
    for seed in range(4000, 4024):
        case = random_case(seed)
        model = case.model(move)
        assert isinstance(model.design.rows.blocks[0].matrix, DeviceMatrix)
        audit(case, move, stops=(2,))


@pytest.mark.parametrize(("estimator", "y"), FITS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_estimators_return_the_kind_that_they_were_given(move, estimator, y, dtype):
    given = move(X.astype(dtype))
    model, plain = estimator().fit(given, move(y)), estimator().fit(X.astype(dtype), y)
    assert model.converged_
    for ours, expected in ((model.coef_, plain.coef_), (model.predict(given), plain.predict(X.astype(dtype)))):
        assert (type(ours), ours.device) == (type(given), given.device)
        np.testing.assert_allclose(to_numpy(ours), expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("method", ["auto", "nesterov", "lbfgs"])
def test_methods_return_the_same_kind(move, method):
    model = tw.LinearModel(move(X[:, :3]), move(REAL > 0), "logistic", l2=0.1)
    result = tw.minimize(model, move(np.zeros(4)), method=method)
    assert result.status == "certified"
    assert type(result.x) is type(next(tw.iterate(model, method=method)).x) is type(move(X))
    assert result.fun == pytest.approx(tw.minimize(tw.LinearModel(X[:, :3], REAL > 0, "logistic", l2=0.1)).fun)


@pytest.mark.parametrize("name", ["cpu", "cuda"])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("estimator", "y"), FITS)
def test_the_device_setting_moves_numpy_data(name, convert, estimator, y):
    model = estimator(device=torch_device(name)).fit(convert(X), y)
    assert isinstance(model.coef_, np.ndarray)
    np.testing.assert_allclose(model.coef_, estimator().fit(X, y).coef_, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_sparse_tensors_give_true_gaps(name):
    device = torch_device(name)
    for seed in range(5000, 5016):
        audit(random_case(seed), lambda X: devices.to_device(sp.csr_array(X), device), stops=(2,))


def test_nan_is_found_on_the_device(move):
    with pytest.raises(ValueError, match="NaN in column 1, first in row 0"):
        tw.Ridge().fit(move(X * [1, np.nan, 1, 1, 1]), REAL)


def test_a_missing_or_full_gpu_is_named():
    with pytest.raises(ValueError, match="GPU"):
        tw.Ridge(device="cuda:99").fit(X, REAL)
    with pytest.raises(ValueError, match="GiB free"):
        devices._check_room(X, free=1000)
