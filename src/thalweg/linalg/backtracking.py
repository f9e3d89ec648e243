"""The trial steps of every backtracking search."""

from collections.abc import Iterator

HALVINGS = 30  # a Newton step that must be cut a billion times is no guide


def shrinking(step: float = 1.0, factor: float = 0.5, count: int = HALVINGS) -> Iterator[float]:
    for _ in range(count):
        yield step
        step *= factor
