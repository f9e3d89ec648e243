"""Values as JSON and a list of numeric arrays, and back."""

import warnings
from collections.abc import Callable
from functools import cache
from inspect import signature
from math import isfinite
from typing import Any

import numpy as np

from thalweg.estimators.settings import kept_attributes
from thalweg.model_file.classes import HOMES, Unknown, is_estimator, known_class
from thalweg.model_file.migrations import Described, migrate

OPTIMIZER_LEFT_OUT = (
    "The model is saved whole, but not its optimizer's running averages. "
    "After loading, partial_fit goes on from the same coefficients and builds those up again."
)
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


@cache
def _parameters(kind: Any) -> list[str]:
    return list(signature(kind).parameters)


class Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}

    def write(self, value: Any, where: str) -> Any:
        """A JSON value. Each JSON object has one key, which says what it stands for."""
        if isinstance(value, np.generic):
            return {"scalar": self.write(np.asarray(value), where)}
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if isfinite(value) else {"float": repr(value)}
        if type(value) in (list, tuple):
            items = [self.write(item, where) for item in value]
            return items if type(value) is list else {"tuple": items}
        if type(value) is range:
            return {"range": [value.start, value.stop, value.step]}
        if type(value) is dict:
            return {"dict": [[self.write(key, where), self.write(item, where)] for key, item in value.items()]}
        if type(value) in (np.ndarray, np.memmap) and value.dtype.kind in "biufUOMm":
            return self._array(value, where)
        return self._object(value, where)

    def _array(self, array: np.ndarray, where: str) -> Any:
        if array.dtype.kind in "UO":
            kind = "str" if array.dtype.kind == "U" else "object"
            return {"items": [kind, list(array.shape), self.write(array.ravel().tolist(), where)]}
        if array.dtype.kind in "Mm":
            return {"times": [array.dtype.name, self._array(array.astype(np.int64), where)]}
        if array.dtype.itemsize > 8:
            raise _unsaveable(where, f"an array of {array.dtype}")
        key = str(len(self.arrays))
        self.arrays[key] = np.asarray(array, dtype=array.dtype.newbyteorder("="), order="C")
        return {"array": key}

    def _object(self, value: Any, where: str) -> Any:
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.write(value.get_state(), where)}
        if isinstance(value, np.random.Generator):
            return {"generator": self.write(value.bit_generator.state, where)}
        if (type(value).__module__, type(value).__name__) == ("torch", "device"):
            return str(value)
        if type(value).__name__ in ("csr_matrix", "csr_array"):
            parts = [type(value).__name__, value.data, value.indices, value.indptr, value.shape]
            return {"sparse": self.write(parts, where)}
        kind: Any = type(value)
        if not (is_estimator(value) or (kind.__name__ in HOMES and known_class(kind.__name__) is kind)):
            raise _unsaveable(where, f"a {kind.__module__}.{kind.__qualname__}")
        given = {name: getattr(value, name) for name in _parameters(kind)}
        parameters, attributes = (
            {name: self.write(item, f"{kind.__name__}.{name}") for name, item in items.items()}
            for items in (given, _fitted(value, given) if is_estimator(value) else {})
        )
        return {"object": {"class": kind.__name__, "parameters": parameters, "attributes": attributes}}


def _fitted(estimator: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    """The attributes that its class declares. Any other that a user would miss is named."""
    state = vars(estimator)
    kept = kept_attributes(type(estimator))
    others = state.keys() - kept - parameters.keys()
    if "_optimizer" in others:
        warnings.warn(OPTIMIZER_LEFT_OUT, stacklevel=2)
    if added := sorted(name for name in others if not name.startswith("_") or name == "_metadata_request"):
        warnings.warn(f"The model is saved without {', '.join(added)}, which its fit did not learn.", stacklevel=2)
    return {name: item for name, item in state.items() if name in kept}


def _unsaveable(where: str, what: str) -> TypeError:
    return TypeError(
        f"{where} is {what}, which a model file cannot hold. It holds thalweg's own estimators, "
        "with numbers, text, NumPy arrays and containers of them."
    )


class Reader:
    """`stand_in` may give an object to take the place of one that is described, and otherwise None."""

    def __init__(self, arrays: dict[str, np.ndarray], version: int, stand_in: Callable[[Described], Any]) -> None:
        self.version = version
        self.stand_in = stand_in
        self.tags: dict[str, Callable[[Any], Any]] = {
            "float": float,
            "tuple": lambda items: tuple(self.read(items)),
            "range": lambda ends: range(*ends),
            "dict": lambda pairs: dict(self.read(pairs)),
            "array": lambda key: np.require(arrays[key], requirements=["A", "W"]),
            "scalar": lambda array: self.read(array)[()],
            "items": lambda parts: _items(*self.read(parts)),
            "times": lambda parts: self.read(parts[1]).astype(parts[0]),
            "sparse": lambda parts: _sparse(*self.read(parts)),
            "random_state": lambda state: _random_state(self.read(state)),
            "generator": lambda state: _generator(self.read(state)),
            "object": self._object,
        }

    def read(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.read(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        if tag not in self.tags:
            raise Unknown(f"values of the kind {tag!r}")
        return self.tags[tag](content)

    def _object(self, content: dict[str, Any]) -> Any:
        parameters, attributes = (
            {name: self.read(item) for name, item in content[part].items()} for part in ("parameters", "attributes")
        )
        described = Described(content["class"], parameters, attributes)
        migrate(described, self.version)
        return self.stand_in(described) or _built(described)


def _built(described: Described) -> Any:
    """A parameter that the class has gained since takes its default."""
    kind = known_class(described.name)
    for name in described.parameters.keys() - _parameters(kind):
        raise Unknown(f"the parameter {name!r} of {kind.__name__}")
    for name in described.attributes:
        if name in described.parameters or callable(getattr(kind, name, None)) or name.startswith("__"):
            raise ValueError(f"{name!r} is not a fitted attribute")
    built = kind(**described.parameters)
    vars(built).update(described.attributes)
    return built


def _items(kind: str, shape: list[int], items: list[Any]) -> np.ndarray:
    array = np.fromiter(items, object, len(items)).reshape(shape)
    return array.astype(str) if kind == "str" else array


def _sparse(kind: str, values: np.ndarray, places: np.ndarray, ends: np.ndarray, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_array, csr_matrix

    matrix = (csr_array if kind == "csr_array" else csr_matrix)((values, places, ends), shape=shape)
    matrix.check_format()
    return matrix


def _random_state(state: tuple[Any, ...]) -> "np.random.RandomState":
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


def _generator(state: dict[str, Any]) -> "np.random.Generator":
    bits = getattr(np.random, BIT_GENERATORS[BIT_GENERATORS.index(state["bit_generator"])])()
    bits.state = state
    return np.random.Generator(bits)
