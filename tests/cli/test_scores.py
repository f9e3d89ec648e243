"""The held-out score, thalweg score, and weights, offsets and exposures."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, metrics
from tables import fit, predict, probabilities, refusal, thalweg

import thalweg as tw
from thalweg.cli.scores import Marks, scores
from thalweg.cli.splits import held_out_splits


@pytest.fixture
def claims(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, n = np.random.default_rng(0), 150
    frame = pd.DataFrame({"x": rng.normal(size=n), "years": rng.uniform(0.2, 9, n), "w": rng.integers(4, size=n)})
    frame["x"] = (frame["x"] - frame["x"].mean()) / frame["x"].std(ddof=0)
    frame["base"] = rng.normal(size=n)
    frame["claims"] = rng.poisson(frame["years"] * np.exp(0.5 * frame["x"]))
    frame["cost"] = frame["x"] + frame["base"] + rng.normal(size=n)
    frame["high"] = np.where(frame["cost"] > 0.5, "yes", "no")
    frame.to_csv("data.csv", index=False)
    return frame


def fit_x(target, *options):
    return fit("data.csv", "-t", target, "--columns", "x", "-o", "model", *options)


def predicted():
    return np.array(predict("model", "data.csv")[1:], float)[:, 0]


def score(*arguments):
    outcome = thalweg("score", "model", *arguments, "--json")
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def optimum(target, *options):
    race = "--methods", "lbfgs", "--json", "-o", "race.svg"
    return json.loads(thalweg("compare", "data.csv", "-t", target, "--columns", "x", *race, *options).out)["optimum"]


def test_a_regression_with_weights_and_an_offset(claims):
    options = "--weights", "w", "--offset", "base"
    report = fit_x("cost", *options)
    peer = linear_model.Ridge().fit(claims[["x"]], claims["cost"] - claims["base"], claims["w"])
    expected = peer.predict(claims[["x"]]) + claims["base"]
    np.testing.assert_allclose(predicted(), expected, atol=1e-9)
    found = score("data.csv")
    assert found["r2"] == pytest.approx(metrics.r2_score(claims["cost"], expected, sample_weight=claims["w"]))
    assert report["held_out"]["r2"] == pytest.approx(found["r2"], abs=0.03)
    assert report["held_out"]["rows"] == np.count_nonzero(claims["w"])
    assert optimum("cost", *options) == pytest.approx(report["objective"], rel=1e-8)
    claims.drop(columns="w").rename(columns={"cost": "paid"}).to_csv("new.csv", index=False)
    found = score("new.csv", "--target", "paid")
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(claims["cost"], expected))
    assert "every row counts the same" in found["notes"][0]


def test_weights_that_add_up_to_one_bring_no_heavier_penalty(claims):
    fit_x("cost")
    expected = predicted()
    claims.assign(w=1 / len(claims)).to_csv("data.csv", index=False)
    fit_x("cost", "--weights", "w")
    np.testing.assert_allclose(predicted(), expected, atol=1e-9)


def test_an_estimator_from_python_is_never_used_without_its_offset(claims):
    tw.save(tw.Ridge().fit(claims[["x"]], claims["cost"], offset=claims["base"]), "bare")
    assert "offset" in refusal("predict", "bare", "data.csv")


def test_a_classifier_with_weights(claims):
    fit_x("high", "--weights", "w")
    peer = linear_model.LogisticRegression(tol=1e-10).fit(claims[["x"]], claims["high"], claims["w"])
    y, chances, weighted = claims["high"], peer.predict_proba(claims[["x"]]), {"sample_weight": claims["w"]}
    np.testing.assert_allclose(probabilities("model", "data.csv"), chances, atol=1e-6)
    found = score("data.csv")
    assert found["accuracy"] == pytest.approx(peer.score(claims[["x"]], y, **weighted))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, chances[:, 1], **weighted))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, chances, **weighted))


def test_a_classifier_with_an_offset(claims):
    glm = pytest.importorskip("statsmodels.api")
    fit_x("high", "--offset", "base", "--C", 1e12)
    peer = glm.Logit(claims["high"] == "yes", glm.add_constant(claims["x"]), offset=claims["base"]).fit(disp=0)
    np.testing.assert_allclose(probabilities("model", "data.csv")[:, 1], peer.predict(), atol=1e-6)
    assert score("data.csv")["auc"] == pytest.approx(metrics.roc_auc_score(claims["high"], peer.predict()))


def test_counts_with_an_exposure_are_scored_by_deviance(claims):
    glm = pytest.importorskip("statsmodels.api")
    report = fit_x("claims", "--exposure", "years", "--alpha", 0)
    design, family = glm.add_constant(claims["x"]), glm.families.Poisson()
    peer = glm.GLM(claims["claims"], design, family, exposure=claims["years"]).fit()
    np.testing.assert_allclose(predicted(), peer.mu, rtol=1e-6)
    found = score("data.csv")
    assert found["deviance"] == pytest.approx(peer.deviance / len(claims))
    assert found["d2"] == pytest.approx(1 - peer.deviance / peer.null_deviance)
    assert found["deviance"] < report["held_out"]["deviance"] < 1.1 * found["deviance"]
    assert optimum("claims", "--exposure", "years", "--alpha", 0) == pytest.approx(report["objective"], rel=1e-8)
    claims.drop(columns="years").to_csv("new.csv", index=False)
    assert "'years'" in refusal("predict", "model", "new.csv")


@pytest.mark.parametrize(("model", "power"), [("gamma", 2), ("tweedie", 1.5)])
def test_amounts_are_scored_by_their_own_deviance(model, power, claims):
    fit_x("years", "--model", model)
    found, pair = score("data.csv"), (claims["years"], predicted())
    assert found["deviance"] == pytest.approx(metrics.mean_tweedie_deviance(*pair, power=power))
    assert found["d2"] == pytest.approx(metrics.d2_tweedie_score(*pair, power=power))
    assert "deviance needs" in refusal("score", "model", "data.csv", "-t", "cost")


def test_a_new_class_is_wrong_and_a_missing_one_is_left_out(claims):
    fit_x("high")
    pd.DataFrame({"x": [9.0, -9.0, 9.0, 9.0, 9.0], "high": ["yes", "no", "no", "maybe", ""]}).to_csv(
        "new.csv", index=False
    )
    found = score("new.csv")
    assert (found["rows"], found["accuracy"], len(found["notes"])) == (4, 0.5, 2)
    assert "accuracy 50.0% ± " in thalweg("score", "model", "new.csv").out
    claims[["x", "w"]].to_csv("unlabelled.csv", index=False)
    assert "'high'" in refusal("score", "model", "unlabelled.csv")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-t claims --exposure years --model ridge", "--model poisson"),
        ("-t cost --offset base --model mlp", "mlp"),
        ("-t w --task classification --offset base", "two classes"),
        ("-t cost --group w --time years", "not by both"),
    ],
)
def test_what_makes_no_sense_is_refused(options, cause, claims):
    assert cause in refusal("fit", "data.csv", *options.split())


@pytest.mark.parametrize("rows_in_group", [1, 10])
@pytest.mark.parametrize("kind", ["amounts", "counts", "classes"])
def test_a_standard_error_is_the_spread_over_fresh_tables(kind, rows_in_group):
    rng, found = np.random.default_rng(0), []
    for _ in range(300):
        z, weights = rng.normal(size=200), rng.uniform(0.2, 2, 200)
        marks = {
            "amounts": Marks(z + rng.normal(size=200), z, weights),
            "counts": Marks(1.0 * rng.poisson(np.exp(z / 2)), np.exp(z / 2), weights),
            "classes": Marks(1.0 * (z + rng.logistic(size=200) > 1), 1.0 * (z > 1), weights, ranks=z.round()),
        }[kind]
        if rows_in_group > 1:
            marks = marks._replace(groups=np.arange(200)).take(np.arange(200).repeat(rows_in_group))
        found.append(scores(marks, kind == "classes", 1.0 * (kind == "counts")))
    table = pd.DataFrame(found)
    for name in table.columns[::2]:
        assert table[f"{name}_se"].mean() == pytest.approx(table[name].std(), rel=0.15)


def test_a_few_perfect_rows_still_have_an_error():
    y = np.arange(10.0) % 2
    assert scores(Marks(y, y), True, 0)["accuracy_se"] > 0.05


@pytest.mark.parametrize(("rows", "folds"), [(200, 5), (30_000, 1)])
def test_splits_are_stratified(rows, folds):
    rng = np.random.default_rng(0)
    classes = np.r_[np.zeros(rows - 11), np.ones(10), 2]
    splits = held_out_splits(classes, True, 10, rng)
    assert [(np.sum(classes[held] == 1), np.sum(classes[seen] == 2)) for seen, held in splits] == [(2, 1)] * folds
    amounts = rng.permutation(rows) * 1.0
    splits = held_out_splits(amounts, False, 10, rng)
    for seen, held in splits:
        assert sorted([*seen, *held]) == list(range(rows))
        np.testing.assert_array_equal(np.sort(amounts[held]) // 5, np.arange(rows // 5))
    assert len(np.unique([held for _, held in splits])) == folds * rows // 5


@pytest.mark.parametrize(("rows", "distinct", "folds"), [(200, 50, 5), (200, 2, 1), (30_000, 50, 1)])
def test_a_split_by_time_never_sees_the_future(rows, distinct, folds):
    rng = np.random.default_rng(0)
    times = rng.integers(distinct, size=rows) * 1.0
    splits = held_out_splits(rng.normal(size=rows), False, 10, rng, times=times)
    assert len(splits) == folds
    assert all(times[seen].max() < times[held].min() for seen, held in splits)
    assert times[splits[-1].held].max() == times.max()


def test_groups_and_time_take_away_what_a_random_split_gives_away(tmp_path, monkeypatch):
    """Each patient, seen in a week of their own, has a value of y that nothing else predicts."""
    monkeypatch.chdir(tmp_path)
    rng, week = np.random.default_rng(0), np.arange(20).repeat(10)
    names = [f"patient {chr(97 + k)}" for k in week]
    y = rng.normal(size=20)[week] + rng.normal(0, 0.1, 200)
    pd.DataFrame({"patient": names, "ward": names, "week": week, "y": y}).to_csv("data.csv", index=False)
    arguments = "data.csv", "-t", "y", "--columns", "ward"
    assert fit(*arguments)["held_out"]["r2"] > 0.9
    for option, column, rows in (("--group", "patient", 200), ("--time", "week", 100)):
        held = fit(*arguments, option, column)["held_out"]
        assert (held["split"], held["rows"]) == (option[2:], rows)
        assert held["r2"] < 0.05


def test_the_score_of_a_small_table_hardly_depends_on_the_seed(claims):
    found = [fit_x("cost", "--seed", seed)["held_out"] for seed in range(6)]
    assert 0 < np.ptp([held["r2"] for held in found]) < found[0]["r2_se"]


def test_a_perfect_auc_is_no_surer_than_its_rarer_class_allows():
    y = (np.arange(1000) < 6) * 1.0
    found = scores(Marks(y, y, ranks=y), classifying=True, power=0.0)
    assert (found["auc"], found["auc_se"]) == (1, pytest.approx((0.2 * 0.8 / 10) ** 0.5))
    assert found["accuracy_se"] == pytest.approx((2 / 1004 * 1002 / 1004 / 1004) ** 0.5)
