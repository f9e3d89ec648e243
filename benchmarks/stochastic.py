"""The stochastic methods against scikit-learn's, and against method="auto".

    python benchmarks/stochastic.py DATA sgd|saga|auto [CASE ...] [--cap SECONDS]

DATA is a folder of NAME.npz data sets with a cases.json. Our times include building the `LinearModel`, the
objective after every epoch, and the certificate.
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

TOL = 1e-6


class Case:
    def __init__(self, folder, spec):
        file = np.load(folder / f"{spec['data']}.npz")
        if "indptr" in file:
            parts = file["data"].astype(float), file["indices"], file["indptr"]
            self.X = sp.csr_matrix(parts, shape=tuple(file["shape"]))
        else:
            self.X = np.ascontiguousarray(file["X"], dtype=float)
        if spec.get("features") == "tfidf":
            self.X = TfidfTransformer().fit_transform(self.X)
        elif spec.get("features") == "pixels":
            self.X /= 255
        y = file["y"] > spec["positive_above"] if "positive_above" in spec else file["y"]
        self.y = np.unique(y, return_inverse=True)[1]
        self.loss, self.C, self.optimum = spec["loss"], spec["C"], spec["optimum"]
        self.l2 = 1 / (self.C * len(self.y))

    def model(self):
        return tw.LinearModel(self.X, self.y, self.loss, l2=self.l2)

    def ours(self, method, **limits):
        return tw.minimize(self.model(), method=method, tol=TOL, **limits)

    def excess(self, estimator):
        x = np.vstack([estimator.coef_.T, estimator.intercept_])
        return self.model().value(x if self.loss == "softmax" else x[:, 0]) / self.optimum - 1


def timed(work, budget=1.5):
    """The least time of as many calls as fit in the budget, up to five, and the answer."""
    times = []
    while len(times) < 5 and sum(times) < budget:
        began = perf_counter()
        answer = work()
        times.append(perf_counter() - began)
    return min(times), answer


def five_epochs(case, cap):
    case.ours("sgd", max_iter=1)  # compiles
    ours, result = timed(partial(case.ours, tw.SGD(batch_size=1), max_iter=5))
    peer = SGDClassifier("log_loss", alpha=case.l2, max_iter=5, tol=None, random_state=0)
    theirs, _ = timed(partial(peer.fit, case.X, case.y), budget=2.5)
    remark = f"excess {result.fun / case.optimum - 1:.1e}; theirs {theirs:.3f} s, {case.excess(peer):.1e}"
    return {"sgd": theirs / ours}, f"ours {ours:.3f} s, {remark}"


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
        case.ours(method, max_iter=1)
        seconds, result = timed(partial(case.ours, method, max_time=cap), budget=0.5)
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
    auto, _ = timed(partial(case.ours, "auto"), budget=0.5)
    ratios, remarks = to_tolerance(case, ("katyusha",), auto, cap)
    return ratios, f"{remarks}; auto {auto:.3f} s"


def main():
    races = {"sgd": five_epochs, "saga": against_saga, "auto": against_auto}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("race", choices=races)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--cap", type=float, default=30.0, help="seconds for one run")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    specs, found = json.loads((options.data / "cases.json").read_text()), []
    losses = ("logistic",) if options.race == "sgd" else ("logistic", "softmax")
    usual = [name for name, spec in specs.items() if spec["loss"] in losses and "l1_ratio" not in spec]
    for name in options.cases or usual:
        ratios, remarks = races[options.race](Case(options.data, specs[name]), options.cap)
        print(f"{name}:", *(f"{method} {ratio:.2f}x" for method, ratio in ratios.items()), "|", remarks, flush=True)
        found.append(ratios)
    for method in found[0]:
        finished = [ratios[method] for ratios in found if ratios[method] > 0]
        if finished:
            print(f"{method}: geometric mean {geometric_mean(finished):.2f}x over {len(finished)} cases")


if __name__ == "__main__":
    main()
