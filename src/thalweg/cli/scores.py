"""How good some predictions are, with standard errors.

Each score is a smooth function of sums over the rows. Its standard error is that of the sum of the rows' first-order
influences on it (the delta method), taken over whole groups if there are any.
"""

from collections.abc import Sequence
from math import nan, sqrt
from typing import Any, NamedTuple

import numpy as np

from thalweg.cli.saved import gives_probabilities, is_network
from thalweg.estimators.decisions import LEAST_PROBABILITY
from thalweg.losses.names import named_loss


class Marks(NamedTuple):
    """What a model made of some labelled rows. Classes are numbered, and None is what does not apply."""

    y: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    groups: np.ndarray | None = None
    ranks: np.ndarray | None = None  # of two classes: what the chance of the second rises with
    chances: np.ndarray | None = None  # the probability given to each row's true class

    @classmethod
    def joined(cls, parts: Sequence["Marks"]) -> "Marks":
        fields: list[Any] = [
            None if any(part is None for part in field) else np.concatenate(field) for field in zip(*parts, strict=True)
        ]
        return cls(*fields)

    def take(self, rows: np.ndarray) -> "Marks":
        return Marks(self.y[rows], self.predicted[rows], *picked(self[2:], rows))


class Estimate(NamedTuple):
    value: float
    influence: np.ndarray  # each row's part in its error


def picked(arrays: Sequence[np.ndarray | None], rows: np.ndarray) -> list[np.ndarray | None]:
    return [None if each is None else each[rows] for each in arrays]


def mark(estimator: Any, rows: Any, classes: int) -> Marks:
    """The estimator may have been fitted to only some of the `classes`."""
    X = rows.X
    given = {} if rows.offset is None else {"offset": rows.offset}
    marks = Marks(rows.y, np.asarray(estimator.predict(X, **given)), rows.weights, rows.offset)
    if classes and gives_probabilities(estimator):
        is_true = rows.y[:, None] == estimator.classes_
        marks = marks._replace(chances=np.sum(np.asarray(estimator.predict_proba(X, **given)), axis=1, where=is_true))
    if classes == 2:
        marks = marks._replace(ranks=ranking(estimator, X, **given))
    return marks


def ranking(estimator: Any, X: Any, **given: Any) -> np.ndarray:
    """What the estimator's predictions rise with: its scores, before any link."""
    if "classes_" not in vars(estimator):
        return np.asarray(estimator.predict(X))
    if not is_network(estimator):
        return np.asarray(estimator.decision_function(X, **given))
    logs = np.log(np.maximum(estimator.predict_proba(X), 1e-30))
    return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs - logs.mean(axis=1, keepdims=True)


def scores(marks: Marks, classifying: bool, power: float) -> dict[str, float]:
    """Each score by its name, and its standard error by the name with "_se". `power` is Tweedie's, or 0."""
    weights = np.ones(len(marks.y)) if marks.weights is None else marks.weights
    with np.errstate(all="ignore"):  # a score that is not defined, as R² of a constant, is NaN
        if classifying:
            estimates = _of_classes(marks, weights)
        else:
            estimates = _of_deviance(marks, weights, power) if power else _of_squares(marks, weights)
    found: dict[str, float] = {}
    for name, estimate in estimates.items():
        influence = estimate.influence if marks.groups is None else _by_group(estimate.influence, marks.groups)
        units = len(influence)
        error = sqrt(np.sum(influence**2) * units / (units - 1)) if units > 1 else nan
        if name == "accuracy":
            error = max(error, _least_error(int(np.count_nonzero(weights))))
        if name == "auc":  # it is known no better than the rarer class is
            error = max(error, _least_error(min(int(np.count_nonzero(weights[marks.y == k])) for k in (0, 1))))
        found |= {name: estimate.value, f"{name}_se": error}
    return found


def _by_group(influence: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.bincount(groups, influence)[np.bincount(groups) > 0]


def _least_error(rows: int) -> float:
    """Agresti and Coull's standard error of a share with no misses: a few perfect rows prove little."""
    share = 2 / (rows + 4)
    return sqrt(share * (1 - share) / (rows + 4))


def _ratio(above: np.ndarray, below: np.ndarray) -> Estimate:
    total = below.sum()
    value = above.sum() / total if total else nan
    return Estimate(float(value), (above - value * below) / total)


def _explained(losses: np.ndarray, constant_losses: np.ndarray) -> Estimate:
    left = _ratio(losses, constant_losses)
    return Estimate(1 - left.value, -left.influence)


def _of_squares(marks: Marks, weights: np.ndarray) -> dict[str, Estimate]:
    y = marks.y
    errors = weights * (marks.predicted - y) ** 2
    spread = weights * (y - np.sum(weights * y) / weights.sum()) ** 2 if np.ptp(y) else np.zeros(len(y))
    squared = _ratio(errors, weights)
    rmse = squared.value**0.5
    return {"r2": _explained(errors, spread), "rmse": Estimate(rmse, squared.influence / (2 * rmse or 1))}


def _of_deviance(marks: Marks, weights: np.ndarray, power: float) -> dict[str, Estimate]:
    """D² is measured from the best constant rate, so a model gets no credit for its offset."""
    y = marks.y
    loss = named_loss("tweedie", power=power)
    if (y < 0).any() or (power == 2 and not y.all()):
        allowed = "above zero" if power == 2 else "zero or more"
        raise ValueError(f"This model's deviance needs a target that is {allowed}, and one is {y.min():g}.")
    base = np.zeros(len(y)) if marks.offset is None else marks.offset
    deviances = 2 * weights * loss(np.log(marks.predicted), y)[0]
    constant_deviances = 2 * weights * loss(loss.null_scores(y, weights, base), y)[0]
    return {"d2": _explained(deviances, constant_deviances), "deviance": _ratio(deviances, weights)}


def _of_classes(marks: Marks, weights: np.ndarray) -> dict[str, Estimate]:
    y = marks.y
    commonest = np.bincount(y.astype(np.intp) + 1, weights)[1:]  # a class that the model lacks is -1
    found = {
        "accuracy": _ratio(weights * (marks.predicted == y), weights),
        "majority_accuracy": _ratio(weights * (y == np.append(commonest, 0).argmax()), weights),
    }
    if marks.ranks is not None and weights[y == 0].any() and weights[y == 1].any():
        found["auc"] = _auc(marks.ranks, weights * (y == 1), weights * (y == 0))
    if marks.chances is not None:
        found["log_loss"] = _ratio(-weights * np.log(np.maximum(marks.chances, LEAST_PROBABILITY)), weights)
    return found


def _auc(ranks: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> Estimate:
    """The chance that a positive row outranks a negative one, with ties counted half. The error is DeLong's."""
    _, places = np.unique(ranks, return_inverse=True)

    def share_below(weights: np.ndarray) -> np.ndarray:
        at = np.bincount(places, weights)
        return (np.cumsum(at) - at / 2)[places] / weights.sum()

    of_positives = _ratio(positive * share_below(negative), positive)
    of_negatives = _ratio(negative * (1 - share_below(positive)), negative)
    return Estimate(of_positives.value, of_positives.influence + of_negatives.influence)
