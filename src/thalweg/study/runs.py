"""The runs of a comparison, and their table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from thalweg.core.arrays import Array
from thalweg.core.display import Tabular, TextTable
from thalweg.core.problem import Problem
from thalweg.core.result import Result


@dataclass(repr=False, eq=False)
class Runs(Tabular, Mapping[str, Result]):
    """Each method's `Result`, by its label. `optimum` is the least value that any run or "auto" reached."""

    problem: Problem
    start: Array
    minimiser: Array
    optimum: float
    results: dict[str, Result]
    paths: dict[str, np.ndarray]  # every iterate, if there are two variables
    bounds: dict[str, np.ndarray] = field(default_factory=dict)  # on `error`, where one is proven

    def __getitem__(self, label: str) -> Result:
        return self.results[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def error(self, label: str) -> np.ndarray:
        """f(x_k) - optimum, from k = 0."""
        return self[label].trace.fun - self.optimum

    def tables(self) -> list[TextTable]:
        rows = [
            (label, run.status, run.n_iter, run.ifo_calls, f"{run.trace.time[-1]:.3g}", f"{self.error(label)[-1]:.2e}")
            for label, run in self.items()
        ]
        return [TextTable(rows, ("method", "status", "iterations", "IFO calls", "seconds", "error"))]
