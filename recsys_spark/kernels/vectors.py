"""A numba type for a whole factor vector, which LLVM keeps in SIMD registers on any processor.

Vectors are values: `a + b`, `a * b` and `2.0 * a` allocate nothing, and no loop is left to the vectoriser's mercy.
Nothing here checks bounds. Every table is C-contiguous float32, with rows as wide as the vector.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Any = extending.intrinsic  # Its stubs take the typing context for an argument of the call.

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS_PER_CACHE_LINE = 16


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.width))


def _row_address(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> Any:
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(table.data, [builder.mul(row, row.type(width))])


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, width: int) -> Any:
    if isinstance(kind, Vector):
        return value
    blank = ir.VectorType(_FLOAT, width)(None)
    first = builder.insert_element(blank, context.cast(builder, value, kind, types.float32), _INT(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_INT, width)(None))


@intrinsic(prefer_literal=True)
def load(_: Any, table: Any, row: Any, width: Any) -> Any:
    """table[row]. `width` is a compile-time constant."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _row_address(context, builder, signature, arguments, width.literal_value)
        vector = context.get_value_type(signature.return_type)
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=4)

    return Vector(width.literal_value)(table, row, width), generate


@intrinsic
def store(_: Any, table: Any, row: Any, vector: Any) -> Any:
    """table[row] = vector"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _row_address(context, builder, signature, arguments, vector.width)
        builder.store(arguments[2], builder.bitcast(address, arguments[2].type.as_pointer()), align=4)

    return types.void(table, row, vector), generate


@intrinsic(prefer_literal=True)
def prefetch(_: Any, table: Any, row: Any, width: Any) -> Any:
    """Start to bring table[row] into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _row_address(context, builder, signature, arguments, width.literal_value)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, keep, data = _INT(0), _INT(3), _INT(1)
        for offset in range(0, width.literal_value, _FLOATS_PER_CACHE_LINE):
            builder.call(fetch, [builder.gep(address, [_INT(offset)]), read, keep, data])

    return types.void(table, row, width), generate


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def piece(vector: Any, start: int, lanes: int) -> Any:
            places = [min(place, left.width) for place in range(start, start + lanes)]
            return builder.shuffle_vector(vector, vector.type(None), ir.VectorType(_INT, lanes)(places))

        # One chain of fused multiply-adds over a register's width, then one sum across it.
        lanes = 8
        total = ir.VectorType(_FLOAT, lanes)(None)
        for start in range(0, left.width, lanes):
            product = builder.fmul(*(piece(vector, start, lanes) for vector in arguments), flags=["contract"])
            total = builder.fadd(total, product, flags=["contract", "nsz"])
        kind = ir.FunctionType(_FLOAT, [_FLOAT, total.type])
        add_up = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{lanes}f32")
        return builder.call(add_up, [_FLOAT(0), total], fastmath=["reassoc", "nsz"])

    return types.float32(left, right), generate


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """Make an operator work between two vectors, and between a vector and a number."""

    @type_callable(operation)
    def _(context: Any) -> Any:
        return lambda left, right: next((kind for kind in (left, right) if isinstance(kind, Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        operands = (_as_vector(context, builder, value, kind, signature.return_type.width) for value, kind in pairs)
        return getattr(builder, instruction)(*operands, flags=["contract"])

    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(operation, *kinds)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
