"""PyTorch and JAX differentiate their own arrays."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

from thalweg.core.arrays import Array, copied
from thalweg.functions.derivatives.base import scalar
from thalweg.functions.derivatives.derived import Derived
from thalweg.functions.derivatives.stored import NEAR, release
from thalweg.functions.variables import requires_grad

RECENT = 64  # entries of each list that are searched: these libraries do not tell how many values f has kept


class Native(Derived):
    _calls = 0
    _reach = 0  # how far a search has had to go for what f keeps

    @abstractmethod
    def _plain(self, item: Any) -> Any:
        """The item, without the graph of a trace that has ended."""

    def _release(self, args: tuple[Any, ...]) -> None:
        """Each search goes as far as the earlier ones needed to. Now and then, ever more rarely, one goes further."""
        self._calls += 1
        if reach := 2 * self._reach + (NEAR if self._calls.bit_count() == 1 else 0):
            self._reach = max(self._reach, release((self.f, args), self._plain, lambda: False, RECENT, reach))


class Torch(Native):
    source = "torch"
    _graph: tuple[Array, Array, Array] | None = None  # x, its leaf, and the gradient as a function of that

    def _trace(self, x: Array, args: tuple[Any, ...]) -> tuple[float, Array]:
        leaf, answer = self._forward(x, args)
        self._connected = requires_grad(answer)
        return scalar(answer), _backward(answer, leaf)

    def _trace_product(self, x: Array, v: Array) -> Array:
        if self._graph is None or self._graph[0] is not x:
            leaf, answer = self._forward(x, ())
            self._graph = x, leaf, _backward(answer, leaf, create_graph=True)
        _, leaf, gradient = self._graph
        return _backward(gradient, leaf, grad_outputs=v, retain_graph=True)

    def _forward(self, x: Array, args: tuple[Any, ...]) -> tuple[Array, Any]:
        import torch

        with torch.enable_grad():
            leaf = x.detach().requires_grad_()
            start = leaf.clone()
            start.grad_fn.metadata["source"] = id(self)
            try:
                return leaf, self.f(start, *args)
            finally:
                self._release(args)

    def _plain(self, item: Any) -> Any:
        import torch

        return item.detach() if issubclass(type(item), torch.Tensor) and self._depends_on_x(item) else item

    def _depends_on_x(self, tensor: Any) -> bool:
        """The user's other tensors keep their graphs."""
        nodes = [tensor.grad_fn]
        seen = {None}
        while nodes:
            if (node := nodes.pop()) not in seen:
                if node.metadata.get("source") == id(self):
                    return True
                seen.add(node)
                nodes += [parent for parent, _ in node.next_functions]
        return False


def _backward(output: Any, leaf: Array, **options: Any) -> Array:
    import torch

    if not requires_grad(output):
        return torch.zeros_like(leaf)
    return torch.autograd.grad(output, leaf, materialize_grads=True, **options)[0]


class Jax(Native):
    """f is not compiled here, as it may branch on x: users who can, pass `jax.jit(f)`."""

    source = "jax"

    def _trace(self, x: Array, args: tuple[Any, ...]) -> tuple[float, Array]:
        try:
            value, gradient = self._both(x, *args)
        finally:
            self._release(args)
        return float(value), copied(gradient, x, "f")

    def _trace_product(self, x: Array, v: Array) -> Array:
        import jax

        try:
            return copied(jax.grad(lambda x: (self._both(x)[1] * v).sum())(x), v, "f")
        finally:
            self._release(())

    def _plain(self, item: Any) -> Any:
        import jax

        value = item.to_concrete_value() if issubclass(type(item), jax.core.Tracer) else None
        return item if value is None else value

    @cached_property
    def _both(self) -> Callable[..., Any]:
        import jax

        return jax.value_and_grad(lambda x, *args: jax.numpy.sum(self.f(x, *args)))
