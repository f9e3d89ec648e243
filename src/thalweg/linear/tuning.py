"""Rough prices, in nanoseconds on one core, by which a fit plans its work.

They come from the data's shape alone and never from a clock, so the same input takes the same path.
"""

from thalweg.linear.design import Design

MAX_UNKNOWNS = 5000  # in a dense Hessian: 200 MB, and a second or two to factor
OVERHEAD = 150_000  # of the Python around a pass or a factorisation
ROUND_TRIP = 50_000_000  # to a cluster


class Costs:
    def __init__(self, design: Design, outputs: int) -> None:
        self.n, self.d, self.outputs = design.n, design.d, outputs
        self.sparse, self.row_length = design.sparse, design.entries / design.n
        if design.sparse:
            products = design.entries * (2.5 if outputs == 1 else 6 + 0.8 * outputs)
        else:
            products = design.entries * (0.7 if outputs == 1 else 1 + 0.15 * outputs)
        latency = ROUND_TRIP if design.rows.remote else 0.0
        self.vectors = 40 * design.d * outputs  # an iteration's work on arrays as large as the model
        self.iteration = OVERHEAD + latency + products + 10 * design.n * outputs + self.vectors
        self.wide = design.sparse and design.rows.compiled and self.vectors > 0.15 * self.iteration
        # The pairs that L-BFGS keeps: fewer where the model is nearly as large as the data.
        self.memory = int(min(15, max(5, products / (8 * design.d * outputs))))
        # Remote rows do not keep their curvature, so a Hessian costs a pass as well as a round trip.
        self.remote_pass = self.iteration if design.rows.remote else 0.0

    def gram_row(self, columns: int, outputs: int = 1) -> float:
        """Adding one row to a Gram matrix over that many columns and outputs."""
        reading = 2 * (self.row_length if self.sparse else min(self.d, 3 * columns))
        dense = reading + 0.035 * (columns * outputs) ** 2 + 3 * columns * (outputs - 1)
        stored = self.row_length * columns / self.d + 1
        return 20 + (min(dense, reading + 0.8 * stored**2) if self.sparse and outputs == 1 else dense)

    def hessian(self, columns: int, outputs: int = 1, share: float = 1.0) -> float:
        """Forming and factoring a Hessian from that share of the rows."""
        unknowns = (columns + 1) * outputs
        if unknowns > MAX_UNKNOWNS:
            return float("inf")
        factoring = 0.025 * unknowns**3 + 25 * unknowns**2
        return (
            OVERHEAD
            + self.remote_pass
            + 2 * self.n * outputs
            + share * self.n * self.gram_row(columns, outputs)
            + factoring
        )
