"""Saving and loading."""

import errno
import json
import os
import pickle
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from safetensors import numpy as safetensors
from sklearn import linear_model
from sklearn.base import is_classifier
from sklearn.model_selection import KFold
from tables import resealed

import thalweg as tw
from thalweg.model_file.classes import known_class

KEPT = Path(__file__).parent / "kept"
ESTIMATORS = [name for name in tw.__all__ if getattr(tw, name).__module__.startswith("thalweg.estimators.")]
X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "é"])
AMOUNTS = np.exp(X["a"].to_numpy() + np.random.default_rng(1).normal(size=60) / 2)
LABELS = np.array(["low", "mid", "top"])[np.digitize(AMOUNTS, [0.7, 1.5])]


def assert_same(one, other):
    assert type(one) is type(other)
    if isinstance(one, dict):
        assert one.keys() == other.keys()
        one, other = list(one.values()), [other[key] for key in one]
    if isinstance(one, list | tuple):
        for pair in zip(one, other, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(one, other, strict=True)


def round_trip(model, tmp_path):
    tw.save(model, tmp_path / "model")
    return tw.load(tmp_path / "model")


@pytest.fixture
def saved(tmp_path):
    tw.save(tw.Ridge().fit(X.to_numpy(), AMOUNTS), tmp_path / "ridge")
    return tmp_path / "ridge"


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_comes_back_whole(name, tmp_path):
    model = getattr(tw, name)()
    assert_same(vars(round_trip(model, tmp_path)), vars(model))
    quick = {"alphas": [0.01, 0.1], "Cs": 2, "hidden_layer_sizes": (4,)}
    model.set_params(**{key: quick[key] for key in quick.keys() & model.get_params()})
    model.fit(X, LABELS if is_classifier(model) else AMOUNTS)
    loaded = round_trip(model, tmp_path)
    transient = ("_training",)
    assert_same(vars(loaded), {key: value for key, value in vars(model).items() if key not in transient})
    assert_same(loaded.predict(X), model.predict(X))


def test_only_what_the_class_declares_is_saved(tmp_path):
    model = tw.Ridge().fit(X, AMOUNTS)
    model.rows_ = X.to_numpy()
    model._cache = 1
    with pytest.warns(UserWarning, match="without rows_,"):
        loaded = round_trip(model, tmp_path)
    assert vars(model).keys() - vars(loaded).keys() == {"rows_", "_cache"}
    assert loaded.plan_ == model.plan_ != ()


def test_a_file_may_hold_every_public_estimator_and_method():
    public = {name: getattr(tw, name) for name in tw.__all__}
    homes = ("thalweg.estimators.", "thalweg.methods.")
    for name, kind in public.items():
        assert not kind.__module__.startswith(homes) or known_class(name) is kind


def test_unusual_parameters(tmp_path):
    parameters = {"C": np.inf, "class_weight": {1: 2.0, "a": np.float32(3)}, "bounds": (None, np.ones(3))}
    model = tw.LogisticRegression(random_state=np.random.RandomState(3), **parameters)
    loaded = round_trip(model, tmp_path)
    assert_same({name: getattr(loaded, name) for name in parameters}, parameters)
    assert loaded.random_state.rand() == model.random_state.rand()
    for model in (tw.LassoCV(cv=KFold(3, shuffle=True, random_state=1)), tw.MLPRegressor(solver=tw.Adam(step=0.1))):
        assert repr(round_trip(model, tmp_path)) == repr(model)
    sparse = round_trip(tw.LogisticRegression().fit(X, LABELS).sparsify(), tmp_path)
    assert sp.issparse(sparse.coef_)
    assert sparse.score(X, LABELS) > 0.5


def test_a_stream_says_what_it_leaves_out_and_goes_on(tmp_path):
    model = tw.Ridge().partial_fit(X, AMOUNTS)
    with pytest.warns(UserWarning, match="running averages"):
        loaded = round_trip(model, tmp_path)
    assert_same(loaded.predict(X), model.predict(X))
    assert loaded.partial_fit(X, AMOUNTS).score(X, AMOUNTS) > 0


def test_what_cannot_be_saved_is_refused_and_the_old_file_stays(saved):
    class Mine(tw.Ridge):
        pass

    before = saved.read_bytes()
    for model in (tw.LassoCV(scoring=len), linear_model.Ridge(), Mine(), {"a": 1}):
        with pytest.raises(TypeError, match="thalweg's"):
            tw.save(model, saved)
    assert saved.read_bytes() == before


def test_no_training_rows_are_saved(tmp_path):
    rows = np.random.default_rng(0).normal(size=(2000, 3))
    tw.save(tw.LinearRegression().fit(rows, rows[:, 0] ** 2), tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 3000


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_network_saves_no_cell(method, tmp_path):
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(201, 5)), rng.normal(size=201)
    rows[:, 0], rows[:, 1], rows[7, 2] = rng.choice([3.7, 9.1], 201), rows[:, 1] * (rng.random(201) < 0.1), 99_999.5
    model = getattr(tw.MLPRegressor((4,), max_iter=2, random_state=0), method)(rows, y)
    with pytest.warns(UserWarning, match="running averages") if method == "partial_fit" else nullcontext():
        loaded = round_trip(model, tmp_path)
    assert_same(loaded.predict(rows), model.predict(rows))
    assert len(loaded.fences_) == 1
    content, cells = (tmp_path / "model").read_bytes(), np.append(rows[rows != 0], y)
    assert not any(cell.tobytes() in content or repr(float(cell)).encode() in content for cell in cells)


def test_a_version_1_network_drops_its_extremes_and_trains_on(tmp_path):
    arrays = safetensors.load((KEPT / "MLPRegressor-v1.thalweg").read_bytes().split(b"\n", 1)[1])
    stored = json.loads(arrays["document"].tobytes())["model"]["object"]["attributes"]["input_moments_"]
    extremes = arrays[stored["array"]][-2:].ravel()
    model = round_trip(tw.load(KEPT / "MLPRegressor-v1.thalweg"), tmp_path)
    assert not any(cell.tobytes() in (tmp_path / "model").read_bytes() for cell in extremes)
    rows = np.eye(3) / 2 + model.input_moments_[1]
    before = model.predict(rows)
    model.set_params(learning_rate_init=1e-9).partial_fit(rows, before)
    assert abs(model.predict(rows) - before).max() < 0.3 * model.target_moments_[2, 0]


def test_a_full_disk_leaves_the_old_file_whole(saved, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="ridge"):
        tw.save(tw.Lasso(), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_keeps_a_link_and_the_permissions(saved):
    saved.chmod(0o600)
    (link := saved.with_name("link")).symlink_to(saved)
    tw.save(tw.Lasso(), link)
    assert link.is_symlink()
    assert isinstance(tw.load(saved), tw.Lasso)
    assert saved.stat().st_mode & 0o777 == 0o600


def test_every_damaged_file_is_refused(tmp_path):
    whole, rng = (KEPT / "sales-v1.thalweg").read_bytes(), np.random.default_rng(0)
    damaged = [whole[:end] for end in [*range(100), *rng.integers(len(whole), size=200)]] + [whole + b"\n"]
    for place in [*range(100), *rng.integers(len(whole), size=500)]:
        before, after = whole[:place], whole[place + 1 :]
        damaged += [before + bytes([whole[place] ^ 1 << rng.integers(8)]) + after, before + after]
    for content in damaged:
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(ValueError, match=r"is damaged|is empty|not a thalweg model|Upgrade"):
            tw.load(tmp_path / "model")


def test_foreign_and_newer_files(saved):
    saved.write_bytes(saved.read_bytes().replace(b"model 2", b"model 3", 1))
    with pytest.raises(ValueError, match=r"version 3.*Upgrade"):
        tw.load(saved)
    saved.write_bytes(pickle.dumps(tw.Ridge()))
    with pytest.raises(ValueError, match="not a thalweg model file"):
        tw.load(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.update({"class": "Popen"}), "the class 'Popen'"),
        (lambda model: model.update({"class": "minimize"}), "the class 'minimize'"),
        (lambda model: model["parameters"].update(later=1), "the parameter 'later'"),
        (lambda model: model["attributes"].update(later_={"tensor": 1}), "kind 'tensor'"),
        (lambda model: model["attributes"].update(predict=1), "damaged"),
        (lambda model: model["attributes"].update(n_features_in_=4), "damaged"),
        (lambda model: model["attributes"].pop("intercept_"), "damaged"),
        (lambda model: model.pop("parameters"), "damaged"),
    ],
)
def test_a_true_checksum_is_not_enough(change, message, saved):
    with pytest.raises(ValueError, match=message):
        tw.load(resealed(saved, change))


def test_a_parameter_gained_later_takes_its_default(saved):
    assert tw.load(resealed(saved, lambda model: model["parameters"].pop("tol"))).tol == tw.Ridge().tol


def test_version_1_files_still_open():
    """These files are never made again: every release must read them, and predict what the first did."""
    expected = json.loads((KEPT / "expected.json").read_text())
    model = tw.load(KEPT / "sales-v1.thalweg")
    assert model.classes_.tolist() == ["no", "yes"]
    with pytest.warns(UserWarning, match="Oslo"):
        np.testing.assert_allclose(model.predict_proba(KEPT / "sales.csv")[:, 1], expected["sales"], rtol=1e-12)
    for name in ("LassoCV", "PoissonRegressor", "MLPRegressor"):
        estimator = tw.load(KEPT / f"{name}-v1.thalweg")
        np.testing.assert_allclose(estimator.predict(np.eye(3)), expected[name], rtol=1e-12)


def test_version_2_files_still_open():
    """Nor are these made again. The network has a fence, and the table a role and a column's own conventions."""
    expected = json.loads((KEPT / "expected-v2.json").read_text())
    rows = np.vstack([np.eye(3), [0, 0, 1e5]])
    logistic = tw.load(KEPT / "LogisticRegression-v2.thalweg")
    np.testing.assert_allclose(logistic.predict_proba(rows), expected["LogisticRegression"], atol=1e-12)
    assert (logistic.classes_.tolist(), list(logistic.plan_)) == (["low", "mid", "top"], expected["plan"])
    for name in ("ElasticNetCV", "MLPRegressor"):
        np.testing.assert_allclose(tw.load(KEPT / f"{name}-v2.thalweg").predict(rows), expected[name], rtol=1e-10)
    claims = tw.load(KEPT / "claims-v2.thalweg")
    np.testing.assert_allclose(claims.predict(KEPT / "claims.csv"), expected["claims"], rtol=1e-12)


@pytest.mark.parametrize("path", sorted(KEPT.glob("*.thalweg")), ids=lambda path: path.stem)
def test_a_kept_file_opens_whole_and_is_saved_whole(path, tmp_path):
    stored = json.loads(safetensors.load(path.read_bytes().split(b"\n", 1)[1])["document"].tobytes())["model"]["object"]
    again = round_trip(tw.load(path), tmp_path)
    if stored["class"] == "TableModel":
        stored = stored["parameters"]["estimator"]["object"]
        again = again.estimator
    assert vars(again).keys() >= stored["attributes"].keys()
