"""The moments of two sets of rows, as those of one."""

from typing import Any

import numpy as np


def merge_moments(first: tuple[Any, Any, Any], second: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
    """Each is (weight, mean, standard deviation), as numbers or for each column.

    It is Chan, Golub and LeVeque's update, which loses nothing to a large mean. No square is formed, so none overflows.
    """
    weight = first[0] + second[0]
    old = first[0] / weight
    new = second[0] / weight
    shift = second[1] - first[1]
    within = np.hypot(np.sqrt(old) * first[2], np.sqrt(new) * second[2])
    return weight, first[1] + new * shift, np.hypot(within, np.sqrt(old * new) * shift)
