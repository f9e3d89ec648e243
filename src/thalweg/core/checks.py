"""Checking a number that a user has set."""

from math import inf, nan
from numbers import Real
from typing import Any


def check_number(value: Any, name: str, low: float = 0.0, high: float = inf, closed: str = "[)") -> float:
    number = float(value) if isinstance(value, (float, Real)) else nan
    if not (low < number < high or (number == low and closed[0] == "[") or (number == high and closed[1] == "]")):
        raise ValueError(f"{name} must be a number in {closed[0]}{low:g}, {high:g}{closed[1]}, not {value!r}.")
    return number
