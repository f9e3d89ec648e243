"""How a linear estimator's fit ended, as its attributes. The command uses this without importing scikit-learn."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg.problems.linear.model import LinearModel
from thalweg.solve.result import Result


def outcome(solved: Sequence[tuple[LinearModel, Result]]) -> dict[str, Any]:
    """Several tasks' objectives and gaps are added, and the first that did not converge speaks for all."""
    models, results = zip(*solved, strict=True)
    worst = next((result for result in results if not result.converged), results[0])
    steps = max(result.n_iter for result in results)
    histories = (np.append(each.trace.fun, np.full(steps - each.n_iter, each.fun)) for each in results)
    return {
        "converged_": worst.converged,
        "status_": str(worst.status),
        "message_": worst.message,
        "gap_": sum(result.gap for result in results),
        "objective_": sum(result.fun for result in results),
        "objective_history_": sum(histories),
        "n_iter_": max(1, steps),
        "seen_": np.array([(model.n, model.total_weight) for model in models]),  # for `partial_fit`
    }
