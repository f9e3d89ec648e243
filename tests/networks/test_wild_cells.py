"""Wild cells and targets spoil nothing, and ordinary data are left as they are."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from libraries import strict, tensor

import thalweg as tw
from thalweg.core.arrays import to_numpy

RNG = np.random.default_rng(0)
X, X_test = RNG.uniform(-2, 2, (2, 800, 3))
y, y_test = (np.sin(2 * each[:, 0]) + each[:, 1] * each[:, 2] for each in (X, X_test))


def regressor(**options):
    return tw.MLPRegressor(**{"hidden_layer_sizes": (32,), "max_iter": 20, "random_state": 0} | options)


def spoiled(array, place, values):
    array = array.copy()
    array[place] = values
    return array


def wide(X):
    return sp.hstack([sp.csr_array(X), sp.csr_array((len(X), 1100))], format="csr")


def streamed(X, y, size):
    model = regressor()
    for rows in np.tile(np.arange(800), 8 if size > 1 else 1).reshape(-1, size):
        model.partial_fit(X[rows], y[rows])
    return model


@pytest.mark.parametrize(
    ("rows", "values"),
    [(17, 99_999), (17, -300), (17, 1e300), (slice(0, None, 8), -9999), (slice(12), (-10.0) ** np.arange(2, 14))],
)
def test_wild_cells_leave_their_column_working(rows, values):
    assert regressor().fit(spoiled(X, (rows, 1), values), y).score(X_test, y_test) > 0.9  # 0.2 if it is switched off


@pytest.mark.parametrize("form", [np.float32, sp.csr_array, wide, da.from_array, strict, tensor])
def test_in_every_form_of_X(form):
    clean, wild = (regressor(max_iter=10).fit(form(each), y) for each in (X, spoiled(X, (17, 1), 1e20)))
    assert wild.score(form(X_test), y_test) > clean.score(form(X_test), y_test) - 0.15 > 0.3
    assert abs(np.asarray(to_numpy(wild.predict(form(spoiled(X, (17, 1), 1e20)))))).max() < 100


def test_a_cell_that_the_sample_misses_in_a_column_of_two_values():
    rng = np.random.default_rng(0)
    many = (rng.random((30_000, 400), np.float32) < 0.5).astype(np.float32)
    model = tw.MLPClassifier((4,), max_iter=2, random_state=0).fit(spoiled(many, (17, 1), 9999), many[:, 1])
    assert model.score(many[:500], many[:500, 1]) == 1


def test_far_cells_that_are_real_still_count():
    far = spoiled(X, (slice(0, None, 10), 1), RNG.uniform(1000, 2000, 80))
    target = np.where(far[:, 1] > 100, far[:, 1] / 300, far[:, 1])
    model = regressor(max_iter=60).fit(far, target)
    assert len(model.fences_) == 1
    assert model.score(far[::10], target[::10]) > 0.9 < model.score(X_test, X_test[:, 1])


def test_the_public_attributes_give_the_prediction():
    rows = spoiled(X + 100, (slice(0, None, 8), 1), 0.0)
    model = regressor(max_iter=2).fit(rows, y)
    ((column, low, high),) = model.fences_
    clipped = spoiled(rows, (slice(None), 1), rows[:, 1].clip(low, high))
    hidden = clipped @ model.coefs_[0] + (rows - clipped)[:, [1]] @ model.excess_coefs_ + model.intercepts_[0]
    expected = hidden.clip(0) @ model.coefs_[1] + model.intercepts_[1]
    assert column == 1
    np.testing.assert_allclose(model.predict(sp.csr_array(rows)), expected[:, 0], atol=1e-9)


def test_ordinary_columns_and_targets_are_left_alone():
    rng, n = np.random.default_rng(0), 2000
    rare = rng.random(n) < 0.005
    columns = [
        rng.lognormal(size=n),
        rng.standard_t(3, n),
        rng.poisson(0.1, n),
        1e6 * rare,
        rare * rng.gamma(1, 1e4, n),
    ]
    for target in columns:
        model = regressor(max_iter=1).fit(np.column_stack([*columns, 1.7e9 + np.arange(n)]), target)
        assert (len(model.fences_), model.t_) == (0, n)


@pytest.mark.parametrize(("size", "row"), [(1, 5), (100, 5), (100, 400)])
def test_a_stream_meets_a_wild_cell(size, row):
    assert streamed(spoiled(X, (row, 1), 99_999), y, size).score(X_test, y_test) > 0.5


def test_a_fence_follows_a_column_that_grows():
    model = regressor().partial_fit(spoiled(X, (17, 1), 99_999), y)
    for shift in range(30):
        model.partial_fit(X[:10] + np.array([0, shift, 0]), y[:10])
    assert 31 < model.fences_[0, 2] < 100


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_training_goes_on_into_wild_cells(method):
    model = regressor(warm_start=True).fit(X, y).set_params(max_iter=1)
    for rows in (spoiled(X, (17, 1), 1e20), X):
        assert getattr(model, method)(rows, y).score(X_test, y_test) > 0.9


def test_a_few_wild_targets_are_left_out_and_named():
    with pytest.warns(UserWarning, match=r"as wild as 1e\+20. It left out 2 row"):
        model = regressor().fit(X, spoiled(y, [17, 400], [-9999, 1e20]))
    assert model.score(X_test, y_test) > 0.95
    assert "left out 2" in model.message_
    with pytest.warns(UserWarning, match="left out 1 row"):
        assert streamed(X, spoiled(y, 400, 99_999), 1).score(X_test, y_test) > 0.5


def test_far_targets_that_make_a_pattern_are_learned():
    assert regressor().fit(X, y + 1e6 * (X[:, 0] > 1.5)).score(X_test, y_test + 1e6 * (X_test[:, 0] > 1.5)) > 0.7
