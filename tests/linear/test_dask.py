"""Linear models on a real local cluster of worker processes."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask import delayed
from distributed import Client, LocalCluster
from linear_reference import LOSSES, audit, random_case

import thalweg as tw
from thalweg.data import parts, split

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 4)) * (rng.random((600, 4)) < 0.6) * [1, 1e4, 1, 1] + [0, 0, 0, 2000]
REAL, WEIGHTS = X[:, 0] - X[:, 2] + rng.normal(size=600), rng.integers(0, 4, 600) * 1.0
ORDER = np.argsort(REAL)  # so that some blocks lack a class
X, REAL = X[ORDER], REAL[ORDER]
LABELS, COUNTS = (np.array(["low", "mid", "top"])[np.digitize(REAL, [-1, 1])], rng.poisson(np.exp(REAL / 3)) + 1.0)
UNEVEN = ((50, 0, 301, 1, 248), (3, 1))


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def lazy(array=X):
    return da.from_array(array, chunks=UNEVEN)


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_and_penalty_matches_the_optimum_in_memory(client, loss):
    y = {"softmax": LABELS, "logistic": REAL > 0, "squared-hinge": REAL > 0, "squared": REAL, "huber": REAL}.get(
        loss, COUNTS
    )
    for penalty in ({}, {"l2": 0.01}, {"l1": 0.01}, {"l1": 0.01, "l2": 0.01}):
        remote, local = (tw.minimize(tw.LinearModel(each, y, loss, weights=WEIGHTS, **penalty)) for each in (lazy(), X))
        assert remote.status == "certified"
        assert -1e-12 <= remote.fun - local.fun <= remote.gap


def test_gaps_are_true_without_a_cluster_too():
    for seed in range(6000, 6008):
        audit(random_case(seed), lambda X: da.from_array(X, chunks=(len(X) // 2, -1)), stops=(2,))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (tw.LogisticRegression(class_weight="balanced"), LABELS),
        (tw.LinearSVC(class_weight={"low": 2}), LABELS),
        (tw.LinearRegression(), np.c_[REAL, COUNTS]),
        (tw.ElasticNet(0.01), REAL),
        (tw.PoissonRegressor(), COUNTS),
        (tw.HuberRegressor(), REAL),
        (tw.RidgeCV(), REAL),
        (tw.LassoCV(alphas=3, cv=2), REAL),
        (tw.LogisticRegressionCV(Cs=2, cv=2), LABELS),
    ],
)
def test_estimators_predict_lazily(model, y):
    expected = model.set_params(tol=1e-11).fit(X, y, WEIGHTS).predict(X), model.coef_, model.score(X, y)
    predictions = model.fit(lazy(), da.from_array(y, chunks=250), WEIGHTS).predict(lazy())
    assert isinstance(predictions, da.Array)
    np.testing.assert_allclose(model.coef_, expected[1], atol=1e-4)
    assert np.mean(predictions.compute() == expected[0]) > 0.99 or np.allclose(
        predictions.compute(), expected[0], atol=1e-3
    )
    assert model.score(lazy(), y) == pytest.approx(expected[2], abs=1e-3)


@pytest.mark.parametrize("kept", [0.3, 0.0], ids=["held", "read for each pass"])
def test_a_filtered_dataframe_of_unknown_length(client, tmp_path, monkeypatch, kept):
    monkeypatch.setattr(parts, "KEPT_SHARE", kept)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=LABELS, real=REAL)
    dd.from_pandas(frame, npartitions=6).to_parquet(tmp_path)
    table, frame = dd.read_parquet(tmp_path), frame[frame.real > -1.5]
    table = table[table.real > -1.5]
    model, local = (tw.LogisticRegression(tol=1e-11).fit(each[list("abcd")], each.y) for each in (table, frame))
    assert list(model.feature_names_in_) == list("abcd")
    np.testing.assert_allclose(
        model.predict_proba(table[list("abcd")]).compute(), local.predict_proba(frame[list("abcd")]), atol=1e-5
    )
    assert model.score(table[list("abcd")], table.y) == pytest.approx(local.score(frame[list("abcd")], frame.y))


def test_rows_stay_paired_through_a_clusters_shuffles(client):
    table = pd.DataFrame({"a": REAL, "shop": np.arange(600) % 30, "y": 2 * REAL})
    frame, shops = (
        dd.from_pandas(table, npartitions=4),
        dd.from_pandas(pd.DataFrame({"shop": range(30)}), npartitions=3),
    )
    joined, indexed = frame.merge(shops, broadcast=False), frame.set_index("shop")
    for data in ((joined[["a"]].values, joined.y.values), (indexed[["a"]], indexed.y)):
        assert tw.LinearRegression().fit(*data).coef_ == pytest.approx([2])
    assert tw.RidgeCV([1e-9]).fit(joined[["a"]], joined.y).score(joined[["a"]], joined.y) == pytest.approx(1)


@pytest.mark.parametrize("compiled_from", [0, 10**6])
def test_sparse_blocks(monkeypatch, compiled_from):
    monkeypatch.setattr(split, "COMPILED_FROM", compiled_from)
    sparse = da.from_array(X, chunks=(200, -1)).map_blocks(sp.csr_matrix)
    np.testing.assert_allclose(tw.Ridge().fit(sparse, REAL).coef_, tw.Ridge().fit(X, REAL).coef_, rtol=1e-8)


def test_a_tall_fit_takes_few_round_trips(monkeypatch):
    trips, compute = [], dask.compute
    monkeypatch.setattr(dask, "compute", lambda *tasks, **options: trips.append(tasks) or compute(*tasks, **options))
    tall = rng.normal(size=(120_000, 10)) * np.logspace(0, 4, 10)
    model = tw.LinearModel(
        da.from_array(tall, chunks=(30_000, -1)), tall[:, 0] > rng.logistic(size=120_000), "logistic", l2=1e-5
    )
    assert tw.minimize(model).status == "certified"
    assert 5 <= len(trips) <= 11


def test_a_worker_that_dies_costs_only_time(client):
    victims = list(client.run(os.getpid).values())[:1]

    def kill(state):
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)

    result = tw.minimize(tw.LinearModel(lazy(), LABELS, "softmax", l2=1e-3), callback=kill)
    assert not victims
    assert result.status == "certified"
    assert abs(result.fun - tw.minimize(tw.LinearModel(X, LABELS, "softmax", l2=1e-3)).fun) <= result.gap


def test_a_bad_block_is_named(client):
    spoiled = X.copy()
    spoiled[60, 2] = np.nan
    with pytest.raises(ValueError, match=r"block 2 .* NaN in column 2, first in row 10"):
        tw.Ridge().fit(lazy(spoiled), REAL)
    narrow = da.concatenate([lazy(), da.from_delayed(delayed(np.ones)((5, 3)), (5, 4), float)])
    with pytest.raises(ValueError, match="block"):
        tw.Ridge().fit(narrow, np.r_[REAL, REAL[:5]])
    with pytest.raises(ValueError, match="600 rows"):
        tw.Ridge().fit(lazy(), REAL[1:])


@pytest.mark.parametrize(("loss", "y"), [("softmax", LABELS), ("squared", np.c_[REAL, COUNTS])])
def test_a_network_takes_full_gradients_on_the_cluster(client, loss, y):
    inputs, options = X / np.abs(X).max(axis=0), {"l2": 0.01, "weights": WEIGHTS}
    remote, local = (tw.Network(each, y, 3, "tanh", loss, **options) for each in (lazy(inputs), inputs))
    ours, expected = (tw.minimize(each, method="lbfgs", max_iter=4) for each in (remote, local))
    np.testing.assert_allclose(remote.predict(ours.x, inputs), local.predict(expected.x), atol=1e-8)
    assert ours.ifo_calls == expected.ifo_calls
    with pytest.raises(ValueError, match="on a cluster"):
        tw.minimize(remote, method="adam")


def test_a_finite_sum_over_blocks(client):
    def make(A, b):
        return tw.FiniteSum(len(b), lambda x, rows: np.mean((A[rows][:, ::2] @ x - b[rows]) ** 2))

    result = tw.minimize(tw.BlockSum(make, lazy(), REAL), np.zeros(2))
    assert result.converged
    np.testing.assert_allclose(result.x, np.linalg.lstsq(X[:, ::2], REAL)[0], rtol=1e-6)
