"""Every kind of fit: many at once, in child processes, and short of memory."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import thalweg as tw

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 6))
AMOUNTS = np.exp(X[:, 0] + RNG.normal(size=300) / 2)
KINDS = [getattr(tw, name) for name in tw.__all__]
QUICK = {"alphas": [0.01, 0.1], "Cs": 2, "n_jobs": 2, "hidden_layer_sizes": (4,), "random_state": 0}
ESTIMATORS = [
    kind(**{name: QUICK[name] for name in QUICK.keys() & kind().get_params()})
    for kind in KINDS
    if kind.__module__.startswith("thalweg.estimators.") and "MLP" not in kind.__name__
]


def predictions(estimator, method="fit"):
    y, model = np.digitize(AMOUNTS, [0.7, 1.5]) if is_classifier(estimator) else AMOUNTS, clone(estimator)
    classes = {"classes": [0, 1, 2]} if method == "partial_fit" and is_classifier(model) else {}
    return getattr(model, method)(X, y, **classes)._scores(X).tobytes()


def test_fits_and_streams_in_threads_give_the_bits_of_one_at_a_time():
    jobs = [(each, method) for each in ESTIMATORS for method in ("fit", "partial_fit") if hasattr(each, method)]
    expected = [predictions(*job) for job in jobs]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda job: predictions(*job), jobs * 3)) == expected * 3


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", sorted({"fork", "spawn"}.intersection(multiprocessing.get_all_start_methods())))
def test_children_fit_while_the_parent_does(start):
    expected = [predictions(each) for each in ESTIMATORS if not is_classifier(each)]  # with every import done
    with ThreadPoolExecutor(1) as busy:
        busy.submit(lambda: [tw.LassoCV().fit(X, AMOUNTS) for _ in range(10)])
        with multiprocessing.get_context(start).Pool(2) as pool:
            jobs = [pool.apply_async(each.fit, (X, AMOUNTS)) for each in ESTIMATORS if not is_classifier(each)]
            assert [job.get(timeout=200)._scores(X).tobytes() for job in jobs] == expected


CAPPED = """
import resource, numpy as np, psutil, thalweg as tw
X = np.random.default_rng(0).normal(size=(1_000_000, 8))
y = np.exp(X[:, 0] / 2 + np.random.default_rng(1).normal(size=len(X)) / 2)
jobs = [(tw.Ridge(), y), (tw.LogisticRegression(), y > 1), (tw.RidgeCV(), y), (tw.LassoCV(alphas=3), y)]
expected = [model.fit(X[:50_000], target[:50_000]).coef_.tobytes() for model, target in jobs]
unlimited = resource.getrlimit(resource.RLIMIT_AS)
for spare in (4e6, 2e7):
    for (model, target), bits in zip(jobs, expected):
        resource.setrlimit(resource.RLIMIT_AS, (int(psutil.Process().memory_info().vms + spare), unlimited[1]))
        try:
            print(model.fit(X, target).converged_)
        except MemoryError:
            print("refused" if model.coef_.tobytes() == bits else "half-changed")
        resource.setrlimit(resource.RLIMIT_AS, unlimited)
        print(model.fit(X[:50_000], target[:50_000]).coef_.tobytes() == bits)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_short_of_memory_a_fit_raises_and_the_next_one_works():
    child = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True, timeout=300)
    assert child.returncode == 0, child.stderr
    assert set(child.stdout.split()) - {"True"} == {"refused"}
