"""The units of x, for a quasi-Newton method to start from, so that it need not spend its memory on them."""

from math import inf, log, prod

from thalweg.core.arrays import Array, dot, largest, log_deviation, namespace, stride_of
from thalweg.core.problem import Point
from thalweg.methods.lbfgs import InitialInverse, Memory
from thalweg.methods.parts.secant import SecantMemory

# Standard deviations of the diagonal's logarithm that chance alone seldom gives.
UNEVEN_START = 4.0
UNEVEN_STEPS = 1.2
FEW = 12  # variables; a wrong guess at the units of so few is soon corrected
FORGET = 0.9  # the share of the sums that a new pair keeps
WORTHWHILE = 3.0  # the gain that a diagonal must show
CREDIT = 5.0  # the sum of the logarithms of its shortfalls that is allowed


class StartUnits(InitialInverse):
    """The sizes of the start's coordinates, if they differ by more than chance would have it."""

    def __init__(self, point: Point) -> None:
        super().__init__(point)
        self.uneven = largest(point.x) > 0 and 2 * log_deviation(point.x) > UNEVEN_START / (
            1 if prod(point.x.shape) > FEW else 2
        )
        if self.uneven:
            shape = _filled(point.x * point.x)
            self.diagonal = shape * (0.1 / (largest(shape**0.5 * point.grad) or 1.0))

    def learn(self, s: Array, y: Array, memory: Memory) -> None:
        pass


class LearntUnits(StartUnits):
    """The diagonal D that best fits s = D y over recent pairs: Dᵢ² = Σ sᵢ² / Σ yᵢ².

    Where the units are alike it would only add noise. So a plain scalar serves until they seem to differ,
    and again if D then predicts new pairs no better than the scalar does.
    """

    def __init__(self, point: Point) -> None:
        super().__init__(point)
        self._pairs = 0
        self._look_at = 8
        self._sums: tuple[Array, Array] | None = None

    def learn(self, s: Array, y: Array, memory: Memory) -> None:
        assert isinstance(memory, SecantMemory)
        self._pairs += 1
        if self.uneven and self._sums is None:
            self._adopt(self.diagonal, s, y)
        elif self.uneven and not self._refine(s, y):
            self.uneven = False
            self._sums = None
            self._look_at = 4 * self._pairs
        elif not self.uneven and self._pairs == self._look_at:
            self._look_at += min(self._look_at, 32)
            if log_deviation(memory.best_diagonal(stride_of(s))) > UNEVEN_STEPS:
                self._adopt(namespace(s).reshape(_filled(memory.best_diagonal()), s.shape), s, y)
        if not self.uneven:
            self.diagonal = memory.scalar

    def _adopt(self, shape: Array, s: Array, y: Array) -> None:
        self.uneven = True
        self._credit = CREDIT
        self.diagonal = diagonal = shape * (dot(s, y) / (dot(y, shape * y) or inf))
        weight = 3 / prod(s.shape)  # that of three pairs
        self._sums = weight * diagonal, weight / diagonal

    def _refine(self, s: Array, y: Array) -> bool:
        """Add a pair to the fit. False if the diagonal has not been earning its keep."""
        assert self._sums is not None
        # How much nearer to parallel s and y are in the diagonal's units than in the user's.
        gain = dot(s, s) * dot(y, y) / (dot(s, s / self.diagonal) * dot(y, self.diagonal * y) or inf)
        if not 0 < gain < inf:
            return False
        self._credit = min(self._credit + log(gain / WORTHWHILE), 3 * CREDIT)
        sy = dot(s, y)
        (steps, changes) = self._sums
        self._sums = steps, changes = FORGET * steps + s * s / sy, FORGET * changes + y * y / sy
        shape = namespace(s).sqrt(steps / changes)
        self.diagonal = shape * (sy / (yDy := dot(y, shape * y) or inf))
        return self._credit > 0 and yDy < inf


def _filled(diagonal: Array) -> Array:
    """The typical entry stands in where nothing is known, as for a variable that has not moved."""
    xp = namespace(diagonal)
    known = xp.isfinite(logs := xp.log(diagonal))
    return xp.where(known, diagonal, xp.exp(xp.mean(logs[known])))
