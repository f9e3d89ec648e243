"""thalweg show, and the report's account of the columns."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.datasets import dump_svmlight_file
from tables import HEADER, changed, fit, probabilities, sales, thalweg, write

import thalweg as tw
from thalweg.cli.numbers import number, with_error


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shown(model):
    return pd.read_csv(io.StringIO(thalweg("show", model, "--csv").out))


def test_coefficients_are_in_the_units_of_the_data():
    rng = np.random.default_rng(0)
    area, days = rng.normal(2000, 300, 50).round(), rng.integers(19000, 19005, 50)
    dates = days.astype("datetime64[D]")
    write("data.csv", [["area", "sold", "price"], *zip(area, dates, 7 + 250 * area - 3 * days, strict=True)])
    fit("data.csv", "-t", "price", "--model", "linear", "-o", "model")
    found = dict(shown("model")[["term", "coefficient"]].values)
    assert found == pytest.approx({"(intercept)": 7, "area": 250, "sold": -3}, abs=1e-3)
    assert ["+250", number(area.mean(), 6), "area"] in [
        line.split() for line in thalweg("show", "model").out.split("\n")
    ]


@pytest.mark.parametrize("target", ["bought", "city"])
def test_the_coefficients_alone_give_the_predictions(target):
    fit(write("data.csv", [HEADER, *sales()]), "-t", target, "--columns", "city,price,count,bought", "-o", "model")
    frame, scores = pd.read_csv("data.csv"), {}
    for row in json.loads(thalweg("show", "model", "--json").out)["coefficients"]:
        if row["column"] is None:
            values = 1
        elif row["mean"] is not None:
            values = frame[row["column"]].fillna(row["mean"])
        else:
            values = frame[row["column"]] == row["level"] if row["level"] else frame[row["column"]].isna()
        scores[row["class"]] = scores.get(row["class"], 0) + row["coefficient"] * values
    labels = tw.load("model").classes_
    table = np.column_stack([scores.get(label, np.zeros(len(frame))) for label in labels])
    np.testing.assert_allclose(softmax(table, axis=1), probabilities("model", "data.csv"), atol=1e-10)


def test_the_format_follows_the_name():
    fit(write("data.csv", [HEADER, *sales()]), "-t", "price", "-o", "model")
    for name, options in (("c.csv", ["--csv"]), ("c.json", ["--format", "json"]), ("c.txt", [])):
        assert thalweg("show", "model", "-o", name).status == 0
        with open(name, encoding="utf-8") as file:
            assert file.read() == thalweg("show", "model", *options).out
    assert len(shown("model")) == 1 + tw.load("model").estimator.n_features_in_


def test_models_whose_columns_are_used_as_they_are():
    X = np.random.default_rng(0).normal(size=(30, 3))
    estimator = tw.Ridge().fit(pd.DataFrame(X, columns=["a", "=b", "\x1b[2J"]), X[:, :2] + 5)
    tw.save(estimator, "bare")
    np.testing.assert_allclose(shown("bare")["coefficient"], np.c_[estimator.intercept_, estimator.coef_].ravel())
    assert shown("bare")["term"][2] == "'=b"
    assert "\x1b" not in thalweg("show", "bare").out
    dump_svmlight_file(X, X[:, 0] > 0, "train", zero_based=False)
    fit("train", "-o", "model")
    assert shown("model")["term"].tolist() == ["(intercept)", "feature 1", "feature 2", "feature 3"]
    np.testing.assert_allclose(shown("model")["coefficient"][1:], tw.load("model").estimator.coef_[0])


def test_the_report_says_how_each_column_was_read():
    rows = changed(sales(), "when", lambda text: "/".join(text.split("-")[::-1]))
    write(
        "data.csv",
        [HEADER, *changed(rows, "price", lambda text: text and text.replace(".", ",") + " €")],
        delimiter=";",
    )
    report = " ".join(thalweg("fit", "data.csv", "-t", "bought", "--weights", "count").out.split())
    assert "'price' number in '€', decimal comma; 17 missing" in report
    assert "'when' date, day-first" in report
    assert "'city' category, 3 levels ('Köln', 'São Paulo', 'Zürich')" in report
    assert "'count' the weights: number" in report


def test_a_wide_table_shows_the_columns_with_most_to_tell():
    values = np.random.default_rng(0).normal(size=(30, 60)).round(2).astype(str)
    values[0, 55] = ""
    report = thalweg("fit", write("data.csv", [[f"c{j}" for j in range(60)], *values]), "-t", "last").out
    assert "'c55'  number; 1 missing" in report
    assert "and 20 numbers more" in report


def test_numbers_are_readable():
    values = [1234567.8, 0.00012345678, -2.5, 100.0, 0.0, 3e-9]
    assert list(map(number, values)) == ["1,234,568", "0.0001235", "-2.5", "100", "0", "3e-09"]
    assert with_error(0.81234, 0.0456) == "0.812 ± 0.046"
    assert with_error(123456.7, 2345.6) == "123,457 ± 2,346"
    assert with_error(np.nan, np.nan) == "undefined"
