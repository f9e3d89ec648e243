"""Declaring an estimator's settings, and what a model file keeps of its fit."""

from dataclasses import dataclass, field
from typing import Any, dataclass_transform

from thalweg.core.checks import check_number


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def settings(cls: type) -> Any:
    """Write `__init__` from the annotated class attributes, as scikit-learn wants it: it only stores them."""
    return dataclass(kw_only=True, repr=False, eq=False)(cls)


def kept_attributes(kind: type) -> set[str]:
    """Each class lists in `_kept` the fitted attributes that it adds. Every later release must read them."""
    return {name for base in kind.__mro__ for name in vars(base).get("_kept", ())}


def mixed(strength: float, l1_ratio: Any) -> tuple[float, float]:
    ratio = check_number(l1_ratio, "l1_ratio", 0, 1, "[]")
    return strength * ratio, strength * (1 - ratio)
