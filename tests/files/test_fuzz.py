"""Whatever is done to a table, an option or a model file, the command works or names the cause in one line."""

import json
import random
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from tables import HEADER, as_csv, resealed, sales, thalweg

from thalweg.tables import cells
from thalweg.tables.cells import Reading
from thalweg.tables.read.libsvm import LibsvmFile
from thalweg.tables.read.streams import File

KEPT = Path(__file__).parent / "kept"
SEEDS = range(40)
SCRAPS = [
    *(bytes([each]) for each in b',;\t|"\n\r \0:#-.e0\xff\xc3`'),
    *(b"NA", b"1e999", b"1e300", b"-inf", b"99999999999999999999", b"2147483648", b"31/02/2024", b"9999-12-31"),
    *(b"\n\n", b"Total", b"sep=;\n", b"\xef\xbb\xbf", b"qid:1 ", b"1,5", b"25:61", "½٣€".encode()),
]
VALUES = ["0", "-1", "1", "2", "0.5", "1e-320", "1e308", "inf", "nan", "9" * 30, "", "é", "last", "1,1", "hex", "1KB"]
FLAGS = "target task drop categorical numeric C alpha l1-ratio cv tol max-iter max-time seed memory separator encoding "
FLAGS += "skip missing footer last-year sheet member columns weights group time"
STRANGERS = [None, True, -1, 0, 1.5, 10**30, "", "x", [], [[]], {}, {"float": "nan"}, {"array": "document"}]


def libsvm_lines(rng):
    return "".join(f"{rng.choice('01')} 1:{rng.random():.2f} {rng.randint(2, 9)}:1\n" for _ in range(30))


def spoilt(content, rng):
    for _ in range(rng.choice([1, 1, 2, 6])):
        start = rng.randrange(1 + len(content) // rng.choice([1, 10]))
        end = start + rng.choice([0, 0, 1, 1, 5, 60, len(content)])
        content = content[:start] + rng.choice([b"", *SCRAPS]) + content[end:]
    return content


def handled(*arguments):
    """The message, if the command was refused."""
    outcome = thalweg(*arguments)
    assert "THALWEG_TRACEBACK" not in outcome.err, arguments  # that marks an error which nobody foresaw
    assert outcome.status in (0, 3) or outcome.err.count("\n") == 1, arguments
    return outcome.err if outcome.status in (1, 2) else None


@pytest.mark.parametrize("seed", SEEDS)
def test_a_spoilt_table(seed, tmp_path):
    rng, data, model = random.Random(seed), tmp_path / "data", tmp_path / "model"
    table = as_csv([HEADER, *sales(rng.choice([2, 25]))], delimiter=rng.choice(",;\t"))
    whole = rng.choice([table, table, libsvm_lines(rng), as_csv([i % 7, i / 4] for i in range(30))]).encode()
    data.write_bytes(spoilt(whole, rng))
    if not handled("fit", data, "-t", "last", "-o", model):
        assert not handled("predict", model, data)
        data.write_bytes(spoilt(whole, rng))
        handled("predict", model, data)


@pytest.mark.parametrize("seed", SEEDS)
def test_odd_options(seed):
    rng = random.Random(seed)
    options = [f"--{flag}={rng.choice(VALUES)}" for flag in rng.sample(FLAGS.split(), rng.choice([1, 1, 2]))]
    handled("fit", KEPT / "sales.csv", "-t", rng.choice(["bought", "price"]), *options)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_model_file_with_a_wrong_value_under_a_true_checksum(seed, tmp_path):
    def places(node):
        for key in node.keys() if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            yield node, key
            yield from places(node[key])

    def change(document):
        node, key = rng.choice(list(places(document)))
        node[key] = json.loads(json.dumps(rng.choice(STRANGERS)))

    rng, model = random.Random(seed), tmp_path / "model"
    model.write_bytes((KEPT / "sales-v1.thalweg").read_bytes())
    handled("predict", resealed(model, change), KEPT / "sales.csv", "-p")


@pytest.mark.parametrize("seed", SEEDS)
def test_libsvm_is_read_as_scikit_learn_reads_it(seed, tmp_path):
    rng, path = np.random.default_rng(seed), str(tmp_path / "data")
    X = sp.random_array((20, 30), density=0.1, format="csr", rng=rng) * 10.0 ** rng.integers(-20, 20)
    dump_svmlight_file(X, rng.normal(size=20), path, query_id=np.arange(20) if seed % 2 else None, comment="x: 1")
    ((labels, indices, values),) = LibsvmFile("utf-8", file=File(Path(path)), names=[]).parts([0, 1, 2], ())
    X, y = load_svmlight_file(path, zero_based=True)
    assert (labels.to_pylist(), indices.value_lengths().to_pylist()) == (y.tolist(), np.diff(X.indptr).tolist())
    assert np.array_equal(indices.flatten(), X.indices)
    assert np.array_equal(values.flatten(), X.data)


def test_a_cell_is_read_rightly_or_not_at_all():
    rng = random.Random(0)
    pieces = ["1", "12", "2024", "31", "007", ".", ",", "-", "/", " ", ":", "e", "(", ")", "jan", "pm", "T", "$", "٣"]
    text = pa.array(["".join(rng.choices(pieces, k=rng.randint(1, 6))).strip() for _ in range(20_000)])
    for written, number in zip(text.to_pylist(), cells.parse(text, Reading()), strict=True):
        if not np.isnan(number):
            assert abs(number) == abs(float(written.replace(",", "").replace(" ", "").strip("()").rstrip("-")))
    for style in cells.STYLES["date"]:
        for written, days in zip(text.to_pylist(), cells.parse(text, Reading("date", style)), strict=True):
            if not np.isnan(days) and ":" not in written:
                assert f"{date.fromordinal(date(1970, 1, 1).toordinal() + int(days)).year % 100:02}" in written
            assert np.isnan(days) or cells.FIGURE.match(written)
