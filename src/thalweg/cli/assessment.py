"""What a user wants to know of a model: how well it predicts rows it has not seen, and what drives it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.files.training import Training

HELD_OUT = 0.2
FEWEST_ROWS = 10
# With this many rows for each column, more would improve the score by less than its own noise.
ENOUGH_ROWS, ROWS_PER_COLUMN = 100_000, 500
SAMPLE_BYTES = 2**30
EFFECTS = 10


@dataclass
class Sample:
    """Rows in memory, split in two."""

    X: Any
    y: np.ndarray
    held_X: Any
    held_y: np.ndarray


def draw_sample(training: Training, seed: int) -> Sample:
    """All the rows, if they are not too many. Each class in the sample has a row to train on."""
    rng, encoder = np.random.default_rng(seed), training.encoder
    classes = len(training.labels or [0])
    affordable = max(1000, int(min(SAMPLE_BYTES, training.examples.spare) / training.row_bytes))
    size = min(training.rows, affordable, max(ENOUGH_ROWS, ROWS_PER_COLUMN * encoder.width * classes))
    X, y = training.examples.take(np.sort(rng.choice(training.rows, size, replace=False, shuffle=False)))
    held = np.zeros(size, bool)
    held[rng.permutation(size)[: round(HELD_OUT * size) * (size >= FEWEST_ROWS)]] = True
    if training.labels:
        unseen = np.setdiff1d(y[held], y[~held])
        held[[np.argmax(y == label) for label in unseen]] = False
    return Sample(X[~held], y[~held], X[held], y[held])


def scores(estimator: Any, sample: Sample, classifying: bool) -> dict[str, float]:
    X, y = sample.held_X, sample.held_y
    predicted = np.asarray(estimator.predict(X))
    if not classifying:
        error = float(np.mean((predicted - y) ** 2))
        return {"r2": 1 - error / float(y.var()) if y.var() else np.nan, "rmse": error**0.5}
    commonest = np.bincount(sample.y.astype(np.intp)).argmax()
    found = {"accuracy": float(np.mean(predicted == y)), "majority_accuracy": float(np.mean(y == commonest))}
    if len(estimator.classes_) == len(np.unique(y)) == 2:
        found["auc"] = _auc(ranking(estimator, X), y == estimator.classes_[1])
    return found


def ranking(estimator: Any, X: Any) -> np.ndarray:
    """What the estimator's predictions rise with: its scores, before any link."""
    if hasattr(estimator, "decision_function"):
        return np.asarray(estimator.decision_function(X))
    if not hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict(X))
    logs = np.log(np.maximum(estimator.predict_proba(X), 1e-30))
    return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs - logs.mean(axis=1, keepdims=True)


def _auc(ranks: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive row outranks a negative one, with ties counted half."""
    negatives = np.sort(ranks[~positive])
    below = sum(np.searchsorted(negatives, ranks[positive], side) for side in ("left", "right"))
    return float(np.mean(below) / (2 * len(negatives)))


def largest_effects(estimator: Any, sample: Sample, training: Training) -> list[dict[str, Any]]:
    """Coefficients, ranked by how far they move the score over the data, so that no rare level leads."""
    X = sample.X[:: 1 + len(sample.y) // 20_000].astype(np.float64)
    if not hasattr(estimator, "coef_"):  # a network is described by the linear model nearest to it
        from thalweg import Ridge

        estimator = Ridge().fit(X, ranking(estimator, X))
    coef = np.atleast_2d(estimator.coef_)
    spread = np.sqrt(np.maximum((X * X).mean(axis=0) - X.mean(axis=0) ** 2, 0))
    outputs = np.abs(coef).argmax(axis=0)
    strongest = coef[outputs, np.arange(coef.shape[1])]
    sizes = np.abs(strongest) * spread
    # Rounded, so that the mirrored levels of a two-level category keep their order.
    order = np.argsort(-np.round(sizes / (sizes.max() or 1), 5), kind="stable")[:EFFECTS]
    labels = training.labels
    return [
        {
            "term": training.encoder.term(j),
            "column": training.encoder.column(j),
            "coefficient": float(strongest[j]),
            "class": labels and labels[outputs[j] if len(coef) > 1 else 1],
        }
        for j in order
        if sizes[j] > 0
    ]
