"""Any finite sum over the blocks of Dask collections. Its full gradients are taken where the data are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg.core.arrays import Array
from thalweg.core.problem import Point, Problem
from thalweg.data.inputs import census
from thalweg.data.parts import Parts, aligned, rowwise
from thalweg.functions.finite_sum import FiniteSum


class BlockSum(FiniteSum):
    """The mean of one problem for each block, each counted by its rows. Each pass is one round trip.

    `make(*blocks)` runs on the workers, and returns the problem of those rows, such as a `FiniteSum`.
    `collections` are a Dask array or dataframe, then anything else that has an entry for each of its rows.
    """

    def __init__(self, make: Callable[..., Problem], *collections: Any, x0: Array | None = None) -> None:
        parts = aligned(*collections)
        if not isinstance(parts[0], Parts):
            raise TypeError("The first collection must be a Dask array or dataframe.")
        self.x0 = x0
        self._distribute(rowwise(make, *parts), *census(parts[0], None))

    def _distribute(self, problems: Parts, lengths: list[int], weights: list[Any]) -> None:
        from thalweg.data.remote import RemoteRows

        numbers = np.flatnonzero(weights).tolist()
        if not numbers:
            raise ValueError("The data have no rows with any weight.")
        shares = Parts([weight / sum(weights) for weight in weights])
        self.n = sum(lengths)
        self.blocks = RemoteRows.of(rowwise(lambda problem, share: (problem, share), problems, shares), numbers)

    def _evaluate(self, x: Array) -> Point:
        return Point(x, *self.blocks.total(_value_and_grad, np.asarray(x)))

    def hessp(self, point: Point, v: Array) -> Array:
        return self.blocks.total(_hessp, point.x, v)

    def batch(self, x: Array, rows: Array) -> tuple[float, Array]:
        raise ValueError("A stochastic method draws single rows, and these are on a cluster. Use a batch method.")


def _value_and_grad(block: tuple[Problem, float], x: np.ndarray) -> tuple[float, np.ndarray]:
    problem, share = block
    with problem.resources():
        point = problem.for_run().observe(x)
    return share * point.value, share * point.grad


def _hessp(block: tuple[Problem, float], x: np.ndarray, v: np.ndarray) -> np.ndarray:
    run = block[0].for_run()
    share = block[1]
    with run.resources():
        return share * run.hessp(run.observe(x), v)
