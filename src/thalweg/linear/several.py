"""Fits to several targets, which share all that they can."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from thalweg.core import threads
from thalweg.core.limits import Limits
from thalweg.core.result import Result, Trace
from thalweg.linear.model import LinearModel
from thalweg.linear.plan import plan
from thalweg.linear.stages import gram, rows_gram
from thalweg.linear.stages.dual import Dual

TARGET_ENTRIES = 2**20  # that are copied at once
LEAST_AT_ONCE = 16
TOGETHER = {gram.Gram.name: gram.solved, rows_gram.RowsGram.name: rows_gram.solved}

Solved = tuple[LinearModel, Result]


def fit_each(
    model_of: Callable[[int], LinearModel],
    solve: Callable[[LinearModel, int], Solved],
    count: int,
    targets: Sequence[np.ndarray] | None,
    limits: Limits,
) -> list[Solved]:
    """solve(model_of(k), k) for each k, or the same result by shared work. `targets` are given if only they differ."""
    first = model_of(0)
    solved = {k: (first, result) for k, result in _from_one_gram(first, targets or (), limits).items()}
    left = [k for k in range(count) if k not in solved]
    if Dual.name in plan(first):  # its steps use one core. The fits share nothing, or a rerun's bits could differ
        fits = threads.spread(lambda k: solve(model_of(k).afresh(), k), left)
    else:
        fits = [solve(model_of(k), k) for k in left]
    solved.update(zip(left, fits, strict=True))
    return [solved[k] for k in range(count)]


def _from_one_gram(model: LinearModel, targets: Sequence[np.ndarray], limits: Limits) -> dict[int, Result]:
    """The results that a Gram stage proves, by the target's number, if it is the plan for so many."""
    model = model.replace(goal=replace(model.goal, targets=len(targets)))
    name = plan(model)[0]
    if name not in TOGETHER or limits.spent(0):
        return {}
    results = {}
    at_once = max(LEAST_AT_ONCE, TARGET_ENTRIES // model.n)
    for first in range(0, len(targets), at_once):
        states = TOGETHER[name](model, model.loss.checked(np.transpose(targets[first : first + at_once])), limits)
        spent = np.array([model.n]), np.array([limits.elapsed()])
        for number, state in enumerate(states, first):
            if state.known:
                fun, verdict = state.known
                trace = Trace(np.array([fun]), np.array([verdict.gap]), *spent)
                results[number] = Result.of(state.x, verdict, trace, model.n, plan=(name,))
    return results
