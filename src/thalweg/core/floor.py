"""When a run whose steps are noisy has stopped getting anywhere."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, pstdev

LEAST_PART = 5  # epochs in a quarter of the run, to measure a scatter
DIVERGING = 10  # a range that grows this many times from one quarter to the next is no floor
NOISE_FLOOR = (
    "The run has reached its noise floor: with a constant step, the objective only scatters about a level "
    "above the optimum. Shorten the step, enlarge the batch, let the step decay or give none, or use "
    "method='svrg' or 'saga', which have no floor."
)


def at_floor(history: Sequence[Sequence[float]]) -> bool:
    """Whether the objective, first in each record, scatters no lower in the last quarter than in the third."""
    part = (epochs := len(history) - 1) // 4
    if part < LEAST_PART or epochs % max(1, part // 4):
        return False
    values = [record[0] for record in history[-2 * part :]]
    earlier = values[:part]
    later = values[part:]
    rises = sum(after > before for before, after in pairwise(later))
    steady = max(later) - min(later) < DIVERGING * (max(earlier) - min(earlier))
    return steady and 0 < rises < part - 1 and fmean(earlier) - fmean(later) < pstdev(later) / part**0.5
