"""A fit leaves the process as it was, keeps to its limits, and survives the state of the kernel cache."""

import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import thalweg as tw
from thalweg.core import blas, threads
from thalweg.linear.stages.dual_steps import DualSteps


@pytest.fixture
def cores(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 4)
    with threadpool_limits(4):
        yield 4


@pytest.mark.parametrize("model", [tw.MLPRegressor(max_iter=1), tw.PoissonRegressor(alpha=0)], ids=repr)
def test_a_load_neither_warns_nor_touches_the_filters(model, tmp_path, monkeypatch):
    years = np.arange(2000.0, 2020.0)  # at a row of zeros, the exponential overflows
    tw.save(model.fit(pd.DataFrame({"year": years}), np.exp((2020 - years) / 2)), tmp_path / "model")
    with monkeypatch.context() as patch:
        patch.delattr(warnings, "catch_warnings")
        assert tw.load(tmp_path / "model").feature_names_in_.tolist() == ["year"]


class PerThreadBLAS(threading.local):
    """As MKL is, and OpenBLAS on OpenMP."""

    limit = 4

    def get_num_threads(self):
        return self.limit

    def set_num_threads(self, limit):
        self.limit = limit


def test_each_thread_gets_its_own_blas_limit_back(monkeypatch):
    library = PerThreadBLAS()
    monkeypatch.setattr(blas, "_libraries", lambda: blas.Libraries([], [library], [library]))
    first, second = threads.serial_blas(), threads.serial_blas()
    library.limit = 3
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        assert (library.limit, other.submit(library.get_num_threads).result()) == (1, 1)
        first.__exit__(None, None, None)
        other.submit(second.__exit__, None, None, None).result()
        assert (library.limit, other.submit(library.get_num_threads).result()) == (3, 4)


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_the_users_limit_binds_the_pool_and_work_within_its_work(limit, cores):
    everyone = threading.Barrier(cores, timeout=60)
    threads.spread(lambda _: everyone.wait(), range(cores))
    busy, most = set(), []

    def work(_):
        busy.add(threading.get_ident())
        threading.Event().wait(0.002)
        most.append(len(busy))
        busy.remove(threading.get_ident())
        return threads.count()

    with threadpool_limits(limit), threads.serial_blas():
        counts = threads.spread(lambda _: threads.spread(work, range(4)), range(6))
    assert np.all(np.equal(counts, limit))
    assert max(most) <= limit
    assert threads.count() == cores


def test_another_threads_fit_is_not_taken_for_a_limit(cores):
    with ThreadPoolExecutor(1) as other:
        alone = other.submit(threads.count).result()
        with threads.serial_blas():
            assert other.submit(threads.count).result() == alone


def test_a_helpers_error_reaches_the_caller(cores):
    begun = threading.Event()

    def work(item):
        if item:
            begun.set()
            raise KeyError(item)
        begun.wait(60)

    with pytest.raises(KeyError):
        threads.spread(work, range(2))


def test_an_interrupt_stops_every_class_of_an_svc(cores, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = sp.random_array((3000, 60_000), density=6e-4, format="csr", rng=rng), rng.integers(3, size=3000)
    everyone, interrupted = threading.Barrier(3, timeout=200), threading.Event()
    epochs, ends, ended = [], [], threading.Semaphore(0)
    visit, solve = DualSteps.visit, tw.LinearSVC._solve

    def watched_visit(*arguments):
        epochs.append(threading.get_ident())
        if not interrupted.is_set():
            everyone.wait()
            if threading.current_thread() is main:
                raise KeyboardInterrupt  # as Ctrl-C would. A real signal is ignored in a background job
            interrupted.wait(200)
        return visit(*arguments)

    def watched_solve(*arguments):
        try:
            return solve(*arguments)
        except BaseException as error:
            ends.append(type(error))
            raise
        finally:
            ended.release()

    main = threading.current_thread()
    monkeypatch.setattr(DualSteps, "visit", watched_visit)
    monkeypatch.setattr(tw.LinearSVC, "_solve", watched_solve)
    with pytest.raises(KeyboardInterrupt):
        tw.LinearSVC().fit(X, y)
    interrupted.set()
    assert all(ended.acquire(timeout=200) for _ in range(3))
    assert ends == [KeyboardInterrupt, CancelledError, CancelledError]
    assert len(epochs) == 3


def python(code, folder=None, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    child = subprocess.run([sys.executable, "-c", code], env=environment, cwd=folder, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    return child.stdout.split()


CACHED = """
import resource, shutil, sys
from pathlib import Path
from thalweg.core.jit import kernel

sys.path.insert(0, ".")
Path("small.py").write_text("def scaled(x):\\n    return 1234567 * x\\n")
from small import scaled
name = scaled.__qualname__

def run(x=2):
    scaled.__qualname__ = name
    fresh = kernel()(scaled)
    assert fresh(x) == 1234567 * x
    return "loaded" if fresh.stats.cache_hits else "compiled"

def change(pattern, edit):
    for file in Path("cache").rglob(pattern):
        old = file.read_bytes()
        assert edit(old) != old
        file.write_bytes(edit(old))

print(run(), run())
constant = (1234567).to_bytes(3, "little")
for pattern, edit in [
    ("*.nbi", lambda old: b""),
    ("*.nbi", lambda old: old[:-30]),
    ("*.nbc", lambda old: old[:100]),
    ("*.nbc", lambda old: old.replace(constant, b"abc")),  # it still unpickles, and would still run
]:
    change(pattern, edit)
    print(run(), run())

# A full disk, with room for the index alone. That then points to the code for integers.
change("*.nbi", lambda old: b"")
unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, unlimited[1]))
assert run(0.5) == "compiled"
resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
print(run(0.5), run(0.5))

shutil.rmtree("cache")
Path("cache").touch()  # no folder can be made there, so the next place is used
print(run(), run())
"""


@pytest.mark.skipif(os.name == "nt", reason="it needs a limit on the size of files")
def test_a_damaged_or_full_kernel_cache_is_passed_over_and_then_mended(tmp_path):
    assert python(CACHED, tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache") == ["compiled", "loaded"] * 7


WITHOUT_KERNELS = """
import numpy as np, scipy.sparse as sp, thalweg as tw
from scipy.special import expit
from thalweg.cli.main import main

rng = np.random.default_rng(0)
dense = rng.normal(size=(20_000, 23))
wide = sp.random_array((3000, 6000), density=6e-3, format="csr", rng=rng)
for X in (dense, wide):
    z = X @ rng.normal(size=X.shape[1])
    y = z + rng.logistic(size=len(z)) > 0

    def slopes(w, b):
        misses = (expit(X @ w + b) - y) / len(y)
        return X.T @ misses, misses.sum()

    model = tw.LogisticRegression(tol=1e-12).fit(X, y)
    w = model.coef_[0]
    assert model.converged_ and abs(slopes(w, model.intercept_)[0] + w / len(y)).max() < 1e-6
    model = tw.LogisticRegression(C=3, l1_ratio=1, tol=1e-9).fit(X, y)
    assert model.converged_, model.message_
    assert abs(abs(slopes(model.coef_[0], model.intercept_)[0]).max() - 1 / (3 * len(y))) < 1e-5

    problem = tw.LinearModel(X, y, "logistic", l2=1e-2)
    best = tw.minimize(problem).fun
    for method in ("sgd", "svrg", "adam", "katyusha"):
        assert tw.minimize(problem, method=method, max_iter=40).fun < 1.02 * best, method
    assert tw.LogisticRegression().partial_fit(X, y, classes=[False, True]).score(X, y) > 0.7

assert tw.minimize(tw.LinearModel(dense[:500, 1:4], dense[:500, 0]), method="saga").status == "certified"
assert tw.MLPRegressor((300, 300), max_iter=3).fit(dense, dense[:, 0]).score(dense, dense[:, 0]) > 0.99
np.savetxt("table.csv", dense, "%.3f", ",", header=",".join(f"x{j}" for j in range(23)), comments="")
assert main(["fit", "table.csv", "--target", "x0", "--out", "model"]) == 0
"""


def test_with_numba_switched_off_every_road_is_right(tmp_path):
    assert python(WITHOUT_KERNELS, tmp_path, NUMBA_DISABLE_JIT=1)


def test_an_abandoned_run_stops_at_its_next_iteration(cores):
    begun, raised, ended, steps = threading.Event(), threading.Event(), threading.Event(), []

    def step(state):
        steps.append(state)
        begun.set()
        raised.wait(60)

    def work(helper):
        if not helper:
            begun.wait(60)
            raise KeyboardInterrupt
        try:
            tw.minimize(tw.Quadratic([1.0, 40.0], x0=[1.0, 1.0]), method="gd", callback=step)
        finally:
            ended.set()

    with pytest.raises(KeyboardInterrupt):
        threads.spread(work, range(2))
    raised.set()
    assert ended.wait(60)
    assert len(steps) == 1
