"""The one loop: it stops every method, and keeps the trace."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from math import inf, isfinite, log, prod
from numbers import Real
from time import perf_counter

import numpy as np

from thalweg.core import threads
from thalweg.core.arrays import Array
from thalweg.core.floor import NOISE_FLOOR, at_floor
from thalweg.core.method import State
from thalweg.core.problem import Point, Problem
from thalweg.core.progress import progress_bar
from thalweg.core.result import Result, Trace
from thalweg.core.status import Status, Stop, Verdict
from thalweg.functions.derivatives.differences import MAX_VARIABLES
from thalweg.functions.stopping.verdicts import WRONG_TRACE

Callback = Callable[[State], object]
States = Callable[[Array], Iterator[State]]

MESSAGES = {
    Status.MAX_ITER: "The limit on iterations came before convergence. Raise max_iter, or use method='auto'.",
    Status.MAX_TIME: "The time limit came before convergence. Raise max_time, or loosen tol.",
    Status.CALLBACK: "The callback stopped the run before convergence.",
    Status.STALLED: "The method found no step that lowers the objective. Use method='auto', or loosen tol.",
    Status.NOT_FINITE: "The objective is NaN or infinite at the start. Choose an x0 where it is finite.",
    Status.DIVERGED: "The objective became NaN or infinite: the step is too long. Shorten it, or give none.",
}
NO_STEP = "No step lowers the objective, though x does not pass for a minimum."  # where "auto" is no remedy


@dataclass(frozen=True)
class Limits:
    """When a run ends. The clock starts when this is made."""

    tol: float
    max_iter: int | None = None
    max_time: float | None = None
    began: float = field(default_factory=perf_counter)

    def __post_init__(self) -> None:
        if not self.tol >= 0:
            raise ValueError(f"tol must be zero or positive, not {self.tol}.")
        most = 0 if self.max_iter is None else self.max_iter
        if not (isinstance(most, Real) and most >= 0 and most % 1 == 0):
            raise ValueError(f"max_iter must be a whole number, zero or more, not {self.max_iter}.")
        if self.max_time is not None and not self.max_time >= 0:
            raise ValueError(f"max_time must be zero or more seconds, not {self.max_time}.")

    def elapsed(self) -> float:
        return perf_counter() - self.began

    def spent(self, n_iter: int) -> Status | None:
        threads.stop_if_abandoned()
        if self.max_iter is not None and n_iter >= self.max_iter:
            return Status.MAX_ITER
        if self.max_time is not None and self.elapsed() >= self.max_time:
            return Status.MAX_TIME
        return None

    def share(self, n_iter: int, fun: float, gap: float) -> float:
        """How near the end is: by iterations, by time, or by the digits proven."""
        digits = log(gap / fun) / log(self.tol) if 0 < gap < fun and 0 < self.tol < 1 else 0.0
        return min(1.0, max(digits, n_iter / (self.max_iter or inf), self.elapsed() / (self.max_time or inf)))


class Run:
    """One method at work on one problem."""

    def __init__(
        self, problem: Problem, x0: Array, limits: Limits, resume: States | None = None, unbound: bool = False
    ) -> None:
        """`resume` gives the method's states from a new start. An `unbound` method may be moved to a better point."""
        self.problem, self.limits = problem, limits
        self.rule = problem.stopping_rule(limits.tol)
        self.history: list[tuple[float, float, int, float]] = []
        self.point = problem.observe(x0)
        self.resume = resume
        self.restart = resume if unbound else None

    def finish(self, states: Iterator[State], callback: Callback | None, progress: bool) -> Result:
        with progress_bar(progress) as show:
            start = self.point.x
            verdict = self._iterate(states, callback, show if progress else None)
            if self.problem.traced and not self.rule.confirms(self.point, verdict):
                assert self.resume is not None
                end = self._refuted(verdict, start)
                verdict = end or self._iterate(self.resume(self.point.x), callback, show if progress else None)
            if self.problem.traced:
                self.history[-1] = (self.problem.value(self.point.x), *self.history[-1][1:])
            show(1.0, f"{verdict.status}, objective {self.history[-1][0]:.8g}")
        assert verdict.status is not None
        trace = Trace(*map(np.array, zip(*self.history, strict=True)))
        trace.gap[-1] = verdict.gap
        return Result(
            x=self.point.x,
            fun=float(trace.fun[-1]),
            status=verdict.status,
            message=verdict.message,
            gap=verdict.gap,
            n_iter=len(trace) - 1,
            ifo_calls=self.problem.ifo_calls,
            trace=trace,
            derivatives=self.problem.derivatives,
        )

    def _refuted(self, verdict: Verdict, start: Array) -> Verdict | None:
        """The trace of f has proved wrong. Get ready to go on by differences, or say why the run ends here."""
        problem = self.problem
        self.history = [(fun, inf, calls, time) for fun, _, calls, time in self.history]
        end = Status.CALLBACK if verdict.status is Status.CALLBACK else self.limits.spent(len(self.history) - 1)
        if end:
            return Verdict(end, MESSAGES[end])
        if prod(start.shape) > MAX_VARIABLES:
            return WRONG_TRACE
        problem.stop_tracing()
        first = problem.observe(start)  # the rule and the differences take the sizes of the variables from it
        self.rule = problem.stopping_rule(self.limits.tol)
        if problem.value(self.point.x) < first.value + problem.nonsmooth(start):
            self.rule.check(first)
            self.point = problem.observe(self.point.x)
        else:
            self.point = first
        self.history.pop()
        return None

    def _iterate(
        self, states: Iterator[State], callback: Callback | None, show: Callable[[float, str], None] | None
    ) -> Verdict:
        if not isfinite(self.point.value):
            self._record(inf)
            return Verdict(Status.NOT_FINITE, MESSAGES[Status.NOT_FINITE])
        verdict = self._accept(self.point)
        while verdict.status is None or self._can_escape():
            if spent := self.limits.spent(len(self.history) - 1):
                return self._conclude(spent)
            if self.rule.lower is not None and self.restart:
                lower, self.rule.lower = self.rule.lower, None
                states = chain([State(lower)], self.restart(lower))
            try:
                state = next(states)
            except StopIteration:
                verdict = self._conclude(Status.STALLED, NO_STEP if self.restart else "")
                continue
            except Stop as stop:
                return self._conclude(stop.status, str(stop))
            state.point = state.point or self.problem.observe(state.x)
            if not isfinite(state.point.value):
                return self._conclude(Status.DIVERGED)
            verdict = self._accept(state.point)
            if show:
                n_iter, (fun, gap, *_) = len(self.history) - 1, self.history[-1]
                show(self.limits.share(n_iter, fun, gap), f"iteration {n_iter}, objective {fun:.8g}")
            if callback and _asks_to_stop(callback(state)) and (verdict.status is None or self._can_escape()):
                return self._conclude(Status.CALLBACK)
            if state.noisy and self.limits.tol and verdict.status is None and at_floor(self.history):
                return self._conclude(Status.NOISE_FLOOR, NOISE_FLOOR)
        if verdict.status.converged and (polished := self._polish(verdict.gap)) and callback:
            callback(polished)
        return verdict

    def _polish(self, gap: float) -> State | None:
        """Take the step that the rule has already worked out: it doubles the digits for one gradient."""
        if self.restart is None or self.rule.nearer is None or self.limits.spent(len(self.history) - 1):
            return None
        point = self.problem.evaluate(self.rule.nearer)
        if not point.value + self.problem.nonsmooth(point.x) <= self.history[-1][0]:
            return None
        self.point = point
        self._record(gap)
        return State(point.x, point=point)

    def _can_escape(self) -> bool:
        return self.rule.lower is not None and self.restart is not None

    def _accept(self, point: Point) -> Verdict:
        self.point = point
        verdict = self.rule.check(point)
        self._record(verdict.gap)
        return verdict

    def _record(self, gap: float) -> None:
        fun = self.point.value + self.problem.nonsmooth(self.point.x)
        self.history.append((fun, gap, self.problem.ifo_calls, self.limits.elapsed()))

    def _conclude(self, status: Status, message: str = "") -> Verdict:
        """End for the given reason, unless a last look at the point finds a better one."""
        verdict = self.rule.conclude(self.point, stalled=status is Status.STALLED)
        if verdict.status is Status.SADDLE and self.restart and status is not Status.STALLED:
            verdict = Verdict(gap=verdict.gap)  # the method would have left it, but for the limit
        if verdict.status is not None:
            return verdict
        return replace(verdict, status=status, message=f"{message or MESSAGES[status]} {verdict.message}".strip())


def _asks_to_stop(answer: object) -> bool:
    # Only a real True: a callback that logs with `file.write` returns a count.
    return answer is True or answer is np.True_
