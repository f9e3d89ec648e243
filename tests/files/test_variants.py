"""A table as people really save it gives the model, and the predictions, of the clean one."""

import bz2
import gzip
import io
import lzma
import unicodedata
import zipfile
from csv import QUOTE_ALL
from datetime import date

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from tables import HEADER, as_csv, changed, fit, probabilities, refusal, sales, write

ROWS = sales()
CLEAN = as_csv([HEADER, *ROWS])


def table(rows, header=HEADER, **dialect):
    return as_csv([header, *rows], **dialect)


def prices(change, **dialect):
    return table(changed(ROWS, "price", lambda text: text and change(float(text))), **dialect)


def dates(form):
    return table(changed(ROWS, "when", lambda text: date.fromisoformat(text).strftime(form)))


def european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def zipped(data):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("inner.csv", data)
    return archive.getvalue()


def parquet():
    file = io.BytesIO()
    frame = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
    frame.cast({"city": pl.Categorical}).write_parquet(file, row_group_size=50)
    return file.getvalue()


def workbook():
    file = io.BytesIO()
    pl.read_csv(CLEAN.encode(), try_parse_dates=True).write_excel(file, position="B3")
    return file.getvalue()


def quoted(cell):
    return f'"{cell}"' if " " in cell else cell


def arff():
    kinds = ["integer", "string", "{Zürich, Köln, 'São Paulo'}", "real", "numeric", "date", "{true,false}", "{no,yes}"]
    head = "".join(f"@ATTRIBUTE\t'{name}' {kind}\n" for name, kind in zip(HEADER, kinds, strict=True))
    rows = "".join(", ".join(repr(cell) if " " in cell else cell or "?" for cell in row) + "\n" for row in ROWS)
    return f"% by hand\n@relation sales\n\n{head}@data\n{rows}%\n"


R = {"delimiter": " ", "quoting": QUOTE_ALL}
NO_BLANKS = changed(ROWS, "price", lambda text: text or "NA")
VARIANTS = {
    "crlf.csv": table(ROWS, lineterminator="\r\n"),
    "cr.csv": table(ROWS, lineterminator="\r"),
    "tabs.tsv": table(ROWS, delimiter="\t"),
    "pipes.txt": table(ROWS, delimiter="|"),
    "quoted.csv": table(ROWS, quoting=QUOTE_ALL),
    "spaced.csv": table(ROWS, quoting=QUOTE_ALL).replace('","', '", "'),
    "declared.csv": "sep=;\n" + table(ROWS, delimiter=";"),
    "mark.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.encode("cp1252"),
    "utf16.txt": table(ROWS, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    "title.csv": "Sales, by city\n\n" + CLEAN,
    "padded-title.csv": "Sales,,,,,,,\nExported,2024-01-31,,,,,,\n,,,,,,,\n" + CLEAN,
    "units.csv": table([["", "", "", "EUR", "pieces", "", "", ""], *ROWS]),
    "blank-lines.csv": table([*ROWS[:5], [], ["  "], *ROWS[5:], [], []]),
    "total.csv": table([*ROWS, ["Total", "", "", "", sum(int(row[4]) for row in ROWS), "", "", ""]]),
    "trailing-separator.csv": CLEAN.replace("\n", ",\n"),
    "row-names.csv": table([[f"r{i}", *row] for i, row in enumerate(ROWS)]),
    "header-case.csv": table(ROWS, [f"{name.upper()} " for name in HEADER]),
    "reversed.csv": as_csv([row[::-1] for row in [HEADER, *ROWS]]),
    "no-header.csv": as_csv(ROWS),
    "na.csv": table(changed(ROWS, "price", lambda text: text or "NA")),
    "question-mark.csv": table(changed(ROWS, "price", lambda text: text or " ?")),
    "spreadsheet-error.csv": table(changed(ROWS, "price", lambda text: text or "#DIV/0!")),
    "decimal-comma.csv": prices(lambda number: str(number).replace(".", ","), delimiter=";"),
    "thousands-points.csv": prices(european, delimiter=";"),
    "thousands-commas.csv": prices(lambda number: f"{number:,}"),
    "thousands-spaces.csv": prices(lambda number: european(number).replace(".", "\xa0")),
    "brackets.csv": prices(lambda number: f"({-number})" if number < 0 else str(number)),
    "minus-sign.csv": prices(lambda number: str(number).replace("-", "−")),
    "exponents.csv": prices(lambda number: f"{number:.8E}"),
    "whole-with-point.csv": table(changed(ROWS, "count", lambda text: text + ".0")),
    "upper-case-values.csv": table(changed(ROWS, "member", str.upper)),
    "day-first.csv": dates("%d.%m.%Y"),
    "month-first.csv": dates("%m/%d/%y"),
    "month-names.csv": dates("%B %d, %Y"),
    "midnight.csv": dates("%Y-%m-%dT00:00:00Z"),
    "it's [1] *.csv": CLEAN,
    "data.csv.gz": gzip.compress(CLEAN.encode()),
    "data.csv.bz2": bz2.compress(CLEAN.encode()),
    "data.CSV.XZ": lzma.compress(CLEAN.encode()),
    "data.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "data.zip": zipped(CLEAN),
    "data.parquet.gz": gzip.compress(parquet()),
    "data.xlsx": workbook(),
    "data.xlsx.zip": zipped(workbook()),
    "data.arff": arff(),
    "write-table.txt": as_csv([HEADER, *([f"r{i}", *row] for i, row in enumerate(NO_BLANKS))], **R),
    "aligned.txt": "".join(" ".join(f"{quoted(cell):>28}" for cell in row) + " \n" for row in [HEADER, *NO_BLANKS]),
    "footnotes.csv": CLEAN + ",,,,,,,\n* provisional,,,,,,,\n\nSource: the shop, 2024\n",
    "footnote-utf16.csv": (CLEAN + "Source: the shop\n").encode("utf-16"),
    "unmarked-utf16.csv": CLEAN.encode("utf-16-be"),
    "comments.csv": "# by hand\n" + table([*ROWS[:5], ["# checked so far"], *ROWS[5:]]),
    "empty-rows.csv": CLEAN + ",,,,,,,\r\n" * 300_000,
    "joined.csv": table(ROWS[:50]) + table(ROWS[50:]),
    "compact-dates.csv": dates("%Y%m%d"),
    "compact-times.csv": dates("%Y%m%dT000000"),
    "two-dots.csv": table(changed(ROWS, "price", lambda text: text or "..")),
    "data.parquet": parquet(),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    data, model = write(folder / "clean.csv", [HEADER, *ROWS]), folder / "model"
    fit(data, "--target", "bought", "--out", model)
    return model, probabilities(model, data)


@pytest.mark.parametrize("name", VARIANTS)
def test_variant(name, clean, tmp_path):
    data, content, (clean_model, expected) = tmp_path / name, VARIANTS[name], clean
    data.write_bytes(content if isinstance(content, bytes) else content.encode())
    fit(data, "--target", "last" if name == "no-header.csv" else "Bought", "--out", tmp_path / "model")
    np.testing.assert_allclose(probabilities(tmp_path / "model", data), expected, atol=1e-9)
    if name == "units.csv":  # to a model whose table had no units, the row may be data
        assert "'EUR'" in refusal("predict", clean_model, data)
    else:
        np.testing.assert_allclose(probabilities(clean_model, data), expected, atol=1e-12)


def test_parts_give_the_model_of_the_whole(clean, tmp_path):
    write(tmp_path / "part-1.csv", [HEADER, *ROWS[:30]])
    write(tmp_path / "part-2.csv", [row[::-1] for row in [HEADER, *ROWS[30:]]], delimiter=";")
    fit(tmp_path / "part-*.csv", "--target", "bought", "--out", tmp_path / "model")
    np.testing.assert_allclose(probabilities(tmp_path / "model", tmp_path / "part-*"), clean[1], atol=1e-9)
    write(tmp_path / "part-3.csv", [row[:-1] for row in [HEADER, *ROWS]])
    assert "differ in their columns: 'bought'" in refusal("fit", tmp_path / "part-*", "-t", "bought")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"a,y\n", "no rows"),
        (b"a,y\n1,2\n", "two rows"),
        (bytes(range(256)) * 9, "not CSV"),
        (b"PAR1 and no more", "cannot be read"),
        (CLEAN.encode() + b"1,2,3\n", "the row '1,2,3' has 3"),
        (b'y,a\n1,b\n2,c\n1,b\n2,c\n1,"d\n2,e\n1,f\n', "never closed"),
        (b"1 1:2 2:3\n" * 30 + b"1 2:1 1:2\n", "LIBSVM"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_broken_files_are_refused(content, cause, tmp_path):
    (tmp_path / "data").write_bytes(content)
    assert cause in refusal("fit", tmp_path / "data", "--target", "1")


def test_a_cut_archive_is_refused(tmp_path):
    (tmp_path / "data.gz").write_bytes(VARIANTS["data.csv.gz"][:-40])
    assert "data.gz cannot be read" in refusal("fit", tmp_path / "data.gz", "--target", "1")


def test_what_is_passed_over_is_reported(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("first.csv", table([*ROWS[:5], [""] * 8, *ROWS[5:]]))
        archive.writestr("second.csv", VARIANTS["title.csv"])
    notes = " ".join(fit(tmp_path / "data.zip", "-t", "bought")["notes"])
    assert "every cell is empty" in notes and "'first.csv', 'second.csv'" in notes and "'Sales by city'" in notes


def test_another_code_page_is_named(tmp_path):
    (tmp_path / "data").write_bytes(("x,y\n" + "1,да\n2,нет\n3,да\n" * 5).encode("cp1251"))
    assert fit(tmp_path / "data", "-t", "y", "--encoding", "cp1251")["classes"] == ["да", "нет"]
    assert "--encoding" in fit(tmp_path / "data", "-t", "y")["notes"][0]
