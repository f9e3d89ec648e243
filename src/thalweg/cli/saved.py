"""Opening a saved model, for the commands that use one."""

import sys
from typing import Any

from thalweg.cli.direct import Direct
from thalweg.cli.terminal import say
from thalweg.model_file.file import load, read_model
from thalweg.tables.table_model import TableModel

RAN_ITS_COURSE = ("max_iter", "stalled", "stationary")  # how a network's training ends if nothing goes wrong


def open_model(path: str) -> TableModel:
    model = read_model(path, Direct.restored)
    if not isinstance(model, TableModel):
        model = TableModel.around(model)
    elif "offset" in model.encoding.roles and isinstance(model.estimator, Direct):  # which takes no offset
        model = load(path)
    if not converged(model.estimator):
        say(
            f"thalweg: warning: The fit of {path} did not converge ({model.estimator.status_}), "
            "so its coefficients and predictions may be far from the best. Fit it again.",
            file=sys.stderr,
        )
    return model


def converged(estimator: Any) -> bool:
    """Whether the fit converged or, for a network, ran its course."""
    return bool(getattr(estimator, "converged_", getattr(estimator, "status_", "stationary") in RAN_ITS_COURSE))


def gives_probabilities(estimator: Any) -> bool:
    return hasattr(estimator, "predict_proba")
