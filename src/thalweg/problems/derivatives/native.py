"""PyTorch and JAX differentiate their own arrays."""

from collections.abc import Callable
from functools import cached_property
from math import isfinite
from typing import Any

from thalweg.arrays import Array, dot
from thalweg.problems.base import Point
from thalweg.problems.derivatives.base import Derivatives, Evaluate, scalar
from thalweg.problems.variables import copied


class Torch(Derivatives):
    source = "torch"
    _graph: tuple[Array, Array, Array] | None = None  # x, its leaf, and the gradient as a function of that

    def begin(self, x: Array, value: float, args: tuple[Any, ...]) -> bool:
        try:
            return getattr(self._forward(x, args)[1], "requires_grad", False) and super().begin(x, value, args)
        except RuntimeError:  # f leaves PyTorch, as through .numpy()
            return False

    def value_and_grad(self, x: Array, *args: Any) -> tuple[float, Array]:
        leaf, answer = self._forward(x, args)
        return scalar(answer), _backward(answer, leaf)

    def hessp(self, point: Point, v: Array, evaluate: Evaluate) -> Array:
        try:
            if self._graph is None or self._graph[0] is not point.x:
                leaf, answer = self._forward(point.x, ())
                self._graph = point.x, leaf, _backward(answer, leaf, create_graph=True)
            _, leaf, gradient = self._graph
            product = _backward(gradient, leaf, grad_outputs=v, retain_graph=True)
        except RuntimeError:  # an operation with no second derivative
            return super().hessp(point, v, evaluate)
        return product if isfinite(dot(product, v)) else super().hessp(point, v, evaluate)

    def _forward(self, x: Array, args: tuple[Any, ...]) -> tuple[Array, Any]:
        import torch

        with torch.enable_grad():
            leaf = x.detach().requires_grad_()
            return leaf, self.f(leaf.clone(), *args)


def _backward(output: Any, leaf: Array, **options: Any) -> Array:
    import torch

    if not getattr(output, "requires_grad", False):
        return torch.zeros_like(leaf)
    return torch.autograd.grad(output, leaf, materialize_grads=True, **options)[0]


class Jax(Derivatives):
    """f is not compiled here, as it may branch on x: users who can, pass `jax.jit(f)`."""

    source = "jax"

    def begin(self, x: Array, value: float, args: tuple[Any, ...]) -> bool:
        try:
            return super().begin(x, value, args)
        except TypeError:  # f leaves JAX, as through float() or NumPy
            return False

    def value_and_grad(self, x: Array, *args: Any) -> tuple[float, Array]:
        value, gradient = self._both(x, *args)
        return float(value), copied(gradient, x, "f")

    def hessp(self, point: Point, v: Array, evaluate: Evaluate) -> Array:
        import jax

        return copied(jax.grad(lambda x: (self._both(x)[1] * v).sum())(point.x), v, "f")

    @cached_property
    def _both(self) -> Callable[..., Any]:
        import jax

        return jax.value_and_grad(lambda x, *args: jax.numpy.sum(self.f(x, *args)))
