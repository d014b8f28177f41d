"""Operations across the lanes of a Vector."""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from separatrix._runtime.compile.emitting import INT32, INT64, Context, Intrinsic, Signature, Typing, Values, call
from separatrix._runtime.simd.instructions import EXACT, suffix
from separatrix._runtime.simd.vector import Vector


@intrinsic
def lane_sum(typing: Typing, vector: Vector) -> Intrinsic:
    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        element = args[0].type.element
        name = f"llvm.vector.reduce.fadd.{suffix(args[0].type)}"
        return call(builder, name, element, element(-0.0), args[0], flags=("reassoc",))

    return vector.dtype(vector), emit


@intrinsic
def lane_sums(typing: Typing, vectors: types.UniTuple) -> Intrinsic:
    """`lane_sum` of each of four Vectors, as a Vector of four lanes. That takes half the instructions."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        def pick(a: ir.Value, b: ir.Value, numbers: range) -> ir.Value:
            return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT32, len(numbers)), list(numbers)))

        def add_neighbours(a: ir.Value, b: ir.Value, count: int) -> ir.Value:
            return builder.fadd(pick(a, b, range(0, count, 2)), pick(a, b, range(1, count, 2)), flags=EXACT)

        a, b, c, d = cgutils.unpack_tuple(builder, args[0])
        count = 2 * vectors.dtype.count
        sums = pick(add_neighbours(a, b, count), add_neighbours(c, d, count), range(count))
        while sums.type.count > 4:
            sums = add_neighbours(sums, sums, sums.type.count)
        return sums

    return Vector(vectors.dtype.dtype, 4)(vectors), emit


@intrinsic
def lane_max(typing: Typing, vector: Vector) -> Intrinsic:
    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        name = f"llvm.vector.reduce.fmax.{suffix(args[0].type)}"
        return call(builder, name, args[0].type.element, args[0], flags=("nnan",))

    return vector.dtype(vector), emit


@intrinsic
def lane(typing: Typing, vector: Vector, number: types.Number) -> Intrinsic:
    return vector.dtype(vector, number), lambda context, builder, signature, args: builder.extract_element(*args)


@intrinsic
def to_bits(typing: Typing, mask: Vector) -> Intrinsic:
    """The lanes of a comparison as the low bits of an integer."""
    return types.int64(mask), lambda context, builder, signature, args: builder.zext(
        builder.bitcast(args[0], ir.IntType(mask.count)), INT64
    )


@intrinsic
def from_bits(typing: Typing, like: Vector, bits: types.Integer) -> Intrinsic:
    """The inverse of `to_bits`, for as many lanes as `like` has."""
    mask = Vector(types.boolean, like.count)
    return mask(like, types.int64), lambda context, builder, signature, args: builder.bitcast(
        builder.trunc(args[1], ir.IntType(like.count)), context.get_value_type(mask)
    )


@intrinsic
def lowest_bit(typing: Typing, bits: types.Integer) -> Intrinsic:
    """The position of the lowest set bit, or 64 if there is none."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.false_bit)
