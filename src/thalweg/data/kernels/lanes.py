"""Short vectors of float64 for kernels, which stay in registers.

The compiler vectorises long loops well, but rows of a few dozen entries, or a few classes, are mostly
its scalar remainder. These are runs of LLVM's portable vectors of four, which it maps to whatever the
processor has. A width is a constant multiple of four.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

INDEX = ir.IntType(32)
QUAD = ir.VectorType(ir.DoubleType(), 4)
PICKS = ir.VectorType(INDEX, 4)


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.quads = width // 4
        super().__init__(f"Lanes{width}")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.ArrayType(QUAD, lanes.quads))


def _repeat(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, 4), None), value, INDEX(0))
    return builder.shuffle_vector(single, single, ir.Constant(PICKS, None))


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any, quads: int = 1) -> list[Any]:
    """Of runs of four entries, from the one that the first two arguments name: an array and an index."""
    kind, index_kind = signature.args[:2]
    index = [(arguments[1], index_kind)]
    if kind.ndim > 1:
        index = list(zip(cgutils.unpack_tuple(builder, arguments[1]), index_kind, strict=True))
    array = context.make_array(kind)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(
        context, builder, kind, array, [context.cast(builder, *each, types.intp) for each in index]
    )
    quad = ir.VectorType(context.get_data_type(kind.dtype), 4)
    return [builder.bitcast(builder.gep(first, [INDEX(4 * k)]), quad.as_pointer()) for k in range(quads)]


def _widened(builder: Any, quads: list[Any], kind: Any) -> Any:
    if kind != types.float64:
        convert = (
            builder.fpext
            if kind == types.float32
            else builder.sitofp
            if kind in types.signed_domain
            else builder.uitofp
        )
        quads = [convert(quad, QUAD) for quad in quads]
    return cgutils.pack_array(builder, quads)


@intrinsic(prefer_literal=True)
def zeros(typing_context: Any, width: Any) -> Any:
    lanes = Lanes(width.literal_value)
    return lanes(width), lambda context, *_: ir.Constant(context.get_value_type(lanes), None)


@intrinsic(prefer_literal=True)
def load(typing_context: Any, array: Any, index: Any, width: Any) -> Any:
    """The entries from `index` on, along the last axis, which must be contiguous."""
    lanes = Lanes(width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, arguments, lanes.quads)
        return _widened(builder, [builder.load(address, align=1) for address in addresses], array.dtype)

    return lanes(array, index, width), emit


@intrinsic
def load_some(typing_context: Any, array: Any, index: Any, count: Any) -> Any:
    """Up to four entries, then zeros. Memory past `count` entries is not touched."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (address,) = _addresses(context, builder, signature, arguments)
        limit = _repeat(builder, arguments[2])
        quad = address.type.pointee
        mask = builder.icmp_signed("<", ir.Constant(limit.type, [0, 1, 2, 3]), limit)
        kind = ir.FunctionType(quad, [address.type, INDEX, mask.type, quad])
        masked = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.masked.load.v4{quad.element.intrinsic_name}.p0"
        )
        return _widened(
            builder, [builder.call(masked, [address, INDEX(1), mask, ir.Constant(quad, None)])], array.dtype
        )

    return Lanes(4)(array, index, types.intp), emit


@intrinsic
def store(typing_context: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for k, address in enumerate(_addresses(context, builder, signature, arguments, lanes.quads)):
            quad = builder.extract_value(arguments[2], k)
            quad = quad if array.dtype == types.float64 else builder.fptrunc(quad, address.type.pointee)
            builder.store(quad, address, align=1)
        return context.get_dummy_value()

    return types.none(array, index, lanes), emit


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start reading an entry into the cache. The index may be out of range."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_addresses(context, builder, signature, arguments)[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, INDEX, INDEX, INDEX])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, INDEX(0), INDEX(2), INDEX(1)])
        return context.get_dummy_value()

    return types.none(array, index), emit


@intrinsic
def totals(typing_context: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sum of each of four vectors of four, as one vector."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def fold(left: Any, right: Any, *picks: list[int]) -> Any:
            return builder.fadd(*(builder.shuffle_vector(left, right, ir.Constant(PICKS, pick)) for pick in picks))

        quads = [builder.extract_value(argument, 0) for argument in arguments]
        low, high = (fold(left, right, [0, 4, 2, 6], [1, 5, 3, 7]) for left, right in (quads[:2], quads[2:]))
        return cgutils.pack_array(builder, [fold(low, high, [0, 1, 4, 5], [2, 3, 6, 7])])

    return Lanes(4)(a, b, c, d), emit


@intrinsic
def summed(typing_context: Any, lanes: Any) -> Any:
    """The sum of a vector of four."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c, d = (builder.extract_element(builder.extract_value(arguments[0], 0), INDEX(k)) for k in range(4))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(lanes), emit


def _define(operations: tuple[Callable[..., Any], ...], instruction: str) -> None:
    """Arithmetic between vectors, or between a vector and a number on its right."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = signature.args
        if right == left:
            others = cgutils.unpack_tuple(builder, arguments[1])
        else:
            others = [_repeat(builder, context.cast(builder, arguments[1], right, types.float64))] * left.quads
        pairs = zip(cgutils.unpack_tuple(builder, arguments[0]), others, strict=True)
        return cgutils.pack_array(builder, [getattr(builder, instruction)(a, b, flags=["contract"]) for a, b in pairs])

    for operation in operations:
        type_callable(operation)(lambda context: lambda left, right: left if isinstance(left, Lanes) else None)
        for right in (Lanes, types.Number, types.Boolean):
            lower_builtin(operation, Lanes, right)(emit)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub,), "fsub")
_define((operator.mul,), "fmul")
