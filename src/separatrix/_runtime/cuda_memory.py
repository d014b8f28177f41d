"""Memory access for GPU kernels, by position in a contiguous array of any shape.

Numba's own indexing allows for negative indices, and moves one number at a time. A run is `RUN` numbers that are
moved at once, and starts at a multiple of that.
"""

from __future__ import annotations

import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda import types
from numba.cuda.extending import intrinsic

from separatrix._runtime.compile.emitting import INT32, Context, Intrinsic, Signature, Typing, Values
from separatrix._runtime.devices import DeviceArray
from separatrix._runtime.gpu_sizes import RUN

_RUN_ALIGNMENT = 16  # In bytes, as a run of single-precision numbers has.


@cuda.jit(device=True)
def at(line: DeviceArray, index: int) -> float:
    return line[np.uint64(index)]


def _pointers(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> tuple[ir.Value, Values]:
    """To the run in memory as one vector, and to each number of the local array."""
    array, run = (context.make_array(signature.args[k])(context, builder, args[k]).data for k in (0, 2))
    index = context.cast(builder, args[1], signature.args[1], types.int64)
    vector = ir.VectorType(array.type.pointee, RUN).as_pointer()
    numbers = [builder.gep(run, [INT32(e)]) for e in range(RUN)]
    return builder.bitcast(builder.gep(array, [index]), vector), numbers


@intrinsic
def load_run(typing: Typing, array: types.Array, index: types.Integer, run: types.Array) -> Intrinsic:
    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
        source, numbers = _pointers(context, builder, signature, args)
        vector = builder.load(source, align=_RUN_ALIGNMENT)
        for e, number in enumerate(numbers):
            builder.store(builder.extract_element(vector, INT32(e)), number)

    return types.void(array, index, run), emit


@intrinsic
def store_run(typing: Typing, array: types.Array, index: types.Integer, run: types.Array) -> Intrinsic:
    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
        target, numbers = _pointers(context, builder, signature, args)
        vector = ir.Constant(target.type.pointee, ir.Undefined)
        for e, number in enumerate(numbers):
            vector = builder.insert_element(vector, builder.load(number), INT32(e))
        builder.store(vector, target, align=_RUN_ALIGNMENT)

    return types.void(array, index, run), emit
