"""What the commands write, where, and what they leave alone."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from tables import fit, predict, refusal, thalweg, write

import thalweg as tw
from thalweg.cli.cell_text import Delimited
from thalweg.cli.outputs import Output
from thalweg.core.writing import replacing

UNCONVERGED = ("fit", "data.csv", "-t", "y", "--max-time", 0)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [[i % 11 + 0.5, ["-ve", "+ve"][i % 11 + i % 3 > 6]] for i in range(40)]
    fit(write("data.csv", [["x", "y"], *rows]), "-t", "y", "-o", "model")


def command(*arguments, **pipes):
    return subprocess.run([sys.executable, "-m", "thalweg", *arguments], check=True, **pipes)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("predict model data.csv --out", "train.csv"),
        ("show model --out", "train.csv"),
        ("fit data.csv -t y --out", "notes"),
        ("fit data.csv -t y --plot", "figure.svg"),
        ("compare data.csv -t y --methods lbfgs --out", "figure.svg"),
    ],
)
def test_a_file_is_replaced_only_by_force(arguments, name):
    Path(name).write_text("precious")
    assert "--force" in refusal(*arguments.split(), name)
    assert Path(name).read_text() == "precious"
    assert thalweg(*arguments.split(), name, "--force").status == 0
    assert len(Path(name).read_bytes()) > 100


def test_not_even_force_replaces_an_input():
    assert "would be lost" in refusal("predict", "model", "data.csv", "-o", "data.csv", "--force")
    assert "would be lost" in refusal("show", "model", "-o", "model", "--force")


def test_a_file_that_comes_during_the_work_is_left_alone():
    with pytest.raises(ValueError, match="left alone"), Output("late.csv", [], force=False).open():
        Path("late.csv").write_text("precious")
    assert Path("late.csv").read_text() == "precious"


def test_only_a_converged_model_replaces_a_model():
    good = Path("model").read_bytes()
    outcome = thalweg(*UNCONVERGED, "-o", "model")
    assert (outcome.status, Path("model").read_bytes()) == (3, good)
    assert "--force" in outcome.out
    assert json.loads(thalweg(*UNCONVERGED, "-o", "model", "--json").out)["out"] is None
    assert thalweg(*UNCONVERGED, "-o", "model", "--force").status == 3
    assert not tw.load("model").estimator.converged_
    fit("data.csv", "-t", "y", "-o", "model")
    assert Path("model").read_bytes() == good


@pytest.mark.parametrize("arguments", ["predict {} data.csv", "score {} data.csv", "show {}"])
def test_using_an_unconverged_model_says_so(arguments):
    thalweg(*UNCONVERGED, "-o", "rough")
    assert "did not converge (max_time)" in thalweg(*arguments.format("rough").split()).err
    assert thalweg(*arguments.format("model").split()).err == ""


@pytest.mark.parametrize(
    ("name", "read"),
    [
        *((name, pd.read_csv) for name in ("p", "p.txt", "P.CSV", "p.csv.gz", "p.csv.bz2", "p.csv.xz")),
        *((name, pd.read_table) for name in ("p.tsv", "p.tsv.gz")),
        *((name, pd.read_json) for name in ("p.json", "p.json.gz")),
        ("p.jsonl", lambda name: pd.read_json(name, lines=True)),
        ("p.parquet", pd.read_parquet),
    ],
)
def test_the_format_follows_the_name(name, read):
    expected = pd.read_csv(io.StringIO(thalweg("predict", "model", "data.csv", "-p").out))
    assert thalweg("predict", "model", "data.csv", "-p", "-o", name).status == 0
    pd.testing.assert_frame_equal(read(name), expected)


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"predict model data.csv -o {name}" for name in ("p.xlsx", "p.zip", "p.png", "p.parquet.gz", "p.csv.zst")),
        *(f"fit data.csv -t y -o {name}" for name in ("m.csv", "m.json", "m.pkl", "m.thalweg.gz")),
        "show model -o c.json --format csv",
        "demo -o race.gif",
    ],
)
def test_a_name_that_would_mislead_is_refused(arguments):
    assert "name" in refusal(*arguments.split())
    assert sorted(os.listdir()) == ["data.csv", "model"]


def test_a_dash_is_standard_output():
    assert predict("model", "data.csv", "-o", "-") == predict("model", "data.csv")
    done = command("fit", "data.csv", "-t", "y", "-o", "-", capture_output=True)
    assert done.stdout == Path("model").read_bytes()
    assert b"certified" in done.stderr
    assert "Only one" in refusal("fit", "data.csv", "-t", "y", "-o", "-", "--plot", "-")
    assert sorted(os.listdir()) == ["data.csv", "model"]


WRITER = """
import os, signal, sys
from thalweg.core import writing
ending, moment, portable = getattr(signal, sys.argv[1]), sys.argv[2], sys.argv[3] == "True"
if portable:
    os.O_TMPFILE = os.O_DIRECTORY  # what it means to a kernel that lacks it
rename = os.replace
os.replace = lambda *paths: (os.kill(os.getpid(), ending), rename(*paths))
with writing.replacing("out") as file:
    file.write(b"new")
    file.flush()
    if moment == "writing":
        os.kill(os.getpid(), ending)
"""


@pytest.mark.skipif(os.name != "posix", reason="signals")
@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize(
    ("ending", "moment", "left"),
    [("SIGKILL", "writing", "old"), ("SIGTERM", "writing", "old"), ("SIGTERM", "renaming", "new")],
)
def test_a_killed_writer_leaves_no_part_file(ending, moment, left, portable):
    Path("out").write_text("old")
    done = subprocess.run([sys.executable, "-c", WRITER, ending, moment, str(portable)])
    assert done.returncode == -getattr(signal, ending)
    assert sorted(os.listdir()) == ["data.csv", "model", "out"]
    assert Path("out").read_text() == left


@pytest.mark.skipif(os.name != "posix", reason="permissions")
@pytest.mark.parametrize("portable", [False, True])
def test_a_file_has_the_usual_permissions_or_keeps_its_own(portable, monkeypatch):
    if portable:
        monkeypatch.setattr("thalweg.core.writing.DESCRIPTORS", "/nowhere")
    for mode in (os.stat("data.csv").st_mode & 0o777, 0o640):
        with replacing("out") as file:
            file.write(b"new")
        assert (Path("out").read_text(), os.stat("out").st_mode & 0o777) == ("new", mode)
        os.chmod("out", 0o640)


FORMULAS = ["=1+1", " @SUM(A1)", "-2+3", "+A1", "-f(x)", "\t=1", "a;=1+1", "a;=1+1;b", "a,=1+1", "a\t=1", "a\n=1"]
FORMULAS += ['a";=1', "a; -1+f(2)", "a, b;", "b;=2", "\xa0=1", "a;\u2003=1"]
TEXTS = ["+ve", "-ve", "-", "-1.5e3", "-5%", "a;b", "1;-2", "a, b", 'say "no"', "x=1", "two\nlines", "Köln", "007"]


def kept(cells, keep, *options):
    pd.DataFrame({"x": 1.5, "=note": cells}).to_parquet("new.parquet")
    return thalweg("predict", "model", "new.parquet", "--keep", keep, *options)


@pytest.mark.parametrize("keep", ["=note", "x,=note"])
@pytest.mark.parametrize("name", ["p.csv", "p.tsv"])
def test_no_separator_makes_a_formula_of_a_cell(name, keep):
    assert "--verbatim" in kept(FORMULAS, keep, "-o", name).err
    for separator in ",;\t":
        with open(name, newline="") as file:
            cells = {cell.strip() for row in csv.reader(file, delimiter=separator) for cell in row}
        assert {cell for cell in cells if cell.startswith(tuple("=@+-"))} <= {"-ve"}


@pytest.mark.parametrize("keep", ["=note", "x,=note"])
@pytest.mark.parametrize(("cells", "options"), [(TEXTS, []), (FORMULAS, ["--verbatim"])])
def test_other_text_is_kept_as_it_is(cells, options, keep):
    rows = list(csv.reader(io.StringIO(kept(cells, keep, *options).out)))
    assert [row[-2:] for row in rows[1:]] == [[cell, "-ve"] for cell in cells]


@pytest.mark.parametrize("name", ["p.json", "p.jsonl"])
def test_json_holds_every_cell_as_it_is(name):
    cells = [*FORMULAS, *TEXTS, "back\\slash", "\x1b", None]
    assert kept(cells, "=note", "-o", name).status == 0
    rows = pd.read_json(name, lines=name.endswith("l"), dtype=False)
    assert rows["=note"].fillna("none").tolist() == [*cells[:-1], "none"]


def test_quotes_are_enough_for_the_first_column():
    assert kept(["a;=1+1"], "=note").out.splitlines()[1] == '"a;=1+1",-ve'


def test_every_part_of_a_table_is_guarded():
    text = Delimited(",", verbatim=False, terminal=False)
    parts = [pa.table({"a": pa.array(cells).dictionary_encode()}) for cells in (["ok"], ["=1", None, ""])]
    assert b"".join(map(text.lines, parts)) == b'ok\n\'=1\n\n""\n'


def test_a_terminal_is_sent_no_control_codes():
    pty = pytest.importorskip("pty")
    write("new.csv", [["x", "note\x1b[2J"], [1.5, "\x1b]0;title\x07"], [2.5, "\x9b31m\u202e"]])
    screen, terminal = pty.openpty()
    with open(screen, "rb", 0) as reader, open(terminal, "wb") as writer:
        command("predict", "model", "new.csv", "--keep", "2", "--verbatim", stdout=writer)
        shown = b""
        while shown.count(b"\n") < 3:
            shown += reader.read(4096)
    assert shown.decode().split() == [r"note\x1b[2J,prediction", r"\x1b]0;title\x07,-ve", r"\x9b31m\u202e,-ve"]
