"""What a column is taken to mean."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from tables import HEADER, changed, fit, predict, refusal, sales, write

import thalweg as tw
from thalweg.tables import cells
from thalweg.tables.cells import Reading
from thalweg.tables.infer.summary import Moments
from thalweg.tables.read import dialect


def column_file(tmp_path, values, name="x", **dialect):
    rows = [[value, i % 5, ["a", "b"][i % 2]] for i, value in enumerate(values)]
    return write(tmp_path / "data.csv", [[name, "other", "y"], *rows], **dialect)


def first_feature(data, *options):
    fit(data, "-t", "y", "--out", data.with_name("model"), *options)
    return tw.load(data.with_name("model")).encoding.features[0]


def test_each_kind_of_column(tmp_path):
    report = fit(write(tmp_path / "data.csv", [HEADER, *sales()]), "-t", "bought")
    kinds = {"city": "category", "price": "number", "count": "number", "when": "date", "member": "category"}
    assert report["columns"] == kinds
    assert report["left_out"] == {"id": "identifier", "note": "free text"}
    assert (report["effects"][0]["column"], report["effects"][0]["class"]) == ("price", "yes")


@pytest.mark.parametrize(
    ("text", "reading", "value"),
    [
        ("1,234.5", Reading(), 1234.5),
        ("12,34,567", Reading(), 1234567),
        ("1'234", Reading(), 1234),
        ("12-", Reading(), -12),
        ("1,23", Reading(), None),
        ("0,123", Reading(), None),
        ("inf", Reading(), None),
        ("1.234,5", Reading("number", "comma"), 1234.5),
        ("1.5", Reading("number", "comma"), None),
        ("-$1,200", Reading(unit="$"), -1200),
        ("12.5 kg", Reading(unit="kg"), 12.5),
        ("12.5", Reading(unit="kg"), None),
        ("02/01/1970", Reading("date", "day-first"), 1),
        ("02/01/1970", Reading("date", "month-first"), 31),
        ("1970-02", Reading("date", "day-first"), 31),
        ("1970-01-03 6:00 PM", Reading("date", "day-first"), 2.75),
        ("3 Jan 1970 12:00 am", Reading("date", "day-first"), 2),
        ("06:00", Reading("date", "day-first"), 0.25),
        ("31/02/1970", Reading("date", "day-first"), None),
    ],
)
def test_cells(text, reading, value):
    np.testing.assert_array_equal(cells.parse(pa.array([text]), reading), [np.nan if value is None else value])


def test_a_typed_time_is_read_as_its_text_is():
    zoned = pa.array([datetime(2024, 7, 1, 10, tzinfo=UTC)], pa.timestamp("us", "Europe/Paris"))
    reading = Reading("date", "day-first")
    assert cells.values(zoned, reading) == cells.values(pa.array(["2024-07-01T12:00:00+02:00"]), reading)


def test_moments_add_up_despite_a_large_mean():
    values = 1e9 + np.random.default_rng(0).normal(size=1000)
    total = sum(map(Moments.of, np.split(values, [0, 1, 400])), Moments())
    assert total.deviation == pytest.approx(values.std(), rel=1e-7)


@pytest.mark.parametrize(("late", "value"), [("1.6", 1.6), ("NA", None), ("3000000000", 3e9), ("'1,500'", None)])
def test_a_column_is_judged_over_all_its_rows(late, value, tmp_path, monkeypatch):
    monkeypatch.setattr(dialect, "BLOCK", 1)
    early = [i % 9 for i in range(3000)]
    data = column_file(tmp_path, [*early, late])
    if late.startswith("'"):
        assert late in refusal("fit", data, "-t", "y")
        return
    feature = first_feature(data)
    assert feature.mean == pytest.approx(np.mean(early if value is None else [*early, value]), rel=1e-12)
    assert feature.flag == (value is None)
    assert len(predict(tmp_path / "model", data)) == 3002


def test_a_spoilt_number_never_becomes_a_category_in_silence(tmp_path):
    data = column_file(tmp_path, [*(i * 1.5 for i in range(40)), "about 5"])
    assert "--missing 'about 5'" in refusal("fit", data, "-t", "y")
    assert first_feature(data, "--missing", "about 5").mean == pytest.approx(29.25)
    assert len(first_feature(data, "--categorical", "x").levels) == 41
    few = column_file(tmp_path, ["0", "1", "2", "3+"] * 10)
    assert "categories, since it also has '3+'" in fit(few, "-t", "y")["notes"][0]


@pytest.mark.parametrize("target", [["x", "--task", "classification"], ["y"]])
def test_an_overflowing_number_is_refused(target, tmp_path):
    assert "it has 'inf'" in refusal("fit", column_file(tmp_path, ["1", "1e400"] * 9), "-t", *target)


def test_a_spoilt_first_row_is_not_taken_for_a_header(tmp_path):
    rows = sales()
    rows[0][4] = "about 5"
    assert "'about 5'" in refusal("fit", write(tmp_path / "data.csv", [row[2:] for row in rows]), "-t", "last")


@pytest.mark.parametrize(
    ("values", "separator", "option", "means"),
    [
        (["1,250", "2,750"], ",", "--decimal", {"point": 2000, "comma": 2}),
        (["1.250", "2.750"], ";", "--decimal", {"point": 2, "comma": 2000}),
        (["02/01/1970", "04/01/1970"], ",", "--dates", {"day-first": 2, "month-first": 60.5}),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(values, separator, option, means, tmp_path):
    data = column_file(tmp_path, values * 10, delimiter=separator)
    message = refusal("fit", data, "-t", "y")
    for choice, mean in means.items():
        assert f"{option} {choice}" in message
        assert first_feature(data, option, choice).mean == mean


def test_another_column_settles_an_ambiguous_one(tmp_path):
    rows = [["x", "z", "y"], *[["1.250", "0,5", "a"], ["2.750", "1,25", "b"]] * 10]
    assert first_feature(write(tmp_path / "data.csv", rows, delimiter=";")).mean == 2000


def test_a_late_thousands_point_among_semicolons_is_not_a_fraction(tmp_path, monkeypatch):
    monkeypatch.setattr(dialect, "BLOCK", 1)
    data = column_file(tmp_path, [*range(500)] * 6 + ["1.250"], delimiter=";")
    assert "--decimal" in refusal("fit", data, "-t", "y")


def test_identifiers(tmp_path):
    counter = column_file(tmp_path, range(50))
    assert fit(counter, "-t", "y")["left_out"] == {"x": "row number"}
    assert fit(counter, "-t", "y", "--numeric", "x")["left_out"] == {}
    assert fit(column_file(tmp_path, range(1950, 2000)), "-t", "y")["left_out"] == {}
    assert fit(column_file(tmp_path, range(0, 150, 3), ""), "-t", "y")["left_out"] == {"unnamed index": "identifier"}
    assert first_feature(column_file(tmp_path, [7, 3, 12] * 20, "store_id")).levels == ["12", "3", "7"]


def test_spellings_are_joined_aloud(tmp_path):
    data = column_file(tmp_path, ["male", "female", "a", "A"] * 9 + ["MALE", "female."])
    assert "joined" in fit(data, "-t", "y")["notes"][0]
    assert first_feature(data).levels == ["A", "a", "female", "male"]
    assert len(first_feature(data, "--categorical", "x").levels) == 6


@pytest.mark.parametrize(
    ("values", "options", "classes"),
    [
        (["1", "0.0", "1.0"], [], [0, 1]),
        (["3", "1", "2"], [], [1, 2, 3]),
        (["3", "1", "2"], ["--task", "regression"], None),
        (["3", "1", "2"], ["--model", "poisson"], None),
        (["0.5", "1", "2"], [], None),
        (["Yes", "no", "Yes", "YES", "NA"], [], ["Yes", "no"]),
    ],
)
def test_the_task_follows_from_the_target(values, options, classes, tmp_path):
    assert fit(column_file(tmp_path, values * 12), "-t", "x", *options)["classes"] == classes


def test_targets_that_cannot_be_learned(tmp_path):
    data = write(tmp_path / "data.csv", [HEADER, *changed(sales(), "member", lambda text: "true")])
    for target, cause in {"note": "too many", "when": "dates", "member": "every row", "bougt": "'bought'"}.items():
        assert cause in refusal("fit", data, "-t", target)


def test_date_features_find_a_weekly_pattern(tmp_path):
    days = np.datetime64("2024-01-01") + np.arange(200)
    rows = [[day, 10.5 * (day.item().weekday() == 5) + i % 3 / 10] for i, day in enumerate(days)]
    report = fit(write(tmp_path / "data.csv", [["day", "y"], *rows]), "-t", "y")
    assert report["effects"][0]["term"] == "day: Saturday"
    assert report["held_out"]["r2"] > 0.99


def test_a_spoilt_number_in_a_tiny_table_makes_no_identifier(tmp_path):
    assert "'about 5'" in refusal("fit", column_file(tmp_path, [1.5, 2.5, 4, 7, 9, "about 5"]), "-t", "y")
