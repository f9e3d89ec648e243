"""The cells of a workbook keep the types that it declares."""

from datetime import timedelta

import numpy as np
import openpyxl
import pytest
from tables import fit, predict

import thalweg as tw

N = 40


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def workbook(x, merged=()):
    """The table begins at B3, on the second sheet."""
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Data")
    for row in [[None, "A title"], [], [None, "x", "y"], *([None, each, i % 7 + 0.125] for i, each in enumerate(x))]:
        sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save("data.xlsx")
    return "data.xlsx"


def feature(data, *options):
    fit(data, "-t", "y", "-o", "model", *options)
    return tw.load("model").encoding.features[0]


@pytest.mark.parametrize("options", [["--decimal=comma"], ["--decimal=x=comma"], []])
@pytest.mark.parametrize(("other", "mean"), [(2.375, 1.75), ("2,5", 1.8125), ("-", 1.125)])
def test_numbers_stay_numbers_under_a_decimal_comma(other, mean, options):
    data = workbook([1.125, other] * (N // 2))
    assert feature(data, *options).mean == mean
    assert np.mean(np.array(predict("model", data)[1:], float)) == pytest.approx(2.875 + 0.125, abs=0.2)


def test_digits_that_are_stored_as_text_are_codes():
    assert feature(workbook(["3.1", "12", "7"] * N)).levels == ["12", "3.1", "7"]


def test_a_merged_cell_holds_for_all_its_rows():
    data = workbook(["north", *[None] * 19, "south", *[None] * 19], ["B1:C1", "B4:B23", "B24:B43"])
    assert feature(data).levels == ["north", "south"]
    assert [row[0] for row in predict("model", data, "--keep", "x")[1:]] == ["north"] * 20 + ["south"] * 20


def test_durations_of_more_and_less_than_a_day():
    assert feature(workbook([timedelta(hours=6), timedelta(days=70, hours=18)] * N)).mean == 35.5
