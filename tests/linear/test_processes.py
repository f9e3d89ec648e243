"""Threads, forks, signals, memory and start-up."""

import multiprocessing
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_info

import thalweg as tw
from thalweg.core import threads


def data(n=40_000, d=30):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, X[:, 0] + rng.logistic(size=n) > 0


def fit(_=None):
    return tw.LogisticRegression().fit(*data()).coef_.tobytes()


def python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()


def test_fits_at_once_give_the_same_bits_and_give_blas_back():
    expected = fit()
    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(fit, range(18))) == {expected}
    assert [library["num_threads"] for library in threadpool_info()] == before


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "start", [each for each in ("fork", "spawn") if each in multiprocessing.get_all_start_methods()]
)
def test_a_child_process_fits_too(start, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads.count()))  # a Dask cluster leaves it at 1
    model = tw.LogisticRegression().fit(*data())
    with multiprocessing.get_context(start).Pool(1) as pool:
        child = pool.apply_async(tw.LogisticRegression().fit, data()).get(timeout=200)
    assert child.coef_.tobytes() == model.coef_.tobytes()


def test_an_interrupt_stops_a_fit_and_leaves_the_library_usable():
    code = """
import os, signal, threading, numpy as np, thalweg as tw
X = np.random.default_rng(0).normal(size=(40_000, 30))
model = tw.LinearModel(X, X[:, 0] > X[:, 1] ** 3, "logistic", l2=1e-9)
first = tw.minimize(model).fun
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    tw.minimize(model, method=tw.GradientDescent(step=1e-9), max_iter=10**9)
except KeyboardInterrupt:
    print(tw.minimize(model).fun == first)
"""
    assert python(code) == ["True"]


def test_importing_is_instant_and_a_small_fit_needs_no_compiler():
    code = """
import sys, thalweg as tw
print("numpy" in sys.modules)
for model in (tw.LogisticRegression(), tw.Lasso(0.01), tw.HuberRegressor(), tw.RidgeCV()):
    model.fit([[0.0], [1], [2], [3]], [0, 1, 0, 1])
import scipy.sparse
tw.LogisticRegression().fit(scipy.sparse.eye_array(1000, 8000), [0, 1] * 500)
print("numba" in sys.modules)
"""
    assert python(code) == ["False", "False"]


def test_a_second_process_compiles_nothing():
    fit()
    code = """
import numpy as np, thalweg as tw
from numba.core import event
X = np.random.default_rng(0).normal(size=(40_000, 30))
with event.install_recorder("numba:compile") as recorder:
    tw.LogisticRegression().fit(X, X[:, 0] + np.random.default_rng(1).logistic(size=40_000) > 0)
print(len(recorder.buffer))
"""
    assert python(code) == ["0"]


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, lambda X: X.astype(np.float32), sp.csr_array])
def test_a_large_X_is_neither_copied_nor_changed(convert):
    X, y = data(60_000, 100)
    X = convert(X)
    values = X.data if sp.issparse(X) else X
    values.flags.writeable = False
    tw.LogisticRegression().fit(X, y)
    tracemalloc.start()
    tw.LogisticRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.4 * values.nbytes


def test_the_blas_limit_passes_from_one_thread_to_another():
    def counts():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with threads.serial_blas():
        pass
    before, first, second = counts(), threads.serial_blas(), threads.serial_blas()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(first.__enter__).result()
        second.__enter__()
        pool.submit(first.__exit__, None, None, None).result()
    assert counts() == {1}
    second.__exit__(None, None, None)
    assert counts() == before


def test_work_that_a_busy_pool_never_reached_is_let_go():
    def kept_after_spreading(_):
        references = [weakref.ref(each) for each in threads.spread(np.zeros, [5, 5, 5])]
        return sum(reference() is not None for reference in references)

    assert threads.spread(kept_after_spreading, range(4)) == [0] * 4
