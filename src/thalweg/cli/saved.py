"""Opening a saved model, and what the commands ask of any model."""

import sys
from typing import Any

from thalweg.cli.terminal import say
from thalweg.core.status import Status
from thalweg.estimators.linear import predictors
from thalweg.model_file.file import read_model
from thalweg.model_file.migrations import Described
from thalweg.tables.table_model import TableModel

PREDICTORS = {"Ridge": predictors.Ridge, "LogisticRegression": predictors.LogisticRegression}


def open_model(path: str) -> TableModel:
    model = read_model(path, _predictor)
    if not isinstance(model, TableModel):
        model = TableModel.around(model)
    if not converged(model.estimator):
        say(
            f"thalweg: warning: The fit of {path} did not converge ({status_of(model.estimator)}), "
            "so its coefficients and predictions may be far from the best. Fit it again.",
            file=sys.stderr,
        )
    return model


def _predictor(described: Described) -> Any:
    if described.name not in PREDICTORS:
        return None
    predictor = PREDICTORS[described.name]()
    penalty = {"alpha" if described.name == "Ridge" else "C": 1.0}  # version 1 leaves out a default
    vars(predictor).update(penalty | described.parameters | described.attributes)
    return predictor


def is_network(estimator: Any) -> bool:
    return type(estimator).__name__.startswith("MLP")


def gives_probabilities(classifier: Any) -> bool:
    return type(classifier).__name__ != "LinearSVC"


def status_of(estimator: Any) -> str:
    return vars(estimator).get("status_", "partial_fit")


def converged(estimator: Any) -> bool:
    """A network has no proof. It counts if it stopped improving, or trained for as long as it does by default."""
    if not is_network(estimator):
        return bool(estimator.converged_)
    from thalweg.networks.recipe import usual_epochs

    if estimator.status_ != Status.MAX_ITER:
        return estimator.status_ in (Status.STALLED, Status.STATIONARY)
    epochs = len(estimator.loss_curve_)
    return epochs >= usual_epochs(estimator.t_ // epochs)
