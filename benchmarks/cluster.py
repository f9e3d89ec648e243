"""Fits on a local Dask cluster of two workers.

python benchmarks/cluster.py race      2,000,000 x 50 logistic fits beside dask-glm, and what each costs
python benchmarks/cluster.py stream    a Parquet data set of three times the workers' memory
"""

import pickle
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster, wait

import thalweg as tw

COLUMNS = 50


def cluster(**options) -> LocalCluster:
    addresses = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **addresses, **options)


def block(seed: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng, truth = np.random.default_rng(seed), np.cos(np.arange(COLUMNS)) / 3
    X = rng.standard_normal((rows, COLUMNS)) + 0.5 * rng.standard_normal((rows, 1))
    return X, (X @ truth > rng.logistic(size=rows)).astype(float)


@contextmanager
def round_trips():
    """The seconds that each takes, and the bytes that come back."""
    trips, compute = [], dask.compute

    def counted(*tasks, **options):
        start, answers = time.perf_counter(), compute(*tasks, **options)
        trips.append((time.perf_counter() - start, len(pickle.dumps(answers))))
        return answers

    with patch.object(dask, "compute", counted):
        yield trips


def race() -> None:
    from dask_glm import algorithms, families

    with cluster() as workers, Client(workers):
        made, n = [dask.delayed(block)(seed, 250_000) for seed in range(8)], 2_000_000
        X = da.concatenate([da.from_delayed(each[0], (250_000, COLUMNS), float) for each in made])
        y = da.concatenate([da.from_delayed(each[1], (250_000,), float) for each in made])
        wait(data := dask.persist(X, y))
        for C in (1.0, np.inf):
            # dask-glm penalises an intercept, so neither fits one.
            for _ in range(2):
                with round_trips() as trips:
                    start = time.perf_counter()
                    model = tw.LinearModel(*data, "logistic", l2=1 / (C * n), intercept=False)
                    result = tw.minimize(model)
                    ours = time.perf_counter() - start
            print(f"C={C}: {ours:.2f} s, {result.status}, {result.ifo_calls // n} gradients. Round trips:")
            print(" ", ", ".join(f"{seconds * 1e3:.0f} ms {size:,} B" for seconds, size in trips), flush=True)
            options = {"family": families.Logistic, "regularizer": "l2" if np.inf > C else None, "lamduh": 1 / C}
            solvers = {"lbfgs": options} | ({"newton": {"family": families.Logistic}} if np.inf == C else {})
            for name, settings in solvers.items():
                for tol in 10.0 ** np.arange(3 if name == "lbfgs" else 0, -9, -1):
                    start = time.perf_counter()
                    w = np.asarray(getattr(algorithms, name)(*data, tol=tol, **settings))
                    theirs = time.perf_counter() - start
                    if model.value(w) <= (result.fun - result.gap) * (1 + 1e-6) + result.gap:
                        print(f"  dask-glm {name}: {theirs:.2f} s at tol {tol:g} ({theirs / ours:.1f}x)", flush=True)
                        break


def stream(limit: int = 500_000_000, rows: int = 50_000) -> None:
    import psutil

    with tempfile.TemporaryDirectory() as folder, cluster(memory_limit=limit) as workers, Client(workers) as client:
        names, size, count = [f"x{j}" for j in range(COLUMNS)], 0, 0
        while size < 3 * 2 * limit:
            X, y = block(count, rows)
            path = Path(folder) / f"{count}.parquet"
            pd.DataFrame(X, columns=names).assign(y=y).to_parquet(path, use_dictionary=False, compression=None)
            size, count = size + path.stat().st_size, count + 1
        before, table, start = (client.run(lambda: psutil.Process().pid), dd.read_parquet(folder), time.perf_counter())
        model = tw.LogisticRegression().fit(table[names], table.y)
        print(f"{size / 1e9:.1f} GB, {count * rows:,} rows: {model.status_} in {time.perf_counter() - start:.0f} s")
        peaks = client.run(lambda: Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        restarted = before != client.run(lambda: psutil.Process().pid)
        print(f"peaks of {[int(kB) // 1000 for kB in peaks.values()]} of {limit // 10**6} MB; restarted: {restarted}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"race": race, "stream": stream}[sys.argv[1]]()
