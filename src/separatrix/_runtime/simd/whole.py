"""Whole numbers. They travel in the bits of single-precision lanes, so that the same arrays and moves serve both."""

from llvmlite import ir
from numba.extending import intrinsic

from separatrix._runtime.compile.emitting import INT32, Context, Intrinsic, Signature, Typing, Values
from separatrix._runtime.simd.instructions import shaped
from separatrix._runtime.simd.vector import Vector

_INT16 = ir.IntType(16)


@intrinsic
def add_pair_products(typing: Typing, total: Vector, a: Vector, b: Vector) -> Intrinsic:
    """Each lane of `a` and `b` holds two int16. Their two products are added to the int32 in that lane of `total`."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        shorts = ir.VectorType(_INT16, 2 * total.count)
        left, right = (builder.sext(builder.bitcast(arg, shorts), shaped(INT32, shorts)) for arg in args[1:])
        products = builder.mul(left, right)
        integers = ir.VectorType(INT32, total.count)
        even, odd = (
            builder.shuffle_vector(products, products, ir.Constant(integers, list(range(first, shorts.count, 2))))
            for first in range(2)
        )
        sums = builder.add(builder.bitcast(args[0], integers), builder.add(even, odd))
        return builder.bitcast(sums, args[0].type)

    return total(total, a, b), emit


@intrinsic
def from_whole(typing: Typing, total: Vector) -> Intrinsic:
    """The int32 in each lane, as a float."""
    return total(total), lambda context, builder, signature, args: builder.sitofp(
        builder.bitcast(args[0], shaped(INT32, args[0].type)), args[0].type
    )
