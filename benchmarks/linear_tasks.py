"""Paths, cross-validation, Huber fits, predictions, start-up, memory bandwidth and growth with size.

    python benchmarks/linear_tasks.py FOLDER [path cv huber predict start bandwidth growth]

FOLDER is the race's. Each peer gets the loosest tolerance, by decades, at which all its fits are within 1e-6.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import race_cases
from race_entrants import estimator
from sklearn import linear_model
from sklearn.model_selection import StratifiedKFold

import thalweg as tw
from thalweg.core import threads

PATIENCE = 6  # seconds for one fit, past which a peer's time is reported as a lower bound


def timed(work: Callable[[], object], total: float = 0.5) -> float:
    times: list[float] = []
    while sum(times) < total:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


def at_equal_accuracy(fit: Callable[[float], np.ndarray], optima: np.ndarray, ours: float) -> str:
    """`fit(tol)` returns a function that gives its objectives."""
    for tol in 10.0 ** -np.arange(2, 13):
        start = time.perf_counter()
        objectives = fit(tol)
        once = time.perf_counter() - start
        if np.max(objectives() / optima - 1) <= 1e-6:
            best = once if once > 2 else timed(lambda tol=tol: fit(tol))
            return f"{best:.4f} s ({best / ours:.1f}x)"
        if once > min(PATIENCE, max(1.0, 10 * ours)) and tol < 1e-2:
            break
    return f"over {once:.2f} s ({once / ours:.0f}x) and not yet there"


def paths(folder: Path) -> None:
    import glum
    import skglm

    for name in ("leukemia-lasso", "flights-ridge", "adult-elastic"):
        case = race_cases.load(folder, name)
        X, y = (np.asfortranarray((case.X - case.X.mean(0)) / np.maximum(case.X.std(0), 1e-9)), case.y - case.y.mean())
        alphas, W, _ = tw.lasso_path(X, y)

        def judge(W, X=X, y=y, alphas=alphas):
            return lambda: np.mean((X @ W - y[:, None]) ** 2, axis=0) / 2 + alphas * np.abs(W).sum(axis=0)

        def by_glum(tol, X=X, y=y, alphas=alphas):
            options = {"l1_ratio": 1, "fit_intercept": False, "alpha_search": True, "gradient_tol": tol}
            return glum.GeneralizedLinearRegressor(alpha=list(alphas), **options).fit(X, y).coef_path_.T

        peers = {
            "scikit-learn": lambda tol, X=X, y=y, a=alphas: linear_model.lasso_path(
                X, y, alphas=a, tol=tol, max_iter=10**6
            )[1],
            "skglm": lambda tol, X=X, y=y, a=alphas: skglm.Lasso(tol=tol, fit_intercept=False).path(X, y, a)[1],
        } | ({"glum": by_glum} if X.shape[1] < 10_000 else {})
        skglm.Lasso(fit_intercept=False).path(X[:50, :5].copy("F"), y[:50], alphas[:2])  # compiles
        ours, optima = timed(lambda X=X, y=y: tw.lasso_path(X, y)), judge(W)()
        times = (
            f"{who} {at_equal_accuracy(lambda tol, p=peer: judge(p(tol)), optima, ours)}" for who, peer in peers.items()
        )
        print(f"100-point lasso path, {X.shape}: {ours:.4f} s;", "; ".join(times), flush=True)


def cross_validation(folder: Path) -> None:
    for name, solver in (("a9a", "newton-cholesky"), ("adult-raw", "newton-cholesky"), ("leukemia-wide", "newton-cg")):
        case = race_cases.load(folder, name)
        folds = [train for train, _ in StratifiedKFold(5).split(case.X, case.y)]

        def judge(model, case=case, folds=folds):
            return lambda: np.array([
                race_cases.Case(case.X[train], case.y[train], "logistic", 1 / (C * len(train))).objective(x[:-1], x[-1])
                for train, path in zip(folds, model.coefs_paths_[1], strict=True)
                for C, x in zip(model.Cs_, path, strict=True)
            ])  # fmt: skip

        def peer(tol, case=case, solver=solver):
            return judge(linear_model.LogisticRegressionCV(solver=solver, tol=tol, max_iter=1000).fit(case.X, case.y))

        optima = judge(tw.LogisticRegressionCV().fit(case.X, case.y))()
        ours = timed(lambda case=case: tw.LogisticRegressionCV().fit(case.X, case.y))
        print(
            f"LogisticRegressionCV, {name}: {ours:.3f} s; {solver}", at_equal_accuracy(peer, optima, ours), flush=True
        )


def huber(folder: Path) -> None:
    """The two libraries estimate the scale differently, so both run at their defaults."""
    for name in ("1000x20 ridge", "200000x60 no penalty"):
        case = race_cases.made_up(name)
        ours, theirs = (timed(partial(each.HuberRegressor().fit, case.X, case.y)) for each in (tw, linear_model))
        print(f"HuberRegressor, {case.X.shape}: {ours * 1e3:.1f} ms ({theirs / ours:.1f}x)", flush=True)


def growth(folder: Path) -> None:
    """Time, and the peak of memory beyond the data, when one dimension grows tenfold."""
    sparse, l1 = {"stored": 40}, {"stored": 40, "l1_ratio": 1}
    pairs = {
        "rows": [(n, 50, "logistic", {}) for n in (300_000, 3_000_000)],
        "rows, ridge": [(n, 50, "squared", {}) for n in (300_000, 3_000_000)],
        "columns": [(300, d, "logistic", {}) for d in (20_000, 200_000)],
        "classes": [(20_000, 50, "softmax", {"classes": k}) for k in (20, 200)],
        "targets": [(50_000, 50, "squared", {"classes": k}) for k in (20, 200)],
        "sparse rows and columns": [(n, 3 * n, "logistic", sparse) for n in (50_000, 500_000)],
        "the same, L1": [(n, 3 * n, "logistic", l1) for n in (50_000, 500_000)],
    }
    for name, shapes in pairs.items():
        times, peaks = [], []
        for shape in shapes:
            case = race_cases.generate(*shape)
            fit = partial(estimator("thalweg", case).fit, case.X, case.y)
            fit()
            times.append(timed(fit, 0.3))
            tracemalloc.start()
            assert fit().converged_
            peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
        print(f"{name}: {times[0]:.3f} to {times[1]:.3f} s; {peaks[0]:.0f} to {peaks[1]:.0f} MB", flush=True)


def predictions(folder: Path) -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 20))
    for classes in (2, 7):
        models = [each.LogisticRegression().fit(X[:500], np.arange(500) % classes) for each in (tw, linear_model)]
        for rows in (X[:1], X):
            for method in ("predict", "predict_proba"):
                ours, theirs = (timed(partial(getattr(model, method), rows), 0.2) for model in models)
                print(f"{method}, {len(rows)} rows, {classes} classes: {ours * 1e3:.3f} ms ({theirs / ours:.1f}x)")


def start_up(folder: Path) -> None:
    code = "import sklearn.datasets as d, {} as m; m.LogisticRegression().fit(*d.load_breast_cancer(return_X_y=True))"

    def process(code: str, **environment: str) -> Callable[[], object]:
        return lambda: subprocess.run(
            [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, check=True
        )

    ours, theirs = (timed(process(code.format(module)), 4) for module in ("thalweg", "sklearn.linear_model"))
    print(f"a new process that fits a small table: {ours:.2f} s; scikit-learn {theirs:.2f} s")
    every = "import numpy as n, thalweg as t; X = n.random.rand(200, 60); t.{}().fit(X, 1 + (X[:, 0] > 0.5))"
    firsts = {}
    for name in (name for name in tw.__all__ if hasattr(getattr(tw, name), "fit")):
        with tempfile.TemporaryDirectory() as cache:
            firsts[name] = timed(process(every.format(name), NUMBA_CACHE_DIR=cache))
    print(
        f"the slowest first small fit, with nothing cached: {max(firsts, key=firsts.get)}, {max(firsts.values()):.1f} s"
    )
    large = "import numpy, thalweg; thalweg.LogisticRegression().fit(numpy.random.rand(10**5, 20), [0, 1] * 50_000)"
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (timed(process(large, NUMBA_CACHE_DIR=cache)) for _ in range(2))
    print(f"a new process that fits 100,000 rows: {cold:.1f} s the first time, then {warm:.2f} s")


def bandwidth(folder: Path) -> None:
    for columns, dtype in ((500, np.float64), (500, np.float32), (20, np.float64)):
        X = np.random.default_rng(0).random((10**8 // columns, columns), dtype)
        model, parts = (
            tw.LinearModel(X, np.arange(len(X)) % 2, "logistic"),
            np.array_split(X.ravel(), threads.count()),
        )
        model.grad(x := np.zeros(model.shape))
        ours, reading = (
            timed(lambda m=model, x=x: m.grad(x)),
            timed(lambda parts=parts: threads.spread(np.max, parts)),
        )
        print(f"gradient, {X.shape} {X.dtype}: {X.nbytes / ours / 1e9:.1f} GB/s, {reading / ours:.0%} of a plain read")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tasks = {"path": paths, "cv": cross_validation, "huber": huber, "predict": predictions, "start": start_up}
    tasks |= {"bandwidth": bandwidth, "growth": growth}
    for task in sys.argv[2:] or tasks:
        tasks[task](Path(sys.argv[1]))
