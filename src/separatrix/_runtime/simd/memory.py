"""Moving numbers and Vectors to and from arrays.

Indices are into `array.flat` of a contiguous array, and are checked only under NUMBA_BOUNDSCHECK=1.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from separatrix._runtime.compile.emitting import INT32, Context, Intrinsic, Signature, Typing, Values, call
from separatrix._runtime.compile.levels import LEVEL
from separatrix._runtime.simd.instructions import broadcast, convert, suffix
from separatrix._runtime.simd.vector import Vector

_MOST_HELD = 4
_FOR_READING_INTO_L2 = INT32(0), INT32(2), INT32(1)  # The operands of LLVM's prefetch: read, locality, data.


def _address(
    context: Context, builder: ir.IRBuilder, kinds: Sequence[types.Type], args: Values, span: int | ir.Value = 1
) -> ir.Value:
    """The address of `args[0].flat[args[1]]`. `span` is how many entries are used: a number, or a mask of lanes."""
    array = context.make_array(kinds[0])(context, builder, args[0])
    index = context.cast(builder, args[1], kinds[1], types.intp)
    if config.BOUNDSCHECK:
        if isinstance(span, int):
            span = cgutils.intp_t(span)
        else:
            span = builder.ctpop(builder.zext(builder.bitcast(span, ir.IntType(span.type.count)), cgutils.intp_t))
        with builder.if_then(cgutils.is_not_null(builder, span)):
            for place in index, builder.add(index, builder.sub(span, cgutils.intp_t(1))):
                cgutils.do_boundscheck(context, builder, place, array.nitems)
    return builder.gep(array.data, [index])


def _vector_address(
    builder: ir.IRBuilder, address: ir.Value, context: Context, array: types.Array, count: int
) -> ir.Value:
    return builder.bitcast(address, ir.VectorType(context.get_data_type(array.dtype), count).as_pointer())


def _first_lanes(context: Context, builder: ir.IRBuilder, number: ir.Value, kind: types.Type, count: int) -> ir.Value:
    numbers = ir.Constant(ir.VectorType(INT32, count), list(range(count)))
    limit = broadcast(builder, context.cast(builder, number, kind, types.int32), numbers.type)
    return builder.icmp_signed("<", numbers, limit)


def _move_lane_by_lane(
    builder: ir.IRBuilder, address: ir.Value, mask: ir.Value, value: ir.Value, is_load: bool
) -> ir.Value:
    """A masked load or store, for a processor that has none. LLVM would spend a branch on every lane.

    Here a full vector moves at once. Otherwise each lane moves to or from either its place or a spare cell.
    """
    kind = value.type
    result = cgutils.alloca_once_value(builder, value)
    is_full = builder.extract_element(mask, INT32(kind.count - 1))
    with builder.if_else(is_full, likely=True) as (whole, partial):
        with whole:
            pointer = builder.bitcast(address, kind.as_pointer())
            if is_load:
                builder.store(builder.load(pointer, align=1), result)
            else:
                builder.store(value, pointer, align=1)
        with partial:
            spare = cgutils.alloca_once_value(builder, kind.element(0))
            for number in map(INT32, range(kind.count - 1)):
                cell = builder.select(builder.extract_element(mask, number), builder.gep(address, [number]), spare)
                if is_load:
                    value = builder.insert_element(value, builder.load(cell), number)
                else:
                    builder.store(builder.extract_element(value, number), cell)
            builder.store(value, result)
    return builder.load(result)


@intrinsic
def at(typing: Typing, array: types.Array, index: types.Integer) -> Intrinsic:
    """`array.flat[index]` without the test for a negative index, which shows in the innermost loops."""
    return array.dtype(array, index), lambda context, builder, signature, args: context.unpack_value(
        builder, array.dtype, _address(context, builder, signature.args, args)
    )


@intrinsic
def put(typing: Typing, array: types.Array, index: types.Integer, number: types.Number) -> Intrinsic:
    """`array.flat[index] = number`, as `at` reads it."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
        value = context.cast(builder, args[2], number, array.dtype)
        context.pack_value(builder, array.dtype, value, _address(context, builder, signature.args, args))

    return types.none(array, index, number), emit


@intrinsic
def load(typing: Typing, like: Vector, array: types.Array, index: types.Integer) -> Intrinsic:
    """The lanes from `index` on, in the width and precision of `like`."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        address = _address(context, builder, signature.args[1:], args[1:], like.count)
        vector = builder.load(_vector_address(builder, address, context, array, like.count), align=1)
        return convert(builder, vector, args[0].type.element)

    return like(like, array, index), emit


@intrinsic
def load_first(
    typing: Typing, like: Vector, array: types.Array, index: types.Integer, count: types.Integer
) -> Intrinsic:
    """`load` that reads only the first `count` lanes and leaves zeros in the rest."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        kind = ir.VectorType(context.get_data_type(array.dtype), like.count)
        mask = _first_lanes(context, builder, args[3], count, like.count)
        address = _address(context, builder, signature.args[1:], args[1:], mask)
        zeros = ir.Constant(kind, None)
        if LEVEL.has_masked_moves:
            pointer = builder.bitcast(address, kind.as_pointer())
            vector = call(builder, f"llvm.masked.load.{suffix(kind)}.p0", kind, pointer, INT32(1), mask, zeros)
        else:
            vector = _move_lane_by_lane(builder, address, mask, zeros, is_load=True)
        return convert(builder, vector, args[0].type.element)

    return like(like, array, index, count), emit


def _writer(add: bool) -> Callable[..., Any]:
    def write(typing: Typing, array: types.Array, index: types.Integer, vector: Vector) -> Intrinsic:
        def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
            value = convert(builder, args[2], context.get_data_type(array.dtype))
            address = _address(context, builder, signature.args, args, vector.count)
            pointer = builder.bitcast(address, value.type.as_pointer())
            builder.store(builder.fadd(builder.load(pointer, align=1), value) if add else value, pointer, align=1)

        return types.none(array, index, vector), emit

    return intrinsic(write)


store = _writer(add=False)  # store(array, index, vector), in the array's precision.
add_to = _writer(add=True)


@intrinsic
def store_first(
    typing: Typing, array: types.Array, index: types.Integer, vector: Vector, count: types.Integer
) -> Intrinsic:
    """`store` that writes only the first `count` lanes."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
        value = convert(builder, args[2], context.get_data_type(array.dtype))
        mask = _first_lanes(context, builder, args[3], count, vector.count)
        address = _address(context, builder, signature.args, args, mask)
        if LEVEL.has_masked_moves:
            pointer = builder.bitcast(address, value.type.as_pointer())
            call(builder, f"llvm.masked.store.{suffix(value.type)}.p0", ir.VoidType(), value, pointer, INT32(1), mask)
        else:
            _move_lane_by_lane(builder, address, mask, value, is_load=False)

    return types.none(array, index, vector, count), emit


@intrinsic
def held(typing: Typing, array: types.Array, count: types.Integer) -> Intrinsic:
    """A copy of the first `count` entries of a vector, at most four, that can live in registers.

    With a count of 0 it is the vector itself. The copy lasts as long as the function that makes it.
    """

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        copy = context.make_array(array)(context, builder, args[0])
        number = context.cast(builder, args[1], count, types.intp)
        cells = cgutils.alloca_once(builder, ir.ArrayType(copy.data.type.pointee, _MOST_HELD))
        room = builder.bitcast(cells, copy.data.type)
        for index in map(cgutils.intp_t, range(_MOST_HELD)):
            with builder.if_then(builder.icmp_signed("<", index, number)):
                builder.store(builder.load(builder.gep(copy.data, [index])), builder.gep(room, [index]))
        copy.data = builder.select(cgutils.is_null(builder, number), copy.data, room)
        return copy._getvalue()

    return array(array, count), emit


@intrinsic
def prefetch(typing: Typing, array: types.Array, index: types.Integer) -> Intrinsic:
    """Start moving `array.flat[index]` to the L2 cache. An index out of range is harmless."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
        pointer = builder.bitcast(_address(context, builder, signature.args, args, 0), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *_FOR_READING_INTO_L2)

    return types.none(array, index), emit
