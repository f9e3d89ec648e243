"""The plan of a fit: which stages run, and in what order. docs/architecture.md has the same as a table."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf

import numpy as np
from numpy.random import Generator

from thalweg.core.arrays import Array
from thalweg.core.limits import Limits
from thalweg.core.method import Method, State
from thalweg.core.problem import Problem
from thalweg.core.status import Status, Verdict
from thalweg.linear.objective import LinearObjective
from thalweg.linear.stages.base import Stage
from thalweg.linear.stages.dual import Dual
from thalweg.linear.stages.flat_rows import FlatRows
from thalweg.linear.stages.gram import Gram
from thalweg.linear.stages.newton import Newton
from thalweg.linear.stages.proximal_gradient import ProximalGradient
from thalweg.linear.stages.proximal_newton import ProximalNewton
from thalweg.linear.stages.quasi_newton import QuasiNewton
from thalweg.linear.stages.row_space import InRowSpace
from thalweg.linear.stages.sample import Sample, sample_size
from thalweg.linear.stages.winsorised import Winsorised
from thalweg.linear.stages.working_sets import WorkingSets
from thalweg.linear.tuning import OVERHEAD, TRIVIAL, row_space_pays

STAGES: dict[str, type[Stage]] = {
    stage.name: stage
    for stage in (
        *(Winsorised, Gram, Newton, InRowSpace, Dual, Sample, WorkingSets),
        *(QuasiNewton, ProximalNewton, ProximalGradient),
    )
}

GRAM_ITERATIONS = 4  # that a Gram matrix may cost, and as many again for each target
SAMPLE_FROM = 20 * OVERHEAD  # the price of an iteration
SAMPLE_SHARE = 1 / 6  # of the rows, at most
WORKING_SETS_FROM = 8 * OVERHEAD  # the price of an iteration's work on the coefficients
DUAL_FEEDBACK = 0.3  # if rows move their own scores by less, L-BFGS needs very few passes, and they use every core
LOOSE = 1e-8  # a gap at rounding that is a larger share of the objective is worth a second look


def plan(model: LinearObjective, warm: bool = False) -> tuple[str, ...]:
    """The stages' names. The plan depends on the model's shape and goal alone, and a proof ends it early."""
    if model.goal.stages:
        return model.goal.stages
    robust = (Winsorised,) if model.loss.tail_slope < inf and not model.goal.stand_in else ()
    if model.smooth:
        last: tuple[type[Stage], ...] = (QuasiNewton,)
    else:
        last = (ProximalNewton,) if model.penalty.entrywise else (ProximalNewton, ProximalGradient)
    return tuple(stage.name for stage in (*robust, *_shortcuts(model, warm), *last))


def _shortcuts(model: LinearObjective, warm: bool) -> tuple[type[Stage], ...]:
    costs = model.costs
    if _gram_pays(model):
        return (Gram,)
    if row_space_pays(model.design, model.penalty, costs):
        return (InRowSpace,)
    if _newton_pays(model):
        return (Newton,)
    if _dual_pays(model):
        return (Dual,)
    sampled = not (warm or model.quadratic) and costs.iteration >= SAMPLE_FROM
    sampled = sampled and sample_size(model) <= SAMPLE_SHARE * model.n
    narrowed = costs.wide and costs.vectors > WORKING_SETS_FROM and not (model.smooth or model.goal.stand_in)
    return (Sample,) * sampled + (WorkingSets,) * narrowed


def _gram_pays(model: LinearObjective) -> bool:
    design = model.design
    if not (model.quadratic and design.d < model.n and design.on_host):
        return False
    budget = GRAM_ITERATIONS * ((1 + model.goal.targets) * model.costs.iteration + OVERHEAD)
    provable = model.smooth or (model.penalty.entrywise and bool(model.penalty.l1[: design.d].all()))
    return provable and model.costs.whole_hessian <= budget


def _newton_pays(model: LinearObjective) -> bool:
    design = model.design
    small = design.on_host and not (design.compiled or design.sparse) and model.costs.whole_hessian < TRIVIAL
    return small and model.smooth and model.loss.self_concordant


def _dual_pays(model: LinearObjective) -> bool:
    design = model.design
    costs = model.costs
    if not (costs.wide and model.smooth) or len(model.free_columns) or design.shift.any() or len(design.stiff):
        return False
    feedback = model.loss.max_curvature * (design.rms**2 @ (1 / model.penalty.l2[: design.d, 0])) / design.n
    return bool(design.variance.any() and (feedback > DUAL_FEEDBACK or costs.vectors > 0.5 * costs.iteration))


def checked_start(model: LinearObjective, x0: Array | None, limits: Limits) -> np.ndarray | None:
    """x0, unless it is worse than none. Far off, an exponential overflows or goes flat, and no step can be trusted."""
    if x0 is None:
        return None
    x = model.canonical(model.start(x0))
    if model.quadratic or model.loss.piecewise or model.known or model.goal.stand_in or limits.spent(0):
        return x
    return x if model.evaluate(x).objective <= model.value(model.constant_start()) else None


@dataclass(frozen=True)
class Plan(Method):
    """Runs the stages in turn, each from the last state of the one before. It serves one run."""

    stages: tuple[str, ...]
    limits: Limits
    warm: bool = False
    begun: list[str] = field(default_factory=list)

    def names(self) -> tuple[str, ...]:
        return tuple(self.begun)

    def opening(self, problem: Problem, x: Array) -> State:
        if STAGES[self.stages[0]].needs_gradient:
            return State(x, estimate=inf)
        return State(x, known=(problem.value(x), Verdict()))

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        assert isinstance(problem, LinearObjective)
        state = State(x)
        for name in self.stages:
            self.begun.append(name)
            for state in STAGES[name](problem, self.limits, rng, self.warm).states(state):  # noqa: B020
                yield state

    def recovery(self, problem: Problem, end: State, rng: Generator) -> Iterator[State]:
        assert isinstance(problem, LinearObjective) and end.known is not None
        fun, verdict = end.known
        loose = verdict.status is Status.ROUNDING and verdict.gap > max(self.limits.tol, LOOSE) * fun
        failed = loose or verdict.status in (Status.SEPARATED, Status.STALLED)
        if failed and (problem.loss.separable or problem.loss.categorical) and not problem.goal.stand_in:
            for state in FlatRows(problem, self.limits, rng, warm=True).states(end):
                self.begun.append(FlatRows.name)
                yield state
