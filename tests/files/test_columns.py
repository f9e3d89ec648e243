"""Columns are read as they are declared or written, and new rows as the training rows were."""

import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow.parquet import write_table
from tables import fit, predict, refusal, thalweg, write

import thalweg as tw

N = 60
DAYS = [date(2019, 1, 13) + timedelta(11 * i) for i in range(N)]
NOISE = np.random.default_rng(0).normal(size=N).round(2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(x, y=NOISE + 0.5, name="x", other=NOISE[::-1], **dialect):
    return write("data", [[name, "other", "y"], *zip(x * (N // len(x)), other, y, strict=True)], **dialect)


def model(data, *options):
    fit(data, "-t", "y", "-o", "model", *options)
    return tw.load("model")


def feature(data, *options):
    return model(data, *options).encoding.features[0]


def notes(data):
    return " ".join(fit(data, "-t", "y")["notes"])


@pytest.mark.parametrize("option", ["comma", "x=comma"])
@pytest.mark.parametrize("separator", ["\t", ","])
def test_the_decimal_mark_is_final(option, separator):
    y = np.arange(N) * 37 + 1001
    data = table([f"{each / 1000:.3f}" for each in y], y, other=y % 7, delimiter=separator)
    fitted = model(data, "--decimal", option, "--model", "linear")
    assert fitted.predict(data) == pytest.approx(y)
    assert fitted.predict(write("new", [["x", "other"], ["2.500", 0]])) == pytest.approx([2500])
    write("new", [["x", "other"], ["2.500", 0], ["2.5", 0]])
    assert "--decimal comma, which '2.5' contradicts" in refusal("predict", "model", "new")
    assert float(predict("model", "new", "--decimal", "point")[1][0]) == pytest.approx(2.5)


def test_a_file_with_semicolons_may_have_another_decimal_mark():
    model(table([0.5, 1.25]))
    assert "--decimal comma" in refusal("predict", "model", write("new", [["x", "other"], ["1,250", 1]], delimiter=";"))


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_column_of_lists_does_not_settle_the_decimal_mark(separator):
    data = table(["1,250", "2,750"], range(N), other=["1,2", "3"] * 30, delimiter=separator)
    assert "--decimal point" in refusal("fit", data, "-t", "y")


def test_the_order_of_dates_is_final():
    fitted = model(table([f"{day:%d/%m/%Y}" for day in DAYS], np.arange(N) * 11), "--model", "linear")
    assert fitted.predict(write("new", [["x", "other"], ["04/02/2019", 0]], delimiter=";")) == pytest.approx([22])
    write("new", [["x", "other"], ["04/02/2019", 0], ["02/15/2019", 0]])
    assert "--dates day-first, which '02/15/2019' contradicts" in refusal("predict", "model", "new")


@pytest.mark.parametrize("form", ["%y-%m-%d", "%y/%m/%d"])
def test_dates_that_may_begin_with_the_year_are_asked_about(form):
    data = table([f"{day:{form}}" for day in DAYS])
    assert "--dates year-first" in refusal("fit", data, "-t", "y")
    assert feature(data, "--dates=year-first").mean == np.mean([(day - date(1970, 1, 1)).days for day in DAYS])
    assert len(tw.load("model").predict(data)) == N


def test_years_of_two_digits():
    data = table(["13/01/65", "13/01/75"])
    assert "two digits" in notes(data)
    fitted = model(data, "--last-year=2030")
    assert fitted.encoding.features[0].mean == pytest.approx(12, abs=1)
    in_full = write("new", [["x", "other"], ["1965-01-13", NOISE[-1]]])
    assert fitted.predict(data)[0] == pytest.approx(fitted.predict(in_full)[0])
    assert "--last-year" in refusal(
        "fit", table([f"13/01/{i * 5 % 100 + i // 20 * 2:02}" for i in range(N)]), "-t", "y"
    )


def test_compact_dates_that_pandas_reads_as_numbers():
    fitted = model(data := table([f"{day:%Y%m%d}" for day in DAYS]))
    assert fitted.encoding.features[0].kind == "date"
    assert fitted.predict(pd.read_csv(data)) == pytest.approx(fitted.predict(data))


@pytest.mark.parametrize(("new", "note"), [([1, 0], "new to the model"), ([True, None], "Missing values of 'x'")])
def test_notes_are_warnings_in_python(new, note):
    fitted = model(table([True, False]))
    with pytest.warns(UserWarning, match=note):
        fitted.predict(pd.DataFrame({"x": new, "other": 0.0}))


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("x", ["01", "02", "10"]),
        ("x", ["1A", "2A", "3A"]),
        ("PostalCode", ["10115", "80331"]),
        ("x", ["1", "2", "none", "unknown"]),
    ],
)
def test_codes_are_kept_as_written(name, levels):
    assert feature(table(levels, name=name)).levels == levels


def test_amounts_with_a_unit_are_no_codes():
    assert feature(table(["1 A", "3 A"])).mean == feature(table(["1.5A", "2.5A"])).mean == 2


def test_a_code_that_has_lost_its_zero():
    model(table(["02134", "07030", "94110"]))
    outcome = thalweg("predict", "model", write("new", [["x", "other"], ["2134", 0], ["02134", 0]]))
    assert len(set(outcome.out.split()[1:])) == 1 and not outcome.err


@pytest.mark.parametrize(
    "labels",
    [["1.1", "1.10", "2.0"], ["01", "02"], ["3A", "4A", "5A"], ["Down", "Up"], ["B", "Cat", "ant"], ["0.50", "1.50"]],
)
def test_labels_are_kept_as_written_and_sorted_as_numpy_sorts_them(labels):
    y = labels[::-1] * (N // len(labels))
    fitted = model(data := table([f"is {label}!" for label in y], y))
    assert fitted.classes_.tolist() == np.unique(y).tolist()
    assert fitted.predict(data).tolist() == y


def test_vague_gaps_among_labels_of_numbers_are_no_class():
    report = fit(table([1, 2], ["01", "02", "-"] * 20), "-t", "y")
    assert (report["classes"], report["rows"]) == (["01", "02"], 40)


def test_many_whole_numbers_in_the_target():
    for first in (3, 1):
        write(f"from{first}", [["x", "y"], *([i % 7, first + i % 15] for i in range(300))])
    assert fit("from3", "-t", "y")["task"] == "regression"
    assert "--task regression or --task classification" in refusal("fit", "from1", "-t", "y")


@pytest.mark.parametrize("name", ["customerid", "JOBID", "Invoice No", "order_number"])
def test_identifiers_are_left_out(name):
    assert fit(table(list(range(1000, 1000 + 7 * N, 7)), name=name), "-t", "y")["left_out"] == {name: "identifier"}


@pytest.mark.parametrize(
    ("name", "step"),
    [("amount_paid", 7), ("lines_of_code", 7), ("visitsPerID", 7), ("week", 1), ("WeekNumber", 1), ("t", 1)],
)
def test_amounts_and_times_are_kept(name, step):
    assert feature(table(list(range(1, step * N + 1, step)), name=name)).column == name


def test_the_target_among_the_features_is_pointed_out():
    x = list(NOISE)
    assert "Column 'x' all but equals" in notes(table(x, (3 * NOISE).round(1)))
    assert "sum of 'x', 'other' all but equals" in notes(table(x, NOISE - NOISE[::-1]))
    assert "Column 'x' all but equals" in notes(table(["dead", "alive"], [0, 1] * 30))
    assert not notes(table(x, NOISE + np.roll(NOISE, 1) / 5))
    assert not notes(table(["a", "b"], [0, 1] * 28 + [1, 0] * 2))


def test_all_stray_values_are_named_at_once():
    strays = ["lost", "n.d.", "<5", "void", "tbd", "x"]
    assert all(repr(stray) in refusal("fit", table([*NOISE[6:], *strays]), "-t", "y") for stray in strays)


def test_numbers_among_many_unknown_gaps_do_not_become_categories():
    assert "--missing 'n.d.'" in refusal("fit", table([*NOISE[:15], *["n.d."] * 45]), "-t", "y")


def test_none_among_amounts_and_gaps_is_asked_about():
    data = table([*NOISE[2:], "none", ""])
    assert "--missing 'x=none'" in refusal("fit", data, "-t", "y")
    assert feature(data, "--missing", "x=none").flag


def test_a_missing_value_for_one_column():
    fitted = model(table([0, 4, 8, 6], [0, 1, 2] * 20), "--missing", "X=0")
    assert (fitted.classes_.tolist(), fitted.encoding.features[0].mean) == ([0, 1, 2], 6)
    zero, gap = fitted.predict_proba(pd.DataFrame({"x": [0, np.nan], "other": 0.0}))
    assert zero == pytest.approx(gap)
    assert "no column 'z'" in refusal("fit", "data", "-t", "y", "--missing", "z=0")


@pytest.mark.parametrize(
    ("spelling", "usual", "separator"),
    [("-999.0", "4.5", ","), ("-999.000", "4,5", ";"), ("-999,00", "4,5", ";"), ("-9.99e2", "4.5", ",")],
)
@pytest.mark.parametrize("option", ["--missing=-999", "--missing=x=-999"])
def test_a_missing_number_in_any_spelling(spelling, usual, separator, option):
    data = table([spelling, usual, "-"], range(N), other=range(100, 100 + N), delimiter=separator)
    thousands = spelling == "-999.000"
    assert feature(data, option).mean == pytest.approx((4.5 - 999_000) / 2 if thousands else 4.5)


def test_a_missing_number_among_categories_and_in_single_precision():
    assert feature(table(["9.0", "1", "2"]), "--categorical=x", "--missing=x=9").levels == ["1", "2", ""]
    assert feature(parquet(np.float32([-99.9, 1, 3] * 20)), "--missing=x=-99.9").mean == 2


@pytest.mark.parametrize("late", [[], ["7"] * 3000])
@pytest.mark.parametrize("codes", [["3.1", "3.10", "3.2"], ["038.9", "250.01", "401.9"], ["02134", "10115"]])
def test_codes_that_look_like_numbers(codes, late):
    early = [codes[-1]] * len(late)
    data = write("data", [["x", "y"], *([code, i % 23] for i, code in enumerate(early + codes * 20))])
    assert feature(data, "--task=regression").levels == codes


@pytest.mark.parametrize("amounts", [["3.5", "3.50", "3.05"], ["09.50", "12.25"]])
def test_amounts_that_look_like_codes(amounts):
    assert feature(table(amounts)).mean == pytest.approx(np.mean(np.array(amounts, float)))


def test_declared_text():
    assert feature(parquet(["1", "2", "30"] * 20)).levels == ["1", "2", "30"]
    data = parquet([str(i + 0.5) for i in range(N)])
    assert "--numeric or --categorical" in refusal("fit", data, "-t", "y")
    assert feature(data, "--numeric=x").mean == N / 2


@pytest.mark.parametrize(
    "form", ["%b-%y", "%B %Y", "%m/%Y", "%YM%m", "%YQ{quarter}", "%Y-Q{quarter}", "Q{quarter} %Y", "%G-W%V"]
)
def test_written_periods_are_dates(form):
    firsts = [date(2000 + i // 4, 1 + i % 4 * 3, 1) for i in range(N)]
    if "W" in form:
        firsts = [day - timedelta(day.weekday()) for day in firsts]
    data = table([day.strftime(form).format(quarter=day.month // 3 + 1) for day in firsts])
    assert feature(data).mean == pytest.approx(np.mean([(day - date(1970, 1, 1)).days for day in firsts]))


@pytest.mark.parametrize("long", ["108:00:00", "4 days 12:00:00", "4 days, 12:00:00"])
def test_written_durations(long):
    assert feature(table(["12:00:00", long])).mean == 2.5


def test_times_of_two_and_three_parts_are_asked_about():
    assert "hours or with minutes" in refusal("fit", table(["59:30", "1:02:10"]), "-t", "y")


def parquet(x, y=NOISE):
    pd.DataFrame({"x": x, "other": NOISE[::-1], "y": y}).to_parquet("data")
    return "data"


def test_declared_categories():
    assert feature(parquet(pd.Categorical([1, 2, 3] * 20))).levels == ["1", "2", "3"]
    assert len(model(parquet(NOISE, pd.Categorical(np.arange(N) % 15))).classes_) == 15


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D", "h"])
def test_a_period_is_the_date_on_which_it_begins(frequency):
    periods = pd.period_range("2001-01-01", periods=N, freq=frequency)
    fitted = model(parquet(periods))
    days = (periods.start_time - pd.Timestamp(0)) / pd.Timedelta(days=1)
    assert fitted.encoding.features[0].mean == pytest.approx(np.mean(days), abs=1e-6)
    assert fitted.predict(pd.read_parquet("data")) == pytest.approx(fitted.predict("data"))


def test_periods_in_a_process_that_has_not_imported_pandas():
    parquet(pd.period_range("2001-01", periods=N, freq="M"))
    subprocess.run([sys.executable, "-m", "thalweg", "fit", "data", "-t", "y", "-o", "model"], check=True)
    assert tw.load("model").encoding.features[0].kind == "date"


def test_the_same_moments_in_another_zone():
    moments = pd.date_range("2024-03-01", periods=N, freq="17h", tz="Europe/Paris")
    fitted = model(parquet(moments))
    frame = pd.read_parquet("data").assign(x=moments.tz_convert("Asia/Tokyo"))
    frame.to_csv("new", index=False)
    for new in (frame, "new"):
        assert fitted.predict(new) == pytest.approx(fitted.predict("data"))


def test_wide_decimals_and_extension_types():
    wide = pa.array([Decimal("0.25"), Decimal("1.75")] * 30, pa.decimal256(50, 2))
    write_table(pa.table({"x": wide, "j": pa.array(["{}", "[]"] * 30, pa.json_()), "y": NOISE}), "data")
    number, category = model("data").encoding.features
    assert (number.mean, category.levels) == (1, ["[]", "{}"])


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, pd.DataFrame.convert_dtypes])
def test_frames_of_each_library(convert):
    frame = pd.DataFrame({"x": pd.Categorical(["a", None, "b"] * 20), "day": pd.to_datetime(DAYS), "y": NOISE})
    frame = frame.assign(flag=[True, False] * 30, words=["p", "q", "r", None] * 15, gaps=[1.5, np.nan, 4] * 20)
    frame.to_parquet("data")
    fitted = model("data")
    assert len(fitted.encoding.features) == 5
    assert fitted.predict(convert(frame)) == pytest.approx(fitted.predict("data"))


def test_lists_are_no_groups():
    assert "lists or bytes" in refusal("fit", parquet([[1], [2]] * 30), "-t", "y", "--group", "x")
