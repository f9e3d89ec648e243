"""Each row of X keeps its own target, weight, offset and group, or the call is refused."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold

import thalweg as tw
from thalweg.data import parts

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")  # Dask leaves its shuffles' folders to the collector

rng = np.random.default_rng(0)
AB = ["a", "b"]
TABLE = pd.DataFrame(rng.normal(size=(600, 3)), columns=[*AB, "o"]).assign(shop=rng.integers(30, size=600))
# y is exact wherever there is weight, so a single row with another's y, weight or offset shows.
TABLE["w"] = rng.integers(3, size=600) * 1.0
TABLE["y"] = 2 * TABLE.a - TABLE.b + TABLE.o + 50 * (TABLE.w == 0)
SHOPS = pd.DataFrame({"shop": range(30), "size": 1.0})
MOVES = {
    "merge": lambda frame: frame.merge(dd.from_pandas(SHOPS, npartitions=3), broadcast=False),
    "sort": lambda frame: frame.sort_values("shop"),
    "shuffle": lambda frame: frame.shuffle("shop", ignore_index=True),
    "set_index": lambda frame: frame.set_index("shop", drop=False),
    "filter": lambda frame: (moved := frame.shuffle("shop"))[moved.a > -1].reset_index(drop=True),
    "unseeded": lambda frame: frame.map_partitions(lambda part: part.sample(frac=1)),
}


def moved(how):
    return MOVES[how](dd.from_pandas(TABLE, npartitions=6))


def columns(frame):
    return frame[AB], frame.y, frame.w, frame.o


def check_exact(model, data):
    np.testing.assert_allclose(model.fit(*data).coef_, [2, -1], atol=1e-6)
    assert model.score(*data) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("how", MOVES)
def test_columns_of_one_dask_frame(how):
    check_exact(tw.LinearRegression(), columns(moved(how)))


@pytest.mark.parametrize("how", ["merge", "sort", "shuffle"])
def test_arrays_made_one_by_one_from_a_dask_frame(how):
    frame = moved(how)
    check_exact(tw.LinearRegression(), [each.values for each in columns(frame)])
    check_exact(tw.LinearRegression(), [each.to_dask_array(lengths=True) for each in columns(frame)])


def test_arrays_whose_plans_read_different_blocks_are_refused(tmp_path):
    dd.from_pandas(TABLE.assign(id=np.random.default_rng(0).permutation(600)), npartitions=8).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path).groupby("id").mean(split_out=3)
    with pytest.raises(ValueError, match="no fixed order"):
        tw.Ridge().fit(frame[AB].values, frame.y.values)
    check_exact(tw.LinearRegression(), columns(frame))


@pytest.mark.parametrize("model", [tw.RidgeCV([1e-9]), tw.RidgeCV([1e-9], cv=2), tw.TweedieRegressor(alpha=0)])
def test_data_that_are_shuffled_again_for_each_pass(model, monkeypatch):
    monkeypatch.setattr(parts, "KEPT_SHARE", 0.0)
    check_exact(model, columns(moved("merge")))


def test_groups_of_a_dask_frame():
    frame, seen = moved("merge"), []

    def scorer(model, X, y):
        seen.append(set(np.asarray(X)[:, 0]))
        return 0.0

    tw.RidgeCV([1.0], cv=GroupKFold(2), scoring=scorer).fit(frame[["shop"]], frame.y, groups=frame.shop)
    assert len(seen[0] | seen[1]) == 30 and not seen[0] & seen[1]


def test_the_other_entries_take_a_joined_frame():
    X, y, w, o = columns(moved("merge"))
    path = tw.regularization_path(X, y, alphas=[1e-9], weights=w, offset=o)
    streamed = tw.LinearRegression().partial_fit(X, y, sample_weight=w, offset=o)
    blocks = tw.BlockSum(lambda A, b, w: tw.LinearModel(A, b, weights=w, intercept=False), X, y - o, w)
    for coef in (path.coefs[0], streamed.coef_, tw.minimize(blocks, np.zeros(2)).x):
        np.testing.assert_allclose(coef, [2, -1], atol=1e-4)
    risk = tw.EmpiricalRisk(lambda rows, x: rows @ x, X, y - o, weights=w)
    np.testing.assert_allclose(tw.minimize(risk, np.zeros(2)).x, [2, -1], atol=1e-4)
    labels = X.a > 0
    assert tw.LogisticRegressionCV(Cs=[10], cv=2, scoring="roc_auc").fit(X, labels).score(X, labels) > 0.999
    assert tw.MLPClassifier(4, random_state=0).fit(X, labels).score(X, labels) > 0.95


def test_a_shuffled_frame_and_rows_in_memory_need_labels_that_agree():
    joined, ordered = moved("merge"), dd.from_pandas(TABLE, npartitions=3).sort_values("a")
    for X, y in [
        (joined[AB], joined.y.compute()),
        (joined[AB].compute(), joined.y),
        (joined[AB].values, da.from_array(TABLE.y.to_numpy(), chunks=100)),
        (ordered[AB], TABLE.y),
    ]:
        with pytest.raises(ValueError, match="no fixed order"):
            tw.Ridge().fit(X, y)
    check_exact(tw.LinearRegression(), (ordered[AB], *columns(TABLE.sort_values("a"))[1:]))
    held = joined.persist()
    check_exact(tw.LinearRegression(), (held[AB], *columns(held.compute())[1:]))


def test_a_lazy_prediction_is_that_of_the_model_when_it_was_asked():
    X, model = TABLE[AB].to_numpy(), tw.Ridge()
    expected, lazy = model.fit(X, TABLE.y).predict(X), model.predict(da.from_array(X, chunks=200))
    model.coef_ *= 2
    later = model.fit(X, -TABLE.y).predict(da.from_array(X, chunks=200))
    np.testing.assert_allclose(da.compute(lazy, later), [expected, -expected], atol=1e-12)


def fitted(kind=tw.Ridge):
    return kind().fit(*columns(TABLE)[:2])


ENTRIES = {
    "fit": lambda *data: tw.Ridge().fit(*data),
    "huber": lambda *data: tw.HuberRegressor().fit(*data),
    "search": lambda *data: tw.LassoCV(alphas=2).fit(*data),
    "score": lambda *data: fitted().score(*data),
    "deviance": lambda *data: fitted(tw.TweedieRegressor).score(*data),
    "summary": lambda *data: fitted().summary(*data),
    "partial_fit": lambda X, y, w, o: tw.Ridge().partial_fit(X, y, sample_weight=w, offset=o),
    "path": lambda X, y, w, o: tw.regularization_path(X, y, weights=w, offset=o),
    "predict": lambda X, y, w, o: [fitted().predict(X, each) for each in (y, w, o)],
    "groups": lambda X, y, w, o: tw.RidgeCV(cv=GroupKFold(2)).fit(X, y, offset=o, groups=w),
    "network's score": lambda X, y, w, o: [
        tw.MLPRegressor(2, max_iter=1, solver="adam").fit(TABLE[AB], TABLE.y).score(X, y, each) for each in (w, abs(o))
    ],
    "Network": lambda X, y, w, o: [tw.Network(X, y, weights=each) for each in (w, abs(o))],
    "risk": lambda X, y, w, o: [tw.EmpiricalRisk(np.dot, X, y, weights=each) for each in (w, abs(o))],
    "network": lambda X, y, w, o: tw.MLPRegressor().fit(X, y, w, X_val=X, y_val=o),
}


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("place", range(4))
def test_another_order_and_masks_are_refused(entry, place):
    data = list(columns(TABLE))
    given = data[place]
    data[place] = given[::-1]
    with pytest.raises(ValueError, match=r"indexes .* different orders"):
        ENTRIES[entry](*data)
    data[place] = np.ma.masked_array(given.to_numpy(copy=True))
    data[place][7] = np.ma.masked
    with pytest.raises(ValueError, match=r"masked .* row 7"):
        ENTRIES[entry](*data)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"r{i // 2}" for i in range(600)]),
        pd.date_range("2020", periods=600),
        pd.MultiIndex.from_product([range(60), list("abcdefghij")]),
    ],
)
def test_any_kind_of_index_in_another_order(index):
    frame = TABLE.set_axis(index)
    with pytest.raises(ValueError, match="different orders"):
        tw.Ridge().fit(frame[AB].sort_values("a"), frame.y)


def test_dask_indexes_in_another_order_and_masked_blocks():
    X = dd.from_pandas(TABLE[AB][::-1], npartitions=3, sort=False)
    for y in (TABLE.y, dd.from_pandas(TABLE.y, npartitions=3)):
        with pytest.raises(ValueError, match="different orders"):
            tw.Ridge().fit(X, y)
    y = da.ma.masked_greater(da.from_array(TABLE.y.to_numpy(), chunks=200), 40)
    for call in (tw.Ridge().fit, tw.RidgeCV().fit, tw.Ridge().fit(TABLE[AB].to_numpy(), TABLE.y).score):
        with pytest.raises(ValueError, match="masked"):
            call(da.from_array(TABLE[AB].to_numpy(), chunks=200), y)


def test_other_labels_and_empty_masks_pair_by_position():
    X, y, w, o = columns(TABLE.sample(400, random_state=0))
    check_exact(tw.LinearRegression(), (X.reset_index(drop=True), y, np.ma.masked_array(w), o))


def test_settings_for_each_column_are_matched_by_name():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    y = 2 * frame.a - frame.b
    factors, lows = pd.Series({"c": 1, "b": 1, "a": 0}), pd.Series({"b": 0, "a": -9, "c": -9})
    assert (tw.Lasso(10, penalty_factor=factors).fit(frame, y).coef_ != 0).tolist() == [True, False, False]
    assert tw.Ridge(bounds=(lows, None)).fit(frame, y).coef_[1] == 0
    assert tw.Ridge(bounds=(lows, None)).partial_fit(frame, y).coef_[1] == 0
    assert (tw.minimize(tw.LinearModel(frame, y, l1=10 * factors)).x[:3] != 0).tolist() == [True, False, False]
    with pytest.raises(ValueError, match="'c', 'd'"):
        tw.Lasso(penalty_factor=factors.rename({"c": "d"})).fit(frame, y)
