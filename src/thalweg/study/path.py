"""Regularisation paths."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from thalweg.core.display import Tabular, TextTable
from thalweg.core.limits import Limits
from thalweg.core.progress import progress_bar
from thalweg.linear.model import LinearModel
from thalweg.linear.path import follow, strongest_l1

LABELLED = 10  # lines of a plot that get a name


@dataclass(frozen=True, repr=False)
class Path(Tabular):
    """A fit for each of `alphas`, strongest first. `coefs` is (alphas, columns), then classes for softmax."""

    alphas: np.ndarray
    coefs: np.ndarray
    intercepts: np.ndarray
    objectives: np.ndarray
    gaps: np.ndarray
    converged: np.ndarray
    n_iter: np.ndarray
    names: list[Any]
    scales: np.ndarray  # of the columns

    def tables(self) -> list[TextTable]:
        used = np.count_nonzero(self.coefs.reshape(len(self.alphas), -1), axis=1).tolist()
        rows = list(zip(self.alphas.tolist(), used, self.objectives.tolist(), self.gaps.tolist(), strict=True))
        return [TextTable(rows[:: -(-len(rows) // 12)], ["alpha", "nonzero", "objective", "gap"])]

    def plot(self) -> Any:
        """Each coefficient times its column's standard deviation, so that raw columns can be compared."""
        import matplotlib.pyplot as plt

        figure, panel = plt.subplots(figsize=(8, 4.6), layout="constrained")
        effects = self.coefs.reshape(*self.coefs.shape[:2], -1) * self.scales[:, None]
        sizes = np.abs(effects).max(axis=(0, 2))
        order = np.argsort(-sizes)[: np.count_nonzero(sizes)]
        if len(order) > LABELLED:
            panel.plot(self.alphas, effects[:, order[LABELLED:]].reshape(len(effects), -1), color="0.8", linewidth=0.7)
        lines = [panel.plot(self.alphas, effects[:, j], color=f"C{rank}")[0] for rank, j in enumerate(order[:LABELLED])]
        legend = figure.legend(
            lines, [str(self.names[j]) for j in order[:LABELLED]], loc="outside right upper", frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)  # names are the user's text
        panel.set(xscale="log", xlabel="alpha", ylabel="coefficient × standard deviation")
        panel.invert_xaxis()
        return figure


def alpha_grid(model: LinearModel, alphas: Any, eps: float, l1_ratio: float, limits: Limits) -> np.ndarray:
    """The strengths, strongest first: those given, or that many from where the first coefficient leaves zero."""
    if not isinstance(alphas, Integral):
        grid = np.sort(np.asarray(alphas, dtype=np.float64).ravel())[::-1]
        if not (len(grid) and grid[-1] >= 0 and grid[0] < np.inf):
            raise ValueError("alphas must be a count, or finite numbers of zero or more.")
        return grid
    if int(alphas) < 1 or not 0 < eps <= 1:
        raise ValueError(f"A path needs at least one alpha, and eps between 0 and 1, not {alphas} and {eps}.")
    # An L2 penalty alone never gives zeros. As in glmnet, its grid is that of a trace of L1.
    largest = max(strongest_l1(model, limits) / max(l1_ratio, 1e-3), np.finfo(float).resolution)
    return np.geomspace(largest, largest * eps, int(alphas))


def regularization_path(
    X: Any,
    y: Any,
    loss: str = "squared",
    *,
    l1_ratio: float = 1.0,
    alphas: Any = 100,
    eps: float = 1e-3,
    penalty_factor: Any = 1.0,
    tol: float = 1e-6,
    max_iter: int | None = None,
    max_time: float | None = None,
    progress: bool = False,
    **options: Any,
) -> Path:
    """Minimise  mean loss + alpha·(l1_ratio·|w|₁ + (1 - l1_ratio)/2·|w|²)  for each alpha.

    `options` go to `LinearModel`: weights, offset, intercept, bounds, power and threshold.
    """
    if not 0 <= l1_ratio <= 1:
        raise ValueError(f"l1_ratio must be from 0 to 1, not {l1_ratio}.")
    limits = Limits(tol, max_iter, max_time)
    model = LinearModel(X, y, loss, penalty_factor, penalty_factor, **options)
    grid = alpha_grid(model, alphas, eps, l1_ratio, limits)
    stages = []
    d = model.design.d
    with progress_bar(progress, "path") as show:
        for stage in follow(model, grid * l1_ratio, grid * (1 - l1_ratio), limits):
            stages.append(stage)
            show(len(stages) / len(grid), f"alpha {grid[len(stages) - 1]:.3g}")
    x, objectives, gaps, converged, n_iter = map(np.array, zip(*stages, strict=True))
    if not converged.all():
        from sklearn.exceptions import ConvergenceWarning

        message = f"{np.sum(~converged)} of the path's fits did not converge. See its `converged` and `gaps`."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    intercepts = x[:, d] if model.intercept else 0 * x[:, 0]
    names = list(model.design.names or (f"x{j}" for j in range(d)))
    return Path(grid, x[:, :d], intercepts, objectives, gaps, converged, n_iter, names, model.design.variance**0.5)


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    positive: bool = False,
    return_n_iter: bool = False,
    precompute: Any = None,
    Xy: Any = None,
    copy_X: Any = None,
    coef_init: Any = None,
    verbose: Any = False,
    **options: Any,
) -> tuple[Any, ...]:
    """As scikit-learn's: no intercept, and it returns (alphas, coefficients with a column for each, gaps)."""
    options = {name: value for name, value in options.items() if value is not None}
    bounds = (0, None) if positive else None
    path = regularization_path(
        X, y, l1_ratio=l1_ratio, intercept=False, bounds=bounds, progress=bool(verbose), **options
    )
    fits = path.alphas, path.coefs.T, path.gaps
    return (*fits, path.n_iter.tolist()) if return_n_iter else fits


def lasso_path(X: Any, y: Any, **options: Any) -> tuple[Any, ...]:
    return enet_path(X, y, l1_ratio=1.0, **options)
