"""The prices and thresholds by which a fit plans its work.

They can cost time, but never accuracy, since the proof follows. Prices are rough nanoseconds on one core. They come
from the data's shape alone and never from a clock, so the same input takes the same path.
"""

from dataclasses import dataclass
from math import inf
from typing import Any

from thalweg.linear.design import Design

MAX_UNKNOWNS = 5000  # in a dense Hessian: 200 MB, and a second or two to factor
OVERHEAD = 150_000  # of the Python around a pass or a factorisation
ROUND_TRIP = 50_000_000  # to a cluster
TRIVIAL = 3 * OVERHEAD  # the price of a Hessian that is worth making at every step
SMALL = 2.5 * OVERHEAD  # the price of an iteration up to which polishing is worth it

# The share of the objective to which the excess is polished. Coefficients have half as many digits.
POLISH_QUADRATIC = 1e-22
POLISH_NEWTON = 1e-20
POLISH_SECANT = 1e-14

# What each thing costs.
DENSE_ENTRY = 0.7, 1.0, 0.15  # in a pass with one score; and with several, once and for each score
SPARSE_ENTRY = 2.5, 6.0, 0.8
SCORE = 10  # the loss of one score
COEFFICIENT = 40  # an iteration's work on arrays as large as the model
GRAM_ROW = 20  # choosing a row for a Gram matrix
READ = 2  # gathering one of its entries
DENSE_PRODUCT = 0.035  # for each entry of the Gram matrix, by BLAS
SCATTERED_PRODUCT = 0.8
FACTORING = 0.025, 25  # for the cube and the square of the unknowns
SPARSE_PAIR = 15  # the inner product of two sparse rows
SPAN_FACTORING = 0.3  # for the cube of the rows, in a whole fit in their span

PER_ROOT_FEEDBACK = 8  # iterations of least squares
SPAN_WIDTH = 1.5  # columns for each row, from which the rows' span is the smaller problem by enough
SPAN_ITERATIONS = 60  # that a wide fit would otherwise take
WITHOUT_DUAL = 10  # times as many, beside unpenalised columns
WIDE_SHARE = 0.15  # of an iteration: if work on the coefficients takes more, sparse data count as wide
PAIRS = 5, 15  # the fewest and the most that L-BFGS keeps
PAIR_ENTRY = 8  # the price of a coefficient in one pair. All pairs together should cost no more than a pass


@dataclass(frozen=True)
class Goal:
    """What is wanted of a fit, beyond its tolerance."""

    polish: bool = True  # false for the many fits of a search, whose coefficients nobody compares
    proof: bool = True  # false if the method's own estimate will do
    stand_in: bool = False  # the model only stands in for another, for a stage of that one's fit
    targets: int = 1  # how many share this X and this penalty
    stages: tuple[str, ...] | None = None  # in place of the plan


class Costs:
    def __init__(self, design: Design, outputs: int) -> None:
        self.n = design.n
        self.d = design.d
        self.outputs = outputs
        self.sparse = design.sparse
        self.row_length = design.entries / design.n
        alone, shared, each = SPARSE_ENTRY if design.sparse else DENSE_ENTRY
        self.products = design.entries * (alone if outputs == 1 else shared + each * outputs)
        self.vectors = COEFFICIENT * design.d * outputs
        latency = ROUND_TRIP if design.rows.remote else 0.0
        self.iteration = OVERHEAD + latency + self.products + SCORE * design.n * outputs + self.vectors
        self.wide = design.sparse and design.compiled and self.vectors > WIDE_SHARE * self.iteration
        # Remote rows do not keep their curvature, so a Hessian costs a pass as well as a round trip.
        self.remote_pass = self.iteration if design.rows.remote else 0.0
        self.whole_hessian = self.hessian(design.d, outputs)

    @property
    def pairs(self) -> int:
        return int(min(PAIRS[1], max(PAIRS[0], self.products / (PAIR_ENTRY * self.d * self.outputs))))

    def gram_row(self, columns: int, outputs: int = 1) -> float:
        """Adding one row to a Gram matrix over that many columns and outputs."""
        reading = READ * (self.row_length if self.sparse else min(self.d, 3 * columns))
        products = DENSE_PRODUCT * (columns * outputs) ** 2 + 3 * columns * (outputs - 1)
        if self.sparse and outputs == 1:
            products = min(products, SCATTERED_PRODUCT * (self.row_length * columns / self.d + 1) ** 2)
        return GRAM_ROW + reading + products

    def hessian(self, columns: int, outputs: int = 1, share: float = 1.0) -> float:
        """Forming and factoring a Hessian from that share of the rows."""
        unknowns = (columns + 1) * outputs
        if unknowns > MAX_UNKNOWNS:
            return inf
        forming = self.n * (READ * outputs + share * self.gram_row(columns, outputs))
        return OVERHEAD + self.remote_pass + forming + FACTORING[0] * unknowns**3 + FACTORING[1] * unknowns**2


def whole_share(share: float) -> float:
    """A sample of half the rows or more is not worth drawing."""
    return share if share < 0.5 else 1.0


def row_space_pays(model: Any) -> bool:
    """Whether the penalty allows a fit in the span of the rows, and that is the cheaper place to work."""
    design = model.design
    n = design.n
    if n > min(design.d - 1, MAX_UNKNOWNS) or not (model.smooth and design.on_host):
        return False
    l2 = model.penalty.l2[: design.d, 0]
    if not l2.any():  # nothing else finds the least norm
        return True
    if 2 * len(model.free_columns) > n:
        return False
    forming = DENSE_PRODUCT * n * n * design.d
    if design.sparse:
        forming = min(forming, SPARSE_PAIR * n * n)
    if not (model.quadratic and l2.all()):
        iteration = model.costs.iteration - design.sparse * model.costs.vectors  # dual steps skip the empty columns
        iteration *= WITHOUT_DUAL if len(model.free_columns) else 1
        return SPAN_WIDTH * n <= design.d and forming + SPAN_FACTORING * n**3 <= SPAN_ITERATIONS * iteration
    # Iterations grow as the root of a row's pull on its own score, which a weak penalty makes large.
    feedback = float(design.variance @ (1 / l2)) / n
    iterations = max(SPAN_ITERATIONS * (not design.sparse), PER_ROOT_FEEDBACK * feedback**0.5)
    return forming + FACTORING[0] / 2 * n**3 <= iterations * model.costs.iteration * model.goal.targets
