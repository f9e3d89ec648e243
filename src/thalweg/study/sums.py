"""What `analyze` adds for a finite sum."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from thalweg.core.problem import Point, Problem
from thalweg.functions.minimize import minimize
from thalweg.methods.stochastic.rule import Descent
from thalweg.methods.stochastic.runner import EpochRunner, EpochSettings
from thalweg.methods.stochastic.svrg import SVRG, contraction

PROBED_ROWS = 200
SAMPLED_ROWS = 5000  # for the variance, where each row is a call of the user's function


@dataclass(frozen=True)
class SumAnalysis:
    """Bounds hold in expectation, for convex terms and independent draws. None where nothing is proven."""

    L_max: float
    L_max_kind: str  # "bound" or "estimate"
    batch_size: int
    variance: float  # of a batch's gradient at x0
    variance_kind: str  # "exact" or "estimate"
    variance_at_optimum: float | None = None
    sgd_step: float | None = None
    sgd_floor: float | None = None  # that |x - x*|² settles below
    svrg: SVRG | None = None  # settings for which the next is proven
    svrg_rate: float | None = None  # what an epoch multiplies f - f* by

    def facts(self) -> list[tuple[str, str]]:
        facts = [
            ("L_max", f"{self.L_max:.6g} ({self.L_max_kind})"),
            ("variance", f"{self.variance:.6g} ({self.variance_kind}) at x0, for batches of {self.batch_size}"),
        ]
        if self.sgd_floor is not None:
            floor = f"mean |x - x*|² falls to {self.sgd_floor:.6g} or less at step {self.sgd_step:.6g}"
            facts.append(("SGD floor", f"{floor}; the variance at x* is {self.variance_at_optimum:.6g}"))
        elif self.sgd_step is not None:
            facts.append(("SGD floor", f"proven only for steps up to 1/(2 L_max) = {0.5 / self.L_max:.6g}"))
        if self.svrg is not None:
            settings = f"{self.svrg.inner_steps:,} steps of {self.svrg.step:.6g}"
            facts.append(("SVRG rate", f"{self.svrg_rate:.6g} in f - f* for each epoch of {settings}"))
        return facts


def analyze_sum(problem: Problem, point: Point, mu: float, batch_size: int, step: float | None) -> SumAnalysis | None:
    terms = problem.as_finite_sum()
    if terms is None or terms.remote:
        return None
    variance = terms.gradient_variance(point.x, batch_size, SAMPLED_ROWS)
    bound = terms.L_max
    settings = EpochSettings(Descent(), 1, None, tuned=False, watched=False)
    L_max = bound or EpochRunner(problem, point.x, settings, np.random.default_rng(0)).probe(point, PROBED_ROWS)
    exact = terms.n <= SAMPLED_ROWS or terms.exact_variance
    known = L_max, "bound" if bound else "estimate", batch_size, variance, "exact" if exact else "estimate"
    if not (mu > 0 and problem.smooth and (best := minimize(problem, point.x)).converged):
        return SumAnalysis(*known)
    settled = terms.gradient_variance(best.x, batch_size, SAMPLED_ROWS)
    step = step or 0.5 / L_max
    floor = 2 * step * settled / mu if step <= 0.5 / L_max else None
    svrg_step = 0.1 / L_max
    inner_steps = max(problem.n, ceil(50 * L_max / mu))
    svrg = SVRG(svrg_step, inner_steps=inner_steps, snapshot="mean")
    return SumAnalysis(*known, settled, step, floor, svrg, contraction(svrg_step, inner_steps, L_max, mu))
