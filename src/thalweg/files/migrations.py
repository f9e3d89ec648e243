"""What turns an object of an older model file into today's. A parameter that a class has gained needs nothing here,
as long as its default does what the older release did."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class Described:
    """An object of a model file, given by the name of its class, its parameters and its fitted attributes."""

    name: str
    parameters: dict[str, Any]
    attributes: dict[str, Any]


# By the name of a class: what changes its description in place, from version 1 to version 2.
FROM_VERSION_1: dict[str, Callable[[Described], None]] = {}


def migrate(described: Described, version: int) -> None:
    """The objects inside it have been migrated and built already."""
    if version == 1 and described.name in FROM_VERSION_1:
        FROM_VERSION_1[described.name](described)
