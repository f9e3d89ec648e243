"""The plan of a fit: which stages run, and in what order. docs/architecture.md has the same as a table."""

from collections.abc import Iterator
from math import inf

import numpy as np
from numpy.random import Generator

from thalweg.core.arrays import Array
from thalweg.core.limits import Limits
from thalweg.core.method import Method, State
from thalweg.core.problem import Problem
from thalweg.core.status import Status
from thalweg.linear.objective import LinearObjective
from thalweg.linear.proof.judge import UNRESOLVED
from thalweg.linear.stages.base import Stage
from thalweg.linear.stages.dual import Dual
from thalweg.linear.stages.flat_rows import FlatRows
from thalweg.linear.stages.gram import Gram
from thalweg.linear.stages.newton import Newton
from thalweg.linear.stages.proximal_gradient import ProximalGradient
from thalweg.linear.stages.proximal_newton import ProximalNewton
from thalweg.linear.stages.quasi_newton import QuasiNewton
from thalweg.linear.stages.row_space import InRowSpace
from thalweg.linear.stages.rows_gram import RowsGram
from thalweg.linear.stages.sample import Sample, sample_size
from thalweg.linear.stages.winsorised import Winsorised
from thalweg.linear.stages.working_sets import WorkingSets
from thalweg.linear.tuning import OVERHEAD, TRIVIAL, row_space_pays

STAGES: dict[str, type[Stage]] = {
    stage.name: stage
    for stage in (
        *(Winsorised, Gram, RowsGram, Newton, InRowSpace, Dual, Sample, WorkingSets),
        *(QuasiNewton, ProximalNewton, ProximalGradient),
    )
}

# The price of a Hessian up to which Newton's stage, which has little other overhead, is the quickest:
NEWTON_UP_TO = 100 * OVERHEAD
NEWTON_UNDER_L1_UP_TO = 15 * OVERHEAD  # there it makes one at every step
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
    design = model.design
    costs = model.costs
    loss = model.loss
    penalty = model.penalty
    if penalty.smooth:
        last: tuple[str, ...] = (QuasiNewton.name,)
    else:
        last = (ProximalNewton.name,) if penalty.entrywise else (ProximalNewton.name, ProximalGradient.name)
    if design.on_host and not (design.compiled or design.sparse) and loss.tail_slope == inf:
        if penalty.smooth:
            small = costs.whole_hessian < NEWTON_UP_TO and (design.d < model.n or costs.whole_hessian < TRIVIAL)
            small = small and (design.d < model.n or not len(model.free_columns))
        else:
            small = penalty.entrywise and model.outputs == 1 and not penalty.bounded
            small = small and costs.hessian(min(design.d, model.n)) < NEWTON_UNDER_L1_UP_TO
        if small and model.goal.targets == 1:
            return Newton.name, *last
    robust = (Winsorised,) if loss.tail_slope < inf and not model.goal.stand_in else ()
    return *(stage.name for stage in (*robust, *_shortcuts(model, warm))), *last


def _shortcuts(model: LinearObjective, warm: bool) -> tuple[type[Stage], ...]:
    costs = model.costs
    if _gram_pays(model):
        return (Gram,)
    if row_space_pays(model):
        return (
            (RowsGram, InRowSpace)
            if model.quadratic and len(model.free_columns) in (0, model.design.d)
            else (InRowSpace,)
        )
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


def _dual_pays(model: LinearObjective) -> bool:
    design = model.design
    costs = model.costs
    if not (costs.wide and model.smooth) or len(model.free_columns) or design.shift.any() or len(design.stiff):
        return False
    feedback = model.loss.max_curvature * (design.rms**2 @ (1 / model.penalty.l2[: design.d, 0])) / design.n
    return bool(design.variance.any() and (feedback > DUAL_FEEDBACK or costs.vectors > 0.5 * costs.iteration))


def checked_start(model: LinearObjective, x0: Array, limits: Limits) -> np.ndarray | None:
    """x0, unless it is worse than none. Far off, an exponential overflows or goes flat, and no step can be trusted."""
    x = model.canonical(model.start(x0))
    if model.quadratic or model.loss.piecewise or model.known or model.goal.stand_in or limits.spent(0):
        return x
    return x if model.evaluate(x).objective <= model.value(model.constant_start()) else None


class Plan(Method):
    """Runs the stages in turn, each from the last state of the one before. It serves one run."""

    no_step = UNRESOLVED

    def __init__(self, model: LinearObjective, limits: Limits, warm: bool) -> None:
        self.stages = plan(model, warm)
        self.limits = limits
        self.first = STAGES[self.stages[0]](model, limits, None, warm)
        self.begun: list[str] = []

    def names(self) -> tuple[str, ...]:
        return tuple(self.begun)

    def opening(self, problem: Problem, x: Array) -> State:
        return self.first.opening(x)

    def states(self, problem: Problem, x: Array, rng: Generator) -> Iterator[State]:
        first = self.first
        first.rng = rng
        state = State(x)
        for name in self.stages:
            stage = STAGES[name](first.model, self.limits, rng, first.warm) if self.begun else first
            self.begun.append(name)
            for state in stage.states(state):  # noqa: B020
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
