"""What users pass as x, and what their functions return, as the arrays that methods work on."""

import sys
from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import numpy as np

from thalweg.core.arrays import Array, all_finite, detached, is_array, is_tensor, namespace

NOT_REAL = "x0 must be real. Pass the real and imaginary parts as separate variables."


def as_start(x0: Any, finite: bool = True) -> Array:
    """A floating-point copy of x0, in its own library. NumPy's is always float64."""
    if not is_array(x0) or namespace(x0) is np:
        x = _as_doubles(x0)
    else:
        x0 = detached(x0)
        xp = namespace(x0)
        if xp.isdtype(x0.dtype, "complex floating"):
            raise ValueError(NOT_REAL)
        x = xp.astype(x0, x0.dtype if xp.isdtype(x0.dtype, "real floating") else xp.asarray(0.0).dtype)
    if 0 in x.shape:
        raise ValueError("x0 is empty, so there is nothing to minimise over.")
    if finite and not all_finite(x):
        raise ValueError("x0 contains NaN or infinity. Choose a finite start.")
    return x


def _as_doubles(x0: Any) -> np.ndarray:
    try:
        if (x := np.asarray(x0)).dtype.kind != "c":
            return np.array(x, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"x0 must be numbers that form one array, or a dict of arrays, not {x0!r:.60}.") from error
    raise ValueError(NOT_REAL)


def requires_grad(x: Any) -> bool:
    return is_tensor(x) and x.requires_grad


def _is_module(x0: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x0, torch.nn.Module)


def is_structured(x0: Any) -> bool:
    """Whether x0 is a dict of arrays, a torch.nn.Module, or the parameters of one."""
    if isinstance(x0, list | tuple):
        return bool(x0) and all(map(requires_grad, x0))
    return isinstance(x0, Mapping) or _is_module(x0)


class ParameterTree:
    """Several arrays as one vector. A module's parameters count as a dict, and the module is left alone."""

    def __init__(self, x0: Any) -> None:
        self._module = x0 if _is_module(x0) else None
        if self._module is not None:
            x0 = {name: part for name, part in x0.named_parameters() if part.requires_grad}
        self._template = _mapped(as_start, x0)
        if not (parts := _leaves(self._template)):
            raise ValueError("x0 is empty, so there is nothing to minimise over.")
        # A plain number beside a tensor becomes a tensor.
        self._model = next((part for part in parts if not isinstance(part, np.ndarray)), parts[0])
        self.start = self.flatten(self._template)

    def flatten(self, parts: Any) -> Array:
        xp = namespace(self._model)
        model = self._model
        arrays = (xp.asarray(part, device=model.device) for part in _leaves(parts, self._template))
        return xp.concat([xp.reshape(xp.astype(array, model.dtype), (-1,)) for array in arrays])

    def unflatten(self, x: Array) -> Any:
        end = 0

        def cut(part: Array) -> Array:
            nonlocal end
            begin = end
            end = end + prod(part.shape)
            return namespace(self._model).reshape(x[begin:end], tuple(part.shape))

        return _mapped(cut, self._template)

    def objective(self, f: Callable[[Any], Any]) -> Callable[[Array], Any]:
        """f as a function of the vector."""
        call = f if self._module is None else _with_parameters(self._module, f)

        def flat(x: Array) -> Any:
            answer = call(self.unflatten(x))
            return (answer[0], self.flatten(answer[1])) if isinstance(answer, tuple) else answer

        return flat

    def gradient(self, grad: Callable[[Any], Any]) -> Callable[[Array], Array]:
        return lambda x: self.flatten(grad(self.unflatten(x)))


def _mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: _mapped(change, part) for key, part in tree.items()}
    return [change(part) for part in tree] if is_structured(tree) or _is_list(tree) else change(tree)


def _is_list(tree: Any) -> bool:
    return isinstance(tree, list | tuple) and any(is_array(part) and part.ndim for part in tree)


def _leaves(tree: Any, order: Any = None) -> list[Any]:
    order = tree if order is None else order
    if isinstance(order, Mapping):
        return [leaf for key in order for leaf in _leaves(tree[key], order[key])]
    return list(tree) if isinstance(order, list) else [tree]


def _with_parameters(module: Any, f: Callable[[Any], Any]) -> Callable[[dict[str, Array]], Any]:
    """f(module) as a function of a dict that stands in for the module's parameters."""
    import torch

    class Objective(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.inner = module

        def forward(self) -> Any:
            return f(self.inner)

    objective = Objective()

    def call(parameters: dict[str, Array]) -> Any:
        buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}  # such as running means
        named = {f"inner.{name}": part for name, part in (buffers | parameters).items()}
        return torch.func.functional_call(objective, named)

    return call
