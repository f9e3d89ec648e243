"""thalweg predict."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from tables import HEADER, changed, fit, predict, probabilities, refusal, sales, thalweg, write

import thalweg as tw

ROWS = sales()


@pytest.fixture(autouse=True)
def expected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit(write("data.csv", [HEADER, *ROWS]), "-t", "bought", "--out", "model")
    return probabilities("model", "data.csv")


def test_a_header_and_a_row_for_each_row(expected):
    assert thalweg("predict", "model", "data.csv", "--out", "out.csv", "-p", "--keep", "id").status == 0
    out = pl.read_csv("out.csv")
    assert out.columns == ["id", "prediction", "probability_no", "probability_yes"]
    assert out["id"].to_list() == list(range(1, 121))
    assert out["prediction"].to_list() == np.array(["no", "yes"])[expected.argmax(axis=1)].tolist()
    assert thalweg("predict", "model", "data.csv", "--out", "out.parquet", "-p").status == 0
    assert pl.read_parquet("out.parquet").equals(out.drop("id"))


@pytest.mark.parametrize("rows", [slice(None), slice(3, 4)])
@pytest.mark.parametrize("header", [True, False])
def test_the_target_is_not_needed(rows, header, expected):
    write("new.csv", [row[:-1] for row in [HEADER] * header + ROWS[rows]])
    np.testing.assert_allclose(probabilities("model", "new.csv"), expected[rows], atol=1e-12)


def test_an_unseen_category_lies_among_the_seen():
    write("new.csv", [HEADER, *(changed(ROWS[:1], "city", lambda _, c=c: c)[0] for c in ("Oslo", "Köln", "Zürich"))])
    unseen, high, low = probabilities("model", "new.csv")[:, 1]
    assert low < unseen < high
    assert "new to the model, and has no effect: 1 ('Oslo')" in thalweg("predict", "model", "new.csv").err


def test_the_order_of_dates_is_remembered_for_a_file_that_cannot_show_it(expected):
    rows = changed(ROWS, "when", lambda text: "/".join(text.split("-")[::-1]))
    fit(write("data.csv", [HEADER, *rows]), "-t", "bought", "--out", "model")
    i = next(i for i, row in enumerate(rows) if row[5][3:5] < row[5][:2] < "13")
    np.testing.assert_allclose(probabilities("model", write("new.csv", [HEADER, rows[i]])), expected[[i]])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([row[:2] + row[3:] for row in [HEADER, *ROWS]], "lacks: 'city'"),
        ([row[3:] for row in ROWS], "needs 8 columns, or 7"),
        ([HEADER, *changed(ROWS, "count", lambda text: "many")], "it has 'many'"),
        ([HEADER, *changed(ROWS, "count", lambda text: text + "%")], "numbers in '%'"),
        ([HEADER, *changed(ROWS, "when", lambda text: "45000")], "fitted to dates"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_tables_that_do_not_suit_the_model(rows, cause, tmp_path):
    assert cause in refusal("predict", "model", write("new.csv", rows), "--out", "out.csv")
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("out", ["data.csv", "model"])
def test_inputs_are_never_overwritten(out):
    assert "would be lost" in refusal("predict", "model", "data.csv", "--out", out)


def test_the_model_in_python(expected):
    model = tw.load("model")
    for data in ("data.csv", pd.read_csv("data.csv"), pl.read_csv("data.csv", try_parse_dates=True)):
        np.testing.assert_allclose(model.predict_proba(data), expected, atol=1e-12)
    tw.save(model, "copy")
    assert tw.load("copy").predict("data.csv").tolist() == [row[0] for row in predict("model", "data.csv")[1:]]


def test_an_estimator_that_was_fitted_in_python():
    frame = pd.read_csv("data.csv")
    estimator = tw.LogisticRegression().fit(frame[["count", "id"]], frame["city"])
    tw.save(estimator, "bare")
    assert [row[0] for row in predict("bare", "data.csv")[1:]] == estimator.predict(frame[["count", "id"]]).tolist()
    tw.save(tw.Ridge().fit(frame[["price"]].fillna(0), frame["count"]), "bare")
    assert "missing values" in refusal("predict", "bare", "data.csv")
    assert "no probabilities" in refusal("predict", "bare", "data.csv", "-p")
