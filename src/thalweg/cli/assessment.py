"""What a user wants to know of a model: how well it predicts rows it has not seen, and what drives it."""

from typing import Any, NamedTuple

import numpy as np

from thalweg.cli.models import Fitter
from thalweg.cli.report import describe_model, deviance_power
from thalweg.cli.saved import is_network
from thalweg.cli.scores import Marks, mark, picked, ranking, scores
from thalweg.cli.splits import FEWEST_ROWS, held_out_splits
from thalweg.tables.training import Training

# With this many rows for each column, more would improve the score by less than its own noise.
ROWS_PER_COLUMN = 500
ENOUGH_ROWS = 100_000  # however few the columns
FEWEST_SAMPLED = 1000  # rows, however little memory is spare
SAMPLE_BYTES = 2**30
EFFECTS = 10
ROWS_FOR_EFFECTS = 20_000


class Sample(NamedTuple):
    """Rows in memory."""

    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None
    groups: np.ndarray | None
    times: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(self.X[rows], self.y[rows], *picked(self[2:], rows))


class HeldOut(NamedTuple):
    summary: dict[str, Any]
    marks: Marks
    estimator: Any  # the last that was fitted


def draw_sample(training: Training, rng: np.random.Generator) -> Sample:
    """All the rows that have any weight, if they are not too many."""
    examples = training.examples
    coefficients = training.encoder.width * len(training.labels or [0])
    affordable = max(FEWEST_SAMPLED, int(min(SAMPLE_BYTES, examples.spare) / training.row_bytes))
    counted = None if examples.weights is None else np.flatnonzero(examples.weights)
    available = training.rows if counted is None else len(counted)
    size = min(available, affordable, max(ENOUGH_ROWS, ROWS_PER_COLUMN * coefficients))
    extras = examples.weights, examples.offset, examples.groups, examples.times
    if size == training.rows and isinstance(examples.y, np.ndarray):  # on this machine, so they need no copy
        return Sample(examples.X, examples.y, *extras)
    rows = np.arange(size) if size == available else np.sort(rng.choice(available, size, replace=False, shuffle=False))
    rows = rows if counted is None else counted[rows]
    return Sample(*examples.take(rows), *picked(extras, rows))


def hold_out(fitter: Fitter, sample: Sample, rng: np.random.Generator, only_to_score: bool) -> HeldOut | None:
    """The scores of fits that never see the rows that score them. Whatever goes wrong is put in the notes."""
    training = fitter.training
    classes = len(training.labels or ())
    splits = held_out_splits(sample.y, bool(classes), training.encoder.width, rng, sample.groups, sample.times)
    if not splits:
        lacking = "rows" if len(sample.y) < FEWEST_ROWS or _by(sample) == "stratified" else f"{_by(sample)}s"
        training.notes.append(f"There are too few {lacking} to hold any out.")
        return None
    parts = []
    converged = True
    for split in splits:
        # Each fit starts afresh: one that began where another ended would know of its held-out rows.
        estimator = fitter.unfitted(only_to_score)
        seen = sample.take(split.seen)
        held = sample.take(split.held)
        stage = f"fitting {len(seen.y):,} rows, to score the model"
        try:
            converged &= fitter.fit(estimator, seen, 0.4, stage)
        except ValueError as error:  # if the cause is not in the sample alone, the next fit reports it
            training.notes.append(f"There is no held-out score, because the fit to the other rows failed: {error}")
            return None
        parts.append(mark(estimator, held, classes)._replace(groups=held.groups))
    if not converged:
        training.notes.append("A fit behind the held-out score did not converge.")
    marks = Marks.joined(parts)
    found = scores(marks, bool(classes), deviance_power(describe_model(estimator)))
    trained_on = round(sum(len(split.seen) for split in splits) / len(splits))
    summary = {"split": _by(sample), "folds": len(splits), "rows": len(marks.y), "trained_on": trained_on}
    return HeldOut(summary | found, marks, estimator)


def _by(sample: Sample) -> str:
    return "time" if sample.times is not None else "group" if sample.groups is not None else "stratified"


def largest_effects(estimator: Any, sample: Sample, training: Training) -> list[dict[str, Any]]:
    """Coefficients, ranked by how far they move the score over the data, so that no rare level leads."""
    X = sample.X[:: 1 + len(sample.y) // ROWS_FOR_EFFECTS].astype(np.float64, copy=False)
    if is_network(estimator):  # it is described by the linear model nearest to it
        from thalweg.estimators.linear.bare import Ridge

        estimator = Ridge().fit(X, ranking(estimator, X))
    coef = np.atleast_2d(estimator.coef_)
    squares = np.einsum("ij,ij->j", X, X) if isinstance(X, np.ndarray) else (X * X).sum(axis=0)
    spread = np.sqrt(np.maximum(squares / X.shape[0] - X.mean(axis=0) ** 2, 0))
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
