"""A data set as blocks of rows. Every pass over it is a map over the blocks, and a sum."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from thalweg.core import threads
from thalweg.data.matrix import Block


def add(total: Any, part: Any) -> Any:
    """The sum of two answers: numbers, arrays, or tuples of them. It may overwrite `total`."""
    if isinstance(total, tuple):
        fields = map(add, total, part)
        return total._make(fields) if hasattr(total, "_make") else tuple(fields)
    total += part
    return total


class Rows:
    """Blocks in this process, worked on by threads. Sums keep the blocks' order, so the bits repeat."""

    remote = False

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks

    @property
    def compiled(self) -> bool:
        """Whether Numba's kernels are loaded for these rows."""
        return any(block.compiled for block in self.blocks)

    def matrix(self) -> Any:
        """All of X, if it is a NumPy array or a sparse matrix in this process."""
        X = self.blocks[0].X
        return X if isinstance(self.blocks[0].s, np.ndarray) else None

    def columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The targets, weights and offsets that go with `matrix`."""
        parts = zip(*((block.y, block.s, block.offset) for block in self.blocks), strict=True)
        return tuple(None if each[0] is None else np.concatenate(each) for each in parts)  # type: ignore[return-value]

    def with_targets(self, y: np.ndarray) -> "Rows":
        parts = np.split(y, np.cumsum([len(block) for block in self.blocks[:-1]], dtype=np.intp))
        return Rows([block.with_targets(part) for block, part in zip(self.blocks, parts, strict=True)])

    def mapped(self, work: Callable[..., Block], *arguments: Any) -> "Rows":
        """The blocks work(block, *arguments)."""
        return Rows(self.each(work, *arguments))

    def each(self, work: Callable[..., Any], *arguments: Any) -> list[Any]:
        """work(block, *arguments) for each block. For small answers."""
        return threads.spread(lambda block: work(block, *arguments), self.blocks)

    def total(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of the answers."""
        return self.advance(lambda block: (work(block, *arguments), block))[0]

    def advance(self, work: Callable[..., tuple[Any, Block]], *arguments: Any) -> tuple[Any, "Rows"]:
        """For work that returns an answer and a new block: the sum of the answers, and the new blocks."""
        if len(self.blocks) == 1:
            total, block = work(self.blocks[0], *arguments)
            return total, Rows([block])
        total, blocks, wave = None, [], threads.count()
        # One wave at a time, so that no more model-sized answers exist than there are threads.
        for start in range(0, len(self.blocks), wave):
            results = threads.spread(lambda block: work(block, *arguments), self.blocks[start : start + wave])
            answers = [answer for answer, _ in results]
            total = reduce(add, answers if total is None else [total, *answers])
            blocks += [block for _, block in results]
        return total, Rows(blocks)
