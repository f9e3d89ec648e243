"""The precision in which each column was given."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

import thalweg as tw
from thalweg.data.inputs import column_precision

HALF, SINGLE, DOUBLE = (np.finfo(kind).eps for kind in (np.float16, np.float32, np.float64))
ONES = np.ones((4, 3))
MIXED = pd.DataFrame(ONES, columns=list("abc")).astype({"a": "float32", "b": "int8", "c": "float16"})


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        (ONES, DOUBLE),
        (ONES.tolist(), DOUBLE),
        (ONES.astype(np.int16), DOUBLE),
        (ONES.astype(">f4"), SINGLE),
        (ONES.astype(np.float16), HALF),
        (sp.csc_array(ONES.astype(np.float32)), SINGLE),
        (da.from_array(ONES.astype(np.float32)), SINGLE),
        (MIXED, [SINGLE, DOUBLE, HALF]),
        (dd.from_pandas(MIXED), [SINGLE, DOUBLE, HALF]),
        (MIXED.astype("Float32"), SINGLE),
        (MIXED.astype("float32").astype({"a": "float32[pyarrow]", "b": "float64[pyarrow]"}), [SINGLE, DOUBLE, SINGLE]),
        (pl.DataFrame(ONES, schema=list("abc")).cast({"b": pl.Float32}), [DOUBLE, SINGLE, DOUBLE]),
    ],
)
def test_each_column_has_the_epsilon_of_its_own_type(X, expected):
    np.testing.assert_array_equal(column_precision(X), np.float64(expected), strict=True)


@pytest.mark.parametrize("name", ["bfloat16", "float16", "float32", "float64"])
def test_a_tensor_has_the_epsilon_of_its_type(name):
    torch = pytest.importorskip("torch")
    kind = getattr(torch, name)
    assert column_precision(torch.ones(2, 2, dtype=kind)) == torch.finfo(kind).eps


@pytest.mark.parametrize("convert", [lambda frame: frame, dd.from_pandas])
def test_an_estimator_knows_the_precision_of_a_mixed_frame(convert):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.dirichlet([1, 1, 1], 200).astype(np.float32), columns=list("abc"))
    frame["wide"] = rng.normal(size=200)
    model = tw.LinearRegression().fit(convert(frame), frame.a + rng.normal(size=200))
    assert model.rank_ == 3
    assert np.abs(model.coef_).max() < 5
