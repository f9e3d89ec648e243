"""thalweg fit --scheduler, on a local cluster of worker processes."""

import numpy as np
import polars as pl
import pytest
from tables import HEADER, as_csv, fit, probabilities, refusal, sales

from thalweg.tables.encode import encoder

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def address():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def parts(tmp_path, monkeypatch):
    """Uneven, with one that is empty, a level that only the last has, and rows with no target."""
    monkeypatch.chdir(tmp_path)
    rows = sales(200)
    rows[-1][2], rows[7][-1] = "Oslo", ""
    frame = pl.read_csv(as_csv([HEADER, *rows]).encode(), try_parse_dates=True)
    for k, (start, stop) in enumerate([(0, 90), (90, 90), (90, 95), (95, 200)]):
        frame[start:stop].write_parquet(f"{k}.parquet")
    return "*.parquet"


@pytest.mark.parametrize("sparse", [False, True])
def test_a_cluster_gives_the_model_of_one_machine(sparse, parts, address, monkeypatch):
    arguments = parts, "-t", "bought", *["--categorical", "count"] * sparse
    expected = fit(*arguments, "--out", "local")
    monkeypatch.setattr(encoder, "DENSE_UP_TO", 0 if sparse else 2**30)
    report = fit(*arguments, "--out", "remote", "--scheduler", address)
    assert (report["data"], report["rows"], report["status"]) == ("on 2 workers", 199, "certified")
    assert report["held_out"] == pytest.approx(expected["held_out"])
    assert report["objective"] == pytest.approx(expected["objective"], rel=1e-6)
    np.testing.assert_allclose(probabilities("remote", parts), probabilities("local", parts), atol=1e-3)


def test_a_bad_part_is_named(parts, address, tmp_path):
    content = (tmp_path / "3.parquet").read_bytes()
    (tmp_path / "3.parquet").write_bytes(content[:4] + bytes(500) + content[504:])
    assert "3.parquet cannot be read" in refusal("fit", parts, "-t", "bought", "--scheduler", address)
