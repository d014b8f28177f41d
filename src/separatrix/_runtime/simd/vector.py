"""The Vector type, and the ways to make one."""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import DataModelManager
from numba.extending import intrinsic, models, register_model
from numba.np.numpy_support import as_dtype

from separatrix._runtime.compile.emitting import Intrinsic, Typing
from separatrix._runtime.compile.levels import LEVEL
from separatrix._runtime.simd.instructions import broadcast

REGISTER_BYTES = LEVEL.register_bytes
# Six wide sums and one wide operand just fit the registers of AVX-512, AVX2 and NEON.
WIDE_BYTES = 256 if REGISTER_BYTES == 64 else 64


class Vector(types.Type):
    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Vector({dtype} x {count})")


# What annotations call a Vector. Its operators exist only in compiled code, so a type checker cannot follow them.
Lanes: TypeAlias = Any


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


def _zero_vector(size: int) -> Callable[..., Any]:
    def zero(typing: Typing, like: types.Array | Vector) -> Intrinsic:
        vector = Vector(like.dtype, size // as_dtype(like.dtype).itemsize)
        return vector(like), lambda context, *_: ir.Constant(context.get_value_type(vector), None)

    return intrinsic(zero)


narrow = _zero_vector(REGISTER_BYTES)  # narrow(array): one register of zeros, in the array's precision.
wide = _zero_vector(WIDE_BYTES)  # wide(array): several, so that independent chains hide latency.


@intrinsic
def lanes(typing: Typing, vector: Vector) -> Intrinsic:
    return types.intp(vector), lambda *_: cgutils.intp_t(vector.count)


@intrinsic
def splat(typing: Typing, like: Vector, number: types.Number) -> Intrinsic:
    """`number` in every lane."""
    return like(like, number), lambda context, builder, signature, args: broadcast(
        builder, context.cast(builder, args[1], number, like.dtype), args[0].type
    )
