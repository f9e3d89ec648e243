"""Blocks of rows on Dask's workers. The data stay there, and each pass is one round trip."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial, reduce
from typing import Any

import dask

from thalweg.data.parts import Parts, compute, in_block
from thalweg.data.rows import Rows, add

FAN_IN = 8  # answers added in one task

Block = Any
Step = Callable[[Block], tuple[Any, Block]]


class RemoteRows(Rows):
    """Only the plain blocks are held. Their curvature is worked out again in the task that needs it, so a
    worker that dies takes nothing with it that Dask cannot recompute."""

    remote = True

    def __init__(self, tasks: Sequence[Any], numbers: Sequence[int], step: Step | None = None) -> None:
        super().__init__([])
        self.tasks = tasks
        self.numbers = numbers
        self.step = step

    @classmethod
    def of(cls, blocks: Parts, numbers: Sequence[int]) -> "RemoteRows":
        """Those of the blocks, held on the workers if what they are made from is."""
        tasks = [blocks.tasks[number] for number in numbers]
        return cls(dask.persist(*tasks, optimize_graph=False) if blocks.kept else tasks, numbers)

    def mapped(self, work: Callable[..., Any], *parts: Sequence[Any]) -> Rows:
        job = dask.delayed(work, traverse=False)
        return RemoteRows(list(map(job, self.tasks, *parts)), self.numbers)

    def _submit(self, work: Callable[[Block], Any]) -> list[Any]:
        job = dask.delayed(partial(_run, self.step, work), traverse=False)
        return [
            dask.delayed(in_block)(number, job, task) for number, task in zip(self.numbers, self.tasks, strict=True)
        ]

    def each(self, work: Callable[..., Any], *arguments: Any) -> list[Any]:
        return list(compute(*self._submit(lambda block: work(block, *arguments))))

    def total(self, work: Callable[..., Any], *arguments: Any) -> Any:
        answers = self._submit(lambda block: work(block, *arguments))
        while len(answers) > FAN_IN:
            answers = [dask.delayed(_sum)(*answers[start : start + FAN_IN]) for start in range(0, len(answers), FAN_IN)]
        return _sum(*compute(*answers))

    def advance(self, work: Callable[..., tuple[Any, Block]], *arguments: Any) -> tuple[Any, Rows]:
        return self.total(lambda block: work(block, *arguments)[0]), self.after(work, *arguments)

    def after(self, work: Callable[..., tuple[Any, Block]], *arguments: Any) -> Rows:
        """The new blocks that `advance` would give, with no round trip."""
        return RemoteRows(self.tasks, self.numbers, lambda block: work(block, *arguments))


def _run(step: Step | None, work: Callable[[Block], Any], block: Block) -> Any:
    return work(step(block)[1] if step else block)


def _sum(first: Any, *others: Any) -> Any:
    return reduce(add, others, deepcopy(first))  # Dask may need the first again
