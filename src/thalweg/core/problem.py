"""What every problem offers to the methods and to the loop."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

from thalweg.core.arrays import EPS, Array
from thalweg.core.limits import Limits
from thalweg.core.status import Verdict

ROUNDINGS = 100  # that a long or parallel calculation may gather
VALUE_ROUNDINGS = 16  # by which two ways to compute one value may differ


@dataclass(slots=True)
class Point:
    """The smooth part of an objective, evaluated at x."""

    x: Array
    value: float
    grad: Array


class StoppingRule(ABC):
    """Judges the points of one run, in order."""

    lower: Array | None = None  # after a verdict of a saddle, a lower point from which to go on
    nearer: Array | None = None  # after a verdict of convergence, a point that is probably nearer still

    @abstractmethod
    def check(self, point: Point, estimate: float | None = None) -> Verdict:
        """The verdict after an iteration, cheap beside one on average. `estimate` is that of `State`."""

    @abstractmethod
    def conclude(self, point: Point, stalled: bool) -> Verdict:
        """The best verdict on the last point, whatever it costs. `stalled`: the method found no step."""

    def confirms(self, point: Point, verdict: Verdict) -> bool:
        """Whether the user's own function has the value and the slope that its trace gives at the last point."""
        return True

    def needs_trace(self, x: Array) -> Verdict | None:
        """How the run ends if its trace is refuted, where finite differences cannot take over."""
        return None


class Problem(ABC):
    """An objective: a smooth part, plus perhaps a penalty or constraint that has a proximal step."""

    n = 1  # the terms of the sum, so the IFO calls that one full gradient costs
    ifo_calls = 0
    layout: Any = None  # its `unflatten` gives an x the form in which the user expects it, if that differs
    precision = EPS  # the relative accuracy of a value; a problem that computes in single precision says so
    quadratic = False  # whether the smooth part has the same Hessian everywhere
    derivatives = "exact"  # where gradients come from, for the result to report
    box: tuple[Array, Array] | None = None  # the lower and upper bounds on x, if they are all that `prox` does
    _in_run = False
    _latest: Point | None = None
    _hessian: Any = None  # the run's last dense Hessian, as `curvature.hessian` keeps it

    @property
    def L(self) -> float | None:
        """An upper bound on the curvature of the smooth part, if one is known."""
        return None

    @property
    def mu(self) -> float | None:
        """A lower bound on the curvature, if one is known."""
        return None

    @property
    def convex(self) -> bool:
        """Whether the objective is known to be convex."""
        return self.mu is not None

    @property
    def smooth(self) -> bool:
        """False if there is a constraint or an L1 term, which methods meet through `prox`."""
        return True

    @property
    def traced(self) -> bool:
        """Whether values and gradients come from a trace of the user's function, which may differ from it."""
        return self.derivatives in ("autograd", "torch", "jax")

    @abstractmethod
    def start(self, x0: Array | None) -> Array:
        """A checked, feasible, floating-point copy of x0, or the problem's own start."""

    @abstractmethod
    def _evaluate(self, x: Array) -> Point: ...

    @abstractmethod
    def hessp(self, point: Point, v: Array) -> Array:
        """The Hessian of the smooth part at `point`, times v."""

    @abstractmethod
    def stopping_rule(self, tol: float) -> StoppingRule: ...

    def default_method(self, x0: Array | None, limits: Limits) -> tuple[Any, Array] | None:
        """The method that "auto" stands for, and its start, if the problem has one of its own."""
        return None

    def plus(self, penalty: Any) -> "Problem | None":
        """This smooth problem with a `Penalty` added, if it can take one as a part of itself."""
        return None

    def as_finite_sum(self) -> Any:
        """The `FiniteSum` that is the smooth part, or None."""
        return None

    def own_runner(self, x: Array, settings: Any, rng: Any) -> Any:
        """A stochastic method's `EpochRunner` from x, if the problem has a faster one than the general."""
        return None

    def prox(self, x: Array, step: float) -> Array:
        """argmin over v of nonsmooth(v) + |v - x|² / (2 step): a projection, or soft-thresholding."""
        return x

    def nonsmooth(self, x: Array) -> float:
        """What the objective adds to its smooth part at a feasible x."""
        return 0.0

    def noise(self, point: Point) -> float:
        """How far a value near this point may be off through rounding."""
        return VALUE_ROUNDINGS * self.precision * abs(point.value)

    def value(self, x: Array) -> float:
        """The objective at x."""
        return self._evaluate(x).value + self.nonsmooth(x)

    def objective_at(self, point: Point) -> float:
        """The same, at a point that has been evaluated."""
        return point.value + self.nonsmooth(point.x)

    def grad(self, x: Array) -> Array:
        """The gradient of the smooth part at x."""
        return self._evaluate(x).grad

    def evaluate(self, x: Array) -> Point:
        """The value and gradient that a method asks for, counted in `ifo_calls`."""
        self.ifo_calls += self.n
        return self.observe(x)

    def counted_hessp(self, point: Point, v: Array) -> Array:
        """The product with the Hessian that a method asks for, counted as one gradient."""
        calls = self.ifo_calls
        product = self.hessp(point, v)
        self.ifo_calls = calls + self.n
        return product

    def observe(self, x: Array) -> Point:
        """`evaluate`, uncounted, for the loop. If the method asks for this x next, it is computed once."""
        if not self._in_run:
            return self._evaluate(x)
        if self._latest is None or self._latest.x is not x:
            self._latest = self._evaluate(x)
        return self._latest

    def rederive(self) -> None:
        """Let differences take the sizes of the variables from the next point, and not from the start."""
        self._latest = self._hessian = None

    def stop_tracing(self) -> None:
        """Take gradients by differences from now on."""
        raise NotImplementedError

    def for_run(self) -> Self:
        """A shallow copy with a count of its own, so that runs can share a problem across threads."""
        run = object.__new__(type(self))
        vars(run).update(vars(self))
        run.ifo_calls = 0
        run._in_run = True
        run._latest = run._hessian = None
        return run

    def afresh(self) -> Self:
        """The problem with nothing that earlier runs have come to know, such as factorisations."""
        return self

    def resources(self) -> AbstractContextManager[None]:
        """What is held for the length of a run, such as a limit on BLAS's threads."""
        return nullcontext()
