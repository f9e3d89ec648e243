"""Reading in another thread, while the last thing read is used."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def read_ahead(
    items: Generator[T, None, None], count: int, meanwhile: Callable[[], None] = lambda: None
) -> Generator[T, None, None]:
    """The items, made up to `count` ahead of their use. `meanwhile` runs while the first ones are made."""
    pool = ThreadPoolExecutor(1)
    try:
        coming = deque(pool.submit(next, items, None) for _ in range(count))
        meanwhile()
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
        items.close()
