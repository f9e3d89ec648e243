"""Weights, offsets, exposures, groups and times reach the fit, row by row."""

import numpy as np
import pytest
from tables import refusal, write

import thalweg as tw
from thalweg.cli.arguments import parser
from thalweg.cli.inputs import read_training
from thalweg.tables.local import Local
from thalweg.tables.matching import NewRows
from thalweg.tables.options import Options
from thalweg.tables.table_model import TableModel

HEADER = ["x", "w", "base", "years", "shop", "day", "y"]
ROLES = ["--weights=w", "--offset=base", "--exposure=years", "--group=shop", "--time=day"]


def rows():
    made = [[i % 7 / 2, i % 3, i / 10, 1 + i % 4, "zyx"[i % 3], f"1970-01-{i + 1:02}", i * i % 11] for i in range(30)]
    made[4][-1] = ""
    return made


def training_of(data, machine, *options):
    args = parser().parse_args(["fit", str(data), "-t", "y", *options])
    return read_training(args, [data], "regression", machine)


def check_extras(examples):
    i = np.delete(np.arange(30), 4)
    assert np.array_equal(examples.weights, i % 3)
    assert np.allclose(examples.offset, i / 10 + np.log(1 + i % 4))
    assert np.array_equal(examples.groups, i % 3)
    assert np.array_equal(examples.times, i)


@pytest.mark.parametrize("memory", [None, 1])
def test_each_row_with_a_target_has_its_extras(memory, tmp_path):
    training = training_of(write(tmp_path / "data.csv", [HEADER, *rows()]), Local(memory), *ROLES)
    check_extras(training.examples)
    assert training.encoder.encoding.inputs == ["x", "day"]
    roles = [each["role"] for each in training.columns]
    assert roles == ["feature", "weights", "offset", "exposure", "group", "time", "target"]
    assert training.columns[-1]["gaps"] == 1


def test_on_a_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    from thalweg.tables.cluster import Cluster

    data = write(tmp_path / "data.csv", [HEADER, *rows()])
    with distributed.Client(processes=False, n_workers=1, dashboard_address="127.0.0.1:0") as client:
        check_extras(training_of(data, Cluster(client), *ROLES).examples)


@pytest.mark.parametrize(
    ("role", "value", "cause"),
    [(0, -1, "negative"), (1, "", "missing"), (2, 0, "zero or less"), (3, "", "missing"), (4, "NA", "missing")],
)
def test_a_bad_value_is_refused_by_its_row(role, value, cause, tmp_path):
    spoilt = rows()
    spoilt[8][1 + role] = value
    data = write(tmp_path / "data.csv", [HEADER, *spoilt])
    assert f"is {cause} in data row 9." in refusal("fit", data, "-t", "y", "--model", "poisson", ROLES[role])


def test_new_rows_bring_their_offset_and_on_request_their_target(tmp_path):
    data = write(tmp_path / "data.csv", [HEADER, *rows()])
    training = training_of(data, Local(), *ROLES)
    examples, encoding = training.examples, training.encoder.encoding
    estimator = tw.PoissonRegressor().fit(examples.X, examples.y, examples.weights, examples.offset)
    tw.save(TableModel(estimator, encoding), tmp_path / "model")
    model = tw.load(tmp_path / "model")
    assert np.allclose(np.delete(model.predict(data), 4), estimator.predict(examples.X, examples.offset))
    table = model.open([str(data)], Options())
    (batch,) = NewRows(model.encoding, table, Options(), Local(), labelled=True).batches()
    assert np.array_equal(batch.y, np.insert(examples.y, 4, np.nan), equal_nan=True)
    assert np.array_equal(batch.weights, np.arange(30) % 3)


def test_columns_chooses_the_features(tmp_path):
    training = training_of(write(tmp_path / "data.csv", [HEADER, *rows()]), Local(), "--columns", "x,shop")
    assert training.encoder.encoding.inputs == ["x", "shop"]


def test_how_each_column_was_read(tmp_path):
    rows = [["x", "day", "shop", "same", "y"], *[["1,5", "13/01/2024", "b", 1, 1], ["", "01/02/2024", "a", 1, 2]] * 3]
    x, day, shop, same, _ = training_of(write(tmp_path / "data.csv", rows, delimiter=";"), Local()).columns
    assert (x["type"], x["decimal"], x["gaps"]) == ("number", "comma", 3)
    assert (day["type"], day["dates"], shop["levels"]) == ("date", "day-first", ["a", "b"])
    assert (same["role"], same["reason"]) == ("left out", "constant")
