"""The one loop: it stops every method, and keeps the trace."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from math import inf, isfinite

import numpy as np
from numpy.random import Generator

from thalweg.core.arrays import Array
from thalweg.core.floor import NOISE_FLOOR, at_floor
from thalweg.core.limits import Limits
from thalweg.core.method import Method, State
from thalweg.core.problem import Point, Problem, StoppingRule
from thalweg.core.progress import progress_bar
from thalweg.core.result import Result, Trace
from thalweg.core.status import Status, Stop, Verdict

Callback = Callable[[State], object]
Show = Callable[[float, str], None]

MESSAGES = {
    Status.MAX_ITER: "The limit on iterations came before convergence. Raise max_iter, or use method='auto'.",
    Status.MAX_TIME: "The time limit came before convergence. Raise max_time, or loosen tol.",
    Status.CALLBACK: "The callback stopped the run before convergence.",
    Status.STALLED: "The method found no step that lowers the objective. Use method='auto', or loosen tol.",
    Status.NOT_FINITE: "The objective is NaN or infinite at the start. Choose an x0 where it is finite.",
    Status.DIVERGED: "The objective became NaN or infinite: the step is too long. Shorten it, or give none.",
}
NO_STEP = "No step lowers the objective, though x does not pass for a minimum."  # where "auto" is no remedy


class Run:
    """One method at work on one problem."""

    rule: StoppingRule
    state: State  # the latest

    def __init__(self, problem: Problem, method: Method, x0: Array, limits: Limits, rng: Generator) -> None:
        self.problem = problem
        self.method = method
        self.x0 = x0
        self.limits = limits
        self.rng = rng
        self.history: list[tuple[float, float, int, float]] = []  # the rows of the trace
        self.callback: Callback | None = None
        self.show: Show | None = None

    def finish(self, callback: Callback | None = None, progress: bool = False) -> Result:
        self.callback = callback
        with progress_bar(True) if progress else nullcontext() as self.show:
            self.rule = self.problem.stopping_rule(self.limits.tol)
            verdict = self._iterate(self.method.opening(self.problem, self.x0))
            if self.problem.traced:
                verdict = self._confirmed(verdict)
            elif verdict.status is not Status.CERTIFIED:
                verdict = self._recovered(verdict)
            if self.show:
                self.show(1.0, f"{verdict.status}, objective {self.history[-1][0]:.8g}")
        trace = Trace(*map(np.array, zip(*self.history, strict=True)))
        trace.gap[-1] = verdict.gap
        return Result.of(
            self.state.x, verdict, trace, self.problem.ifo_calls, self.method.names(), self.problem.derivatives
        )

    def _iterate(self, opening: State) -> Verdict:
        if not self._is_finite(opening):
            self._record(opening, inf)
            return Verdict(Status.NOT_FINITE, MESSAGES[Status.NOT_FINITE])
        verdict = self._accept(opening)
        states = self.method.states(self.problem, opening.x, self.rng)
        while verdict.status is None or self._can_escape():
            if spent := self.limits.spent(len(self.history) - 1):
                return self._conclude(spent)
            if self._can_escape():
                lower = self.rule.lower
                self.rule.lower = None
                states = chain([State(lower)], self.method.states(self.problem, lower, self.rng))
            try:
                state = next(states)
            except StopIteration:
                verdict = self._conclude(Status.STALLED, NO_STEP if self.method.restartable else self.method.no_step)
                continue
            except Stop as stop:
                return self._conclude(stop.status, str(stop))
            if not self._is_finite(state):
                return self._conclude(Status.DIVERGED)
            verdict = self._accept(state)
            if self._report(state) and (verdict.status is None or self._can_escape()):
                return self._conclude(Status.CALLBACK)
            if state.noisy and self.limits.tol and verdict.status is None and at_floor(self.history):
                return self._conclude(Status.NOISE_FLOOR, NOISE_FLOOR)
        if verdict.status.converged and self.rule.nearer is not None:
            self._polish(verdict.gap)
        return verdict

    def _point(self, state: State) -> Point:
        state.point = state.point or self.problem.observe(state.x)
        return state.point

    def _is_finite(self, state: State) -> bool:
        return isfinite(state.known[0] if state.known else self._point(state).value)

    def _accept(self, state: State) -> Verdict:
        verdict = state.known[1] if state.known else self.rule.check(self._point(state), state.estimate)
        self._record(state, verdict.gap)
        return verdict

    def _record(self, state: State, gap: float) -> None:
        self.state = state
        fun = state.known[0] if state.known else self._point(state).value + self.problem.nonsmooth(state.x)
        self.history.append((fun, gap, self.problem.ifo_calls, self.limits.elapsed()))

    def _report(self, state: State) -> bool:
        """Tell the progress bar and the callback. True if the callback asks to stop."""
        if self.show:
            n_iter = len(self.history) - 1
            fun, gap, *_ = self.history[-1]
            text = f"{self.method.names()[-1]}: iteration {n_iter}, objective {fun:.8g}"
            self.show(self.limits.share(n_iter, fun, gap), text)
        answer = self.callback and self.callback(state)
        return answer is True or answer is np.True_  # only a real True: `file.write` returns a count

    def _can_escape(self) -> bool:
        return self.rule.lower is not None and self.method.restartable

    def _polish(self, gap: float) -> None:
        """Take the step that the rule has already worked out: it doubles the digits for one gradient."""
        if self.method.restartable and not self.limits.spent(len(self.history) - 1):
            point = self.problem.evaluate(self.rule.nearer)
            if point.value + self.problem.nonsmooth(point.x) <= self.history[-1][0]:
                self._record(State(point.x, point=point), gap)
                self._report(self.state)

    def _conclude(self, status: Status, message: str = "") -> Verdict:
        """End for the given reason, unless a last look at the point finds a better one."""
        verdict = self.rule.conclude(self._point(self.state), stalled=status is Status.STALLED)
        if verdict.status is Status.SADDLE and self.method.restartable and status is not Status.STALLED:
            verdict = Verdict(gap=verdict.gap)  # the method would have left it, but for the limit
        if verdict.status is not None:
            return verdict
        return replace(verdict, status=status, message=f"{message or MESSAGES[status]} {verdict.message}".strip())

    def _recovered(self, verdict: Verdict) -> Verdict:
        """Let the method try once more, by other means."""
        if not self.limits.spent(len(self.history) - 1):
            for state in self.method.recovery(
                self.problem, State(self.state.x, known=(self.history[-1][0], verdict)), self.rng
            ):
                verdict = self._accept(state)
                self._report(state)
        return verdict

    def _confirmed(self, verdict: Verdict) -> Verdict:
        """The verdict, if the user's own function bears out its trace. Otherwise that of going on without the trace."""
        problem = self.problem
        if not self.rule.confirms(self._point(self.state), verdict):
            verdict = self._without_trace(verdict)
        if problem.traced:
            self.history[-1] = (problem.value(self.state.x), *self.history[-1][1:])
        return verdict

    def _without_trace(self, verdict: Verdict) -> Verdict:
        problem = self.problem
        self.history = [(fun, inf, calls, time) for fun, _, calls, time in self.history]
        if end := Status.CALLBACK if verdict.status is Status.CALLBACK else self.limits.spent(len(self.history) - 1):
            return Verdict(end, MESSAGES[end])
        if failure := self.rule.needs_trace(self.x0):
            return failure
        problem.stop_tracing()
        first = problem.observe(self.x0)  # the rule and the differences take the sizes of the variables from it
        self.rule = problem.stopping_rule(self.limits.tol)
        self.history.pop()
        if not problem.value(self.state.x) < first.value + problem.nonsmooth(self.x0):
            return self._iterate(State(self.x0, point=first))
        self.rule.check(first)
        return self._iterate(State(self.state.x))
