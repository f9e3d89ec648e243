"""What turns an object of an older model file into today's. A parameter that a class has gained needs nothing here,
as long as its default does what the older release did."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Described:
    """An object of a model file, given by the name of its class, its parameters and its fitted attributes."""

    name: str
    parameters: dict[str, Any]
    attributes: dict[str, Any]


def _network(described: Described) -> None:
    """Version 1 had no fences, and its moments ended in each column's least and greatest cell."""
    from thalweg.networks.scaling import ColumnMoments

    attributes = described.attributes
    if "coefs_" not in attributes:
        return
    attributes["fences_"] = np.empty((0, 3))
    attributes["excess_coefs_"] = attributes["coefs_"][0][:0]
    for name in ("input_moments_", "target_moments_"):
        if attributes[name] is not None:
            rows = np.pad(attributes[name], [(0, 1), (0, 0)])
            attributes[name] = ColumnMoments(*rows).summary()


def migrate(described: Described, version: int) -> None:
    """The objects inside it have been migrated and built already."""
    if version == 1 and described.name in ("MLPClassifier", "MLPRegressor"):
        _network(described)
