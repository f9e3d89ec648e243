"""A data set as blocks of rows. Every pass over it is a map over the blocks, and a sum."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from thalweg.core import threads


def add(total: Any, part: Any) -> Any:
    """The sum of two answers: numbers, arrays, or tuples of them. It may overwrite `total`."""
    if not isinstance(total, tuple):
        total += part
        return total
    fields = map(add, total, part)
    return tuple(fields) if type(total) is tuple else type(total)(*fields)


class Rows:
    """Blocks in this process, worked on by threads. Sums keep the blocks' order, so a rerun gives the same bits."""

    remote = False

    def __init__(self, blocks: Sequence[Any]) -> None:
        self.blocks = blocks

    def mapped(self, work: Callable[..., Any], *parts: Sequence[Any]) -> "Rows":
        """The new blocks work(block, ...). Each of `parts` has one more argument for each block."""
        return Rows(list(map(work, self.blocks, *parts)))

    def each(self, work: Callable[..., Any], *arguments: Any) -> list[Any]:
        """work(block, *arguments) for each block. For small answers."""
        return threads.spread(lambda block: work(block, *arguments), self.blocks)

    def total(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of the answers."""
        if len(self.blocks) == 1:
            return work(self.blocks[0], *arguments)
        return self.advance(lambda block: (work(block, *arguments), block))[0]

    def advance(self, work: Callable[..., tuple[Any, Any]], *arguments: Any) -> tuple[Any, "Rows"]:
        """For work that returns an answer and a new block: the sum of the answers, and the new blocks."""
        if len(self.blocks) == 1:
            total, block = work(self.blocks[0], *arguments)
            return total, Rows([block])
        total = None
        blocks = []
        wave = threads.count()
        # One wave at a time, so that no more model-sized answers exist than there are threads.
        for start in range(0, len(self.blocks), wave):
            results = threads.spread(lambda block: work(block, *arguments), self.blocks[start : start + wave])
            answers = [answer for answer, _ in results]
            total = reduce(add, answers if total is None else [total, *answers])
            blocks += [block for _, block in results]
        return total, Rows(blocks)
