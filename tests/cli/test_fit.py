"""thalweg fit, and what the commands share."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from tables import HEADER, changed, fit, predict, probabilities, refusal, sales, thalweg, write

import thalweg as tw
from thalweg.cli.models import FAMILIES
from thalweg.tables import training
from thalweg.tables.encode import encoder


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write("data.csv", [HEADER, *sales()])


def test_the_model_is_that_of_the_usual_pipeline_on_all_rows(data):
    report = fit(data, "-t", "bought", "--drop", "when,member", "--out", "model", "--C", 0.5)
    frame = pd.read_csv(data)
    numbers = frame[["price", "count"]]
    standard = ((numbers - numbers.mean()) / numbers.std(ddof=0)).fillna(0)
    X = np.column_stack([standard, frame["price"].isna(), pd.get_dummies(frame["city"])])
    peer = linear_model.LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12).fit(X, frame["bought"])
    np.testing.assert_allclose(probabilities("model", data), peer.predict_proba(X), atol=1e-8)
    assert (report["status"], report["held_out"]["rows"], report["held_out"]["trained_on"]) == ("certified", 120, 96)
    assert report["gap"] <= 1e-6 * report["objective"]


def test_the_held_out_score_is_from_unseen_rows(data):
    noise = np.random.default_rng(0).normal(size=(100, 71))
    write(data, [[f"c{j}" for j in range(71)], *noise])
    assert fit(data, "-t", "last")["held_out"]["r2"] < 0  # on its own rows the fit explains 70%


def test_a_wide_table_is_fitted_to_the_full_tolerance(data):
    values = np.random.default_rng(0).normal(size=(30, 50))
    report = fit(write(data, [[f"c{j}" for j in range(50)], *values]), "-t", "last", "-o", "model")
    assert tw.load("model").estimator.tol == 1e-6
    assert report["held_out"]["rows"] == 30


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_command_saves_the_very_fit_of_the_estimator(classes, data):
    X = np.random.default_rng(0).normal(size=(9, 3))  # too few rows to hold any out, so the fit starts afresh
    y = np.arange(9) % classes if classes else np.exp(X[:, 0])
    dump_svmlight_file(X, y, "train")
    X, y = load_svmlight_file("train")
    task = "classification" if classes else "regression"
    fit("train", "--task", task, "-o", "model", "--C" if classes else "--alpha", 3)
    expected = (tw.LogisticRegression(C=3.0) if classes else tw.Ridge(3.0)).fit(X, y)
    np.testing.assert_equal(vars(tw.load("model").estimator), vars(expected))
    predicted = np.array(predict("model", "train")[1:], float)[:, 0]
    np.testing.assert_allclose(predicted, expected.predict(X), rtol=1e-12)


def test_a_network_that_was_cut_short_does_not_replace_a_model(data, tmp_path):
    network = "fit", data, "-t", "bought", "--model", "mlp", "--hidden", 4, "-o", "model"
    assert thalweg(*network).status == 0
    good = (tmp_path / "model").read_bytes()
    outcome = thalweg(*network, "--max-iter", 1)
    assert (outcome.status, (tmp_path / "model").read_bytes()) == (3, good)
    assert "Raise --max-iter" in outcome.out
    assert thalweg(*network, "--max-iter", 1, "--force").status == 3
    assert "did not converge" in thalweg("predict", "model", data).err


@pytest.mark.parametrize("options", [["--cv", 3], ["--model", "lasso"]])
@pytest.mark.parametrize("role", ["--group", "--time"])
def test_the_folds_that_choose_the_penalty_heed_groups_and_times(role, options, data):
    """Each row stands four times. Random folds would reward learning the noise by heart."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.column_stack([np.arange(40), rng.normal(size=(40, 31))]).repeat(4, axis=0))
    write(data, [["unit", *(f"c{j}" for j in range(31))], *rows])
    by_rows = fit(data, "-t", "last", "--drop", "unit", *options)["parameters"]["alpha"]
    assert fit(data, "-t", "last", role, "unit", "-o", "model", *options)["parameters"]["alpha"] > 30 * by_rows
    assert tw.load("model").estimator.cv in (3, 5)  # and no list of rows


def test_one_group_cannot_choose_a_penalty(data):
    write(data, [["site", "x", "y"], *(["a", i % 7 + 0.5, i / 3] for i in range(30))])
    assert "two groups" in refusal("fit", data, "-t", "y", "--group", "site", "--cv", 3)


def test_a_file_with_none_of_the_classes_is_not_scored(data):
    fit(data, "-t", "bought", "-o", "model")
    write("new.csv", [HEADER, *changed(sales(), "bought", {"no": "nein", "yes": "ja"}.get)])
    assert "'no', 'yes'" in refusal("score", "model", "new.csv")


@pytest.mark.parametrize("model", FAMILIES)
def test_every_model_fits_saves_and_predicts(model, data):
    target = "bought" if FAMILIES[model].task != "regression" else "count"
    options = ["--hidden", "8"] if model == "mlp" else []
    outcome = thalweg("fit", data, "-t", target, "--model", model, "--out", "model", "--drop", "when", *options)
    assert (outcome.status, outcome.err) == (0, "")
    assert len(predict("model", data)) == 121
    assert thalweg("score", "model", data).status == 0
    assert ("is a network" in refusal("show", "model")) if model == "mlp" else thalweg("show", "model").status == 0


def test_parameters_reach_the_estimator(data):
    fit(data, "-t", "bought", "-o", "model", "--C", 2, "--l1-ratio", 1, "--balanced", "--tol", 1e-4, "--device", "cpu")
    given = {"C": 2, "l1_ratio": 1, "class_weight": "balanced", "tol": 1e-4, "device": "cpu", "warm_start": False}
    assert given.items() <= tw.load("model").estimator.get_params().items()
    for target, name in (("bought", "LogisticRegressionCV"), ("price", "RidgeCV")):
        assert fit(data, "-t", target, "--cv", 3, "-o", "model")["model"] == name


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm(zero_based, data):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 5)).round(3) * (rng.random((80, 5)) < 0.5)
    y = np.sign(X[:, 0] + rng.normal(size=80))
    dump_svmlight_file(X, y, "train", zero_based=zero_based, comment="a comment")
    fit("train", "--out", "model")
    peer = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    np.testing.assert_allclose(probabilities("model", "train"), peer.predict_proba(X), atol=1e-8)
    write("new", [[f"{2 - zero_based}:1.5 99:1"]])
    np.testing.assert_allclose(probabilities("model", "new"), peer.predict_proba([[0, 1.5, 0, 0, 0]]), atol=1e-8)
    write("wide", [["1 1:1"], ["-1 2000000000:1"]])
    assert "limit is 50,000,000" in refusal("fit", "wide")


@pytest.mark.parametrize("sparse", [False, True])
def test_data_beyond_the_memory_stream_to_the_same_model(sparse, data, monkeypatch):
    arguments = data, "-t", "price", "--categorical", "count"
    expected = fit(*arguments)
    monkeypatch.setattr(encoder, "DENSE_UP_TO", 0 if sparse else 2**30)
    report = fit(*arguments, "--memory", "1KB")
    assert (expected["data"], report["data"]) == ("in memory", "streamed from the disk")
    assert report["objective"] == pytest.approx(expected["objective"], rel=1e-9)


def test_a_large_matrix_is_in_float32_unless_nothing_is_penalised(data, monkeypatch):
    expected = fit(data, "-t", "price")["objective"]
    monkeypatch.setattr(training, "SINGLE_FROM", 0)
    monkeypatch.setattr("thalweg.cli.fit.KERNELS_FROM", 0)
    report = fit(data, "-t", "price")
    assert (report["precision"], report["objective"]) == ("float32", pytest.approx(expected, rel=1e-7))
    assert fit(data, "-t", "price", "--model", "linear")["precision"] == "float64"


def test_a_fit_that_did_not_converge_has_its_own_status(data):
    outcome = thalweg("fit", data, "-t", "bought", "--max-time", 0)
    assert outcome.status == 3
    assert "NOT CONVERGED" in outcome.out
    assert "--max-time" in outcome.out
    write(data, [["x", "y"], *([i + 0.5, int(i > 14)] for i in range(30))])
    outcome = thalweg("fit", data, "-t", "y", "--C", "inf", "--json")
    assert (outcome.status, json.loads(outcome.out)["status"]) == (3, "separated")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit data.csv", "--target"),
        ("fit absent.csv -t y", "no such file"),
        ("fit data.csv -t bought --alpha 1", "--alpha does not apply"),
        ("fit data.csv -t bought --C 0", "C must be"),
        ("fit data.csv -t bought --tol -1", "0 or more"),
        ("fit data.csv -t bought --model ridge", "should hold numbers"),
        ("fit data.csv -t price --model poisson", "oisson"),
        ("fit data.csv -t bought --drop bought", "cannot be dropped"),
        ("fit data.csv -t bought --out ./data.csv", "would be lost"),
        ("fit data.csv -t bought --out link", "would be lost"),
        ("fit data.csv -t bought --out other", "left alone"),
        ("fit data.csv -t bought --out nowhere/model", "does not exist"),
        ("fit data.csv -t bought --plot data.csv", "must end in"),
        ("predict data.csv data.csv", "not a thalweg model"),
        ("compare data.csv -t bought --methods gd,fast", "no method 'fast'"),
        ("train", "invalid choice"),
    ],
)
def test_errors_are_one_line_and_harm_no_file(arguments, cause, data, tmp_path):
    os.link(data, "link")
    write("other", [["precious"]])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cause in refusal(*arguments.split())
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_names_and_labels_stay_text(data, tmp_path):
    names = ["[bold]\x1b[31m$\\frac{$", "^a$", "*", "y'; DROP"]
    rows = [[i % 7, i % 5, "ab"[i % 2], ["$_{", "=1+1"][i % 7 > 3]] for i in range(60)]
    outcome = thalweg("fit", write(data, [names, *rows]), "-t", names[-1], "-o", "model", "--plot", "fit.png")
    assert outcome.status == 0, outcome.err
    assert "[bold]\\x1b[31m$\\frac{$" in outcome.out
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    assert {row[-1] for row in predict("model", data, "--keep", "^a$,*")} == {"prediction", "$_{", "'=1+1"}


def test_compare_and_demo(data, tmp_path):
    outcome = thalweg("compare", data, "-t", "bought", "--methods", "gd,lbfgs", "--max-iter", 80, "--json")
    race = json.loads(outcome.out)
    assert race["optimum"] == pytest.approx(fit(data, "-t", "bought")["objective"], rel=1e-9)
    assert race["methods"]["lbfgs"]["ifo_calls"] < race["methods"]["gd"]["ifo_calls"]
    outcome = thalweg("demo")
    assert outcome.status == 0
    assert "certified" in outcome.out
    assert str(tmp_path / "thalweg-demo.png") in outcome.out
    assert thalweg("demo").status == 0
    pictures = {path.name for path in tmp_path.glob("*.png")}
    assert pictures == {"thalweg-compare.png", "thalweg-demo.png", "thalweg-demo-2.png"}


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", ["numpy"]),
        ("predict model data.csv", ["sklearn", "scipy", "pandas.core"]),
        ("fit data.csv -t bought -o model", ["sklearn", "numba", "pandas.core", "matplotlib"]),
    ],
)
def test_slow_imports_are_spared(arguments, unwanted, data):
    fit(data, "-t", "bought", "-o", "model")
    command = [sys.executable, "-X", "importtime", "-m", "thalweg", *arguments.split()]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not {line.rpartition("|")[2].strip() for line in imports.splitlines()}.intersection(unwanted)
