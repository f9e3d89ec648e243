"""The network estimators."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from libraries import cuda, strict, tensor, torch_device
from sklearn import datasets, neural_network
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import thalweg as tw
from thalweg.core.arrays import to_numpy
from thalweg.networks import epochs
from thalweg.networks.scaling import ColumnMoments


def hills(n=600, seed=0, noise=0.05):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + noise * rng.standard_normal(n)


def regressor(**options):
    return tw.MLPRegressor(**{"hidden_layer_sizes": (32,), "max_iter": 30, "random_state": 0} | options)


def classifier(**options):
    return tw.MLPClassifier(**{"hidden_layer_sizes": (32,), "max_iter": 30, "random_state": 0} | options)


X, y = hills()
X_test, y_test = hills(seed=1)
labels, labels_test = (np.array(["low", "mid", "top"])[np.digitize(each, [-0.5, 0.5])] for each in (y, y_test))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [tw.MLPClassifier, tw.MLPRegressor])
def test_passes_scikit_learns_checks(kind):
    check_estimator(kind((16,), max_iter=20))


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_code_for_scikit_learn_keeps_running(name):
    theirs = getattr(neural_network, name)(max_iter=2, random_state=0)
    ours = getattr(tw, name)(**theirs.get_params()).fit(X, y > 0)
    with pytest.warns(ConvergenceWarning):
        theirs.fit(X, y > 0)
    assert {key for key in vars(theirs) if key.endswith("_") and key[0] != "_"} <= set(vars(ours))
    assert [W.shape for W in ours.coefs_] == [W.shape for W in theirs.coefs_]
    assert next(iter(inspect.signature(type(ours)).parameters)) == "hidden_layer_sizes"
    theirs.coefs_, theirs.intercepts_ = ours.coefs_, ours.intercepts_
    np.testing.assert_allclose(theirs.predict(X), ours.predict(X), atol=1e-12)


@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "gelu"])
def test_learns_raw_columns_and_targets_at_its_defaults(activation):
    def raw(X):
        return np.column_stack([X * [1e-6, 1e5, 60] + [0, 0, 1.7e9], np.full(len(X), 7.0)])

    model = tw.MLPRegressor(activation=activation, random_state=0).fit(raw(X), 1e6 * y + 1e9)
    assert model.score(raw(X_test), 1e6 * y_test + 1e9) > 0.95
    assert model.loss_ == pytest.approx(np.mean((model.predict(raw(X)) - 1e6 * y - 1e9) ** 2) / 2, rel=0.2)
    assert not model.coefs_[0][3].any()
    assert model.gap_ == np.inf


def test_a_column_that_varies_only_by_rounding_is_ignored():
    noisy = np.column_stack([X, np.where(y > 0, 0.3, 0.1 + 0.2)])
    assert not regressor().fit(noisy, y).coefs_[0][3].any()


def test_a_constant_target_is_predicted():
    np.testing.assert_allclose(regressor(max_iter=2).fit(X, np.full(600, 5.0)).predict(X_test), 5.0)


def test_learns_digits_from_many_columns():
    images, digits = datasets.load_digits(return_X_y=True)
    images = np.tile(images, 3)
    model = classifier(max_iter=10).fit(images[::2], digits[::2])
    assert model.score(images[1::2], digits[1::2]) > 0.95
    before = model.predict_proba(images)  # a warm start in other units begins with the same function
    model.set_params(warm_start=True, learning_rate_init=1e-12).fit(images[1::2], digits[1::2])
    np.testing.assert_allclose(model.predict_proba(images[1::2]), before[1::2], atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "adam"},
        {"solver": "sgd"},
        {"solver": "sgd", "learning_rate": "invscaling", "learning_rate_init": 0.1},
        {"solver": tw.RMSProp(batch_size=16)},
        {"solver": tw.Adam(0.01), "shuffle": False},
        {"solver": "lbfgs", "max_iter": 500, "tol": 0.03},
        {"solver": "lbfgs", "max_iter": 500, "early_stopping": True, "n_iter_no_change": 15},
    ],
    ids=str,
)
def test_other_solvers_learn(options):
    assert classifier(**options).fit(X, labels).score(X_test, labels_test) > 0.75


def test_a_batch_method_that_runs_out_of_iterations_warns():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        regressor(solver="lbfgs", max_iter=3).fit(X, y)


def test_several_labels_several_targets_and_counts():
    both = np.column_stack([y, 1e4 * X[:, 0]])
    assert regressor().fit(X, both).score(X, both) > 0.9
    model = classifier().fit(X, sp.csr_array(both > 0))
    assert model.score(X, both > 0) > 0.85
    np.testing.assert_array_equal(model.predict_proba(X) > 0.5, model.predict(X))
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    means = 1000 * np.exp(np.sin(X[:, 0]))
    counts = np.random.default_rng(0).poisson(means)
    assert regressor(loss="poisson").fit(X, counts).score(X, means) > 0.97


def test_sample_weights_set_the_mean():
    twice, targets = np.vstack([X, X, 1e9 * X]), np.concatenate([y, y + 4, y + 1e9])
    model = regressor().fit(twice, targets, np.repeat([3.0, 1.0, 0.0], 600))
    assert np.mean(model.predict(X) - y) == pytest.approx(1.0, abs=0.1)


@pytest.mark.parametrize(("options", "weights"), [({"alpha": 1e4}, None), ({}, np.where(np.arange(600) < 3, 1e4, 1.0))])
def test_a_strong_penalty_or_heavy_rows_do_not_look_like_divergence(options, weights):
    assert "diverged" not in regressor(**options).fit(X, y, weights).message_


def test_a_narrow_sparse_matrix_gives_the_dense_fit():
    dense = np.maximum(X, 0)
    expected = regressor(max_iter=3).fit(dense, y).predict(dense)
    np.testing.assert_allclose(regressor(max_iter=3).fit(sp.csc_array(dense), y).predict(dense), expected, atol=1e-3)


def test_a_wide_sparse_matrix_is_learned_and_left_alone():
    rng = np.random.default_rng(0)
    topics = rng.integers(2, size=500)
    words = np.column_stack([rng.integers(3000, size=(500, 9)), 10 * topics + rng.integers(10, size=500)])
    text = sp.csr_array((np.ones(5000), words.ravel(), np.arange(0, 5001, 10)), shape=(500, 3000))
    model = classifier(hidden_layer_sizes=8, max_iter=10).fit(text, topics)
    np.testing.assert_array_equal(text.indices, words.ravel())
    assert np.mean(model.predict(sp.eye_array(20, 3000)) == np.arange(20) // 10) == 1
    assert model.partial_fit(text, topics).score(text, topics) == 1


@pytest.mark.parametrize("fused", [False, True])
def test_early_stopping_restores_the_best_weights(fused, monkeypatch):
    monkeypatch.setattr(epochs, "WORTH_COMPILING", 0 if fused else np.inf)
    few, noisy = hills(100, noise=1.0)
    model = regressor(max_iter=400, n_iter_no_change=10).fit(few, noisy, X_val=X_test, y_val=y_test)
    assert model.status_ == "stalled"
    assert len(model.validation_scores_) == len(model.loss_curve_) == model.n_iter_ < 400
    assert model.score(X_test, y_test) == pytest.approx(max(model.validation_scores_), abs=1e-5)
    assert model.best_validation_score_ == max(model.validation_scores_) > model.validation_scores_[-1]


def test_a_classifier_keeps_its_best_accuracy_on_weighted_validation_rows():
    weights = np.arange(600) % 3
    model = classifier().fit(X, labels, X_val=X_test, y_val=labels_test, sample_weight_val=weights)
    assert model.score(X_test, labels_test, weights) == pytest.approx(max(model.validation_scores_))


def test_the_defaults_stop_before_they_fit_noise():
    rng = np.random.default_rng(0)
    wide = rng.standard_normal((1200, 20))
    noisy = wide[:, 0] + rng.standard_normal(1200)
    watched, blind = (
        regressor(max_iter=100, early_stopping=each).fit(wide[:600], noisy[:600]).score(wide[600:], noisy[600:])
        for each in ("auto", False)
    )
    assert watched > 0.35 > blind


@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_recovers_from_a_step_that_diverges(solver):
    model = regressor(solver=solver, learning_rate_init=1e3).fit(X, y)
    assert "recovered" in model.message_
    assert model.score(X_test, y_test) > 0.7


@pytest.mark.parametrize("options", [{"learning_rate_init": 1e30}, {"solver": tw.GradientDescent(50.0)}])
def test_reports_a_divergence_that_it_cannot_mend(options):
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = regressor(**options).fit(X, y)
    assert model.status_ == "diverged"
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize("size", [1, 50, 600])
def test_partial_fit_learns_from_a_stream_of_raw_rows(size):
    model, raw = regressor(), X * [1e-3, 1, 1e3] + 1e4
    for start in range(0, {1: 600, 50: 6000, 600: 24_000}[size], size):
        rows = slice(start % 600, start % 600 + size)
        model.partial_fit(raw[rows], 1e5 * y[rows])
    assert model.score(raw, 1e5 * y) > (0.35 if size == 1 else 0.85)


def test_partial_fit_needs_only_the_public_attributes():
    model = classifier().fit(X, labels)
    restored = clone(model)
    vars(restored).update({name: value for name, value in vars(model).items() if name[0] != "_"})
    assert restored.partial_fit(X[:1], labels[:1]).score(X, labels) > model.score(X, labels) - 0.05
    twin = pickle.loads(pickle.dumps(restored))
    np.testing.assert_array_equal(*(each.partial_fit(X, labels).predict_proba(X) for each in (restored, twin)))


def test_moments_merge_exactly():
    def moments(rows):
        return ColumnMoments.of(rows, rows, np.full(len(rows), 1 / len(rows)), len(rows))

    rows = np.maximum(X, 0) * [1, 1e200, 1e-200]
    np.testing.assert_allclose(moments(rows[:7]).merged(moments(rows[7:])), moments(rows))


def test_warm_starts_of_one_epoch_add_up():
    model = regressor(max_iter=1, warm_start=True)
    for _ in range(30):
        model.fit(X, y)
    assert (len(model.loss_curve_), model.n_iter_, model.t_) == (30, 1, 18_000)
    assert model.score(X_test, y_test) > 0.85


def test_a_seed_gives_the_same_bits():
    first, again, other = (regressor(max_iter=2, random_state=seed).fit(X, y).predict(X) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def tracked(values):
    return tensor(values).float().requires_grad_()


@pytest.mark.parametrize("array", [strict, tracked, cuda])
def test_other_libraries_get_their_own_kind_back(array):
    given, numbers = array(X), np.digitize(y, [-0.5, 0.5])
    model = classifier(max_iter=20).fit(given, array(1.0 * numbers), array(np.arange(600.0) % 7))
    line = regressor(max_iter=2).fit(given, array(y), X_val=given, y_val=y).partial_fit(given, y)
    for found in (model.predict(given), model.predict_proba(given), line.predict(given)):
        assert (type(found), found.device) == (type(given), given.device)
    assert np.mean(to_numpy(model.predict(given)) == numbers) > 0.75
    assert model.score(given, array(1.0 * numbers)) == model.score(X, numbers)
    assert line.score(given, array(y)) == pytest.approx(line.score(X, y), abs=1e-5)
    np.testing.assert_allclose(to_numpy(line.predict(given)), line.predict(X), atol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_device_moves_numpy_data(form, device):
    model = regressor(device=torch_device(device))
    assert model.fit(form(X), y, X_val=X_test, y_val=y_test).score(X_test, y_test) > 0.9
    assert isinstance(model.predict(X), np.ndarray)
    with pytest.raises(ValueError, match="GPU"):
        regressor(device="cuda:99").fit(form(X), y)


def test_shows_progress_and_keeps_a_small_job_from_numba():
    code = (
        "import sys, thalweg as tw; tw.MLPRegressor(max_iter=3, verbose=True).fit([[0], [1]], [0, 1]);"
        "assert 'numba' not in sys.modules"
    )
    assert "epoch 3" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: regressor(hidden_layer_sizes=(3, -1)).fit(X, y), "hidden_layer_sizes must be > 0"),
        (lambda: regressor(max_iter=0).fit(X, y), "max_iter must be"),
        (lambda: regressor(batch_size=0.5).fit(X, y), "batch_size must be"),
        (lambda: regressor(solver="magic").fit(X, y), "Unknown method"),
        (lambda: regressor(early_stopping="yes").fit(X, y), "early_stopping must be"),
        (lambda: regressor(early_stopping=True).fit(X[:5], y[:5]), "validation set is too small"),
        (lambda: regressor().fit(X, y, X_val=X), "both X_val and y_val"),
        (lambda: regressor().fit(X, y, X_val=X[:, :2], y_val=y), "same columns"),
        (lambda: regressor().fit(pd.DataFrame({"age": [1, np.nan]}), [0, 1]), "NaN in column 'age'"),
        (lambda: classifier().fit(X, y > 0, X_val=X, y_val=np.full(600, 7)), "holds 7"),
        (lambda: classifier().partial_fit(X, labels), "classes must be passed"),
        (lambda: classifier(max_iter=1, warm_start=True).fit(X, y > 0).fit(X, labels), "same classes"),
    ],
)
def test_bad_input_is_named(attempt, cause):
    with pytest.raises(ValueError, match=cause):
        attempt()
