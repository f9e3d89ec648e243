"""How a linear estimator's fit ended, as its attributes. The command uses this without importing scikit-learn."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg.core.result import Result
from thalweg.linear.identification.undetermined import CUT_SHORT, undetermined
from thalweg.linear.model import LinearModel
from thalweg.linear.tuning import OVERHEAD

CHEAP = 20 * OVERHEAD  # the price of a Hessian that nobody notices, even after a limit has ended the fit


def outcome(solved: Sequence[tuple[LinearModel, Result]]) -> dict[str, Any]:
    """Several tasks' objectives and gaps are added, and the first that did not converge speaks for all."""
    models, results = zip(*solved, strict=True)
    worst_model, worst = next((each for each in solved if not each[1].converged), solved[0])
    steps = max(result.n_iter for result in results)
    histories = (np.append(each.trace.fun, np.full(steps - each.n_iter, each.fun)) for each in results)
    return {
        "converged_": worst.converged,
        "status_": str(worst.status),
        "message_": _message(worst_model, worst),
        "gap_": sum(result.gap for result in results),
        "objective_": sum(result.fun for result in results),
        "objective_history_": sum(histories),
        "plan_": tuple(dict.fromkeys(stage for result in results for stage in result.plan)),
        "n_iter_": max(1, steps),
        "seen_": np.array([(model.n, model.design.total_weight) for model in models]),  # for `partial_fit`
    }


def _message(model: LinearModel, result: Result) -> str:
    """The run's own message, then the coefficients that the data do not determine."""
    affordable = result.status not in CUT_SHORT or model.costs.whole_hessian <= CHEAP
    named = undetermined(model, np.asarray(result.x), result.status, affordable).message(model)
    return result.message if named in result.message else f"{result.message} {named}"
