"""Which approximate inverse Hessian a run uses, and when it makes a new or a better one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf

from thalweg.linear.hessian.factor import has_exact_factor
from thalweg.linear.hessian.operators import Operator, by_output, diagonal, whole
from thalweg.linear.objective import LinearObjective, LinearPoint
from thalweg.linear.tuning import OVERHEAD, TRIVIAL, whole_share

# In iterations' worth:
OPENING_BUDGET = 12  # what the first preconditioner may cost
SPARSE_OPENING_BUDGET = 4  # sparse columns overlap little, so there the diagonal often does
DIAGONAL_PRICE = 8  # with the steps that it wastes
EXACT_PREMIUM = 8  # what an exact Hessian may cost beyond a sampled one, where it saves a proof or polishes
SAMPLE_BUDGET = 0.4  # what a sample may cost beyond its least size

ROWS_EACH = 8, 300  # the fewest and the most sampled for each unknown
FEWEST_ROWS = 4000  # at which a cheap sample stops growing
MOST_BLOCK_ENTRIES = 2**25  # in the outputs' own blocks together
SLOW = 0.05  # the ratio of successive estimates of the excess above which progress is slow
SHORT_STEP = 0.1  # a first step this short shows that the sample missed some direction's curvature
MOVED = 0.01  # the fall of the objective, over the curvature, at which the scores have changed much


def has_moved(model: LinearObjective, old: LinearPoint, new: LinearPoint, ratio: float = MOVED) -> bool:
    """Whether the curvature has changed much: the scores' mean square change is about twice the ratio."""
    return not model.quadratic and old.objective - new.objective > ratio * new.mass


@dataclass
class Level:
    """A kind of preconditioner, with the share of the rows that it is made from."""

    make: Callable[[LinearObjective, LinearPoint, float], Operator]
    price: Callable[[float], float]
    share: float = 1.0

    @property
    def cost(self) -> float:
        return self.price(self.share)


class Preconditioner:
    """Starts with the best kind that costs a few iterations, and renews it when the curvature has changed.

    When progress is slow it samples more rows, and moves to the next kind once iterating has cost as much as that
    would. So no fit takes more than a small multiple of the time of the best fixed choice.
    """

    apply: Operator
    made_at: LinearPoint
    age: int  # in steps
    given: bool  # rather than made by the current level

    def __init__(self, model: LinearObjective, point: LinearPoint, first: Operator | None) -> None:
        self.model = model
        self.levels = _levels(model)
        self.spent = (SPARSE_OPENING_BUDGET if model.design.sparse else OPENING_BUDGET) * model.costs.iteration
        self.patience = 1.0
        # A proof without a penalty needs a Hessian anyway, and only a Hessian finds the least-norm step.
        if len(model.free_columns) and len(self.levels) > 1:
            del self.levels[0]
        self._upgrade()
        self._make(point, first)

    @property
    def whole(self) -> bool:
        return self.levels[0].make is whole

    @property
    def diagonal(self) -> bool:
        return self.levels[0].make is diagonal

    @property
    def exact(self) -> bool:
        return self.whole and self.levels[0].share == 1

    @property
    def always_new(self) -> bool:
        """Whether an exact Hessian is so cheap that this is Newton's method."""
        return self.exact and self.levels[0].cost < TRIVIAL and not self.model.quadratic

    def renew(self, point: LinearPoint, step: float, slow: bool) -> bool:
        """After a step: make a new one if that should pay."""
        model = self.model
        level = self.levels[0]
        self.age += 1
        self.spent += model.costs.iteration / (1 + model.design.sparse)
        earned = self.age * model.costs.iteration
        if model.quadratic and self.exact:
            return False
        if self.whole and has_exact_factor(model, point):  # a proof has paid for it
            return self._make(point, whole(model, point, 1.0))
        if self.age == 1 and step < SHORT_STEP and level.share < 1:
            level.share = whole_share(3 * level.share)
            return self._make(point)
        if (slow and self._upgrade()) or self.always_new:
            return self._make(point)
        if 2 * earned >= level.cost and has_moved(model, self.made_at, point):
            return self._make(point)
        if slow and earned >= self.patience * level.cost and not (model.quadratic and level.share == 1):
            self.patience *= 1.0 if self.whole else 2.0
            level.share = whole_share(1.5 * level.share)
            return self._make(point)
        return False

    def strengthen(self, point: LinearPoint) -> bool:
        """After a step has failed: the best that can be had here. False if that was already in use."""
        if self.made_at is point and self.levels[0].share == 1 and len(self.levels) == 1 and not self.given:
            return False
        self.levels = self.levels[-1:]
        self.levels[0].share = 1.0
        return self._make(point)

    def _make(self, point: LinearPoint, given: Operator | None = None) -> bool:
        self.apply = given or self.levels[0].make(self.model, point, self.levels[0].share)
        self.age = 0
        self.made_at = point
        self.given = given is not None
        return True

    def _upgrade(self) -> bool:
        before = len(self.levels)
        while len(self.levels) > 1 and self.levels[1].cost <= self.spent:
            del self.levels[0]
            self.patience = 1.0
        return len(self.levels) < before


def _levels(model: LinearObjective) -> list[Level]:
    """The kinds that fit in memory, weakest first."""
    costs = model.costs
    d = model.design.d
    outputs = model.outputs

    def share(together: int, copies: int) -> float:
        unknowns = (d + 1) * together
        affordable = max(SAMPLE_BUDGET * costs.iteration, 2 * OVERHEAD) / (copies * costs.gram_row(d, together))
        most = max(ROWS_EACH[1] * unknowns, FEWEST_ROWS)
        return whole_share(max(ROWS_EACH[0] * unknowns, min(affordable, most)) / model.n)

    levels = [Level(diagonal, lambda share: DIAGONAL_PRICE * costs.iteration)]
    if outputs > 1 and outputs * (d + 1) ** 2 <= MOST_BLOCK_ENTRIES:
        levels.append(Level(by_output, lambda share: outputs * costs.hessian(d, 1, share), share(1, outputs)))
    levels.append(Level(whole, partial(costs.hessian, d, outputs), share(outputs, 1)))
    # An exact Hessian solves a quadratic in one step, then proves it and gives its rank. It also polishes fastest.
    cheap = costs.whole_hessian < levels[-1].cost + EXACT_PREMIUM * costs.iteration
    if (cheap or len(model.free_columns)) if model.quadratic else (cheap and model.polish):
        levels[-1].share = 1.0
    return [level for level in levels if level.cost < inf]
