"""The stochastic methods against scikit-learn's and PyTorch's, and against method="auto".

    python benchmarks/stochastic.py DATA|grid sgd|saga|torch|auto [CASE ...] [--cap SECONDS]

DATA is a folder of NAME.npz data sets with a cases.json, and `grid` makes data up. Our times include building
the `LinearModel`, the objective after every epoch, and the certificate.
"""

import argparse
import json
import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, SGDClassifier

import thalweg as tw

TOL, BATCH = 1e-6, 128


GRID = {  # rows, columns, entries in a row if sparse, classes, type
    "500x10": (500, 10, None, 2, float),
    "10000x50": (10_000, 50, None, 2, float),
    "500000x20-float32": (500_000, 20, None, 2, np.float32),
    "5000x2000": (5000, 2000, None, 2, float),
    "20000x100-10-classes": (20_000, 100, None, 10, float),
    "200000x5000-sparse": (200_000, 5000, 15, 2, float),
    "50000x500000-sparse": (50_000, 500_000, 40, 2, float),
}


def made_up(n, d, entries, classes, dtype):
    rng = np.random.default_rng(0)
    if entries:  # a few columns are common, as words are
        columns = (d * rng.random(n * entries) ** 4).astype(np.int32)
        X = sp.csr_matrix((rng.random(n * entries) * (3 / entries) ** 0.5, columns, np.arange(n + 1) * entries), (n, d))
        X.sum_duplicates()
    else:
        X = (rng.normal(size=(n, d)) * np.geomspace(3, 0.5, d) / d**0.5).astype(dtype)
    y = (X @ rng.normal(size=(d, classes)) + rng.gumbel(size=(n, classes))).argmax(axis=1)
    return Case(X, y, "logistic" if classes == 2 else "softmax", C=1.0)


def stored(folder, spec):
    file = np.load(folder / f"{spec['data']}.npz")
    if "indptr" in file:
        X = sp.csr_matrix((file["data"].astype(float), file["indices"], file["indptr"]), shape=tuple(file["shape"]))
    else:
        X = np.ascontiguousarray(file["X"], dtype=float)
    if spec.get("features") == "tfidf":
        X = TfidfTransformer().fit_transform(X)
    elif spec.get("features") == "pixels":
        X /= 255
    y = file["y"] > spec["positive_above"] if "positive_above" in spec else file["y"]
    return Case(X, np.unique(y, return_inverse=True)[1], spec["loss"], spec["C"], spec["optimum"])


class Case:
    def __init__(self, X, y, loss, C, optimum=None):
        self.X, self.y, self.loss, self.C, self.l2 = X, y, loss, C, 1 / (C * len(y))
        self.optimum = optimum or tw.minimize(self.model(), tol=1e-9).fun

    def model(self):
        return tw.LinearModel(self.X, self.y, self.loss, l2=self.l2)

    def ours(self, method, **limits):
        return tw.minimize(self.model(), method=method, tol=TOL, **limits)

    def excess(self, estimator):
        x = np.vstack([estimator.coef_.T, estimator.intercept_])
        return self.model().value(x if self.loss == "softmax" else x[:, 0]) / self.optimum - 1


def timed(work, budget=0.5):
    """The least time of as many calls as fit in the budget, up to five, and the answer."""
    times = []
    while len(times) < 5 and sum(times) < budget:
        began = perf_counter()
        answer = work()
        times.append(perf_counter() - began)
    return min(times), answer


def five_epochs(case, cap):
    """The speed-up of five epochs, and of as few as reach the peer's objective."""
    case.ours("sgd", max_iter=10)  # compiles
    ours, result = timed(partial(case.ours, tw.SGD(batch_size=1), max_iter=5))
    peer = SGDClassifier("log_loss", alpha=case.l2, max_iter=5, tol=None, random_state=0)
    theirs, _ = timed(partial(peer.fit, case.X, case.y))
    excess = result.trace.fun / case.optimum - 1
    epochs = int(np.argmax(excess <= max(case.excess(peer), excess[-1])))
    fewer, _ = timed(partial(case.ours, tw.SGD(batch_size=1), max_iter=max(epochs, 1)))
    remark = f"ours {ours:.3f} s, excess {excess[-1]:.1e}; theirs {theirs:.3f} s, {case.excess(peer):.1e}"
    return {"five epochs": theirs / ours, "same objective": theirs / fewer}, remark


def torch_epoch(case, kind):
    """An epoch of PyTorch's optimizer, with sparse gradients and no penalty if X is sparse. Returns seconds."""
    import torch

    X, y, sparse = case.X, torch.from_numpy(case.y), sp.issparse(case.X)
    outputs = int(y.max()) + 1 if case.loss == "softmax" else 1
    thin = sparse and kind != "RMSprop"
    layer = torch.nn.EmbeddingBag(X.shape[1], outputs, mode="sum", sparse=thin) if sparse else None
    layer, dense = (layer, None) if sparse else (torch.nn.Linear(X.shape[1], outputs), torch.tensor(X).float())
    optimizer = getattr(torch.optim, "SparseAdam" if thin and kind == "Adam" else kind)(list(layer.parameters()), 0.01)
    began = perf_counter()
    for rows in torch.randperm(len(y)).split(BATCH):
        if sparse:
            part = X[rows.numpy()]
            z = layer(torch.tensor(part.indices), torch.tensor(part.indptr[:-1]), torch.tensor(part.data).float())
        else:
            z = layer(dense[rows])
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(z if outputs > 1 else torch.cat([0 * z, z], 1), y[rows]).backward()
        optimizer.step()
    return perf_counter() - began


def against_torch(case, cap):
    """One epoch in batches of the same size, with a given step and with none."""
    ratios = {}
    for method, kind in ((tw.AdaGrad, "Adagrad"), (tw.RMSProp, "RMSprop"), (tw.Adam, "Adam")):
        theirs = min(torch_epoch(case, kind) for _ in range(1 + (len(case.y) <= 10_000)))
        for label, step in (("given", 0.01), ("default", None)):
            run = partial(case.ours, method(step, BATCH), max_iter=1)
            run()
            ratios[f"{kind} {label}"] = theirs / timed(run, budget=0.1)[0]
    return ratios, f"theirs {theirs:.3f} s for Adam"


def their_saga(case, cap):
    """Seconds to reach TOL, or those spent by the longest run within the cap, and the excess by then."""

    def run(epochs):
        peer = LogisticRegression(C=case.C, solver="saga", tol=0, max_iter=epochs, random_state=0)
        return timed(partial(peer.fit, case.X, case.y), budget=1e-9)[0], case.excess(peer)

    first, _ = run(1)
    short, long = 1, max(2, int(cap / first))
    seconds, excess = run(long)
    while excess <= TOL and long > 1.1 * short + 1:  # the fewest epochs that do
        middle = round((short * long) ** 0.5)
        if (trial := run(middle))[1] <= TOL:
            long, (seconds, excess) = middle, trial
        else:
            short = middle
    return seconds, excess


def to_tolerance(case, methods, theirs, cap):
    ratios, remarks = {}, []
    for method in methods:
        case.ours(method, max_iter=10)
        seconds, result = timed(partial(case.ours, method, max_time=cap))
        excess = result.trace.fun / case.optimum - 1
        there = f"{result.trace.time[np.argmax(excess <= TOL)]:.3f} s in" if excess[-1] <= TOL else "never"
        remarks.append(f"{method} {seconds:.3f} s ({result.n_iter} epochs, {result.status}; there {there})")
        ratios[method] = theirs / seconds if result.converged else float("nan")
    return ratios, "; ".join(remarks)


def against_saga(case, cap):
    theirs, excess = their_saga(case, cap)
    ratios, remarks = to_tolerance(case, ("svrg", "saga"), theirs, cap)
    unsolved = "" if excess <= TOL else f" and still at {excess:.1e}, so ratios are lower bounds"
    return ratios, f"{remarks}; theirs {theirs:.2f} s{unsolved}"


def against_auto(case, cap):
    case.ours("auto")
    auto, _ = timed(partial(case.ours, "auto"))
    ratios, remarks = to_tolerance(case, ("katyusha",), auto, cap)
    return ratios, f"{remarks}; auto {auto:.3f} s"


def main():
    races = {"sgd": five_epochs, "saga": against_saga, "torch": against_torch, "auto": against_auto}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("race", choices=races)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--cap", type=float, default=10.0, help="seconds for one run")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.data.name == "grid":
        cases = {name: partial(made_up, *shape) for name, shape in GRID.items()}
    else:
        specs = json.loads((options.data / "cases.json").read_text())
        smooth = {name: spec for name, spec in specs.items() if "C" in spec and "l1_ratio" not in spec}
        cases = {name: partial(stored, options.data, spec) for name, spec in smooth.items()}
    found = []
    for name in options.cases or cases:
        if (case := cases[name]()).loss == "softmax" and options.race == "sgd":
            continue  # SGDClassifier has no softmax
        ratios, remarks = races[options.race](case, options.cap)
        print(f"{name}:", *(f"{method} {ratio:.2f}x" for method, ratio in ratios.items()), "|", remarks, flush=True)
        found.append(ratios)
    for method in found[0]:
        finished = [ratios[method] for ratios in found if ratios[method] > 0]
        if finished:
            print(f"{method}: geometric mean {geometric_mean(finished):.2f}x over {len(finished)} cases")


if __name__ == "__main__":
    main()
