"""One prediction for each row, in order: no data row is passed over, and no header or total is fitted."""

import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from tables import as_csv, fit, predict, refusal, thalweg, write

import thalweg as tw

HEADER = ["g", "x", "y"]


def made(n=60):
    rng = np.random.default_rng(0)
    return [
        ["abc"[i % 3], x, round(2 * x + 9 * (i % 3) + rng.normal(), 2)] for i, x in enumerate(rng.integers(99, size=n))
    ]


ROWS = made()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def counts(data, *options, target="y"):
    """The rows that are fitted, and those that are predicted."""
    return fit(data, "-t", target, "-o", "model", *options)["rows"], len(predict("model", data, *options)) - 1


def sums(rows, label="Total"):
    return [label, *(round(sum(row[j] for row in rows), 2) for j in (1, 2))]


@pytest.mark.parametrize("target", ["2022", "last"])
@pytest.mark.parametrize("names", [["", "2021", "2022"], ["land", "2021", "2022"]])
def test_a_header_of_years(names, target):
    assert counts(write("data", [["Source", "The bank"], [], names, *ROWS]), target=target) == (60, 60)


def test_a_header_of_numbers_in_even_steps():
    rows = [[g, x, x + 1, x * x, y] for g, x, y in ROWS]
    assert counts(write("data", [["sample", 400, 410, 420, 430], *rows]), target="last") == (60, 60)


def test_a_row_with_a_cell_too_many_is_no_footnote():
    assert "has 4" in refusal("fit", write("data", [HEADER, *ROWS, ["Dune: one", "two", 1, 2]]), "-t", "y")


@pytest.mark.parametrize("names", [["g", "400", "y"], ["g", "2022", "2021"]])
def test_a_first_row_of_names_and_numbers_is_asked_about(names):
    write("data", [names, *([g, x, int(y)] for g, x, y in ROWS)])
    assert "--header or --no-header" in refusal("fit", "data", "-t", "last")
    assert counts("data", target=names[-1]) == counts("data", "--header", target="last") == (60, 60)


@pytest.mark.parametrize("first", [["Refused", "Unsure", "a", 1], ["Refused", "Unsure", "new", ""]])
def test_a_first_row_of_words_is_data(first):
    rows = [[i % 4, i % 5, g, y] for i, (g, _, y) in enumerate(ROWS[:30])]
    assert counts(write("data", [["p", "q", "g", "y"], first, *rows]))[1] == 31


@pytest.mark.parametrize("n", [60, 3000])
def test_totals_that_add_up_are_passed_over(n):
    rows = made(n)
    assert counts(write("data", [HEADER, *rows, [""] * 3, sums(rows), ["Mean", 49.5, 108], ["Note: made up"]])) == (
        n,
        n,
    )


def test_a_total_that_does_not_add_up_is_asked_about():
    write("data", [HEADER, *ROWS, ["Total", 40, 90]])
    assert "--footer" in refusal("fit", "data", "-t", "y")
    assert (counts("data", "--footer=0"), counts("data", "--footer=1")) == ((61, 61), (60, 60))


def test_a_total_under_any_label_is_found():
    assert "sum of all the others" in refusal("fit", write("data", [HEADER, sums(ROWS, "Razem"), *ROWS]), "-t", "y")


def summary(rows, label):
    means = [label, *(round(np.mean([row[j] for row in rows]), 1) for j in (1, 2))]
    return sums(rows, label) if "otal" in label else means


@pytest.mark.parametrize("label", ["Subtotal", "North Total", "Total for March", "Mean", "Average"])
@pytest.mark.parametrize("above", [False, True])
def test_summaries_of_groups_are_neither_fitted_nor_scored(label, above):
    fit(write("clean", [HEADER, *ROWS]), "-t", "y", "--drop", "g", "-o", "model")
    groups = [ROWS[k : k + 10] for k in range(0, 50, 10)]
    rows = [row for each in groups for row in [*each, summary(each, label)][:: -1 if above else 1]]
    write("data", [HEADER, *rows, *ROWS[50:]])
    for command in (["fit", "data", "-t", "y"], ["score", "model", "data"]):
        assert f"{label!r} hold sums or means" in refusal(*command)
    assert len(predict("model", "data")) - 1 == fit("data", "-t", "y", "--footer=0")["rows"] == 65


@pytest.mark.parametrize("label", ["Average", "Total", "Max"])
def test_a_level_that_is_named_like_a_summary_is_data(label):
    assert counts(write("data", [HEADER, *([g.replace("a", label), x, y] for g, x, y in ROWS)])) == (60, 60)


def test_a_total_under_any_label_is_not_scored():
    fit(write("clean", [HEADER, *ROWS]), "-t", "y", "-o", "model")
    assert "sum of all the others" in refusal("score", "model", write("data", [HEADER, *ROWS, sums(ROWS, "Razem")]))


def test_new_rows_are_not_passed_over_on_a_guess():
    fit(write("data", [HEADER, *ROWS]), "-t", "y", "-o", "model")
    for last in (["Dune: Part Two", ""], ["#7 bus", ""], ["*", ""]):
        assert len(predict("model", write("new", [["g", "x"], ["a", 1], ["b", 2], last]))) == 4
    assert "'lost'" in refusal("predict", "model", write("new", [["g", "x"], ["", "lost"], ["a", 1], ["b", 2]]))
    for rows in ([["New York"], ["b", 2]], [["b", 2], ["New York"]]):
        assert "'New York' has 1" in refusal("predict", "model", write("new", [["g", "x"], ["a", 1], ["a", 3], *rows]))


def test_empty_rows_at_the_end_get_no_prediction():
    fit(write("data", [HEADER, *ROWS]), "-t", "y", "-o", "model")
    outcome = thalweg("predict", "model", write("new", [["g", "x"], ["a", 1], ["", ""], ["b", ""], ["", ""], ["", ""]]))
    assert len(outcome.out.split()) == 4 and "empty rows at the end" in outcome.err


def test_columns_that_share_a_name():
    fit(write("clean", [HEADER, *ROWS]), "-t", "y", "-o", "model")
    write("data", [["g", "x", "x", "y"], *([g, i % 7, x, y] for i, (g, x, y) in enumerate(ROWS))])
    assert "'x (1)', 'x (2)'" in refusal("predict", "model", "data")
    assert "no column 'x'" in refusal("fit", "data", "-t", "x")
    assert counts("data") == (60, 60)
    assert "lacks" in refusal("predict", "model", "clean")


def test_a_model_that_left_the_first_of_two_such_columns_unnumbered():
    rows = [[i % 7, x, y] for i, (_, x, y) in enumerate(ROWS)]
    fit(write("old", [["x", "x (2)", "y"], *rows]), "-t", "y", "-o", "model")
    assert predict("model", write("data", [["x", "x", "y"], *rows])) == predict("model", "old")


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_a_header_that_numpy_writes_as_a_comment(separator):
    np.savetxt("data", [row[1:] for row in ROWS], header=separator.join("xy"), delimiter=separator)
    assert counts("data") == counts("data", target="last") == counts("data", target="x") == (60, 60)


def test_a_comment_as_wide_as_the_table_is_no_header():
    Path("data").write_text("# by hand\n" + as_csv([HEADER, *ROWS], delimiter=" "))
    assert fit("data", "-t", "last")["target"] == "y"


def test_a_folder_gives_all_its_data():
    Path("parts/_2020").mkdir(parents=True)
    for k, name in enumerate(["a.csv", "license_fees.csv", "_b.csv", "_2020/readme_scores.csv"]):
        write(f"parts/{name}", [HEADER, *ROWS[15 * k : 15 * k + 15]])
    for name in ("LICENSE", "readme.txt", "_metadata", ".a.csv.crc"):
        Path("parts", name).write_text("Not data")
    assert counts("parts") == (60, 60)


@pytest.mark.parametrize("last", [["Average", 4, 9], ["Bosnia and Herzegovina", "", ""]])
def test_a_last_row_that_may_be_data_is_predicted(last):
    rows = [[g.replace("a", "Average"), x, y] for g, x, y in ROWS]
    assert counts(write("data", [HEADER, *rows, last]))[1] == 61


@pytest.mark.parametrize(
    ("columns", "new", "rows"),
    [("g,x", "g,x\na,1\n,\n\nb,2\n", 3), ("x", "x\n1\n\n2\n\n", 3), ("g,x", "x,g,note\n5,a,late; call\n", 1)],
)
def test_small_new_files(columns, new, rows):
    fit(write("data", [HEADER, *ROWS]), "-t", "y", "--columns", columns, "-o", "model")
    Path("new").write_text(new)
    assert len(predict("model", "new")) == 1 + rows


def test_a_single_column_of_decimal_commas_is_not_split():
    Path("data").write_text("x;y\n" + "".join(f"{i},5;{i},5\n" for i in range(30)))
    fit("data", "-t", "y", "--model", "linear", "-o", "model")
    Path("new").write_text("x\n1,5\n2,25\n")
    assert tw.load("model").predict("new") == pytest.approx([1.5, 2.25])


def test_two_columns_with_spaces():
    assert counts(write("data", [row[1:] for row in ROWS], delimiter=" "), target="last") == (60, 60)


def test_bars_within_cells_are_not_separators():
    assert counts(write("data", [HEADER, *([f"{g}|z", x, y] for g, x, y in ROWS)])) == (60, 60)


def test_loose_quotes_swallow_no_rows():
    Path("data").write_text(as_csv([HEADER, *ROWS], delimiter="\t").replace("\nb", '\n"b', 1).replace("\nc", '\nc"', 1))
    assert "--quote none" in refusal("fit", "data", "-t", "y")
    assert counts("data", "--quote=none") == (60, 60)


def test_a_cell_of_several_lines_is_one_cell():
    assert counts(write("data", [HEADER, *ROWS, ["Dear Ann,\nNote: yes, soon", 1, 2]])) == (61, 61)


@pytest.mark.parametrize("data", ["parts", "parts/*.csv", "parts.zip"])
def test_parts_come_in_natural_order(data):
    Path("parts").mkdir()
    for k in range(13):  # the last has no rows
        write(f"parts/part.{k}.csv", [HEADER, *ROWS[5 * k : 5 * k + 5]])
    Path("parts/_SUCCESS").touch()
    Path("parts/README.md").write_text("About the data")
    with zipfile.ZipFile("parts.zip", "w") as archive:
        for path in [Path("parts"), *Path("parts").iterdir()]:
            archive.write(path)
    assert counts(data) == (60, 60)
    assert [row[0] for row in predict("model", data, "--keep", "x")[1:]] == [str(row[1]) for row in ROWS]


def test_a_member_of_an_archive_can_be_chosen():
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.writestr("set/train.csv", as_csv([HEADER, *ROWS]))
        archive.writestr("set/test.csv", as_csv(row[:2] for row in [HEADER, *ROWS[:5]]))
    assert "--member" in refusal("fit", "data.zip", "-t", "y")
    assert counts("data.zip", "--member=train.csv") == (60, 60)


@pytest.mark.parametrize("data", ["hive", "hive/*/*.parquet"])
def test_hive_partitions_are_columns(data):
    frame = pl.DataFrame(ROWS, HEADER, orient="row")
    for g, name in zip("abc", ["a", "New%20York", "__HIVE_DEFAULT_PARTITION__"], strict=True):
        Path(f"hive/g={name}").mkdir(parents=True)
        frame.filter(g=g).drop("g").write_parquet(f"hive/g={name}/0.parquet")
    assert fit(data, "-t", "last", "-o", "model")["held_out"]["r2"] > 0.998
    assert tw.load("model").encoding.features[1].levels == ["New York", "a", ""]


def test_sheets():
    book = openpyxl.Workbook()  # its first sheet stays empty
    sheet = book.create_sheet("Sales")
    for row in [["Sales by shop"], [], HEADER, *([f"0{ord(g)}", x / 3e12, y] for g, x, y in ROWS)]:
        sheet.append(row)
    book.save("one.xlsx")
    assert counts("one.xlsx") == (60, 60)
    codes, numbers = tw.load("model").encoding.features
    assert codes.levels == ["097", "098", "099"]
    assert numbers.mean == pytest.approx(np.mean([row[1] for row in ROWS]) / 3e12, rel=1e-13, abs=0)
    book.create_sheet("Notes").append(["By", "hand"])
    book.save("two.xlsx")
    assert "--sheet: 'Sales', 'Notes'" in refusal("fit", "two.xlsx", "-t", "y")
    assert counts("two.xlsx", "--sheet=sales") == counts("two.xlsx", "--sheet=2") == (60, 60)
    assert "is empty" in refusal("fit", "two.xlsx", "-t", "y", "--sheet=1")


def test_sparse_arff_and_its_nominal_numbers():
    rows = "".join(f"{{1 {x}, 2 {y}}}\n" if g == "a" else f"{{0 7, 1 {x}, 2 {y}}}\n" for g, x, y in ROWS)
    Path("data").write_text(f"@relation r\n@attribute g {{5,7}}\n@attribute x real\n@attribute y real\n@data\n{rows}")
    assert counts("data") == (60, 60)
    assert tw.load("model").encoding.features[0].levels == ["5", "7"]


def test_eurostat_flags_and_gaps():
    rows = [[f"PC,{g}", f"{x} {'p' * (x % 2)}" if g != "a" else ": c", f"{y} e"] for g, x, y in ROWS]
    write("data", [["unit,geo\\time", "2021 ", "2022 "], *rows], delimiter="\t")
    assert counts("data", target="2022") == (60, 60)
    assert tw.load("model").encoding.features[1].mean == pytest.approx(np.mean([x for g, x, _ in ROWS if g != "a"]))


def test_matching_by_order_is_said():
    fit(write("data", ROWS), "-t", "last", "-o", "model")
    assert "matched by their order" in thalweg("predict", "model", write("new", [["a", 1, 2]])).err


@pytest.mark.parametrize(("fitted", "new"), [(0, 1), (1, 0)])
def test_libsvm_files_that_count_from_different_numbers(fitted, new):
    for first in (0, 1):
        Path(str(first)).write_text("".join(f"{y} {first}:{x} {first + 1}:{ord(g)}\n" for g, x, y in ROWS))
    fit(fitted, "-o", "model")
    assert f"--shift {fitted - new} if so" in refusal("predict", "model", new)
    assert predict("model", new, f"--shift={fitted - new}") == predict("model", fitted)
