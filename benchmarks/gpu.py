"""A gradient pass and whole fits on a device, beside torch.optim.LBFGS and scikit-learn's array-API solver.

python benchmarks/gpu.py [DEVICE ROWS COLUMNS]
"""

import os
import sys
import time
import warnings
from collections.abc import Callable

os.environ["SCIPY_ARRAY_API"] = "1"

import numpy as np
import sklearn
import torch
from sklearn.linear_model import LogisticRegression

import thalweg as tw


def timed(work: Callable[[], object], device: torch.device) -> tuple[float, object]:
    """The time of a second call, and its answer."""
    for _ in range(2):
        start, answer = time.perf_counter(), work()
        if device.type == "cuda":
            torch.cuda.synchronize()
    return time.perf_counter() - start, answer


def by_torch(X: torch.Tensor, y: torch.Tensor, iterations: int) -> torch.Tensor:
    x = torch.zeros(X.shape[1] + 1, device=X.device, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [x], max_iter=iterations, tolerance_grad=0, tolerance_change=0, line_search_fn="strong_wolfe"
    )

    def objective() -> torch.Tensor:
        optimizer.zero_grad()
        value = torch.nn.functional.binary_cross_entropy_with_logits(X @ x[:-1] + x[-1], y) + x[:-1] @ x[:-1] / (
            2 * len(y)
        )
        value.backward()
        return value

    optimizer.step(objective)
    return x.detach()


def by_scikit_learn(X: torch.Tensor, y: torch.Tensor, iterations: int) -> torch.Tensor:
    with sklearn.config_context(array_api_dispatch=True):
        model = LogisticRegression(tol=0, max_iter=iterations).fit(X, y)
    return torch.cat([model.coef_[0], model.intercept_])


def main(name: str = "cuda", rows: str = "4000000", columns: str = "500") -> None:
    device, n, d = torch.device(name), int(rows), int(columns)
    torch.manual_seed(0)
    X = torch.randn(n, d, device=device).add_(torch.randn(n, 1, device=device), alpha=0.5)
    y = torch.bernoulli(torch.sigmoid(X @ torch.randn(d, device=device) * (2 / d**0.5)))
    problem = tw.LinearModel(X, y, "logistic", l2=1 / n)
    (gradient, _), (reading, _) = timed(lambda: problem.grad(np.zeros(d + 1)), device), timed(X.sum, device)
    print(
        f"a gradient pass: {gradient * 1e3:.2f} ms, {X.nbytes / gradient / 1e9:.0f} GB/s, "
        f"{reading / gradient:.0%} of a plain read"
    )
    ours, model = timed(lambda: tw.LogisticRegression().fit(X, y), device)
    print(f"thalweg: {ours:.3f} s, {model.status_}")
    for peer in (by_torch, by_scikit_learn):
        for iterations in np.unique(np.geomspace(4, 500, 24).astype(int)).tolist():
            seconds, x = timed(lambda peer=peer, iterations=iterations: peer(X, y, iterations), device)
            if reached := problem.value(x) <= model.objective_ * (1 + 1e-6):
                break
        print(f"{peer.__name__}: {seconds:.3f} s ({seconds / ours:.1f}x){'' if reached else ', and short of 1e-6'}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
