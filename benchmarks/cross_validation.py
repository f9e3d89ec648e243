"""The estimators that choose their own penalty, and `partial_fit`, beside scikit-learn's on made-up data.

    python benchmarks/cross_validation.py [WORD ...]

Only the cases whose names hold one of the words are run. Both sides run at their defaults, so scikit-learn stops
at a looser tolerance and proves nothing. The last column is each model's score on new rows.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.base import is_classifier

import thalweg as tw

# Rows, columns, and the share of the entries that are stored.
SHAPES = [(100, 5, 1), (2000, 30, 1), (100_000, 30, 1), (3000, 300, 1), (100, 2000, 1), (500, 1500, 0.01)]
SEARCHES = {
    "RidgeCV": {},
    "RidgeCV folds": {"cv": 5},
    "LassoCV": {},
    "ElasticNetCV": {},
    "LogisticRegressionCV": {},
    "LogisticRegressionCV log-loss": {"scoring": "neg_log_loss"},
}
# The same, for one chunk, and then the number of chunks.
CHUNKS = [(1, 20, 1, 300), (100, 20, 1, 100), (10_000, 20, 1, 20), (100, 500, 1, 100), (10_000, 500, 1, 4)]
CHUNKS += [(2000, 100_000, 0.0005, 20)]
STREAMS = {"LogisticRegression": partial(linear_model.SGDClassifier, "log_loss"), "Ridge": linear_model.SGDRegressor}
NEW_ROWS = 2000


def table(n, d, density, classify):
    """Training rows, then new ones. Dense columns are correlated, and a few columns carry the signal."""
    rng, n = np.random.default_rng(0), n + NEW_ROWS
    if density < 1:
        X = sp.random_array((n, d), density=density, format="csr", rng=rng)
    else:
        X = rng.normal(size=(n, d)) + 0.5 * rng.normal(size=(n, 1))
    used = min(d, round(10 / density))
    score = X[:, :used] @ rng.normal(size=used)
    y = (score - score.mean()) / score.std() + 0.5 * rng.normal(size=n)
    y = y > 0 if classify else y
    return (X[:-NEW_ROWS], y[:-NEW_ROWS]), (X[-NEW_ROWS:], y[-NEW_ROWS:])


def timed(work):
    """The least time of some runs, and the last answer. The first may be loading kernels."""
    times = []
    while sum(times) < (0.3 if len(times) > 1 else 3):
        began = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - began)
    return min(times), answer


def search(make, X, y):
    return make().fit(X, y)


def stream(make, X, y, size):
    model = make()
    classes = {"classes": [False, True]} if is_classifier(model) else {}
    for first in range(0, len(y), size):
        model.partial_fit(X[first : first + size], y[first : first + size], **classes)
    return model


def cases():
    for name, settings in SEARCHES.items():
        makers = [partial(getattr(library, name.split()[0]), **settings) for library in (tw, linear_model)]
        yield from ((f"{name} {n}x{d}", makers, search, (n, d, density)) for n, d, density in SHAPES)
    for name, peer in STREAMS.items():
        for n, d, density, count in CHUNKS:
            makers, work = [getattr(tw, name), peer], partial(stream, size=n)
            yield f"{name}.partial_fit {n}x{d}", makers, work, (n * count, d, density)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, makers, work, shape in cases():
        if any(word in name for word in sys.argv[1:] or [""]):
            training, new = table(*shape, is_classifier(makers[0]()))
            (ours, model), (theirs, peer) = (timed(partial(work, make, *training)) for make in makers)
            scores = f"{model.score(*new):.3f}, {peer.score(*new):.3f}"
            print(f"{name:44} {1e3 * ours:9.1f} ms {1e3 * theirs:9.1f} ms {theirs / ours:6.2f}x  {scores}", flush=True)
