"""Losses by name. The loss "squared-hinge" is the `LOSS` of squared_hinge.py, so a new file is a new name."""

import pkgutil
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path

from thalweg.losses.base import Loss


@cache
def loss_names() -> list[str]:
    files = pkgutil.iter_modules([str(Path(__file__).parent)])
    return sorted(
        file.name.replace("_", "-") for file in files if not file.ispkg and file.name not in ("base", "names")
    )


def named_loss(name: str | Loss, **settings: float) -> Loss:
    """The loss of that name. `settings` are such as Tweedie's `power` and Huber's `threshold`."""
    if isinstance(name, Loss):
        return name
    return _named(str(name), **settings)


@lru_cache
def _named(name: str, **settings: float) -> Loss:
    spelling = name.lower().replace("_", "-")
    if spelling not in loss_names():
        raise ValueError(f"Unknown loss {name!r}. The losses are: {', '.join(loss_names())}.")
    return import_module(f"{__package__}.{spelling.replace('-', '_')}").LOSS.configured(**settings)
