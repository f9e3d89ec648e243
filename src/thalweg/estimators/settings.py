"""Declaring and checking an estimator's settings."""

from dataclasses import dataclass, field
from math import inf, nan
from numbers import Real
from typing import Any, dataclass_transform


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def settings(cls: type) -> Any:
    """Write `__init__` from the annotated class attributes, as scikit-learn wants it: it only stores them."""
    return dataclass(kw_only=True, repr=False, eq=False)(cls)


def check_number(value: Any, name: str, low: float = 0.0, high: float = inf, closed: str = "[)") -> float:
    number = float(value) if isinstance(value, Real) else nan
    if not (low < number < high or (number == low and closed[0] == "[") or (number == high and closed[1] == "]")):
        raise ValueError(f"{name} must be a number in {closed[0]}{low:g}, {high:g}{closed[1]}, not {value!r}.")
    return number


def mixed(strength: float, l1_ratio: Any) -> tuple[float, float]:
    ratio = check_number(l1_ratio, "l1_ratio", 0, 1, "[]")
    return strength * ratio, strength * (1 - ratio)
